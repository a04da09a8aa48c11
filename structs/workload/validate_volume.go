package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// uuidShaped stands in for an allocation's ID where only its length matters.
const uuidShaped structs.AllocID = "00000000-0000-0000-0000-000000000000"

func (j *Job) validateVolumes(g *Group) error {
	err := eachBlock("volume", g.Volumes, func(r *VolumeRequest) string { return r.Name },
		func(r *VolumeRequest) error { return r.validate(j.Type, g.Count) })
	if err != nil {
		return err
	}
	for i, request := range g.Volumes {
		for _, earlier := range g.Volumes[:i] {
			if source, same := request.overlap(g.Count, earlier, g.Count); same {
				err := errs.InvalidKey("source", "volumes %q and %q both name the source %q: declare it once, and give it several volume_mount blocks",
					earlier.Name, request.Name, source)
				return errs.Under(errs.Key{Name: "volume", Label: request.Name}, "", err)
			}
		}
	}
	return nil
}

// validateSharedVolumes refuses groups of a job that never ends which could never hold their volumes together.
func (j *Job) validateSharedVolumes() error {
	type use struct {
		group   *Group
		request *VolumeRequest
	}
	uses := map[string][]use{}
	for _, group := range j.Groups {
		if j.Type == JobBatch || group.Count == 0 {
			continue
		}
		for _, request := range group.Volumes {
			if request.Type != VolumeCSI || request.Ephemeral() {
				continue
			}
			source := request.SourceFor(0, "")
			for _, other := range uses[source] {
				if other.request.Access().Excludes(request.Access()) {
					err := errs.InvalidKey("source", "groups %q and %q both need volume %q, but cannot hold it together as (%s) and (%s)",
						other.group.Name, group.Name, source, other.request.Capability, request.Capability)
					return errs.Under(errs.Key{Name: "group", Label: group.Name}, "", errs.Under(errs.Key{Name: "volume", Label: request.Name}, "", err))
				}
			}
			uses[source] = append(uses[source], use{group, request})
		}
	}
	return nil
}

// overlap returns a CSI volume that both blocks name, given their groups' counts.
func (r *VolumeRequest) overlap(count int, other *VolumeRequest, otherCount int) (string, bool) {
	switch {
	case r.Type != VolumeCSI || other.Type != VolumeCSI:
		return "", false
	case r.PerAlloc == other.PerAlloc || r.Ephemeral() || other.Ephemeral():
		return r.Source, r.Source == other.Source
	case other.PerAlloc:
		return other.overlap(otherCount, r, count)
	}
	digits := strings.TrimSuffix(strings.TrimPrefix(other.Source, r.Source+"["), "]")
	index, err := strconv.Atoi(digits)
	return other.Source, err == nil && index >= 0 && index < count && r.SourceFor(index, "") == other.Source
}

func (r *VolumeRequest) validate(jobType JobType, count int) error {
	if err := cmp.Or(
		oneOf("type", r.Type, VolumeCSI, VolumeHost),
		structs.Required(structs.ValidateID, "source", r.Source),
		structs.Required(validateLiteral, "source", r.Source),
		errs.AtKey("source", structs.ValidateID("source with its suffix", r.SourceFor(max(count-1, 0), uuidShaped))),
	); err != nil {
		return err
	}
	if r.PerAlloc && jobType == JobSystem {
		return errs.InvalidKey("per_alloc", "per_alloc cannot be used in a system job, whose allocations have no index")
	}
	if r.Type == VolumeHost {
		return r.validateHost()
	}
	return cmp.Or(r.validateAccess(count), r.validateRoot(), errs.InBlock("provision", r.validateProvision()))
}

func (r *VolumeRequest) validateHost() error {
	switch mode := r.Capability.AccessMode; {
	case mode != "" && !slices.Contains(hostAccessModes, mode):
		return errs.InvalidKey("access_mode", "access_mode %.140q is not one of %q", mode, hostAccessModes)
	case r.Provision != nil:
		return errs.InvalidKey("provision", `provision needs type = "csi"`)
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

func validateFileMode(what, mode string) error {
	if bits, err := strconv.ParseUint(mode, 8, 32); err != nil || bits > 0o7777 {
		return errs.Errorf(errs.Invalid, `%s %.140q is not an octal file mode such as "0750"`, what, mode)
	}
	return nil
}
