//go:build linux

package e2e

import (
	"os"
	"path/filepath"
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

// underSystemd has the host's agent find a stand-in for systemctl, and returns a function that sets the system's state.
func underSystemd(t *testing.T, w *harness.World, h *cluster.Host) (setState func(string)) {
	dir := filepath.Join(w.Dir, "systemd")
	must.NoError(t, os.Mkdir(dir, 0o755))
	const script = "#!/bin/sh\n[ \"$*\" = is-system-running ] && read -r state < \"$0.state\" && echo $state && [ $state = running ]\n"
	must.NoError(t, os.WriteFile(filepath.Join(dir, "systemctl"), []byte(script), 0o755))
	h.Env = []string{"INVOCATION_ID=1", "PATH=" + dir}
	return func(state string) {
		must.NoError(t, os.WriteFile(filepath.Join(dir, "systemctl.state"), []byte(state+"\n"), 0o644))
	}
}

func nodeOf(w *harness.World, h *cluster.Host) *api.Node {
	node, _, err := w.API().Node(w.Ctx, h.NodeID(), api.Query{})
	w.Must(err)
	return node
}

func TestAMachinesShutdownFreesItsVolumesAndAnAgentsRestartStopsNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Options{NoPlugin: true})
	setState := underSystemd(t, w, w.A)
	w.Boot()
	w.Run(w.PluginJob("monolith"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
	w.Create(harness.Spec("db"), harness.Spec("pinned"))
	db, pinned := harness.Writer("db", "db"), harness.Writer("pinned", "pinned")
	// The worker takes no notice of this signal, and so writes on for its whole kill timeout.
	const killTimeout = 2 * time.Second
	db.Task.KillSignal, db.Task.KillTimeout = "SIGWINCH", new(killTimeout)
	pinned.Group.Disconnect = &api.DisconnectStrategy{Replace: new(false)}
	w.StartOnA(db, "db")
	w.StartOnA(pinned, "pinned")
	tasks := func() []int {
		return slices.Concat(w.A.Processes("/bin/worker"), w.A.Processes(harness.Worker(), "relay"))
	}
	before := tasks()
	must.Len(t, 3, before)

	for _, state := range []string{"running", "degraded"} {
		setState(state)
		w.Must(w.A.StopAgent(w.Ctx, syscall.SIGINT))
		must.Eq(t, before, tasks())
		w.Must(w.A.StartAgent())
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))

	setState("stopping")
	ordered := time.Now()
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGINT))
	must.SliceEmpty(t, tasks())
	must.SliceNotContains(t, w.Provider.Disk("db").Attached, "a")
	must.SliceEmpty(t, w.Provider.Disk("pinned").Staged)
	must.Greater(t, killTimeout/2, w.Provider.WritePeriods("db")[0].Last.Sub(ordered))
	must.Eq(t, api.Ineligible, nodeOf(w, w.A).SchedulingEligibility)
	w.PowerOff(w.A)
	w.AwaitWriter("db", "b", ever)

	w.Must(w.A.PowerOn())
	again := w.AwaitWriter("pinned", "a", ordered)
	must.Eq(t, w.Provider.WritePeriods("pinned")[0].Alloc, again.Alloc)
	must.Eq(t, api.Eligible, nodeOf(w, w.A).SchedulingEligibility)
	must.SliceEmpty(t, w.Provider.Calls("pinned", provider.Detach))
}

func TestDrainOnShutdownFollowsTheSignalThatLeaves(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{
		ClientConfig: "drain_on_shutdown {\ndeadline = \"2s\"\nignore_system_jobs = true\n}",
		Config:       func(*cluster.Host) string { return "leave_on_terminate = true" },
	})
	w.Run(harness.Service("agent", "idle").As("system").On("a"), harness.Batch("endless", "space", "/").On("a"))
	w.AwaitAllocs("agent", "running", 1)
	w.AwaitAllocs("endless", "running", 1)

	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGINT))
	must.Len(t, 3, w.A.Processes("/bin/worker"))
	w.Must(w.A.StartAgent())

	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM))
	must.Eq(t, w.A.Processes("/bin/worker", "idle"), w.A.Processes("/bin/worker"))
	must.Len(t, 1, w.A.Processes("/bin/worker"))
	must.SliceNotContains(t, w.Provider.Disk("db").Attached, "a")
	w.AwaitWriter("db", "b", ever)

	w.Must(w.A.StartAgent())
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
	node := nodeOf(w, w.A)
	must.Eq(t, api.Ineligible, node.SchedulingEligibility)
	must.Eq(t, "complete", node.LastDrain.Status)
}
