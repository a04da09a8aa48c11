package nomad_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad"
	lead "github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// backToFormat1 empties the servers' state, and stops one of them so that the format stays.
func backToFormat1(t *testing.T, servers []*nomad.Server) (running []*nomad.Server, silent *nomad.Server) {
	silent = without(servers, nomadtest.Leader(t, servers...))[0]
	must.NoError(t, silent.Crash())
	servers = without(servers, silent)
	var format1 bytes.Buffer
	must.NoError(t, state.NewStore().Snapshot().Persist(&format1))
	for _, s := range servers {
		nomadtest.Await(t, "the silence to be noticed", func() bool {
			return slices.ContainsFunc(s.Members.List(), func(m membership.Member) bool { return m.Address == silent.Addr() && !m.Alive })
		})
		s.BetweenTerms(func() { test.NoError(t, s.State().Restore(bytes.NewReader(format1.Bytes()))) })
	}
	return servers, silent
}

func TestFormatIsRaisedOnlyOnceEveryServerIsKnownToReadIt(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, func(c *nomad.Config) { c.ElectionTimeout = time.Second })
	leader := nomadtest.Leader(t, servers...)
	must.Eq(t, state.Format, leader.Cluster().Snapshot().Format())
	backup, err := leader.SaveBackup(t.Context())
	must.NoError(t, err)

	servers, silent := backToFormat1(t, servers)
	leader = nomadtest.Leader(t, servers...)

	_, err = leader.Volumes.Confirm(t.Context(), structs.VolumeKey{})
	must.ErrorContains(t, err, silent.Addr())
	must.ErrorContains(t, leader.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)), silent.Addr())
	backup, err = leader.SaveBackup(t.Context())
	must.NoError(t, err)
	must.Eq(t, 1, backup.Info.Format)
	n := agentOn(t, leader, structs.Machine{Run: "1"}, "192.0.2.1")
	must.NoError(t, n.register(t.Context()))
	must.Eq(t, structs.Machine{}, n.row(leader).Machine)

	must.NoError(t, leader.Members.RemovePeer(silent.Addr()))
	nomadtest.Await(t, "the node to be asked for what format 1 left out", func() bool {
		reply, err := n.beat(t.Context())
		return err == nil && reply.Register
	})
	must.NoError(t, leader.RestoreBackup(t.Context(), bytes.NewReader(backup.Data)))
	must.Eq(t, state.Format, leader.Cluster().Snapshot().Format())
	must.NotEq(t, "", leader.Cluster().Snapshot().ClusterID())
}

func TestEntryThatCannotBeAppliedStopsTheServer(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	_, err := s.Cluster().Commit(t.Context(), &state.RegisterJob{}) // no request gives a command with no job
	mustFailWith(t, errs.Uncertain, err)
	<-s.Done()
	must.ErrorContains(t, s.Err(), "cannot be applied")
}

func TestARequestThatCannotBeAppliedIsNotWritten(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	ctx := lead.ForRequest(t.Context())
	_, err := s.Cluster().Commit(ctx, &state.RegisterJob{})
	mustFailWith(t, errs.Internal, err)

	changes, err := s.Cluster().Commit(ctx, &state.PutNamespace{Namespace: structs.Namespace{Name: "next"}})
	must.NoError(t, err)
	must.Nil(t, changes.Namespaces[0].Before) // trying it left no trace
}
