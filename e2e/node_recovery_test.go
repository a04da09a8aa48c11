//go:build linux

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// startOnPluginTask starts a world of one client, whose plugin is a task, in which the job db writes the volume db.
func startOnPluginTask(t *testing.T, options harness.Options) *harness.World {
	t.Helper()
	options.NoPlugin, options.Clients = true, []string{"a"}
	w := harness.Start(t, options)
	w.Run(w.PluginJob("monolith"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
	w.Create(harness.Spec("db"))
	w.Run(harness.Writer("db", "db"))
	w.AwaitWriter("db", "a", ever)
	w.AwaitAllocs("db", "running", 1)
	return w
}

func awaitTaskEvent(w *harness.World, job, words string) {
	w.Until(job+" to have an event that says "+words, func() bool {
		return slices.ContainsFunc(w.Allocs(job), func(a *api.AllocStub) bool {
			task := a.TaskStates["task"]
			return task != nil && slices.ContainsFunc(task.Events, func(e api.TaskEvent) bool { return strings.Contains(e.DisplayMessage, words) })
		})
	})
}

func TestAgentRestartAdoptsTasksAndPlugins(t *testing.T) {
	t.Parallel()
	w := startOnPluginTask(t, harness.Options{})
	relay := w.A.Processes(harness.Worker(), "relay")
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		w.Must(w.A.StopAgent(w.Ctx, signal))
		w.Must(w.A.StartAgent())
		w.AwaitCalls("db", provider.Mount, i+2)
		w.Until("the repeated mount to end", func() bool { return !w.Provider.Calls("db", provider.Mount)[i+1].Ended.IsZero() })
	}
	back := time.Now()
	w.Until("the writer to carry on", func() bool { return w.Provider.WritePeriods("db")[0].Last.After(back) })
	must.Len(t, 1, w.Provider.WritePeriods("db"))
	must.Eq(t, relay, w.A.Processes(harness.Worker(), "relay"))
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Unmount))

	w.StopJob("db")
	w.AwaitFree("db")
	must.Zero(t, w.AwaitAllocs("db", "complete", 1)[0].TaskStates["task"].Restarts)
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
}

func TestHostRebootMountsAgainBeforeTheTaskStarts(t *testing.T) {
	t.Parallel()
	w := startOnPluginTask(t, harness.Options{})
	w.PowerOff(w.A)
	off := time.Now()
	heal := w.Provider.Inject("db", provider.Mount, hold)
	w.Must(w.A.PowerOn())
	w.AwaitCalls("db", provider.Mount, 2)
	awaitTaskEvent(w, "db", "to be mounted")
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
	heal()
	must.Eq(t, w.Provider.WritePeriods("db")[0].Alloc, w.AwaitWriter("db", "a", off).Alloc)
}

func TestPluginRestartOrUpgradeLeavesConsumersRunning(t *testing.T) {
	t.Parallel()
	w := startOnPluginTask(t, harness.Options{})
	awaitNewRelay := func(change func(pid int)) {
		old := w.A.Processes(harness.Worker(), "relay")
		change(old[0])
		w.Until("another plugin process", func() bool {
			now := w.A.Processes(harness.Worker(), "relay")
			return len(now) == 1 && now[0] != old[0]
		})
	}
	kill := func(pid int) { w.Must(w.A.Signal(pid, syscall.SIGKILL)) }
	awaitNewRelay(kill)
	awaitNewRelay(func(int) {
		upgrade := w.PluginJob("monolith")
		upgrade.Task.Env["VERSION"] = "2"
		w.Run(upgrade)
	})
	w.AwaitAllocs("plugin-monolith", "complete", 1)
	must.Len(t, 1, w.A.Processes("/bin/worker"))
	must.Len(t, 1, w.Provider.WritePeriods("db"))

	// The plugin dies again while an unmount is owed.
	heal := w.Provider.Inject("db", provider.Unmount, fails)
	w.StopJob("db")
	w.AwaitCalls("db", provider.Unmount, 1)
	awaitNewRelay(kill)
	heal()
	w.AwaitFree("db")
}

func TestAStoppedPluginStaysToReleaseItsVolumes(t *testing.T) {
	t.Parallel()
	w := startOnPluginTask(t, harness.Options{})
	w.StopJob("plugin-monolith")
	awaitTaskEvent(w, "plugin-monolith", "to be unmounted")
	w.StopJob("db")
	w.AwaitFree("db")
	w.AwaitAllocs("plugin-monolith", "complete", 1)
}

func TestSlowOrFailedPluginStartTurnsHealthyOnceItAnswers(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{NoPlugin: true, Clients: []string{"a"}})
	job := w.PluginJob("monolith")
	job.Task.CSIPluginConfig.HealthTimeout = 500 * time.Millisecond
	// Its first run never listens.
	job.Task.Config = shell(`[ -e tried ] && exec "$0" relay "$1"; : >tried; exec "$0" idle`, harness.Worker(), w.Provider.Socket("a"))
	w.Run(job)
	awaitTaskEvent(w, "plugin-monolith", "health_timeout of 500ms")
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
	must.Len(t, 1, w.Allocs("plugin-monolith"))
}
