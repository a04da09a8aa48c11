package structs

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// ClaimState is how far a claim has come. A claim only moves forwards.
type ClaimState uint8

// The states of a claim, in order. The values are stored. A freed claim has no row.
const (
	ClaimWaiting ClaimState = iota + 1
	ClaimTaken
	ClaimUnpublishing
	ClaimNodeDetached
	ClaimControllerDetached
)

func (s ClaimState) String() string {
	switch s {
	case ClaimWaiting:
		return "waiting"
	case ClaimTaken:
		return "taken"
	case ClaimUnpublishing:
		return "unpublishing"
	case ClaimNodeDetached:
		return "node-detached"
	case ClaimControllerDetached:
		return "controller-detached"
	}
	return fmt.Sprintf("state %d", uint8(s))
}

// ClaimKey identifies a claim.
type ClaimKey struct {
	Volume VolumeKey
	Alloc  AllocID
}

// Claim is one allocation's use of one volume. It carries all that its release
// needs, and so outlives its job, allocation and node.
type Claim struct {
	Volume VolumeKey
	Alloc  AllocID
	// Job is in the volume's namespace. Block names the group's volume block.
	Job, AllocName, Block string
	// BoundAs is the name by which the job asked for the volume, if that is not its ID.
	BoundAs  string `codec:",omitempty" since:"2"`
	Node     NodeID
	NodeName string
	// MountedAs is the ID that the volume had, if its disk has been set aside since the claim was taken.
	MountedAs string `codec:",omitempty" since:"2"`
	// Swaps is the volume's count of them at admission.
	Swaps int `codec:",omitempty" since:"2"`
	// Misplaced is true for a waiter whose node cannot reach the disk that the volume has come to mean.
	Misplaced bool `codec:",omitempty" since:"2"`

	Plugin PluginID
	// ExternalID is set on admission. ExternalNodeID is the provider's ID of the node.
	ExternalID, ExternalNodeID string
	Access                     Access
	// MountOptions are the job's, which go over the volume's.
	MountOptions MountOptions
	SELinuxLabel string
	Lease        Lease

	State ClaimState
	// Since is when the claim entered its state.
	Since time.Time
	// ReleaseWanted is when it became unpublishing. No retry and no new leader restarts it.
	ReleaseWanted time.Time
	// Ready is true while the node may mount: the claim is taken and its attachment attached.
	Ready bool
	// Granted is true if the claim has ever been ready. If not, nothing can be mounted for it.
	Granted bool
	// Mounted is true once the node has said so. False does not prove that nothing is.
	Mounted bool
	// TasksExited is true once the node has said that no task of the allocation runs.
	TasksExited bool
	// Forced is the ground on which the node step was skipped, if it was.
	Forced FenceKind
	// Failure is the node's last error in mounting or unmounting.
	Failure *Failure

	CreateIndex, ModifyIndex uint64
}

// Key returns the identity of the claim.
func (c *Claim) Key() ClaimKey { return ClaimKey{c.Volume, c.Alloc} }

// MayBeMounted reports whether the node may have the volume mounted for the claim.
func (c *Claim) MayBeMounted() bool { return c.Granted && c.State < ClaimNodeDetached }

// Settled reports whether the claim is in use, with nothing left to do or explain.
func (c *Claim) Settled() bool { return c.Ready && c.Failure == nil }

// Describe names the claim's holder for a message.
func (c *Claim) Describe() string {
	return fmt.Sprintf("allocation %s of job %q on node %s (%s)", c.Alloc.Short(), c.Job, c.Node.Short(), c.State)
}

// The transitions below return the claim's next row. They return c itself if
// they have already happened, and nil if the claim is to be removed.

func (c *Claim) moved(to ClaimState, now time.Time) *Claim {
	next := *c
	next.State, next.Since, next.Ready, next.Failure = to, now, false, nil
	return &next
}

// step moves the claim on by exactly one state.
func (c *Claim) step(to ClaimState, now time.Time) (*Claim, error) {
	switch {
	case c.State >= to:
		return c, nil
	case c.State != to-1:
		return nil, errs.Errorf(errs.Stale, "the claim on volume %s by %s cannot become %s", c.Volume, c.Describe(), to)
	}
	return c.moved(to, now), nil
}

// Take admits a waiting claim to the volume.
func (c *Claim) Take(v *Volume, now time.Time) *Claim {
	if c.State != ClaimWaiting {
		return c
	}
	next := c.moved(ClaimTaken, now)
	next.ExternalID, next.Swaps = v.ExternalID, v.Swapped().Count
	return next
}

// Follow makes a taken claim ready for as long as its attachment, which may be nil, can be mounted.
func (c *Claim) Follow(a *Attachment) *Claim {
	ready := c.State == ClaimTaken && a != nil && a.State == Attached && a.serves(c)
	if ready == c.Ready {
		return c
	}
	next := *c
	next.Ready, next.Granted = ready, c.Granted || ready
	return &next
}

// Release starts the way down, when the allocation has been stopped or lost or has ended.
func (c *Claim) Release(tasksExited bool, now time.Time) *Claim {
	switch {
	case c.State == ClaimWaiting:
		return nil
	case c.State == ClaimTaken:
		next := c.moved(ClaimUnpublishing, now)
		next.ReleaseWanted, next.TasksExited = now, tasksExited
		return next
	case c.State == ClaimUnpublishing && tasksExited && !c.TasksExited:
		next := *c
		next.TasksExited = true
		return &next
	}
	return c
}

