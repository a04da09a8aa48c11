package structs

import (
	"encoding/json"
	"time"
)

// Manifest describes a backup well enough to rebuild from it on a new cluster. It holds no secret.
// It is kept in repositories as JSON, so a field is never renamed or given a new meaning.
type Manifest struct {
	ID, Namespace string
	// JobID, Group and Index name the allocation whose volumes these were, if there was one.
	JobID, Group string
	Index        int
	// At is the instant that the backup is of.
	At      time.Time
	Labels  map[string]string `json:",omitempty"`
	Volumes []ManifestVolume
	// Job is read by workload.JobOf.
	Job json.RawMessage `json:",omitempty"`
	// File names the one file of a backup that has no volumes.
	File string `json:",omitempty"`
	// Bytes is the size of all that it holds.
	Bytes int64
}

// ManifestVolume is a volume as it was, with its class's settings filled in.
type ManifestVolume struct {
	ID, BoundAs, Class string
	Plugin             PluginID
	Capacity           int64
	Capabilities       []Capability
	// Attachment says whether the backup has its files or its device.
	Attachment                    AttachmentMode
	FSType                        string
	Parameters, MutableParameters map[string]string
	Topology                      TopologyRequest
	Grow                          *GrowRule `json:",omitempty" codec:",omitempty" since:"2"`
}

// Volume returns the volume with the ID, or nil.
func (m *Manifest) Volume(id string) *ManifestVolume {
	for i := range m.Volumes {
		if m.Volumes[i].ID == id {
			return &m.Volumes[i]
		}
	}
	return nil
}

// ForManifest describes the volume as a job with these mount options uses it.
func (v *Volume) ForManifest(attachment AttachmentMode, jobs MountOptions) ManifestVolume {
	settings := v.Settings()
	return ManifestVolume{
		ID: v.Spec.ID, BoundAs: v.BoundAs, Class: v.Class, Plugin: v.Plugin, Capacity: v.Size(), Grow: v.Spec.Grow,
		Capabilities: v.Spec.Capabilities, Attachment: attachment, FSType: settings.MountOptions.With(jobs).FSType,
		Parameters: settings.Parameters, MutableParameters: Overlay(settings.MutableParameters, v.Mutable), Topology: settings.Topology,
	}
}

// Spec returns the spec of a new volume like it, which needs no class. It has no Name yet.
func (m ManifestVolume) Spec(namespace string) VolumeSpec {
	return VolumeSpec{
		Namespace: namespace, ID: m.ID, CapacityMin: m.Capacity, Capabilities: m.Capabilities, Grow: m.Grow,
		Settings: VolumeSettings{
			Plugin: m.Plugin, Parameters: m.Parameters, MutableParameters: m.MutableParameters,
			MountOptions: MountOptions{FSType: m.FSType}, Topology: m.Topology,
		},
	}
}
