package volumewatcher

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// steps is the whole policy: all that is left to do for a volume, most urgent
// first. A step that is held or backing off never delays the ones after it.
func (v *view) steps(yield func(step) bool) {
	inRelease := map[structs.NodeID]bool{}
	for claim := range v.snap.UnsettledClaims(v.key) {
		if claim.State <= structs.ClaimTaken {
			break
		}
		inRelease[claim.Node] = inRelease[claim.Node] || claim.State == structs.ClaimNodeDetached
		if !yield(v.release(claim)) {
			return
		}
	}
	for a := range v.snap.UnneededAttachments(v.key) {
		if !inRelease[a.Node] && !yield(v.detach(a)) {
			return
		}
	}
	beforeAttach, afterAttach := v.lifecycle()
	if !each(beforeAttach, yield) {
		return
	}
	for claim := range v.snap.UnsettledClaims(v.key) {
		if claim.State <= structs.ClaimTaken && !yield(v.acquire(claim)) {
			return
		}
	}
	each(afterAttach, yield)
}

// release is the way down. Each case ends in one Raft entry.
func (v *view) release(c *structs.Claim) step {
	a := v.snap.Attachment(v.key, c.Node)
	switch {
	case c.State == structs.ClaimUnpublishing && !c.MayBeMounted():
		s := claimStep(structs.StepNodeUnpublish, c)
		if held, waits := v.afterRestore(s, v.snap.UnmountWait(c)); waits {
			return held
		}
		return s.commits(&state.SkipUnmount{Claim: c.Key()})

	case c.State == structs.ClaimUnpublishing:
		// The node's own report is this checkpoint. Without one, only a fence will do.
		s := claimStep(structs.StepNodeUnpublish, c).held(holdUnmount)
		if s.fence = v.snap.FenceOf(c, a, v.rules); s.fence.Kind != "" {
			s.command, s.notBefore = &state.SkipUnmount{Claim: c.Key(), Rules: v.rules}, s.fence.At
		}
		return s

	case c.State == structs.ClaimNodeDetached && !c.OwesDetach(a):
		return claimStep(structs.StepControllerUnpublish, c).commits(&state.PassController{Claim: c.Key()})

	case c.State == structs.ClaimNodeDetached && a.Need != structs.NeedNone:
		// A forced claim is really detached, but not from under the node's other claims.
		return claimStep(structs.StepControllerUnpublish, c).held(holdNeighbours)

	case c.State == structs.ClaimNodeDetached:
		s := v.detach(a)
		s.claim = c
		return s
	}
	return claimStep(structs.StepFree, c).commits(&state.FreeClaim{Claim: c.Key()})
}

// acquire is the way up. The state admits waiters, and the node mounts.
func (v *view) acquire(c *structs.Claim) step {
	switch {
	case c.State == structs.ClaimWaiting:
		return claimStep(structs.StepClaim, c).held(holdAdmission)
	case c.Ready && c.Failure != nil && c.Failure.Err.Reason == errs.ReasonMountHangs:
		return claimStep(structs.StepNodePublish, c).held(holdHungMount)
	case c.Ready:
		return v.mount(c)
	}
	s := claimStep(structs.StepControllerPublish, c)
	if a := v.snap.Attachment(v.key, c.Node); a != nil && a.State == structs.Attaching {
		s.progress = a.Progress
	}
	if s.obstruction = v.snap.Obstruction(c); s.obstruction != nil {
		return s.held(holdDetach)
	}
	if v.snap.AttachIsAmbiguous(v.volume) {
		// The other record's end touches nothing of this volume.
		s.notBefore = v.now.Add(time.Second)
		return s.held(holdSharedID)
	}
	return v.afterSearch(s, v.snap.AttachWait(v.volume))
}

func (v *view) detach(a *structs.Attachment) step {
	s := step{kind: structs.StepControllerUnpublish, node: a.Node, nodeName: a.NodeName, progress: structs.Progress{Since: a.Progress.Since}}
	if a.State == structs.Detaching {
		s.progress = a.Progress
	}
	if held, waits := v.afterRestore(s, v.snap.DetachWait(v.volume, a)); waits {
		return held
	}
	return v.withCall(s)
}
