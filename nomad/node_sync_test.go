package nomad_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestANodeSeesAndTouchesOnlyItsOwnWork(t *testing.T) {
	t.Parallel()
	s, ctx := nomadtest.Server(t), t.Context()
	holder, other := dialAs(t, s, wire.Identity{Node: "idle", Secret: "s"}, nil), registerBare(t, s, "other", nil)
	idle := idleNode("nfs")
	must.NoError(t, errorOf(wire.Register.Call(ctx, holder.link, &wire.RegisterRequest{Identity: holder.Identity, Info: idle.Info, Plugins: idle.Plugins})))
	reply, err := holder.sync(ctx, "")
	must.NoError(t, err)
	// syncUntil follows the holder's changes, so it hangs if an entry fails to wake the call.
	syncUntil := func(done func() bool) {
		for !done() {
			reply, err = holder.sync(ctx, reply.Cursor)
			must.NoError(t, err)
			must.False(t, reply.Full)
		}
	}

	capability := structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}
	spec := structs.VolumeSpec{
		Namespace: structs.DefaultNamespace, ID: "data", Capabilities: []structs.Capability{capability},
		Settings: structs.VolumeSettings{Plugin: "nfs", Secrets: structs.Secrets{"password": "p"}},
	}
	must.NoError(t, errorOf(s.Volumes.Register(ctx, spec, structs.Caller{})))
	job := plainJob("db", 1)
	job.Groups[0].Volumes = []*workload.VolumeRequest{{Name: "data", Type: workload.VolumeCSI, Source: "data", Capability: capability}}
	alloc := placeJob(t, s, job)
	syncUntil(func() bool { return len(reply.Claims) == 1 && reply.Claims[0].Claim.Ready })
	must.Eq(t, "p", reply.Claims[0].Secrets["password"])
	key := reply.Claims[0].Claim.Key()

	for used, n := range []*bareNode{holder, other} {
		usage := []structs.VolumeUsage{{Volume: key.Volume, UsedBytes: int64(used + 1)}}
		must.NoError(t, errorOf(wire.Usage.Call(ctx, n.link, &wire.UsageRequest{Identity: n.Identity, Volumes: usage})))
	}
	usage, _ := s.Nodes.Usage(key.Volume)
	must.Eq(t, 1, usage.UsedBytes)
	nothing, err := other.sync(ctx, "")
	must.NoError(t, err)
	must.Eq(t, &wire.SyncReply{Cursor: nothing.Cursor, Full: true}, nothing)

	must.NoError(t, errorOf(s.Jobs.Stop(ctx, job.Key(), false)))
	syncUntil(func() bool { return len(reply.Claims) == 1 && reply.Claims[0].Claim.State == structs.ClaimUnpublishing })
	must.MapEmpty(t, reply.Claims[0].Secrets)

	reportEnded := func(n *bareNode) {
		must.NoError(t, errorOf(wire.Report.Call(ctx, n.link, &wire.ReportRequest{
			Identity: n.Identity,
			Allocs:   []workload.AllocUpdate{{ID: alloc.ID, Status: workload.AllocComplete}},
			Claims:   []structs.ClaimReport{{Claim: key, Step: structs.StepNodeUnpublish}},
		})))
	}
	reportEnded(other)
	must.Eq(t, structs.ClaimUnpublishing, s.Cluster().Snapshot().Claim(key).State)
	must.Eq(t, workload.AllocPending, s.Cluster().Snapshot().Alloc(alloc.ID).Status)
	reportEnded(holder)
	syncUntil(func() bool { return len(reply.RemovedClaims) == 1 })
	must.Eq(t, []structs.AllocID{alloc.ID}, reply.RemovedAllocs)
}

func TestAReportWithAMessageOfAnyLengthIsTaken(t *testing.T) {
	t.Parallel()
	s, ctx := nomadtest.Server(t), t.Context()
	n, idle := dialAs(t, s, wire.Identity{Node: "idle", Secret: "s"}, nil), idleNode("nfs")
	must.NoError(t, errorOf(wire.Register.Call(ctx, n.link, &wire.RegisterRequest{Identity: n.Identity, Info: idle.Info})))
	alloc, long := placeJob(t, s, plainJob("db", 1)), strings.Repeat("x", 17<<20)
	must.NoError(t, errorOf(wire.Report.Call(ctx, n.link, &wire.ReportRequest{
		Identity: n.Identity, Allocs: []workload.AllocUpdate{{ID: alloc.ID, Status: workload.AllocFailed, Description: long}},
	})))
	must.Eq(t, workload.AllocFailed, s.Cluster().Snapshot().Alloc(alloc.ID).Status)
}

// A node reports again only on what a full list shows to differ.
func TestANodeThatReturnsToAnUnknownAllocationIsSentAllItsWork(t *testing.T) {
	t.Parallel()
	s, ctx := nomadtest.Server(t), t.Context()
	n := dialAs(t, s, wire.Identity{Node: "idle", Secret: "s"}, nil)
	must.NoError(t, errorOf(wire.Register.Call(ctx, n.link, &wire.RegisterRequest{Identity: n.Identity, Info: idleNode("nfs").Info})))
	job := plainJob("db", 1)
	job.Groups[0].NoReplacement = true
	placeJob(t, s, job)
	must.NoError(t, errorOf(s.Cluster().Commit(ctx, &state.MarkNodeDown{Node: "idle"})))
	reply, err := n.sync(ctx, "")
	must.NoError(t, err)

	must.NoError(t, errorOf(s.Cluster().Commit(ctx, &state.MarkNodeReady{Node: "idle"})))
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for reply.Full = false; !reply.Full; {
		reply, err = n.sync(ctx, reply.Cursor)
		must.NoError(t, err)
	}
	must.Eq(t, workload.AllocUnknown, reply.Allocs[0].Status)
}
