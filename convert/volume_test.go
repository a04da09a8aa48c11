package convert

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func fullSpec() api.VolumeSpec {
	zone := []*api.CSITopology{{Segments: map[string]string{"zone": "a"}}}
	return api.VolumeSpec{
		ID: "db", Namespace: "prod", Name: "disk", PluginID: "ebs", ExternalID: "vol-1", SnapshotID: "snap", Class: "fast", Pool: true,
		RequestedCapacityMin: 1, RequestedCapacityMax: 2,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		RequestedTopologies:   &api.CSITopologyRequest{Required: zone, Preferred: zone},
		MountOptions:          &api.CSIMountOptions{FSType: "xfs", MountFlags: []string{"password=x"}},
		Secrets:               map[string]string{"key": "x"},
		Parameters:            map[string]string{"a": "1"},
		MutableParameters:     map[string]string{"b": "2"},
		Context:               map[string]string{"c": "3"},
	}
}

func TestVolumeComesBackWithoutItsSecrets(t *testing.T) {
	spec, err := VolumeSpec(new(fullSpec()))
	must.NoError(t, err)
	must.Eq(t, structs.Secrets{"key": "x"}, spec.Settings.Secrets)
	must.Eq(t, structs.MountFlags{"password=x"}, spec.Settings.MountOptions.Flags)

	want := fullSpec()
	want.Secrets, want.MountOptions.MountFlags = nil, []string{api.Redacted}
	must.Eq(t, want, APIVolumeSpec(spec))

	_, err = VolumeSpec(&want)
	must.ErrorContains(t, err, "mount_flags")
}

func TestClassComesBackWithoutItsSecrets(t *testing.T) {
	v := fullSpec()
	given := api.VolumeClassSpec{
		Name: "fast", PluginID: "ebs", Default: true, Parameters: v.Parameters, MutableParameters: v.MutableParameters,
		Secrets: v.Secrets, MountOptions: v.MountOptions, RequestedTopologies: v.RequestedTopologies,
	}
	class, err := VolumeClass(&given)
	must.NoError(t, err)
	must.Eq(t, structs.Secrets{"key": "x"}, class.Settings.Secrets)

	given.Secrets, given.MountOptions.MountFlags = nil, []string{api.Redacted}
	must.Eq(t, given, APIVolumeClass(class))
}

func TestBadVolumeNamesTheField(t *testing.T) {
	for field, spoil := range map[string]func(*api.VolumeSpec){
		"id":               func(v *api.VolumeSpec) { v.ID = "a/b" },
		"access_mode":      func(v *api.VolumeSpec) { v.RequestedCapabilities[0] = nil },
		"topology_request": func(v *api.VolumeSpec) { v.RequestedTopologies.Required = []*api.CSITopology{nil} },
	} {
		given := fullSpec()
		spoil(&given)
		_, err := VolumeSpec(&given)
		must.ErrorContains(t, err, field)
		must.Eq(t, errs.Invalid, errs.ClassOf(err))
	}
}
