//go:build linux

package local

import (
	"maps"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// contents describes the data of a volume, and passes to its snapshots and clones.
type contents struct {
	Kind Kind `json:"kind"`
	// Subvolume is true for a directory that is a btrfs subvolume, with a quota of Bytes unless that is zero.
	Subvolume bool `json:"subvolume,omitempty"`
	// Bytes is an image's size. For a plain directory it is only what was asked for.
	Bytes int64 `json:"bytes"`
	// Filesystem is made with the image and never later, so that no mount can
	// format over data. It is empty for a directory or a bare block device.
	Filesystem filesystem `json:"filesystem,omitempty"`
	// FilesystemBytes lags behind Bytes until a node has grown the file system.
	FilesystemBytes int64 `json:"filesystem_bytes,omitempty"`
	// SectorBytes is the size of its loop device's sectors, or zero for 512.
	SectorBytes uint32 `json:"sector_bytes,omitempty"`
	// Fresh is true until the file system's first mount opens its root to all users.
	Fresh bool `json:"fresh,omitempty"`
}

type volume struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	contents
	Source      source                `json:"source,omitzero"`
	Topology    map[string]string     `json:"topology,omitempty"`
	Settings    settings              `json:"settings,omitzero"`
	Attachments map[string]attachment `json:"attachments,omitempty"` // by node
	// BlockUser is the node that last staged the image as a block device.
	BlockUser string `json:"block_user,omitempty"`
}

type source struct {
	Volume   string `json:"volume,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
}

type attachment struct {
	Mode     accessMode `json:"mode"`
	Block    bool       `json:"block,omitempty"`
	ReadOnly bool       `json:"read_only,omitempty"`
}

type snapshot struct {
	ID     string    `json:"id"`
	Name   string    `json:"name"`
	Volume string    `json:"volume"`
	Taken  time.Time `json:"taken"`
	// Group is the ID of the group that it is a member of, and then it has no name.
	Group string `json:"group,omitempty"`
	// Draft is true if its data is only of use to a later snapshot.
	Draft bool `json:"draft,omitempty"`
	contents
}

// A node registers itself, so that any controller can check an attachment to it.
type node struct {
	Name       string            `json:"name"`
	Topology   map[string]string `json:"topology,omitempty"`
	MaxVolumes int64             `json:"max_volumes,omitempty"`
}

func (n *node) reaches(topology map[string]string) bool {
	for key, value := range topology {
		if n.Topology[key] != value {
			return false
		}
	}
	return true
}

func (v volume) name() string   { return v.Name }
func (s snapshot) name() string { return s.Name }

func (v *volume) attachedNodes() []string { return slices.Sorted(maps.Keys(v.Attachments)) }

func (v *volume) describe() *csi.Volume {
	out := &csi.Volume{VolumeId: v.ID, CapacityBytes: v.Bytes, VolumeContext: map[string]string{kindParameter: string(v.Kind)}}
	if v.Subvolume {
		out.VolumeContext[kindParameter] = subvolumeKind
	}
	if len(v.Topology) > 0 {
		out.AccessibleTopology = []*csi.Topology{{Segments: v.Topology}}
	}
	switch {
	case v.Source.Volume != "":
		out.ContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{
			Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: v.Source.Volume},
		}}
	case v.Source.Snapshot != "":
		out.ContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Snapshot{
			Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: v.Source.Snapshot},
		}}
	}
	return out
}

func (s *snapshot) describe() *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: s.ID, SourceVolumeId: s.Volume, SizeBytes: s.Bytes, GroupSnapshotId: s.Group,
		CreationTime: timestamppb.New(s.Taken), ReadyToUse: true,
	}
}
