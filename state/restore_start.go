package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxReplaced bounds the volumes of one restore or move.
const maxReplaced = 256

// RestoreSource is one volume of a backup. It may come from a repository, so nothing in it is trusted.
type RestoreSource struct {
	Volume structs.ManifestVolume
	// JobFSType is the file system that the backup's job asked for, if any.
	JobFSType string
	// Snapshot has the data, unless a repository does.
	Snapshot structs.SnapshotKey
}

// name returns the name by which the job asks for the volume.
func (source RestoreSource) name() string { return cmp.Or(source.Volume.BoundAs, source.Volume.ID) }

// spec returns the volume as the backup describes it. That names no disk, and has no credential.
func (source RestoreSource) spec(namespace string) structs.VolumeSpec {
	spec := source.Volume.Spec(namespace)
	spec.ID, spec.Class = source.name(), source.Volume.Class
	return spec
}

func (source RestoreSource) validate(namespace string) error {
	spec := source.spec(namespace)
	if err := cmp.Or(spec.Validate(), structs.ValidateID("id", source.Volume.ID), structs.Optional(structs.ValidateID, "fs_type", source.JobFSType)); err != nil {
		return err
	}
	if !source.fits(spec) {
		return errs.Errorf(errs.Invalid, "it has no capability with attachment_mode %.40q", source.Volume.Attachment)
	}
	return nil
}

// fits reports whether such a volume can hold the data, which is files or a device.
func (source RestoreSource) fits(spec structs.VolumeSpec) bool {
	return slices.ContainsFunc(spec.Capabilities, func(c structs.Capability) bool { return c.AttachmentMode == source.Volume.Attachment })
}

// StartRestore begins a restore or a verification: it orders the new disks, and sets the volumes apart that are to get them.
type StartRestore struct {
	Key                structs.ReplacementKey
	Kind               structs.ReplacementKind
	Backup, Repository string
	Sources            []RestoreSource
	// Prefix goes before each volume's name. Those volumes must not exist.
	Prefix string
	// Class, Plugin and Node say where the new disks are made. Without them that is where the volumes are, or were.
	Class  string
	Plugin structs.PluginID
	Node   structs.NodeID
	// Secrets go over those that the new disks get from their volumes or their class.
	Secrets structs.Secrets
	// Replaces, if Agreed is true, lists the only volumes that may lose their disks. A repository may change while its user decides.
	Agreed   bool
	Replaces []string
	Keep     time.Duration
	Caller   structs.Caller
}

// RestoreOf returns the command for a backup, with no ID and no options yet.
func RestoreOf(b *structs.Backup, kind structs.ReplacementKind) *StartRestore {
	cmd := &StartRestore{Key: structs.ReplacementKey{Namespace: b.Key.Namespace}, Kind: kind, Backup: b.Key.ID, Repository: b.Repository}
	job, _ := workload.JobOf(&b.Manifest) // the data can do without a job that cannot be read
	for i, v := range b.Manifest.Volumes {
		source := RestoreSource{Volume: v}
		if request := requestFor(job, source.name()); request != nil {
			source.JobFSType = request.MountOptions.FSType
		}
		if b.Repository == "" {
			source.Snapshot = b.Parts[i].Snapshot
		}
		cmd.Sources = append(cmd.Sources, source)
	}
	return cmd
}

// ReplacementPlan is what a StartRestore or a StartMove would write. Its lists go with the replacement's parts.
type ReplacementPlan struct {
	Replacement *structs.Replacement
	// A verification's targets are nil.
	Targets, Fresh []*structs.Volume
}

func (c *StartRestore) apply(tx *txn) error {
	if tx.Replacement(c.Key) != nil {
		return nil
	}
	plan, err := c.Plan(&tx.Snapshot, tx.now)
	if err == nil {
		tx.beginReplacement(plan, plan.Replacement.Describe()+" of backup "+c.Backup+" began")
	}
	return err
}

func (tx *txn) beginReplacement(plan *ReplacementPlan, event string) {
	for i, fresh := range plan.Fresh {
		tx.putVolume(fresh)
		if target := plan.Targets[i]; target != nil {
			tx.putVolume(target)
			tx.record(target.Key(), structs.VolumeEvent{Kind: structs.EventUpdated, Detail: event})
		}
	}
	tx.putReplacement(plan.Replacement)
}

// Plan works out the command's rows without writing them, or refuses it.
func (c *StartRestore) Plan(s *Snapshot, now time.Time) (*ReplacementPlan, error) {
	if err := cmp.Or(s.NeedFormat(2), s.needNamespace(c.Key.Namespace), s.checkReadable(c), c.validate(s)); err != nil {
		return nil, err
	}
	r := &structs.Replacement{Key: c.Key, Kind: c.Kind, Backup: c.Backup, Repository: c.Repository, Keep: c.Keep, Phase: structs.ReplaceCreating, Since: now}
	plan := &ReplacementPlan{Replacement: r}
	for _, source := range c.Sources {
		if err := c.addPart(s, plan, source, now); err != nil {
			return nil, fmt.Errorf("volume %.140q of the backup: %w", source.name(), err)
		}
	}
	return plan, c.place(s, plan)
}

