package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestCloneGetsNothingUntilTheOriginalIsFenced(t *testing.T) {
	w := withWriter(t, func(w *world) { w.provider.detachIsNoFence = true })
	original := w.node("a")
	clone := w.clone(original)
	w.pass(time.Minute)
	must.True(t, clone.refused)

	// Its word that nothing is mounted would free the volume.
	original.cutOff = true
	w.pass(time.Hour)
	must.True(t, clone.refused)
	must.Eq(t, structs.NodeDown, w.store.Snapshot().Node("a").Status)
	w.wantCalls()

	original.powerOff()
	w.do(&state.SetOutOfService{Node: "a"})
	w.pass(2 * time.Second)
	w.do(&state.SetOutOfService{Node: "a", Undo: true})
	w.pass(2 * time.Second)
	w.wantCalls("detach db a", "attach db "+clone.name)

	original.cutOff = false
	original.powerOn()
	w.pass(2 * time.Second)
	must.True(t, original.refused)
}

func TestOldRecordOfAMachineIsNotDetachedFromItsNewOne(t *testing.T) {
	w := withVolume(t)
	w.run(service("app", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.lose("a")
	machine := w.node("a")
	machine.wipe()
	machine.powerOn()
	w.pass(3 * time.Second)
	w.wantCalls("attach db a", "attach db a")

	w.do(&state.PurgeNode{Node: "a"})
	w.wantCalls()
	must.Nil(t, w.store.Snapshot().Attachment(volumeKey("db"), "a"))
	w.stopJob("app")
	w.wantCalls("detach db a")
}

func TestNewRecordOfAMachineWaitsForTheOldOnesDetach(t *testing.T) {
	w := withVolume(t)
	w.run(service("app", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.lose("a")
	w.provider.calls = nil
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errTimeout})
	w.do(&state.PurgeNode{Node: "a"})
	w.node("a").wipe()
	w.node("a").powerOn()
	w.pass(5 * time.Second)
	w.wantRepeats("detach db a")
	w.repairStep(structs.StepControllerUnpublish)
	w.pass(5 * time.Second)
	w.wantRepeats("detach db a", "attach db a")
}

func TestDetachThatIsNotSentIsNoFence(t *testing.T) {
	w := withVolume(t)
	reader := uses("db", structs.MultiNodeSingleWriter)
	reader.ReadOnly = true
	w.run(service("app", "a", uses("db", structs.MultiNodeSingleWriter)))
	w.run(service("reader", "a", reader))
	w.node("a").wipe()
	w.pass(time.Hour)
	must.SliceContainsFunc(t, w.explain().Steps, structs.VetoCannotDetach, func(s structs.PendingStep, v structs.Veto) bool { return s.Fence.Veto == v })
}
