package workload

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Propagation says which way mounts made below a volume mount travel.
type Propagation string

// The propagation modes.
const (
	PropagationPrivate       Propagation = "private"
	PropagationHostToTask    Propagation = "host-to-task"
	PropagationBidirectional Propagation = "bidirectional"
)

// VolumeMount shows one of the group's volumes to a task.
type VolumeMount struct {
	Volume, Destination, SubPath string
	ReadOnly                     bool
	Propagation                  Propagation
	SELinuxLabel                 string
}

func (g *Group) validateMounts(t *Task) error {
	if t.Driver == DriverRawExec && len(t.Mounts) > 0 {
		return errs.InvalidKey("volume_mount", "volume_mount needs the exec or docker driver: a raw_exec task has no file system of its own")
	}
	if err := countInRange("volume_mount blocks", len(t.Mounts), 0, maxBlocks); err != nil {
		return err
	}
	for i, mount := range t.Mounts {
		at := errs.Key{Name: "volume_mount", Nth: i + 1}
		if err := mount.validate(g.Volume(mount.Volume)); err != nil {
			return errs.Under(at, fmt.Sprintf("volume_mount of %.140q: ", mount.Volume), err)
		}
		if slices.ContainsFunc(t.Mounts[:i], func(m VolumeMount) bool { return rooted(m.Destination) == rooted(mount.Destination) }) {
			return errs.Under(at, "", errs.InvalidKey("destination", "two volume_mount blocks have the destination %q", mount.Destination))
		}
	}
	return nil
}

func (m VolumeMount) validate(request *VolumeRequest) error {
	switch {
	case request == nil:
		return errs.InvalidKey("volume", "the group has no volume of that name")
	case m.Destination != "" && rooted(m.Destination) == "/":
		return errs.InvalidKey("destination", "destination cannot be the task's root")
	case path.IsAbs(m.SubPath):
		return errs.InvalidKey("sub_path", "sub_path %.140q must be relative to the volume", m.SubPath)
	case m.SubPath != "" && request.Capability.AttachmentMode == structs.BlockDevice:
		return errs.InvalidKey("sub_path", "sub_path cannot be used with a block device")
	}
	return cmp.Or(
		structs.Required(validatePath, "destination", m.Destination),
		structs.Optional(validatePath, "sub_path", m.SubPath),
		structs.Optional(structs.ValidateName, "selinux_label", m.SELinuxLabel),
		oneOf("propagation_mode", cmp.Or(m.Propagation, PropagationPrivate), PropagationPrivate, PropagationHostToTask, PropagationBidirectional),
	)
}
