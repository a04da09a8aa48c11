package nomad_test

import (
	"context"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestADiskGoesToItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3)
	leader := nomadtest.Leader(t, servers...)
	nomadtest.Await(t, "the present format", func() bool { return leader.Cluster().Snapshot().Format() == state.Format })
	followers := slices.DeleteFunc(slices.Clone(servers), func(s *nomad.Server) bool { return s == leader })
	join := func(s *nomad.Server, id structs.NodeID) *bareNode {
		mux, info := &rpc.Mux{}, idleNode().Info
		wire.SendDisk.Handle(mux, func(_ context.Context, r *wire.SendDiskRequest, emit func(*wire.DiskFrame) error) error {
			return emit(&wire.DiskFrame{Data: []byte(r.Allocs[0] + r.Heir + structs.AllocID(r.HeirNode))})
		})
		n := dialAs(t, s, wire.Identity{Node: id, Secret: string(id)}, mux)
		info.Features = []structs.Feature{structs.FeatureStickyDisk}
		must.NoError(t, errorOf(wire.Register.Call(t.Context(), n.link, &wire.RegisterRequest{Identity: n.Identity, Info: info})))
		return n
	}
	a, job := join(followers[0], "a"), plainJob("db", 1)
	job.Groups[0].MigrateDisk = true
	old := placeJob(t, leader, job)
	b := join(followers[1], "b")
	commitAll(t, leader, &state.SetDrain{Node: "a", Drain: &structs.Drain{}})
	var next structs.AllocID
	nomadtest.Await(t, "a replacement", func() bool { next = leader.Cluster().Snapshot().Alloc(old.ID).Next; return next != "" })
	fetch := func(n *bareNode, as wire.Identity) (got wire.DiskFrame, class errs.Class) {
		err := wire.FetchDisk.Call(t.Context(), n.link, &wire.DiskRequest{Identity: as, Alloc: next}, func(f *wire.DiskFrame) error { got = *f; return nil })
		return got, errs.ClassOf(err)
	}
	mustRefuse := func(want errs.Class, n *bareNode, as wire.Identity) {
		t.Helper()
		got, class := fetch(n, as)
		must.Eq(t, want, class)
		must.SliceEmpty(t, got.Data)
	}

	mustRefuse(errs.Busy, b, b.Identity)
	commitAll(t, leader, &state.Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: old.ID, Status: workload.AllocComplete}}})
	mustRefuse(errs.Denied, a, a.Identity)
	mustRefuse(errs.Denied, a, wire.Identity{Node: "b", Secret: "wrong"})
	got, class := fetch(b, b.Identity)
	must.Eq(t, "", class)
	must.Eq(t, string(old.ID+next+"b"), string(got.Data))
	kept, err := wire.KeptFolders.Call(t.Context(), a.link, &a.Identity)
	must.NoError(t, err)
	must.Eq(t, []structs.AllocID{old.ID}, kept.Allocs)

	const refusals = 20 // more than the leader's own work writes meanwhile
	before := leader.Cluster().Snapshot().Index()
	for range refusals {
		mustFailWith(t, errs.NotFound, errorOf(wire.TakeDisk.Call(t.Context(), a.link, &wire.DiskRequest{Identity: a.Identity, Alloc: next})))
	}
	changes, err := leader.Cluster().Commit(t.Context(), &state.PutNamespace{Namespace: structs.Namespace{Name: "next"}})
	must.NoError(t, err)
	must.Less(t, refusals, changes.Index-before, must.Sprint("refusals are not written"))

	commitAll(t, leader, &state.MarkNodeDown{Node: "a"})
	got, _ = fetch(b, b.Identity)
	must.StrContains(t, got.Missing, "is down")
	must.NoError(t, errorOf(wire.TakeDisk.Call(t.Context(), b.link, &wire.DiskRequest{Identity: b.Identity, Alloc: next})))
	mustRefuse(errs.Denied, b, b.Identity)
}
