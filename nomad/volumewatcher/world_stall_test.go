package volumewatcher

import (
	"strings"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// raceWorker returns how long a worker stalls between its decision and the entry for it. Meanwhile others do what makes
// the step wrong, so that only the state's own check can stop it.
func (w *world) raceWorker(cmd state.Command) time.Duration {
	if !w.random || w.faultRate == 0 {
		return 0
	}
	switch cmd := cmd.(type) {
	case *state.BeginCall:
		return w.raceCall(cmd.Call)
	case *state.SkipUnmount:
		return w.raceFence(cmd.Claim)
	}
	return 0
}

func (w *world) raceCall(call state.Call) time.Duration {
	const stall = 600 * time.Millisecond
	key, snap := call.Volume, w.store.Snapshot()
	switch v := snap.Volume(key); {
	case call.Step == structs.StepDelete && strings.HasPrefix(key.ID, "v") && w.chance(0.3):
		w.after(0, func() {
			_ = w.commit(&state.KeepVolume{Volume: key})
			_ = w.commit(w.runOrder(service("j2", "", uses(key.ID, structs.SingleNodeWriter))))
		})
		w.after(stall/2, func() { _ = w.commit(&state.DeleteVolume{Volume: key, Deferred: true}) })
	case call.Step == structs.StepControllerPublish && v != nil && snap.Unlocated(v) && w.provider.disks[v.ExternalID] != nil && w.chance(0.2):
		// After a restore, an operator finds the disk on a machine that the backup lacks.
		w.attachToUnknown(w.provider.disks[v.ExternalID], maxWait)
		w.after(0, func() { _ = w.commit(&state.SearchVolume{Volume: key, ExternalNodeID: unknownMachine}) })
	default:
		return 0
	}
	w.after(stall, func() {
		if now := w.store.Snapshot(); call.Step == structs.StepDelete && now.CheckUnused(key) != nil {
			w.reach(deleteOvertaken)
		} else if now.Attachment(key, unknownMachine) != nil {
			w.reach(attachOvertaken)
		}
	})
	return stall
}

// raceFence brings a node back just as its volume is to be taken by force.
func (w *world) raceFence(key structs.ClaimKey) time.Duration {
	const stall = 1500 * time.Millisecond // longer than between two heartbeats
	claim := w.store.Snapshot().Claim(key)
	if claim == nil || !claim.MayBeMounted() {
		return 0
	}
	n := w.agentOf(claim.Node)
	if n == nil || !n.cutOff || !w.chance(0.2) {
		return 0
	}
	w.note("node %s is reconnected", n.name)
	n.cutOff = false
	w.after(stall, func() {
		if w.now.Sub(n.heard) < stall {
			w.reach(fenceOvertaken)
		}
	})
	return stall
}
