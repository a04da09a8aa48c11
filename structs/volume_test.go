package structs

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

func dbSpec(edits ...func(*VolumeSpec)) VolumeSpec {
	spec := VolumeSpec{
		Namespace: DefaultNamespace, ID: "db", Name: "db", CapacityMin: 100,
		Capabilities: []Capability{{SingleNodeWriter, FileSystem}},
		Settings: VolumeSettings{
			Plugin: "disks", Parameters: map[string]string{"type": "ssd"}, Secrets: Secrets{"key": "hunter2"},
			MountOptions: MountOptions{Flags: MountFlags{"password=hunter2"}},
		},
	}
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

func createdVolume(t *testing.T) *Volume {
	v, err := NewVolume(VolumeOrder{Spec: dbSpec(), Create: true}, nil, noon)
	must.NoError(t, err)
	return v.made(&ProviderVolume{ExternalID: "disk-1", Capacity: 128, Context: map[string]string{"lun": "7"}})
}

func TestBadSpecNamesItsField(t *testing.T) {
	for want, edit := range map[string]func(*VolumeSpec){
		"id is required":      func(s *VolumeSpec) { s.ID = "" },
		"cannot hold a slash": func(s *VolumeSpec) { s.ID = "../etc" },
		`id cannot be ".."`:   func(s *VolumeSpec) { s.ID = ".." },
		"control character":   func(s *VolumeSpec) { s.Name = "a\x1b[2J" },
		"the limit is 128":    func(s *VolumeSpec) { s.ID = strings.Repeat("x", 129) },
		"plugin_id":           func(s *VolumeSpec) { s.Settings.Plugin = "" },
		"capacity_max":        func(s *VolumeSpec) { s.CapacityMax = 99 },
		"negative":            func(s *VolumeSpec) { s.CapacityMin = -1 },
		"capability":          func(s *VolumeSpec) { s.Capabilities = nil },
		"access_mode":         func(s *VolumeSpec) { s.Capabilities[0].AccessMode = "rw" },
		"clone_id":            func(s *VolumeSpec) { s.SnapshotID, s.CloneID = "a", "b" },
		"secrets key":         func(s *VolumeSpec) { s.Settings.Secrets["a b"] = "c" },
		"parameters is":       func(s *VolumeSpec) { s.Settings.Parameters["big"] = strings.Repeat("x", 4096) },
		"pool needs a class":  func(s *VolumeSpec) { s.Pool = true },
		"not among the required": func(s *VolumeSpec) {
			s.Settings.Topology = TopologyRequest{Required: []Topology{{"zone": "a"}}, Preferred: []Topology{{"zone": "b"}}}
		},
	} {
		spec := dbSpec(edit)
		must.ErrorContains(t, spec.Validate(), want)
		must.Eq(t, errs.Invalid, errs.ClassOf(spec.Validate()))
	}
}

func TestReRegistrationLosesNoData(t *testing.T) {
	v := createdVolume(t)
	edit := func(create bool, edits ...func(*VolumeSpec)) (*Volume, error) {
		return v.Edit(VolumeOrder{Spec: dbSpec(edits...), Create: create}, nil, v.Spec.Capabilities, noon)
	}
	asRead := func(s *VolumeSpec) {
		s.ExternalID, s.Context = v.ExternalID, v.Context
		s.Settings.Secrets, s.Settings.MountOptions.Flags = nil, MountFlags{Redacted}
	}
	for _, create := range []bool{true, false} {
		for _, same := range []func(*VolumeSpec){func(*VolumeSpec) {}, asRead, func(s *VolumeSpec) { s.Settings.Parameters = nil }} {
			next, err := edit(create, same)
			must.NoError(t, err)
			must.True(t, next == v)
		}
	}

	next, err := edit(false, func(s *VolumeSpec) {
		s.Context, s.CapacityMin = map[string]string{"lun": "0", "note": "x"}, 256
		s.Settings.MountOptions.Flags, s.Settings.Secrets = MountFlags{"noatime"}, Secrets{"key": "new"}
	})
	must.NoError(t, err)
	must.Eq(t, map[string]string{"lun": "7", "note": "x"}, next.Context)
	must.Eq(t, 128, next.Capacity)
	must.Eq(t, 256, next.WantedSize())
	must.Eq(t, []string{
		"capacity_min: 100 B (100 bytes) to 256 B (256 bytes)", "context: changed", "mount_options: changed", "secrets: changed",
	}, v.Spec.Diff(next.Spec))

	for want, illegal := range map[string]func(*VolumeSpec){
		"plugin_id":     func(s *VolumeSpec) { s.Settings.Plugin = "other" },
		"external_id":   func(s *VolumeSpec) { s.ExternalID = "disk-2" },
		"name":          func(s *VolumeSpec) { s.Name = "other" },
		"parameters":    func(s *VolumeSpec) { s.Settings.Parameters["type"] = "hdd" },
		"in use":        func(s *VolumeSpec) { s.Capabilities[0].AccessMode = MultiNodeReader },
		"cannot shrink": func(s *VolumeSpec) { s.CapacityMax = 110 },
	} {
		_, err := edit(false, illegal)
		must.ErrorContains(t, err, want)
	}
}

func TestARegisteredVolumeDoesNotShrinkBelowItsSpec(t *testing.T) {
	v, err := NewVolume(VolumeOrder{Spec: dbSpec()}, nil, noon)
	must.NoError(t, err)
	_, err = v.Resize(99, noon)
	must.ErrorContains(t, err, "cannot shrink from 100 B")
	_, err = v.Edit(VolumeOrder{Spec: dbSpec(func(s *VolumeSpec) { s.CapacityMin, s.CapacityMax = 50, 50 })}, nil, nil, noon)
	must.ErrorContains(t, err, "cannot shrink from 100 B")

	v, err = v.Edit(VolumeOrder{Spec: dbSpec(func(s *VolumeSpec) { s.CapacityMin = 900 })}, nil, nil, noon)
	must.NoError(t, err)
	v, err = v.Resize(200, noon)
	must.NoError(t, err)
	must.Eq(t, 200, v.WantedSize())
}

func TestADiskThatFallsShortOfItsSpecIsReported(t *testing.T) {
	source := ContentSource{SnapshotID: "snap-1"}
	v, err := NewVolume(VolumeOrder{Spec: dbSpec(func(s *VolumeSpec) { s.SnapshotID = "nightly" }), Create: true, Source: source}, nil, noon)
	must.NoError(t, err)
	must.SliceEmpty(t, v.made(&ProviderVolume{ExternalID: "disk-1", Source: source}).Shortfalls())
	must.Eq(t, []string{
		"The provider's disk holds 99 bytes, not the 100 of capacity_min. Expand it.",
		`The provider did not confirm that it filled the disk from "nightly". Check its data before you rely on it.`,
	}, v.made(&ProviderVolume{ExternalID: "disk-1", Capacity: 99}).Shortfalls())
}

func TestClassSuppliesWhatTheSpecLeavesOut(t *testing.T) {
	class := &VolumeClass{Name: "fast", Settings: VolumeSettings{Plugin: "disks", Parameters: map[string]string{"type": "hdd", "tier": "1"}}}
	order := VolumeOrder{Create: true, Spec: dbSpec(func(s *VolumeSpec) { s.Class, s.Settings.Plugin = "fast", "" })}
	v, err := NewVolume(order, class, noon)
	must.NoError(t, err)
	must.Eq(t, "disks", v.Plugin)
	must.Eq(t, map[string]string{"type": "ssd", "tier": "1"}, v.CreateRequest().Parameters)

	_, err = NewVolume(order, nil, noon)
	must.ErrorContains(t, err, `class "fast" does not exist`)
}

func TestSecretsNeverPrint(t *testing.T) {
	v := createdVolume(t)
	encoded, err := json.Marshal(v)
	must.NoError(t, err)
	for _, text := range []string{string(encoded), fmt.Sprintf("%v %+v %#v", v, v, v)} {
		must.StrNotContains(t, text, "hunter2")
	}
}

func TestTopologyMatchesEverySegmentOfAnyOne(t *testing.T) {
	node := Topology{"Zone": "a", "rack": "1"}
	must.True(t, node.Reaches(nil))
	must.True(t, node.Reaches([]Topology{{"zone": "b"}, {"zone": "a"}}))
	must.False(t, node.Reaches([]Topology{{"zone": "a", "rack": "2"}}))
}

func TestPluginIsAssumedToAttachUntilItSaysOtherwise(t *testing.T) {
	must.True(t, (&Plugin{}).Attaches())
	must.True(t, (&Plugin{NodeInfo: &NodePluginInfo{NeedsController: true}}).Attaches())
	must.False(t, (&Plugin{NodeInfo: &NodePluginInfo{}}).Attaches())
	must.False(t, (&Plugin{NodeInfo: &NodePluginInfo{NeedsController: true}, Controller: &ControllerInfo{}}).Attaches())
}