// ApplyReport applies what the claim's node reports. A report that no longer fits the claim changes nothing.
func (c *Claim) ApplyReport(r ClaimReport, now time.Time) *Claim {
	next := *c
	switch {
	case r.Step == StepNodePublish && c.State == ClaimTaken && r.Failure != nil:
		next.Failure = r.Failure
	case r.Step == StepNodePublish && c.State == ClaimTaken && (!c.Mounted || c.Failure != nil):
		next.Mounted, next.Failure = true, nil
	case r.Step == StepNodeUnpublish && c.State == ClaimUnpublishing && r.Failure != nil:
		next.Failure, next.TasksExited = r.Failure, true
	case r.Step == StepNodeUnpublish && c.State == ClaimUnpublishing:
		return c.moved(ClaimNodeDetached, now)
	default:
		return c
	}
	return &next
}

// SkipUnmount is the first checkpoint without the node's word. It needs a claim
// that was never granted, or a fence that has come due.
func (c *Claim) SkipUnmount(f Fence, now time.Time) (*Claim, error) {
	next, err := c.step(ClaimNodeDetached, now)
	if err != nil || next == c || !c.Granted {
		return next, err
	}
	if !f.Due(now) {
		return nil, errs.Errorf(errs.Stale, "volume %s may still be mounted for %s", c.Volume, c.Describe())
	}
	next.Forced = f.Kind
	return next, nil
}

// OwesDetach reports whether the attachment, which may be nil, must go before the claim can move on.
func (c *Claim) OwesDetach(a *Attachment) bool {
	return a != nil && (a.Need == NeedNone || c.Forced != "")
}

// PassController is the second checkpoint: the attachment is gone, or stays for others.
func (c *Claim) PassController(a *Attachment, now time.Time) (*Claim, error) {
	if c.State == ClaimNodeDetached && c.OwesDetach(a) {
		return nil, errs.Errorf(errs.Stale, "volume %s is yet to be detached from node %s", c.Volume, c.Node.Short())
	}
	return c.step(ClaimControllerDetached, now)
}

// Free is the third checkpoint. It returns nil if the claim may be removed.
func (c *Claim) Free() error {
	if c.State != ClaimControllerDetached {
		return errs.Errorf(errs.Stale, "the claim on volume %s by %s cannot be freed yet", c.Volume, c.Describe())
	}
	return nil
}

// Abandon returns nil if an operator may remove the claim by force.
func (c *Claim) Abandon() error {
	if c.State == ClaimWaiting {
		return errs.Errorf(errs.Conflict, "volume %q cannot be forced while a task may be running, or start: it is wanted by %s", c.Volume.ID, c.Describe())
	}
	if c.State == ClaimTaken || c.MayBeMounted() && !c.TasksExited {
		return errs.Errorf(errs.Conflict, "volume %q cannot be forced while a task may be running: it is held by %s", c.Volume.ID, c.Describe())
	}
	return nil
}

// MarkMaybeMounted is for a claim in a restored backup: the node may have mounted it since.
func (c *Claim) MarkMaybeMounted() *Claim {
	if c.State != ClaimTaken && c.State != ClaimUnpublishing {
		return c
	}
	next := *c
	next.Granted = true
	return &next
}

// ClaimReport is a node's word on one of its own steps.
type ClaimReport struct {
	Claim ClaimKey
	// Step is StepNodePublish or StepNodeUnpublish.
	Step Step
	// Failure is nil if the step is done. A mount that has died is a failed StepNodePublish.
	Failure *Failure
	// Took is the time spent in the plugin's calls.
	Took time.Duration
}

// Shortened returns the report with no message over errs.MaxMessage.
func (r ClaimReport) Shortened() ClaimReport {
	if r.Failure != nil {
		r.Failure = new(*r.Failure)
		r.Failure.Err.Message = errs.Shorten(r.Failure.Err.Message, errs.MaxMessage)
	}
	return r
}

// MountReport is a mount that a node has, or may have.
type MountReport struct {
	Claim                      ClaimKey
	Plugin                     PluginID
	ExternalID, ExternalNodeID string
	Access                     Access
}

// ByName reports whether the node has lost its record of the mount, and knows only the plugin and the volume's ID.
func (m MountReport) ByName() bool { return m.ExternalID == "" && m.Claim.Alloc == "" }

// DiskUse says which disk a job's source name meant to a claim that a node mounted.
type DiskUse struct {
	Source     VolumeKey
	Plugin     PluginID
	ExternalID string
	// Index is the entry that made the claim.
	Index uint64
	// Swaps is how often the volume had been given another disk by then.
	Swaps int `codec:",omitempty" since:"2"`
}

// Use returns what a node remembers of the claim once it has mounted it.
func (c *Claim) Use() DiskUse {
	return DiskUse{Source: VolumeKey{c.Volume.Namespace, cmp.Or(c.BoundAs, c.Volume.ID)}, Plugin: c.Plugin, ExternalID: c.ExternalID, Index: c.CreateIndex, Swaps: c.Swaps}
}

// Stray returns the claim that sees to the release of a mount that the state knows nothing of.
func (m MountReport) Stray(node *Node, now time.Time) *Claim {
	return &Claim{
		Volume: m.Claim.Volume, Alloc: m.Claim.Alloc, Node: node.ID, NodeName: node.Info.Name,
		Plugin: m.Plugin, ExternalID: m.ExternalID, ExternalNodeID: m.ExternalNodeID, Access: m.Access,
		State: ClaimUnpublishing, Since: now, ReleaseWanted: now, Granted: true, Mounted: true,
	}
}
