package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// AttachmentState is what is known of an attachment. Only Attached is certain.
type AttachmentState string

// The states of an attachment. A detached one has no row.
const (
	Attaching AttachmentState = "attaching"
	Attached  AttachmentState = "attached"
	Detaching AttachmentState = "detaching"
)

// Need is what keeps an attachment from being detached.
type Need string

// The needs.
const (
	NeedNone   Need = "none"
	NeedWaiter Need = "waiter"
	NeedClaim  Need = "claim"
)

// Attachment is one volume on one node, shared by that node's claims. Its row
// is written before the attach is sent, and removed after a detach succeeds.
type Attachment struct {
	Volume   VolumeKey
	Node     NodeID
	NodeName string

	Plugin                     PluginID
	ExternalID, ExternalNodeID string
	Access                     Access
	// MountOptions are those of the job that first asked for it.
	MountOptions MountOptions

	State AttachmentState
	Need  Need
	// Published is true if the controller may have been called. If not, no detach call is owed.
	Published      bool
	PublishContext map[string]string
	// Fenced is true if a node step was skipped here, or the provider has it with another access. It is then really detached before any new use.
	Fenced bool
	// UnansweredAttach is true if an attach went unanswered: the provider may yet complete it, even after a detach.
	UnansweredAttach bool `codec:"Haunted"`
	// Suspected is true if it stands only for what may have been done since a restored backup was taken.
	Suspected bool `codec:",omitempty" since:"2"`
	// WriterWaits is true while the attachment is read-only and a writer on its node needs it. It then serves no new reader.
	WriterWaits bool `codec:",omitempty" since:"2"`
	Progress    Progress

	CreateIndex, ModifyIndex uint64
}

// serves reports whether the claim can be mounted from the attachment, once that is attached.
func (a *Attachment) serves(c *Claim) bool {
	fits := a.Access == c.Access.OfAttachment() || a.Access == c.Access && (c.Granted || !a.WriterWaits)
	return fits && !a.Fenced && a.Node == c.Node && a.ExternalNodeID == c.ExternalNodeID
}

// ForReaders reports whether the attachment is read-only in a mode that has writers too. a may be nil.
func (a *Attachment) ForReaders() bool { return a != nil && a.Access != a.Access.OfAttachment() }

// ReadOnly returns the attachment as one that serves only readers.
func (a *Attachment) ReadOnly() *Attachment {
	next := *a
	next.Access.ReadOnly = true
	return &next
}

// WithWriterWaiting returns the attachment with WriterWaits set so.
func (a *Attachment) WithWriterWaiting(waits bool) *Attachment {
	if a.WriterWaits == waits {
		return a
	}
	next := *a
	next.WriterWaits = waits
	return &next
}

// Obstructs reports whether the attachment must go before the volume is attached for the claim.
func (a *Attachment) Obstructs(c *Claim) bool {
	if a.Node == c.Node {
		return !a.serves(c)
	}
	return a.Access.Capability != c.Access.Capability || a.Access.Capability.AccessMode.SingleNode()
}

// NeededBy returns the attachment with its need worked out. Each argument may be
// nil: a claim on its node that may be mounted, a taken claim there, and the
// waiter that is next to be admitted anywhere.
func (a *Attachment) NeededBy(mounted, taken, next *Claim) *Attachment {
	need := NeedNone
	switch {
	case mounted != nil, taken != nil && a.serves(taken):
		need = NeedClaim
	case next != nil && a.serves(next):
		need = NeedWaiter
	}
	if need == a.Need {
		return a
	}
	changed := *a
	changed.Need = need
	return &changed
}

// NewAttachment returns the attachment that the claim needs, as one that may exist.
func NewAttachment(c *Claim, now time.Time) *Attachment {
	return &Attachment{
		Volume: c.Volume, Node: c.Node, NodeName: c.NodeName,
		Plugin: c.Plugin, ExternalID: c.ExternalID, ExternalNodeID: c.ExternalNodeID,
		Access: c.Access.OfAttachment(), MountOptions: c.MountOptions,
		State: Attaching, Need: NeedClaim, Progress: Progress{Since: now},
	}
}

