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

// StartMove begins a move: it orders the new disks, and sets the volumes apart that are to get them.
type StartMove struct {
	Key     structs.ReplacementKey
	Volumes []MovingVolume
	// Node is to reach the new disks. Drain is as in structs.Move.
	Node, Drain structs.NodeID
	Limits      structs.MoveLimits
	Keep        time.Duration
	Caller      structs.Caller
}

// MovingVolume is one volume of a move.
type MovingVolume struct {
	ID string
	// Class and Plugin say where its new disk is made. Without them that is like its present one.
	Class  string
	Plugin structs.PluginID
	// Secrets go over those that the new disk gets from the volume or the class.
	Secrets structs.Secrets
	// Size, if it is more than the volume's, is that of the new disk.
	Size int64
	// Capability and MountOptions are those with which its job mounts it.
	Capability   structs.Capability
	MountOptions structs.MountOptions
}

func (c *StartMove) apply(tx *txn) error {
	if tx.Replacement(c.Key) != nil {
		return nil
	}
	plan, err := c.Plan(&tx.Snapshot, tx.now)
	if err == nil {
		tx.beginReplacement(plan, fmt.Sprintf("%s to node %s began", plan.Replacement.Describe(), tx.Node(c.Node).Info.Name))
	}
	return err
}

// Plan works out the command's rows without writing them, or refuses it.
func (c *StartMove) Plan(s *Snapshot, now time.Time) (*ReplacementPlan, error) {
	plan, err := c.Order(s, now)
	if err != nil {
		return nil, err
	}
	node, err := s.needNode(c.Node)
	if err != nil {
		return nil, err
	}
	if why := s.CannotReceive(node, plan); why != "" {
		return nil, errs.Errorf(errs.Conflict, "node %s cannot take volume %q: %s", node.Info.Name, c.Volumes[0].ID, why)
	}
	s.placeNear(node, plan.Fresh)
	return plan, nil
}

// Order is the part of Plan that is the same for every node.
func (c *StartMove) Order(s *Snapshot, now time.Time) (*ReplacementPlan, error) {
	if err := cmp.Or(s.NeedFormat(2), structs.ValidateID("the move's ID", c.Key.ID), c.Limits.Validate()); err != nil {
		return nil, err
	}
	if n := len(c.Volumes); n == 0 || n > maxReplaced {
		return nil, errs.Errorf(errs.Invalid, "a move takes 1 to %d volumes, not %d", maxReplaced, n)
	}
	if c.Drain != "" && !s.isDraining(c.Drain) {
		return nil, errs.Errorf(errs.Stale, "node %s is no longer being drained", c.Drain.Short())
	}
	plan := &ReplacementPlan{Replacement: &structs.Replacement{
		Key: c.Key, Kind: structs.ReplaceMove, Keep: c.Keep, Phase: structs.ReplaceCreating, Since: now,
		Move: &structs.Move{Node: c.Node, Drain: c.Drain, Limits: c.Limits},
	}}
	for _, moving := range c.Volumes {
		if err := c.addPart(s, plan, moving, now); err != nil {
			return nil, fmt.Errorf("volume %.140q cannot be moved: %w", moving.ID, err)
		}
	}
	if err := s.checkSendable(plan.Replacement); err != nil {
		return nil, fmt.Errorf("volume %q cannot be moved: %w", c.Volumes[0].ID, err)
	}
	return plan, nil
}

func (s *Snapshot) isDraining(id structs.NodeID) bool {
	node := s.Node(id)
	return node != nil && node.Drain != nil && !node.Drain.Shutdown
}

func (c *StartMove) addPart(s *Snapshot, plan *ReplacementPlan, moving MovingVolume, now time.Time) error {
	r, nth := plan.Replacement, len(plan.Fresh)
	v, err := s.NeedVolume(r.Volume(moving.ID))
	if err == nil {
		err = cmp.Or(v.MustBeSettled(), s.checkMovable(v, moving), moving.Secrets.Validate())
	}
	if err != nil {
		return err
	}
	mode := moving.Capability.AttachmentMode
	part := structs.ReplacementPart{Source: v.Spec.ID, Target: v.Spec.ID, Fresh: r.FreshID(v.Spec.ID, nth), Replaces: true, Capability: writerOf(v.Spec.Capabilities, mode)}
	spec := structs.VolumeSpec{
		Namespace: r.Key.Namespace, ID: part.Fresh, Name: r.DiskName(s.ClusterID(), nth), CapacityMin: max(v.Size(), moving.Size), Capabilities: v.Spec.Capabilities,
	}
	if !slices.Contains(spec.Capabilities, part.Capability) {
		spec.Capabilities = append(slices.Clone(spec.Capabilities), part.Capability)
	}
	if slices.ContainsFunc(r.Parts, func(p structs.ReplacementPart) bool { return p.Target == part.Target }) || s.Source(spec.Key()) != nil {
		return errs.Errorf(errs.Invalid, "it is named twice")
	}
	choice := diskChoice{Class: moving.Class, Plugin: moving.Plugin, Secrets: moving.Secrets, Caller: c.Caller}
	fresh, err := choice.order(s, v, spec, RestoreSource{Volume: v.ForManifest(mode, moving.MountOptions)}, now)
	if err == nil {
		err = s.checkFresh(fresh)
	}
	if err != nil {
		return err
	}
	part.MountOptions, fresh.Swap = optionsFor(fresh, moving.MountOptions, v.Plugin), &structs.Swap{Replacement: r.Key.ID, Role: structs.RoleFresh}
	target := v.WithSwap(func(s *structs.Swap) { s.Replacement, s.Role = r.Key.ID, structs.RoleTarget })
	r.Move.Sources = append(r.Move.Sources, structs.CopierVolume{Name: v.Spec.ID, Volume: v.Spec.ID, Capability: moving.Capability, MountOptions: moving.MountOptions})
	r.Parts, plan.Targets, plan.Fresh = append(r.Parts, part), append(plan.Targets, target), append(plan.Fresh, fresh)
	return nil
}

