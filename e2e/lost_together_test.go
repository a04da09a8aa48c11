//go:build linux

package e2e

import (
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func underLease(job harness.Job, lease time.Duration) harness.Job {
	job.Group.Disconnect, job.Task.KillTimeout = &api.DisconnectStrategy{StopOnClientAfter: &lease}, new(500*time.Millisecond)
	return job
}

// No heartbeat is due during the test, so the nodes have to notice the silence by themselves.
func TestAReleaseDoesNotWaitForAHeartbeatToLeaveASilentLeader(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{Servers: 3, Proxied: true, ServerConfig: noHeartbeatLimit})
	leader := w.Leader()
	leader.CutOffWhen(func() bool { return claimState(w, leader) == "unpublishing" })
	_, err := leader.API().DrainNode(w.Ctx, w.A.NodeID(), api.DrainRequest{DrainSpec: &api.DrainSpec{Deadline: cluster.Timeout * 10}})
	must.NoError(t, err)
	w.Until("the leader to want the release", leader.IsCutOff)
	leader.PowerOff()

	w.AwaitWriter("db", "b", ever)
	log, err := os.ReadFile(w.A.LogFile())
	must.NoError(t, err)
	must.RegexMatch(t, regexp.MustCompile("leaving a (silent|deposed) server"), string(log))
}

func TestNodeLostWithTheOnlyControllerFailsOverAndCleansUpOutOfService(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{NoPlugin: true, ServerConfig: shortHeartbeats})
	w.Run(w.PluginJob("node"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 0, 2))
	w.SetEligible(w.B, false)
	w.Run(w.PluginJob("controller").As("service"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 2))
	w.Create(harness.Spec("db"))
	w.StartOnA(underLease(harness.Writer("db", "db"), 3*time.Second), "db")

	w.PowerOff(w.A)
	w.AwaitWriter("db", "b", ever)
	must.Eq(t, "b", w.Provider.Calls("db", provider.Detach)[0].Via)

	// It gets no work, yet its old node plugin has to run once more.
	w.CLI("node", "out-of-service", "-yes", "a")
	w.Must(w.A.PowerOn())
	must.Eq(t, "a", w.AwaitCalls("db", provider.Unstage, 1)[0].Node)
	must.Len(t, 2, w.Provider.WritePeriods("db"))
}