// EveryNode stands for the node of an attachment whose detach names none, which CSI takes to mean all.
const EveryNode NodeID = "*"

// SuspectedAttachment returns one that is to be detached before the volume is attached anywhere.
func SuspectedAttachment(v *Volume, node NodeID, nodeName, externalNodeID string, now time.Time) *Attachment {
	return &Attachment{
		Volume: v.Key(), Node: node, NodeName: nodeName, Plugin: v.Plugin, ExternalID: v.ExternalID, ExternalNodeID: externalNodeID,
		State: Detaching, Need: NeedNone, Published: true, Fenced: true, Suspected: true, Progress: Progress{Since: now},
	}
}

// Inherit returns the attachment as one that also stands for an older one to the same provider node.
func (a *Attachment) Inherit(old *Attachment) *Attachment {
	next := *a
	next.Published, next.UnansweredAttach = a.Published || old.Published, a.UnansweredAttach || old.UnansweredAttach
	return &next
}

// BeginAttach is the intent to attach for a taken claim. a is the attachment on
// the claim's node and obstruction is one that is in the way; either may be nil.
func BeginAttach(c *Claim, a, obstruction *Attachment, published bool, now time.Time) (*Attachment, error) {
	if c.State != ClaimTaken || c.Ready {
		return nil, errs.Errorf(errs.Stale, "volume %s needs no attach for %s", c.Volume, c.Describe())
	}
	if obstruction != nil {
		return nil, errs.Errorf(errs.Stale, "volume %s may still be attached to node %s", c.Volume, obstruction.Node.Short())
	}
	if a == nil {
		a = NewAttachment(c, now)
	}
	next := a.turned(Attaching, now)
	next.Published = a.Published || published
	next.Progress = next.Progress.begin()
	return next, nil
}

// BeginDetach is the intent to detach. It is refused while anything needs the attachment.
func (a *Attachment) BeginDetach(now time.Time) (*Attachment, error) {
	if a.Need != NeedNone {
		return nil, errs.Errorf(errs.Stale, "volume %s is still needed on node %s", a.Volume, a.Node.Short())
	}
	next := a.turned(Detaching, now)
	next.Progress = next.Progress.begin()
	return next, nil
}

// turned returns a copy in the state. One direction's back-off never delays the other.
func (a *Attachment) turned(to AttachmentState, now time.Time) *Attachment {
	next := *a
	if a.State != to {
		next.UnansweredAttach = a.UnansweredAttach || a.State == Attaching && a.Progress.Unsettled()
		next.State, next.Progress = to, Progress{Since: now}
	}
	return &next
}

// Confirm records that the attach succeeded.
func (a *Attachment) Confirm(publishContext map[string]string, now time.Time) *Attachment {
	next := *a
	next.UnansweredAttach = a.UnansweredAttach || a.Progress.Uncertain
	next.State, next.PublishContext, next.Progress = Attached, publishContext, Progress{Since: now}
	return &next
}

// Fail records a failed attach or detach. Either way the volume may be attached.
func (a *Attachment) Fail(f *Failure) *Attachment {
	next := *a
	next.Progress = a.Progress.fail(f)
	return &next
}

// MarkUncertain turns an attached row back into one that may be, so that it is attached again.
func (a *Attachment) MarkUncertain(now time.Time) *Attachment {
	if a.State != Attached {
		return a
	}
	return a.turned(Attaching, now)
}

// Fence records that the attachment must go before any new use.
func (a *Attachment) Fence() *Attachment {
	next := *a
	next.Fenced = true
	return &next
}

// DetachAgain returns a detached attachment as one that has to be detached again.
func (a *Attachment) DetachAgain(now time.Time) *Attachment {
	next := *a
	next.State, next.Need, next.Progress = Detaching, NeedNone, Progress{Since: now}
	return &next
}

// ResetBackoff drops the back-off.
func (a *Attachment) ResetBackoff() *Attachment {
	next := *a
	next.Progress = a.Progress.resetBackoff()
	return &next
}
