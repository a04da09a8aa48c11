package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Past these, a node's work and a controller's call no longer count as simply under way. A cloud takes seconds to attach a disk.
const nodePatience, controllerPatience = 10 * time.Second, 30 * time.Second

// AllSteps adds to Steps what is up to the nodes, and words as a wait what has been under way for too long.
// Its cost does not depend on the claims that are simply in use, unless a node is spared.
func AllSteps(snap *state.Snapshot, key structs.VolumeKey, c Conditions) []structs.PendingStep {
	v := newView(snap, key, c)
	all := v.pending()
	for i, s := range all {
		if s.InFlight && s.Failure == nil && v.now.Sub(s.Since) > controllerPatience {
			all[i] = v.unanswered(s, "an answer from the plugin, whose call has lasted over "+controllerPatience.String())
		}
	}
	spared := map[structs.AllocID]bool{}
	for node := range snap.SparedNodes() {
		if snap.Attachment(key, node.ID) == nil {
			continue
		}
		for claim := range snap.Claims(key) {
			if claim.Node == node.ID && claim.State == structs.ClaimTaken && snap.Alloc(claim.Alloc).Status != workload.AllocUnknown {
				all, spared[claim.Alloc] = append(all, v.describe(v.spared(claim, node))), true
			}
		}
	}
	for claim := range snap.MountingClaims(key) {
		if !spared[claim.Alloc] {
			all = append(all, v.mounting(claim))
		}
	}
	return all
}

func (v *view) mounting(claim *structs.Claim) structs.PendingStep {
	s := v.describe(v.mount(claim))
	if a := v.snap.Attachment(v.key, claim.Node); a != nil && a.Progress.Since.After(s.Since) {
		s.Since = a.Progress.Since
	}
	if s.WaitsFor != "" || v.now.Sub(s.Since) <= nodePatience {
		return s
	}
	return v.unanswered(s, fmt.Sprintf("the node and its plugin, which have had over %s to mount the volume", nodePatience))
}

func (v *view) unanswered(s structs.PendingStep, what string) structs.PendingStep {
	s.WaitsFor = what
	s.Remedies = []structs.Remedy{{Advice: "Check the plugin and its logs; the step goes on once it answers.", Command: command("plugin status", "", string(v.plugin))}}
	return s
}

// ordinary reports whether the step's wait is one that any handover, move or restore has. If what it waits for is stuck, that has a step of its own.
func (v *view) ordinary(s step) bool {
	switch s.hold {
	case holdNeighbours, holdDetach, holdSnapshot:
		return true
	case holdUnmount:
		node := v.snap.Node(s.node)
		return s.fence.Veto == structs.VetoHeartbeating && !node.Away() && v.now.Before(v.unmountDue(s.claim))
	case holdReplacement:
		return v.replacing(v.volume)
	case holdAdmission:
		return !slices.ContainsFunc(slices.Collect(v.snap.AllocClaims(s.claim.Alloc)), v.keptOut)
	}
	return false
}

// unmountDue allows the tasks all the time that their job gives them to stop.
func (v *view) unmountDue(claim *structs.Claim) time.Time {
	var stopping time.Duration
	if alloc := v.snap.Alloc(claim.Alloc); alloc != nil && alloc.Status.Terminal() {
		stopping = max(alloc.EndedAt.Sub(claim.Since), 0)
	} else if alloc != nil {
		for _, task := range alloc.Group().Tasks {
			stopping = max(stopping, alloc.Group().ShutdownDelay+task.ShutdownDelay+task.KillTimeout)
		}
	}
	return claim.Since.Add(stopping + nodePatience)
}

// keptOut reports whether nothing is under way that would let the waiter in.
func (v *view) keptOut(waiter *structs.Claim) bool {
	volume := v.snap.Volume(waiter.Volume)
	if volume.Swapped().Closed {
		return !v.replacing(volume)
	}
	blocker := v.snap.Holders(waiter.Volume).Blocker(waiter.Access)
	return blocker != nil && blocker.State == structs.ClaimTaken || volume != nil && volume.Phase() == structs.VolumeTerminating
}

// replacing reports whether a move or a restore of the volume goes on by itself.
func (v *view) replacing(volume *structs.Volume) bool {
	r := v.snap.ReplacementOf(volume)
	return r != nil && !v.snap.NextStep(r, v.now).Outrun
}
