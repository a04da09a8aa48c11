package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var errThrottled = &errs.Error{Class: errs.Final, Reason: errs.ReasonNoRoom, Message: "slow down"}

func nightly(request string) *state.CreateSnapshot {
	return &state.CreateSnapshot{Volume: volumeKey("db"), Name: "nightly", Request: request}
}

func (w *world) nightly() *structs.Snapshot {
	return w.store.Snapshot().VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: "nightly"})
}

func TestSnapshotOutlastsTheProvidersBadMoment(t *testing.T) {
	for name, faults := range map[string][]callFault{
		"failed polls":               {{}, {err: errInternal}},
		"throttled after a time-out": {{err: errTimeout, anyway: true}, {err: errThrottled}},
		"throttled after the cut":    {{err: errThrottled, anyway: true}, {err: errThrottled}},
	} {
		t.Run(name, func(t *testing.T) {
			w := withVolume(t)
			w.breakStep(structs.StepSnapshot, faults[0])
			must.NoError(t, w.commit(nightly("")))
			w.passUntil(moment, func() bool { return len(w.provider.snapshots) > 0 })
			w.breakStep(structs.StepSnapshot, faults[1])
			w.pass(time.Hour)
			w.repairStep(structs.StepSnapshot)
			w.pass(structs.MaxBackoff)
			w.wantRepeats("snapshot db")
			must.Eq(t, structs.SnapshotReady, w.nightly().Phase)
		})
	}
}

func TestSnapshotThatIsRefusedAgainAndAgainIsDropped(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errInternal})
	w.do(nightly(""))
	must.NotNil(t, w.nightly())
	w.pass(2 * time.Second)
	must.Nil(t, w.nightly())
}

func TestThrottledSnapshotIsLookedForBeforeItIsForgotten(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errThrottled, anyway: true})
	w.do(nightly(""))
	w.repairStep(structs.StepSnapshot)
	w.do(&state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: "nightly"})
	must.Nil(t, w.nightly())
	must.MapEmpty(t, w.provider.snapshots)
}

func TestSnapshotsNameIsFollowedOnlyByItsOwnRequest(t *testing.T) {
	refused := func(w *world, request string) {
		t.Helper()
		must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(nightly(request))))
	}
	w := withVolume(t)
	w.do(nightly("one"))
	refused(w, "two")
	refused(w, "")
	w.pass(time.Hour)
	w.do(nightly("one"))

	// With no ID, a caller may poll slowly, and repeat its last poll.
	w = withVolume(t)
	w.do(nightly(""))
	w.pass(5 * time.Minute)
	w.do(nightly(""))
	w.do(nightly(""))
	w.pass(5 * time.Second)
	refused(w, "")

	// One that never polled is not mistaken for the next night's.
	w = withVolume(t)
	w.do(nightly(""))
	w.pass(time.Hour)
	refused(w, "")
}

func TestSnapshotInDoubtCanBeDeletedAtAFullProvider(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errTimeout})
	w.do(nightly(""))
	w.do(&state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: "nightly"})
	w.pass(time.Hour)
	w.wantRemedies("volume deregister -force db")
	w.breakStep(structs.StepSnapshot, callFault{err: errThrottled})
	w.pass(9 * time.Minute)
	must.NotNil(t, w.nightly())
	w.pass(15 * time.Minute)
	must.Nil(t, w.nightly())
}
