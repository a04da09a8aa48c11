package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestAWorkingWriterIsNotReplacedForAnotherAccess(t *testing.T) {
	for _, mounted := range []bool{true, false} {
		f, db := newFixture(t), inDefault("db")
		f.do(&RegisterNode{Node: "c", Plugins: []*structs.PluginInstance{{
			Plugin: "disks", Role: structs.PluginController, Healthy: true, Controller: &structs.ControllerInfo{Attach: true, AttachReadOnly: true},
		}}})
		f.do(register("default", "db"))
		f.place("app", "a", structs.SingleNodeWriter, []string{"db"}, "one")
		attach := Call{Volume: db, Step: structs.StepControllerPublish, Node: "a", Alloc: "one"}
		must.Nil(t, f.answer(attach, structs.ControllerResult{}))
		if mounted {
			f.do(&Report{Node: "a", Claims: []structs.ClaimReport{{Claim: structs.ClaimKey{Volume: db, Alloc: "one"}, Step: structs.StepNodePublish}}})
		}
		f.do(&Observe{Volume: db, Missing: []structs.NodeID{"a"}, Before: f.index + 1})

		refusal := &structs.Failure{Err: errs.Error{Class: errs.Final, Reason: errs.ReasonAttachedOtherwise}, Attempts: otherAccessTries}
		f.do(&EndCall{Volume: db, Intent: f.do(&BeginCall{Call: attach}).Index, Failure: refusal})
		must.Eq(t, !mounted, f.snap().Alloc("one").MoveWanted)
	}
}