func (s *Snapshot) checkMovable(v *structs.Volume, moving MovingVolume) error {
	switch {
	case v.Phase() != structs.VolumeReady:
		return errs.Errorf(errs.Conflict, "it is %s", v.Phase())
	case v.Owner != "":
		return errs.Errorf(errs.Conflict, "it is the scratch volume of allocation %s", v.Owner.Short())
	case v.Hold != nil:
		return errs.Errorf(errs.Conflict, "it waits for an operator, as `volume explain` says")
	case s.ReportWait(v).Report != nil:
		return errs.Errorf(errs.Conflict, "node %s has yet to report its mounts, as the cluster's state was restored", s.ReportWait(v).Report.ID.Short())
	case v.Modification != nil:
		return errs.Errorf(errs.Conflict, "it is being modified")
	case v.IsHostVolume() && (moving.Class != "" || cmp.Or(moving.Plugin, v.Plugin) != v.Plugin):
		return errs.Errorf(errs.Invalid, "a host volume can only go to another node's disk")
	case moving.Class != "" && s.Class(moving.Class) == nil:
		return errs.Errorf(errs.Invalid, "class %.140q does not exist", moving.Class)
	case !v.Supports(moving.Capability):
		return errs.Errorf(errs.Invalid, "it lacks the capability (%s)", moving.Capability)
	}
	if folder := s.FolderOfVolume(v); folder != "" && s.FolderTrouble(folder) != "" {
		return errs.Errorf(errs.Conflict, "it is on %s", s.FolderTrouble(folder))
	}
	return s.NeedSecrets(v.Settings().Secrets, v.Settings().MountOptions.Flags)
}

// checkSendable refuses a move whose sender could not run, before any disk is made for it.
func (s *Snapshot) checkSendable(r *structs.Replacement) error {
	order, _ := s.wantedSender(r)
	if order == nil {
		return nil // the volumes are changing hands
	}
	_, err := s.nodeForCopier(order, nil)
	if err = cmp.Or(order.Validate(), err); err != nil {
		return errs.Errorf(errs.Conflict, "%v", err)
	}
	return nil
}

// MoveExcludes says why the node can be neither end of a move, or returns "".
func MoveExcludes(node *structs.Node) string {
	switch driver := node.Info.Drivers[workload.DriverCopier]; {
	case !node.Has(structs.FeatureCopier):
		return "the node is too old to run a copier: upgrade it"
	case driver.Detected && node.Info.Attributes[structs.RsyncAttribute] == "":
		return "rsync is not installed, or not on the agent's PATH"
	case !driver.Healthy:
		return "the node cannot run a copier: " + driver.Description
	}
	return ""
}

// CannotReceive says why a move that has yet to begin cannot go to the node, or returns "".
func (s *Snapshot) CannotReceive(node *structs.Node, plan *ReplacementPlan) string {
	return cmp.Or(s.cannotFill(node, plan.Fresh), MoveExcludes(node), s.hostNameClash(node, plan.Targets))
}

func (s *Snapshot) hostNameClash(node *structs.Node, moving []*structs.Volume) string {
	for _, v := range moving {
		if v.IsHostVolume() && s.HostNameTaken(node, v.Spec.Host.Name) {
			return fmt.Sprintf("it has a host volume named %q already", v.Spec.Host.Name)
		}
	}
	return ""
}

// LimitMove changes the limits of a move that is under way. One that had been outrun tries again.
type LimitMove struct {
	Key    structs.ReplacementKey
	Limits structs.MoveLimits
}

func (c *LimitMove) apply(tx *txn) error {
	r := tx.Replacement(c.Key)
	switch {
	case r == nil || r.Move == nil:
		return errs.Errorf(errs.NotFound, "move not found: %.140q", c.Key.ID)
	case r.Ended():
		return errs.Errorf(errs.Conflict, "%s has ended", r.Describe())
	}
	if err := c.Limits.Validate(); err != nil {
		return err
	}
	outrun := tx.NextStep(r, tx.now).Outrun
	tx.putReplacement(r.WithMove(func(m *structs.Move) {
		if m.Limits = c.Limits; outrun {
			m.Judged = len(tx.Copier(r.CopierKey()).Rounds)
		}
	}))
	return nil
}
