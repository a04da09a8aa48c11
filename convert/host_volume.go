package convert

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// mkdirPlugin is what Nomad calls its own maker of directories.
const mkdirPlugin = "mkdir"

// HostVolumeSpec returns the spec of the directory that a dynamic host volume is. It has no place yet.
func HostVolumeSpec(given *api.HostVolumeSpec) (structs.VolumeSpec, error) {
	host := &structs.HostSpec{Name: given.Name, Pool: given.NodePool}
	for _, c := range given.Constraints {
		if c != nil {
			host.Constraints = append(host.Constraints, structs.HostConstraint{Attribute: c.LTarget, Operator: cmp.Or(c.Operand, "="), Value: c.RTarget})
		}
	}
	for _, c := range given.RequestedCapabilities {
		if c != nil {
			host.Capabilities = append(host.Capabilities, structs.Capability{
				AccessMode: structs.AccessMode(c.AccessMode), AttachmentMode: cmp.Or(structs.AttachmentMode(c.AttachmentMode), structs.FileSystem),
			})
		}
	}
	spec := structs.VolumeSpec{
		Namespace: given.Namespace, ID: given.ID, Host: host, Capabilities: []structs.Capability{structs.HostCapability},
		CapacityMin: given.RequestedCapacityMinBytes, CapacityMax: given.RequestedCapacityMaxBytes,
		Settings: structs.VolumeSettings{
			Plugin: structs.DiskPlugin, Parameters: structs.Overlay(given.Parameters, map[string]string{structs.BuiltInKindKey: structs.BuiltInDirectory}),
		},
	}
	if cmp.Or(given.PluginID, mkdirPlugin) != mkdirPlugin {
		return spec, errs.InvalidKey("plugin_id", "plugin_id %.140q is not supported: the only plugin for host volumes is %q", given.PluginID, mkdirPlugin)
	}
	for _, key := range slices.Sorted(maps.Keys(given.Parameters)) {
		if !slices.Contains([]string{"mode", "uid", "gid"}, key) {
			return spec, errs.InvalidKey("parameters", "parameter %.140q is not one of mode, uid and gid", key)
		}
	}
	return spec, workload.ValidateHostSpec(host)
}

// APIHostVolumeSpec is the reverse of HostVolumeSpec, less the node.
func APIHostVolumeSpec(spec structs.VolumeSpec) api.HostVolumeSpec {
	shown := api.HostVolumeSpec{
		ID: spec.ID, Namespace: spec.Namespace, Name: spec.Host.Name, PluginID: mkdirPlugin, NodePool: spec.Host.Pool,
		RequestedCapacityMinBytes: spec.CapacityMin, RequestedCapacityMaxBytes: spec.CapacityMax, Parameters: maps.Clone(spec.Settings.Parameters),
	}
	delete(shown.Parameters, structs.BuiltInKindKey)
	for _, c := range spec.Host.Constraints {
		shown.Constraints = append(shown.Constraints, &api.Constraint{LTarget: c.Attribute, Operand: c.Operator, RTarget: c.Value})
	}
	for _, c := range spec.Host.Capabilities {
		shown.RequestedCapabilities = append(shown.RequestedCapabilities, &api.HostVolumeCapability{AccessMode: string(c.AccessMode), AttachmentMode: string(c.AttachmentMode)})
	}
	return shown
}
