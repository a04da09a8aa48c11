//go:build linux

package e2e

import (
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// With shortHeartbeats, servers mark a silent node down after three seconds.
const shortHeartbeats = "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"2s\"\n"

// cloudDriver is the name of a driver whose detach is known to cut a node off.
const cloudDriver = "ebs.csi.aws.com"

func mustHaveBeenForced(t *testing.T, w *harness.World, volume string) {
	t.Helper()
	explanation, _, err := w.API().ExplainVolume(w.Ctx, volume, api.Query{})
	must.NoError(t, err)
	must.True(t, slices.ContainsFunc(explanation.History, func(e api.VolumeEvent) bool { return e.Kind == "forced" }))
}

func TestNodeLostUnderALeaseFailsOver(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Proxied: true, ServerConfig: shortHeartbeats, Clients: []string{"a", "b", "cut-off", "no-agent"}})
	// Each volume is named for the node that will be lost under it.
	lost := []string{"a", "cut-off", "no-agent"}
	for _, name := range lost {
		w.Create(harness.Spec(name))
		job := harness.Writer(name, name)
		job.Constraints = []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "regexp", RTarget: "^(b|" + name + ")$"}}
		job.Group.Disconnect, job.Task.KillTimeout = &api.DisconnectStrategy{StopOnClientAfter: new(3 * time.Second)}, new(500*time.Millisecond)
		w.SetEligible(w.B, false)
		w.Run(job)
		w.AwaitWriter(name, name, ever)
	}
	w.SetEligible(w.B, true)

	// They are each other's witnesses, so they are lost in turn.
	for i, lose := range []func(*cluster.Host){w.PowerOff, (*cluster.Host).CutOff, func(h *cluster.Host) { w.Must(h.StopAgent(w.Ctx, syscall.SIGKILL)) }} {
		name := lost[i]
		awaitWitnesses(w, w.Host(name), "counts", len(lost)-i)
		w.Provider.Fence(name)
		lose(w.Host(name))
		w.AwaitWriter(name, "b", ever)
		mustHaveBeenForced(t, w, name)
		must.SliceEmpty(t, w.Host(name).Processes("/bin/worker"))
	}
	w.Until("the cut-off node to unmount with no server", func() bool { return slices.Equal(w.Provider.Disk("cut-off").Staged, []string{"b"}) })

	w.Must(w.A.PowerOn())
	w.Host("cut-off").Reconnect()
	w.Must(w.Host("no-agent").StartAgent())
	for _, name := range lost {
		w.Must(w.Host(name).AwaitStatus(w.Ctx, "ready"))
		w.Until("the old mount to go", func() bool { return slices.Equal(w.Provider.Disk(name).Staged, []string{"b"}) })
		must.Len(t, 2, w.Provider.WritePeriods(name))
	}
}

func TestNodeLostWithNoLeaseWaitsForAnOperatorsWord(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{ServerConfig: shortHeartbeats})
	_, err := w.API().SetNodeOutOfService(w.Ctx, w.A.NodeID(), true)
	must.Eq(t, http.StatusConflict, api.StatusOf(err))

	w.PowerOff(w.A)
	w.AwaitClaim("db", "a", "unpublishing")
	w.AwaitClaim("db", "b", "waiting")
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Detach))
	_, err = w.API().SetNodeOutOfService(w.Ctx, w.A.NodeID(), true)
	must.NoError(t, err)
	w.AwaitWriter("db", "b", ever)
	mustHaveBeenForced(t, w, "db")

	w.Must(w.A.PowerOn())
	w.AwaitCalls("db", provider.Unstage, 1)
	must.Len(t, 2, w.Provider.WritePeriods("db"))
}

func TestNodeRecordGoneStillDetaches(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{ServerConfig: shortHeartbeats})
	heal := w.Provider.Inject("db", provider.Detach, fails)
	w.PowerOff(w.A)
	w.Must(w.A.AwaitStatus(w.Ctx, "down"))
	_, err := w.API().PurgeNode(w.Ctx, w.A.NodeID())
	must.NoError(t, err)
	w.AwaitCalls("db", provider.Detach, 1)
	heal()
	w.AwaitWriter("db", "b", ever)
	must.Eq(t, []string{"b"}, w.Provider.Disk("db").Attached)
}

func TestLostNodeReturnsAndUnstagesBeforeUsingTheVolumeAgain(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{
		Proxied: true, Features: provider.Features{Driver: cloudDriver}, ServerConfig: shortHeartbeats + `storage { max_wait_for_unmount = "100ms" }`,
	})
	w.Create(harness.Spec("db"))
	w.Run(harness.Writer("db", "db").On("a"))
	first := w.AwaitWriter("db", "a", ever)

	w.Provider.Fence("a")
	w.A.CutOff()
	w.Until("a forced detach", func() bool { return len(w.Provider.Disk("db").Attached) == 0 })
	w.A.Reconnect()
	w.AwaitWriter("db", "a", first.First)
	must.Eq(t, []string{
		on(provider.Stage, "a"), on(provider.Mount, "a"), on(provider.Unmount, "a"), on(provider.Unstage, "a"),
		on(provider.Stage, "a"), on(provider.Mount, "a"),
	}, transcript(w.Provider.Calls("db", provider.Stage, provider.Mount, provider.Unmount, provider.Unstage)))
}

func TestUnmountStuckOnALiveNodeIsNeverForced(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{Features: provider.Features{Driver: cloudDriver}, ServerConfig: `storage { max_wait_for_unmount = "10ms" }`})
	w.Create(harness.Spec("other"))
	w.StartOnA(harness.Writer("other", "other"), "other")
	heal := w.Provider.Inject("db", provider.Unmount, fails)
	w.Drain(w.A)
	w.AwaitWriter("other", "b", ever)
	w.AwaitCalls("db", provider.Unmount, 4)
	must.StrContains(t, w.CLI("volume", "explain", "db"), "NodeUnpublishVolume")
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Detach))
	heal()
	w.AwaitWriter("db", "b", ever)
}
