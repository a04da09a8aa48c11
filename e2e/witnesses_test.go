//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// With noHeartbeatLimit, only a lease can mark a node down.
const noHeartbeatLimit = "min_heartbeat_ttl = \"1h\"\nfailover_heartbeat_ttl = \"1h\"\n"

func awaitNodeRow(w *harness.World, h *cluster.Host, what string, holds func(*api.Node) bool) {
	w.Until(what, func() bool {
		node, _, err := w.API().Node(w.Ctx, h.NodeID(), api.Query{})
		return err == nil && holds(node)
	})
}

func awaitWitnesses(w *harness.World, h *cluster.Host, status string, count int) {
	awaitNodeRow(w, h, fmt.Sprintf("%s to have %d witnesses with the status %q", h.Name, count, status), func(node *api.Node) bool {
		return len(node.Witnesses) == count && !slices.ContainsFunc(node.Witnesses, func(witness api.Witness) bool { return witness.Status != status })
	})
}

func startLeased(t *testing.T, options harness.Options, lease time.Duration) *harness.World {
	w := harness.Start(t, options)
	w.Create(harness.Spec("db"))
	w.StartOnA(underLease(harness.Writer("db", "db"), lease), "db")
	return w
}

// mustWriteOn waits until the first writer has written for that much longer.
func mustWriteOn(t *testing.T, w *harness.World, length time.Duration) {
	t.Helper()
	until := time.Now().Add(length)
	w.Until("the writer to go on", func() bool { return w.Provider.WritePeriods("db")[0].Last.After(until) })
	must.Len(t, 1, w.Provider.WritePeriods("db"))
}

func TestAWitnessRenewsALeaseThroughRestartsWithNoServer(t *testing.T) {
	t.Parallel()
	const lease = 8 * time.Second
	w := startLeased(t, harness.Options{ServerConfig: noHeartbeatLimit}, lease)
	awaitWitnesses(w, w.A, "counts", 1)
	says(t, w, true, "node status a", "Witnesses", w.B.IP+":4649", "counts")
	// A witness stores its duties soon, but not at once.
	mustWriteOn(t, w, time.Second)

	w.Servers[0].PowerOff()
	for _, h := range []*cluster.Host{w.A, w.B} {
		w.Must(h.StopAgent(w.Ctx, syscall.SIGKILL))
		w.Must(h.StartAgent())
	}
	mustWriteOn(t, w, lease+time.Second)

	// The new leader does not wait for failover_heartbeat_ttl.
	w.Provider.Fence("a")
	w.PowerOff(w.A)
	w.Must(w.Servers[0].PowerOn())
	w.AwaitWriter("db", "b", ever)
	mustHaveBeenForced(t, w, "db")
}

func TestACleanStopOutlastsALeaseWhichIsShortAgainAfterwards(t *testing.T) {
	t.Parallel()
	const lease = 4 * time.Second
	w := startLeased(t, harness.Options{ServerConfig: shortHeartbeats}, lease)
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM))
	mustWriteOn(t, w, lease+2*time.Second)
	says(t, w, true, "node status a", "ready; its agent has stopped")

	w.Must(w.A.StartAgent())
	awaitNodeRow(w, w.A, "the absence to end", func(node *api.Node) bool { return node.AwayUntil.IsZero() })
	w.Provider.Fence("a")
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.AwaitWriter("db", "b", ever)
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
}

func TestAClosedPeerPortIsShownAndLeavesTheLeaseToTheLeader(t *testing.T) {
	t.Parallel()
	w := startLeased(t, harness.Options{ServerConfig: noHeartbeatLimit, Config: func(h *cluster.Host) string {
		if h.Name != "a" {
			return ""
		}
		return fmt.Sprintf("advertise { peer = \"%s:14650\" }", h.IP)
	}}, 4*time.Second)
	awaitWitnesses(w, w.A, "unreachable", 1)
	says(t, w, true, "node status a", "unreachable", "must each be able to connect")

	w.Provider.Fence("a")
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.AwaitWriter("db", "b", ever)
}
