package nodes

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func assignmentWith(allocs []*workload.Allocation, claims ...claimRows) *assignment {
	w := &assignment{allocs: map[structs.AllocID]*workload.Allocation{}, claims: map[structs.ClaimKey]claimRows{}}
	for _, alloc := range allocs {
		w.allocs[alloc.ID] = alloc
	}
	for _, rows := range claims {
		w.claims[rows.claim.Key()] = rows
	}
	return w
}

func TestOnlyChangesAreSent(t *testing.T) {
	job := &workload.Job{ID: "db", Submission: &workload.Submission{Source: "text"}}
	a, b, c := &workload.Allocation{ID: "a", Job: job}, &workload.Allocation{ID: "b", Job: job}, &workload.Allocation{ID: "c", Job: job}
	claim := claimRows{claim: &structs.Claim{Alloc: "a"}}
	first := assignmentWith([]*workload.Allocation{a, b}, claim)

	whole := first.since(nil)
	must.True(t, whole.Full)
	must.Len(t, 2, whole.Allocs)
	must.Eq(t, []*workload.Job{{ID: "db"}}, whole.Jobs)
	must.NotNil(t, job.Submission)
	must.Nil(t, assignmentWith([]*workload.Allocation{a, b}, claim).since(first))

	changes := assignmentWith([]*workload.Allocation{b, c}).since(first)
	must.False(t, changes.Full)
	must.Eq(t, []*workload.Allocation{c}, changes.Allocs)
	must.Eq(t, []structs.AllocID{"a"}, changes.RemovedAllocs)
	must.Eq(t, []structs.ClaimKey{claim.claim.Key()}, changes.RemovedClaims)
}

func TestAJobIsSentOnceForEachVersionThatAnAllocationRuns(t *testing.T) {
	running := func(version uint64) *assignment {
		return assignmentWith([]*workload.Allocation{{ID: "a", Job: &workload.Job{ModifyIndex: version}, JobIndex: version}})
	}
	must.Len(t, 1, running(1).since(assignmentWith(nil)).Jobs)
	must.Len(t, 0, running(1).since(running(1)).Jobs)
	must.Len(t, 1, running(2).since(running(1)).Jobs)
}

func TestTheCallOfARemovedNodeEndsEvenIfTheNodeIsBack(t *testing.T) {
	fs, node := newSyncs(), &structs.Node{ID: "a"}
	f, _ := fs.open(node.ID, "")
	fs.wake(state.NewStore().Snapshot(), &state.Changes{Nodes: []state.Change[structs.Node]{{Before: node}, {After: node}}})
	select {
	case <-f.displaced:
	default:
		t.Fatal("the call waits on a syncCall that nothing wakes")
	}
}

func TestNewSecretsReachAReadyClaim(t *testing.T) {
	claim, attachment := &structs.Claim{Ready: true, MountOptions: structs.MountOptions{FSType: "xfs"}}, &structs.Attachment{}
	with := func(password string) *assignment {
		volume := &structs.Volume{}
		volume.Spec.Settings.Secrets = structs.Secrets{"password": password}
		volume.Spec.Settings.MountOptions = structs.MountOptions{FSType: "ext4", Flags: structs.MountFlags{"noatime"}}
		return assignmentWith(nil, claimRows{claim: claim, volume: volume, attachment: attachment})
	}
	order := with("new").since(with("old")).Claims[0]
	must.Eq(t, "new", order.Secrets["password"])
	must.Eq(t, structs.MountOptions{FSType: "xfs", Flags: structs.MountFlags{"noatime"}}, order.MountOptions)
}
