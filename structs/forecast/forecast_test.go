package forecast

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const timeout = 20 * time.Second

func writerIn(group workload.Group, mode structs.AccessMode) Facts {
	group.Tasks = []*workload.Task{{KillTimeout: time.Minute}}
	block := &workload.VolumeRequest{Type: workload.VolumeCSI, Capability: structs.Capability{AccessMode: mode}}
	return OfBlock(&workload.Job{}, &group, block, structs.DefaultStorageSettings().Defaults, timeout)
}

func TestWordsWithDefaultSettings(t *testing.T) {
	leased := workload.Group{StopOnClientAfter: 10 * time.Second}
	hollow := func(f *Facts) { f.Rules.DetachIsNoFence = true }
	for _, c := range []struct {
		group   workload.Group
		change  func(*Facts)
		summary string
		advice  []string
	}{
		{summary: "It moves after about 22s, when the node's witnesses have found it dead. " +
			"If most of the node's witnesses are lost too, it moves after about 6m20s, when max_wait_for_unmount has passed."},
		{group: leased, change: hollow, summary: "It moves after about 15s, when its lease has run out. " +
			"If most of the node's witnesses are lost too, it waits for an operator, as they might still be renewing its lease."},
		{change: func(f *Facts) { f.Witnessed = false }, summary: "It moves after about 6m20s, when max_wait_for_unmount has passed.",
			advice: []string{"machine is off", "after about 15s"}},
		{change: hollow, summary: "It waits for an operator, as nothing is known to cut its writer off.",
			advice: []string{"machine is off", `stop_on_client_after = "10s"`, "detach_fences"}},
		{change: func(f *Facts) { f.Rules.OnTimeout = false }, summary: "It waits for an operator, as force_detach_on_timeout is off.",
			advice: []string{"machine is off", "stop_on_client_after"}},
		{group: workload.Group{LostAfter: time.Hour}, change: func(f *Facts) { f.Witnessed = false },
			summary: "It moves after about 1h6m20s, when max_wait_for_unmount has passed. Its allocation first waits 1h for the node (lost_after), which any time here includes.",
			advice:  []string{"machine is off"}},
		{group: workload.Group{NoReplacement: true}, advice: []string{"machine is off"},
			summary: "It is kept for the node until that is back or an operator acts, as the job says replace = false."},
		{change: func(f *Facts) { f.Local = true }, summary: "It stays with its node, and is out of reach until that is back."},
		{change: func(f *Facts) { f.Scratch = true }, summary: "It is given up, and the replacement gets a new, empty one."},
		{group: leased, change: func(f *Facts) { f.Assumed = true }, summary: "It moves after about 15s, when its lease has run out."},
		{group: leased, change: func(f *Facts) { f.Witnessed, f.Hindrances = false, []Hindrance{OnlyOneNode} },
			summary: "It can be released after about 15s, when its lease has run out."},
		{change: func(f *Facts) { f.Assumed = true }, advice: []string{"machine is off", "stop_on_client_after"},
			summary: "If its plugin's detach is a fence, as with a cloud's disks, it moves after about 22s, when the node's witnesses have found it dead. " +
				"With another plugin, it waits for an operator, as nothing is known to cut its writer off."},
	} {
		f := writerIn(c.group, structs.SingleNodeWriter)
		if f.Assumed = false; c.change != nil {
			c.change(&f)
		}
		forecast := Predict(f)
		must.Eq(t, c.summary, forecast.Summary())
		must.Len(t, len(c.advice), forecast.Remedies(), must.Sprint(c.summary))
		for i, remedy := range forecast.Remedies() {
			must.StrContains(t, remedy.Advice, c.advice[i])
		}
	}
}

// Each combination is checked against a node that has been dead for ever, whose witnesses have said all that they can.
func TestAForecastNamesTheFenceThatTheTableGives(t *testing.T) {
	died, seen := time.Unix(1e9, 0), map[Outcome]bool{}
	for _, mode := range structs.AccessModes {
		for bits := range 1 << 8 {
			is := func(bit int) bool { return bits&(1<<bit) != 0 }
			f := writerIn(workload.Group{}, mode)
			f.Assumed, f.Witnessed, f.Unattached, f.Rules.DetachIsNoFence, f.Rules.OnTimeout = false, is(0), is(1), is(2), is(3)
			if f.Restored = is(4); is(5) {
				f.Lease = structs.Lease{After: time.Minute, StopTime: time.Second, NeedsDetach: is(6)}
			}
			if is(7) {
				f.Volume.Spec.Capabilities = append(f.Volume.Spec.Capabilities, structs.Capability{AccessMode: structs.SingleNodeWriter})
			}
			node := &structs.Node{Status: structs.NodeDown, LastHeard: died, StatusSince: died.Add(timeout), Witnesses: &structs.Witnesses{Unknown: f.Restored}}
			if f.Witnessed {
				if node.Witnesses.Voters = []structs.NodeID{"b"}; !f.Restored {
					node.Witnesses.LastGrant, node.Witnesses.FoundDead = died, died.Add(time.Hour)
				}
			}
			claim := structs.Claim{Access: f.Access, Lease: f.Lease, ReleaseWanted: node.StatusSince}
			fence, forecast := claim.Fence(f.Volume, node, &structs.Attachment{Published: !f.Unattached}, f.Rules), Predict(f)

			seen[forecast.Outcome] = true
			must.Eq(t, fence.Veto, forecast.Veto)
			must.Eq(t, cmp.Or(Outcome(fence.Kind), Operator), forecast.Outcome)
			if !fence.At.IsZero() {
				must.Eq(t, fence.At, died.Add(forecast.After))
			}
			must.StrNotContains(t, forecast.Summary(), " .")
			if slices.Contains(forecast.Hindrances, NoWitnesses) {
				must.Eq(t, FoundDead, Predict(f.withWitnesses()).Outcome)
			}
		}
	}
	must.MapContainsKeys(t, seen, []Outcome{Lease, FoundDead, Timeout, Operator})
}
