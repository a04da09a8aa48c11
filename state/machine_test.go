package state

import (
	"testing"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestMachineThatTheProviderKnowsByAnotherIDIsRefused(t *testing.T) {
	registration := func(run, boot, firmware, externalID string) *RegisterNode {
		r := &RegisterNode{Node: "a", Machine: structs.Machine{Run: run, Boot: boot, Firmware: firmware}}
		if externalID != "" {
			r.Plugins = []*structs.PluginInstance{{Plugin: "disks", Role: structs.PluginNode, Healthy: true, NodeInfo: &structs.NodePluginInfo{ExternalNodeID: externalID}}}
		}
		return r
	}
	mounted := func(firmware string) *fixture {
		f := newFixture(t)
		f.do(registration("1", "1", firmware, "a"))
		f.do(register("default", "db"))
		f.place("app", "a", structs.SingleNodeWriter, []string{"db"}, "1")
		f.do(&SkipCall{Call: Call{Volume: inDefault("db"), Step: structs.StepControllerPublish, Node: "a", Alloc: "1"}})
		return f
	}
	f := mounted("")
	f.refused(registration("2", "2", "", "other"), errs.Conflict, "another machine")
	// Its plugin may come up only after it has registered.
	f.do(registration("2", "2", "", ""))
	f.refused(registration("2", "2", "", "other"), errs.Conflict, "another machine")
	f.do(registration("2", "2", "", "a"))

	// A machine that is known to be the same may have had its plugin set up anew.
	mounted("").do(registration("2", "1", "", "other"))
	mounted("uuid").do(registration("2", "2", "uuid", "other"))
}
