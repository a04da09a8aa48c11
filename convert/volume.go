package convert

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// VolumeSpec returns the valid spec that the user means. The caller fills in
// the namespace of the request first, where the spec names none.
func VolumeSpec(given *api.VolumeSpec) (structs.VolumeSpec, error) {
	if given == nil {
		return structs.VolumeSpec{}, invalid("a volume is required")
	}
	settings, err := volumeSettings(given)
	spec := structs.VolumeSpec{
		Namespace:    cmp.Or(given.Namespace, structs.DefaultNamespace),
		ID:           given.ID,
		Name:         given.Name,
		ExternalID:   given.ExternalID,
		Class:        given.Class,
		Pool:         given.Pool,
		CapacityMin:  given.RequestedCapacityMin,
		CapacityMax:  given.RequestedCapacityMax,
		Capabilities: each(given.RequestedCapabilities, capability),
		Context:      nilIfEmpty(given.Context),
		SnapshotID:   given.SnapshotID,
		CloneID:      given.CloneID,
		Settings:     settings,
	}
	if grow := given.Grow; grow != nil {
		spec.Grow = &structs.GrowRule{At: grow.At, By: grow.By, Max: grow.MaxBytes, Cooldown: grow.Cooldown}
	}
	return spec, cmp.Or(err, spec.Validate())
}

func volumeSettings(given *api.VolumeSpec) (structs.VolumeSettings, error) {
	options := valueOf(given.MountOptions)
	from, err := secretSource(given.SecretsFrom, given.Namespace, len(given.Secrets) > 0)
	return structs.VolumeSettings{
		SecretsFrom:       from,
		Plugin:            structs.PluginID(given.PluginID),
		Parameters:        nilIfEmpty(given.Parameters),
		MutableParameters: nilIfEmpty(given.MutableParameters),
		MountOptions:      structs.MountOptions{FSType: options.FSType, Flags: append(structs.MountFlags(nil), options.MountFlags...)},
		Secrets:           nilIfEmpty(given.Secrets),
		Topology:          topologyRequest(given.RequestedTopologies),
	}, cmp.Or(err, checkNotRedacted(options.MountFlags))
}

// APIVolumeSpec returns a spec as replies show it: without its secrets and mount flags.
func APIVolumeSpec(spec structs.VolumeSpec) api.VolumeSpec {
	return api.VolumeSpec{
		ID:                    spec.ID,
		Namespace:             spec.Namespace,
		Name:                  spec.Name,
		PluginID:              string(spec.Settings.Plugin),
		ExternalID:            spec.ExternalID,
		SnapshotID:            spec.SnapshotID,
		CloneID:               spec.CloneID,
		RequestedCapacityMin:  spec.CapacityMin,
		RequestedCapacityMax:  spec.CapacityMax,
		RequestedCapabilities: each(spec.Capabilities, apiCapability),
		RequestedTopologies:   apiTopologyRequest(spec.Settings.Topology),
		MountOptions:          apiMountOptions(spec.Settings.MountOptions),
		Parameters:            spec.Settings.Parameters,
		MutableParameters:     spec.Settings.MutableParameters,
		Context:               spec.Context,
		Class:                 spec.Class,
		Pool:                  spec.Pool,
		Grow:                  APIGrow(spec.Grow),
		SecretsFrom:           (*api.SecretSource)(spec.Settings.SecretsFrom),
	}
}

// APIGrow returns a grow block, which may be nil, as replies show it.
func APIGrow(rule *structs.GrowRule) *api.VolumeGrow {
	if rule == nil {
		return nil
	}
	return show[api.VolumeGrow](rule)
}

// VolumeClass returns the valid class that the user means.
func VolumeClass(given *api.VolumeClassSpec) (*structs.VolumeClass, error) {
	if given == nil {
		return nil, invalid("a class is required")
	}
	settings, err := volumeSettings(&api.VolumeSpec{
		PluginID: given.PluginID, Parameters: given.Parameters, MutableParameters: given.MutableParameters,
		MountOptions: given.MountOptions, Secrets: given.Secrets, RequestedTopologies: given.RequestedTopologies,
		SecretsFrom: given.SecretsFrom, Namespace: valueOf(given.SecretsFrom).Namespace,
	})
	class := &structs.VolumeClass{Name: given.Name, Default: given.Default, Settings: settings}
	if err := cmp.Or(err, class.Validate()); err != nil {
		return nil, err
	}
	return class, nil
}

// APIVolumeClass returns a class as replies show it: without its secrets and mount flags.
func APIVolumeClass(class *structs.VolumeClass) api.VolumeClassSpec {
	return api.VolumeClassSpec{
		Name:                class.Name,
		PluginID:            string(class.Settings.Plugin),
		Default:             class.Default,
		SecretsFrom:         (*api.SecretSource)(class.Settings.SecretsFrom),
		Parameters:          class.Settings.Parameters,
		MutableParameters:   class.Settings.MutableParameters,
		MountOptions:        apiMountOptions(class.Settings.MountOptions),
		RequestedTopologies: apiTopologyRequest(class.Settings.Topology),
	}
}

// capability ignores letter case, as Nomad's CLI sends modes as they were typed.
func capability(pointer *api.CSIVolumeCapability) structs.Capability {
	given := valueOf(pointer)
	return structs.Capability{
		AccessMode:     structs.AccessMode(strings.ToLower(given.AccessMode)),
		AttachmentMode: structs.AttachmentMode(strings.ToLower(given.AttachmentMode)),
	}
}

func apiCapability(c structs.Capability) *api.CSIVolumeCapability {
	return &api.CSIVolumeCapability{AccessMode: string(c.AccessMode), AttachmentMode: string(c.AttachmentMode)}
}

func checkNotRedacted(flags []string) error {
	if slices.Contains(flags, api.Redacted) {
		return errs.Keys("mount_options", "mount_flags").Invalid("mount_flags holds %q, which is how replies hide the flags; give the real ones", api.Redacted)
	}
	return nil
}

func apiMountOptions(options structs.MountOptions) *api.CSIMountOptions {
	switch {
	case len(options.Flags) > 0:
		return &api.CSIMountOptions{FSType: options.FSType, MountFlags: []string{api.Redacted}}
	case options.FSType != "":
		return &api.CSIMountOptions{FSType: options.FSType}
	}
	return nil
}

func topologyRequest(pointer *api.CSITopologyRequest) structs.TopologyRequest {
	given := valueOf(pointer)
	topology := func(t *api.CSITopology) structs.Topology { return valueOf(t).Segments }
	return structs.TopologyRequest{Required: each(given.Required, topology), Preferred: each(given.Preferred, topology)}
}

func apiTopologyRequest(request structs.TopologyRequest) *api.CSITopologyRequest {
	if request.IsZero() {
		return nil
	}
	return &api.CSITopologyRequest{Required: APITopologies(request.Required), Preferred: APITopologies(request.Preferred)}
}

// APITopologies returns topologies as replies show them.
func APITopologies(topologies []structs.Topology) []*api.CSITopology {
	return each(topologies, func(t structs.Topology) *api.CSITopology { return &api.CSITopology{Segments: t} })
}
