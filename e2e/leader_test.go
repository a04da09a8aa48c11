//go:build linux

package e2e

import (
	"net/http"
	"slices"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// steadyLeader is for a test whose leader has to last until the test itself stops it, even on a slow machine.
const steadyLeader = "raft_multiplier = 4"

// claimState is the state of the claim on A as one server has applied it, or "freed".
func claimState(w *harness.World, server *cluster.Host) string {
	v, _, err := server.API().Volume(w.Ctx, "db", api.Query{Stale: true})
	if err != nil {
		return err.Error()
	}
	if i := slices.IndexFunc(v.Claims, func(c *api.Claim) bool { return c.NodeName == "a" }); i >= 0 {
		return v.Claims[i].State
	}
	return "freed"
}

// The leader is cut off the moment that it has applied a checkpoint, before any
// later entry or call can leave it. Nothing but the election happens after that.
func TestTheReleaseFinishesWhenTheLeaderStopsAfterEachCheckpoint(t *testing.T) {
	t.Parallel()
	for _, checkpoint := range []string{"unpublishing", "node-detached", "controller-detached", "freed"} {
		t.Run(checkpoint, func(t *testing.T) {
			t.Parallel()
			w := startDB(t, harness.Options{Servers: 3, Proxied: true, ServerConfig: steadyLeader})
			leader := w.Leader()
			leader.CutOffWhen(func() bool { return claimState(w, leader) == checkpoint })
			_, err := leader.API().DrainNode(w.Ctx, w.A.NodeID(), api.DrainRequest{DrainSpec: &api.DrainSpec{Deadline: cluster.Timeout * 10}})
			must.NoError(t, err)
			w.Until("the leader to reach the checkpoint", leader.IsCutOff)
			must.Eq(t, checkpoint, claimState(w, leader))
			leader.PowerOff()
			leader.Reconnect() // its peers see resets, and need not wait for a time-out

			w.AwaitWriter("db", "b", ever)
			must.Eq(t, "freed", claimState(w, w.Leader()))
			must.Eq(t, []string{"b"}, w.Provider.Disk("db").Attached)
			must.Len(t, 1, w.Provider.Calls("db", provider.Unmount))
		})
	}
}

func TestLeaderChangeMidOperation(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{Servers: 3, ServerConfig: steadyLeader})
	from, to := w.A, w.B
	for _, method := range []provider.Method{provider.Detach, provider.Attach} {
		leader, earlier := w.Leader(), len(w.Provider.Calls("db", method))
		heal := w.Provider.Inject("db", method, hold)
		w.Drain(from)
		held := w.AwaitCalls("db", method, earlier+1)[earlier]
		leader.PowerOff()

		// The old leader's call is still out when the new one takes over.
		w.Leader()
		w.Create(harness.Spec("after-" + string(method)))
		heal()
		w.AwaitWriter("db", to.Name, held.Began)
		must.Eq(t, []string{to.Name}, w.Provider.Disk("db").Attached)

		w.Must(leader.PowerOn())
		w.Undrain(from)
		from, to = to, from
	}
}

func TestAnOperatorChoosesTheLeader(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Servers: 3, ServerConfig: steadyLeader})
	operator := sdkAt(t, w, w.B, "").Operator()
	voter := func(leading bool) (id string) {
		w.Until("such a voter", func() bool {
			for _, server := range value(operator.RaftGetConfiguration(nil))(t).Servers {
				if server.Voter && server.Leader == leading {
					id = server.ID
				}
			}
			return id != ""
		})
		return id
	}
	chosen := voter(false)
	must.NoError(t, operator.RaftTransferLeadershipByID(chosen, nil))
	must.Eq(t, chosen, voter(true))
}

func TestAReleaseSurvivesTheRestartOfItsOnlyServer(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	heal := w.Provider.Inject("db", provider.Detach, fails)
	w.Drain(w.A)
	w.AwaitCalls("db", provider.Detach, 1)
	w.Servers[0].PowerOff()
	heal()
	w.Must(w.Servers[0].PowerOn())
	w.AwaitWriter("db", "b", ever)
}

func TestAnyAgentTakesAWriteUntilTheQuorumIsLost(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Servers: 3, Clients: []string{"a"}})
	for _, h := range w.Hosts() {
		_, err := h.API().CreateVolume(w.Ctx, harness.Spec("via-"+h.Name))
		must.NoError(t, err)
	}
	w.Servers[0].PowerOff()
	w.Servers[1].PowerOff()
	// Until it notices, a leader can only say that a write may or may not be stored.
	w.Until("the last server to have no leader", func() bool {
		_, err := w.Servers[2].API().Leader(w.Ctx)
		return err != nil
	})
	_, err := w.Servers[2].API().CreateVolume(w.Ctx, harness.Spec("lost"))
	must.Eq(t, http.StatusServiceUnavailable, api.StatusOf(err), must.Sprint(err))
	must.ErrorContains(t, err, "leader")
	must.SliceEmpty(t, w.Provider.Calls("lost"))
}