func (c *StartRestore) validate(s *Snapshot) error {
	switch n := len(c.Sources); {
	case n == 0 || n > maxReplaced:
		return errs.Errorf(errs.Invalid, "the backup has %d volumes, and a restore takes 1 to %d", n, maxReplaced)
	case c.Class != "" && s.Class(c.Class) == nil:
		return errs.Errorf(errs.Invalid, "class %.140q does not exist", c.Class)
	}
	return cmp.Or(structs.ValidateID("the restore's ID", c.Key.ID), structs.ValidateID("the backup's ID", c.Backup), c.Secrets.Validate())
}

func (c *StartRestore) addPart(s *Snapshot, plan *ReplacementPlan, source RestoreSource, now time.Time) error {
	r, nth := plan.Replacement, len(plan.Fresh)
	if err := source.validate(c.Key.Namespace); err != nil {
		return err
	}
	target, err := c.target(s, source)
	if err != nil {
		return err
	}
	part := structs.ReplacementPart{Source: source.Volume.ID}
	spec := structs.VolumeSpec{
		Namespace: c.Key.Namespace, Name: r.DiskName(s.ClusterID(), nth), CapacityMin: source.Volume.Capacity, Capabilities: source.Volume.Capabilities,
	}
	if target != nil {
		part.Target, part.Replaces = target.Spec.ID, true
		spec.CapacityMin, spec.Capabilities = max(spec.CapacityMin, target.Capacity), target.Spec.Capabilities
	} else if c.Kind != structs.ReplaceVerify {
		part.Target = c.Prefix + source.name()
	}
	part.Fresh = r.FreshID(cmp.Or(part.Target, source.name()), nth)
	if part.Capability = writerOf(spec.Capabilities, source.Volume.Attachment); !slices.Contains(spec.Capabilities, part.Capability) {
		spec.Capabilities = append(slices.Clone(spec.Capabilities), part.Capability)
	}
	twice := func(p structs.ReplacementPart) bool {
		return p.Fresh == part.Fresh || p.Source == part.Source || p.Target != "" && p.Target == part.Target
	}
	if spec.ID = part.Fresh; slices.ContainsFunc(r.Parts, twice) || s.Source(spec.Key()) != nil {
		return errs.Errorf(errs.Invalid, "it is named twice")
	}
	fresh, err := c.freshVolume(s, spec, source, now)
	if err != nil {
		return err
	}
	part.MountOptions = s.fillsWith(fresh, cmp.Or(part.Target, source.name()), source)
	if target == nil && part.Target != "" {
		target = structs.VacantVolume(part.Target, source.spec(c.Key.Namespace), fresh, now)
	}
	if target != nil {
		// A job that starts now would only write to a disk that is about to go.
		idle := !slices.ContainsFunc(s.Holders(target.Key()), func(c *structs.Claim) bool { return c.State == structs.ClaimTaken })
		target = target.Used().WithSwap(func(s *structs.Swap) {
			s.Replacement, s.Role, s.Closed = c.Key.ID, cmp.Or(s.Role, structs.RoleTarget), idle
		})
	}
	fresh.Swap = &structs.Swap{Replacement: c.Key.ID, Role: structs.RoleFresh}
	r.Parts, plan.Targets, plan.Fresh = append(r.Parts, part), append(plan.Targets, target), append(plan.Fresh, fresh)
	return nil
}

// target returns the volume whose disk is replaced, or nil if the ID has none.
func (c *StartRestore) target(s *Snapshot, source RestoreSource) (*structs.Volume, error) {
	if c.Kind == structs.ReplaceVerify {
		return nil, nil
	}
	id := c.Prefix + source.name()
	v := s.Source(structs.VolumeKey{Namespace: c.Key.Namespace, ID: id})
	if err := cmp.Or(structs.ValidateID("its ID with the prefix", id), v.MustBeSettled()); err != nil || v == nil || v.Vacant() {
		return nil, err
	}
	switch {
	case c.Prefix != "":
		return nil, errs.Errorf(errs.Conflict, "volume %q exists: choose another prefix", id)
	case v.Deletion != nil:
		return nil, errs.Errorf(errs.Conflict, "it is being deleted")
	case v.Owner != "":
		return nil, errs.Errorf(errs.Conflict, "it is the scratch volume of allocation %s", v.Owner.Short())
	case v.Hold != nil && !v.Holds(structs.HoldUse):
		return nil, errs.Errorf(errs.Conflict, "it waits for an operator, as `volume explain` says")
	case c.Agreed && !slices.Contains(c.Replaces, v.Spec.ID):
		return nil, errs.Errorf(errs.Conflict, "it would lose its disk, which was not agreed to")
	case !source.fits(v.Spec):
		return nil, errs.Errorf(errs.Conflict, "it was a %s, which the volume of that name cannot be: restore it with a prefix", source.Volume.Attachment)
	}
	return v, nil
}

// writerOf returns a capability with which the disk can be filled: one of its own, if it has one.
func writerOf(capabilities []structs.Capability, mode structs.AttachmentMode) structs.Capability {
	for _, c := range capabilities {
		if c.AttachmentMode == mode && !c.AccessMode.ReaderOnly() {
			return c
		}
	}
	return structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: mode}
}
