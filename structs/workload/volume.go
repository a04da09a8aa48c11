package workload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// VolumeType says where a group's volume comes from.
type VolumeType string

// The types of volume.
const (
	VolumeCSI  VolumeType = "csi"
	VolumeHost VolumeType = "host"
)

// VolumeRequest is a group's volume block.
type VolumeRequest struct {
	Name     string
	Type     VolumeType
	Source   string
	PerAlloc bool
	ReadOnly bool
	// Sticky keeps each index of the group on the node whose host volume it first got.
	Sticky       bool `change:"inplace" codec:",omitempty" since:"2"`
	Capability   structs.Capability
	MountOptions structs.MountOptions
	// Provision is nil if the source has to exist.
	Provision *Provision
	Grow      *structs.GrowRule `change:"inplace" codec:",omitempty" since:"2"`
	// Owner and Group are names or numbers, and Mode is octal. Each, if set, is
	// given to the volume's root after it is mounted.
	Owner, Group, Mode string
}

// Provision asks for a volume to be bound or made if the source does not exist.
type Provision struct {
	// Class is empty for the default class.
	Class     string
	Size      int64
	Ephemeral bool
}

// Access returns the access that the block's claims have.
func (r *VolumeRequest) Access() structs.Access {
	return structs.Access{Capability: r.Capability, ReadOnly: r.ReadOnly || r.Capability.AccessMode.ReaderOnly()}
}

// Ephemeral reports whether each allocation gets a scratch volume of its own.
func (r *VolumeRequest) Ephemeral() bool { return r.Provision != nil && r.Provision.Ephemeral }

// SourceFor returns the name of the volume that the block means for one allocation.
func (r *VolumeRequest) SourceFor(index int, alloc structs.AllocID) string {
	switch {
	case r.Ephemeral():
		return r.Source + "-" + string(alloc)
	case r.PerAlloc:
		return fmt.Sprintf("%s[%d]", r.Source, index)
	}
	return r.Source
}

// uuidShaped stands in for an allocation's ID where only its length matters.
const uuidShaped structs.AllocID = "00000000-0000-0000-0000-000000000000"

func (r *VolumeRequest) validate(jobType JobType, count int) error {
	if err := cmp.Or(
		oneOf("type", r.Type, VolumeCSI, VolumeHost),
		structs.Required(structs.ValidateID, "source", r.Source),
		structs.Required(validateLiteral, "source", r.Source),
		errs.AtKey("source", structs.ValidateID("source with its suffix", r.SourceFor(max(count-1, 0), uuidShaped))),
	); err != nil {
		return err
	}
	if r.PerAlloc && jobType.OnEveryNode() {
		return errs.InvalidKey("per_alloc", "per_alloc cannot be used in a system job, whose allocations have no index")
	}
	if r.Type == VolumeHost {
		return r.validateHost()
	}
	if r.Sticky {
		return errs.InvalidKey("sticky", `sticky needs type = "host": a CSI volume is the same disk on every node`)
	}
	return cmp.Or(r.validateAccess(count), r.validateRoot(), errs.InBlock("provision", r.validateProvision()), errs.InBlock("grow", r.validateGrow()))
}

func (r *VolumeRequest) validateHost() error {
	switch mode := r.Capability.AccessMode; {
	case mode != "" && !slices.Contains(hostAccessModes, mode):
		return errs.InvalidKey("access_mode", "access_mode %.140q is not one of %q", mode, hostAccessModes)
	case r.Provision != nil:
		return errs.InvalidKey("provision", `provision needs type = "csi"`)
	case r.Grow != nil:
		return errs.InvalidKey("grow", `grow needs type = "csi"`)
	case !r.MountOptions.Equal(structs.MountOptions{}):
		return errs.InvalidKey("mount_options", `mount_options needs type = "csi"`)
	case r.setsRoot():
		return errs.Errorf(errs.Invalid, `owner, group and mode need type = "csi"`)
	}
	return nil
}

func (r *VolumeRequest) validateAccess(count int) error {
	mode := r.Capability.AccessMode
	if mode == "" || r.Capability.AttachmentMode == "" {
		return errs.Errorf(errs.Invalid, "access_mode and attachment_mode are both required for a CSI volume")
	}
	if err := cmp.Or(r.Capability.Validate(), r.MountOptions.Validate()); err != nil {
		return err
	}
	switch {
	case mode.ReaderOnly() && !r.ReadOnly:
		return errs.InvalidKey("access_mode", "access_mode %q needs read_only = true", mode)
	case r.Capability.AttachmentMode == structs.BlockDevice && !r.MountOptions.Equal(structs.MountOptions{}):
		return errs.InvalidKey("mount_options", "mount_options cannot be used with a block device")
	case count > 1 && !r.PerAlloc && !r.Ephemeral() && r.Access().Excludes(r.Access()):
		return errs.InvalidKey("access_mode", "count is %d, but access_mode %q lets only one of them hold the volume: set per_alloc = true to give each its own", count, mode)
	}
	return nil
}

func (r *VolumeRequest) setsRoot() bool { return r.Owner != "" || r.Group != "" || r.Mode != "" }

func (r *VolumeRequest) validateRoot() error {
	switch {
	case r.setsRoot() && r.Capability.AttachmentMode == structs.BlockDevice:
		return errs.Errorf(errs.Invalid, "owner, group and mode cannot be used with a block device")
	case r.setsRoot() && r.Access().ReadOnly:
		return errs.Errorf(errs.Invalid, "owner, group and mode cannot be set on a read-only volume")
	}
	return cmp.Or(structs.Optional(structs.ValidateName, "owner", r.Owner), structs.Optional(structs.ValidateName, "group", r.Group), structs.Optional(validateFileMode, "mode", r.Mode))
}

func (r *VolumeRequest) validateProvision() error {
	switch p := r.Provision; {
	case p == nil:
		return nil
	case p.Size <= 0:
		return errs.InvalidKey("size", "size is required, and must be above zero")
	case p.Ephemeral && r.PerAlloc:
		return errs.InvalidKey("ephemeral", "ephemeral already gives each allocation its own volume: leave out per_alloc")
	case p.Ephemeral && r.Access().ReadOnly:
		return errs.InvalidKey("ephemeral", "an ephemeral volume starts empty, so it cannot be read-only")
	}
	return structs.Optional(structs.ValidateID, "class", r.Provision.Class)
}

func (r *VolumeRequest) validateGrow() error {
	switch {
	case r.Grow == nil:
		return nil
	case r.Capability.AttachmentMode == structs.BlockDevice:
		return errs.Errorf(errs.Invalid, "grow cannot be used with a block device, whose usage is not known")
	case r.Access().ReadOnly:
		return errs.Errorf(errs.Invalid, "grow cannot be used with a read-only volume")
	}
	return r.Grow.Validate()
}

// SteeringKey names a mount option of one of the job's volumes that a tenant wrote, and that could send a class's credentials elsewhere, or returns "".
func (j *Job) SteeringKey(r *VolumeRequest) string {
	if !j.TenantMountOptions {
		return ""
	}
	return r.MountOptions.SteeringKey()
}
