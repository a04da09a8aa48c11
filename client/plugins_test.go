package client

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func pluginAlloc(id structs.AllocID, kind structs.PluginType) *workload.Allocation {
	alloc := service(id)
	alloc.Job.Type = workload.JobSystem
	task := mainOf(alloc)
	task.Driver, task.Restart.Attempts = workload.DriverRawExec, 10
	task.Plugin = &workload.PluginConfig{ID: pluginID, Type: kind, HealthTimeout: time.Minute}
	return alloc
}

// startWithPluginTask returns a world in which "user" has "db" mounted by the task of allocation "plugin".
func startWithPluginTask(t *testing.T) *world {
	w := newWorld(t)
	w.startAgent()
	w.place(pluginAlloc("plugin", structs.PluginNode))
	w.awaitPlugin("plugin")
	user := service("user", "db")
	mainOf(user).Restart.Attempts = 1
	w.place(user)
	w.expect("start plugin/main", "NodeStage db", "NodePublish db", "start user/main")
	w.awaitClaim("user", "db", isMounted)
	return w
}

func (w *world) awaitPlugin(alloc structs.AllocID) {
	w.t.Helper()
	w.until("a healthy plugin", func() bool {
		instance := w.server.instance(structs.PluginNode)
		return instance.Healthy && instance.Alloc == alloc
	})
}

func TestPluginRestartFinishesAPendingUnmount(t *testing.T) {
	w := startWithPluginTask(t)
	w.Change(func() { w.held["NodeUnpublish db"] = true })
	w.stop("user")
	w.expect("exit user/main", "NodeUnpublish db")
	w.Change(func() { w.pluginIsMute = true })
	w.exit("plugin/main", 1)
	w.awaitClaim("user", "db", hasFailed)
	w.awaitLine("start plugin/main", 1)

	w.Change(func() { w.pluginIsMute = false; clear(w.held) })
	w.exit("plugin/main", 1)
	w.awaitClaim("user", "db", released)
	w.awaitPlugin("plugin")
}

func TestAMountThatDiedWithItsPluginHealsOnceThatIsBack(t *testing.T) {
	w := startWithPluginTask(t)
	w.Change(func() { w.pluginIsMute = true })
	w.exit("plugin/main", 1)
	w.expect("exit plugin/main", "start plugin/main")
	w.killMounts("db")
	w.expect("exit user/main")
	w.awaitClaim("user", "db", func(c *structs.Claim) bool {
		return hasFailed(c) && strings.Contains(c.Failure.Err.Message, "cannot be unmounted yet")
	})

	w.Change(func() { w.pluginIsMute = false })
	w.exit("plugin/main", 1)
	w.expect("exit plugin/main", "start plugin/main", "NodeUnpublish db", "NodeUnstage db", "NodeStage db", "NodePublish db", "start user/main")
	w.awaitClaim("user", "db", isMounted)
}

func TestPluginUpgradeKeepsItsConsumersRunning(t *testing.T) {
	w := startWithPluginTask(t)
	w.stopAgent()
	w.Change(func() { w.server.registrations = nil })
	w.startAgent()
	w.expect("NodeStage db", "NodePublish db")
	w.Change(func() {
		adopted := w.server.registrations[0].Plugins
		must.Len(t, 1, adopted)
		must.False(t, adopted[0].Exited)
	})

	// A replacement takes over from its predecessor, and a stranger only once it is healthy.
	replacement := pluginAlloc("replacement", structs.PluginNode)
	replacement.Previous = "plugin"
	w.tell(func() { w.stopLocked("plugin"); w.addLocked(replacement) })
	w.expect("exit plugin/main", "start replacement/main")
	w.awaitPlugin("replacement")
	w.tell(func() { w.stopLocked("replacement"); w.addLocked(pluginAlloc("stranger", structs.PluginNode)) })
	w.expect("start stranger/main", "exit replacement/main")
	w.awaitPlugin("stranger")

	w.stop("user")
	w.expect("exit user/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestAStoppedOrLostPluginStaysUntilItsMountsAreGone(t *testing.T) {
	for name, end := range map[string]func(*world, structs.AllocID){"stopped": (*world).stopLocked, "lost": (*world).forceLocked} {
		t.Run(name, func(t *testing.T) {
			w := startWithPluginTask(t)
			w.tell(func() { end(w, "plugin") })
			w.awaitEvent("plugin", "to be unmounted")
			w.until("it to take no new volumes", func() bool { return !w.server.instance(structs.PluginNode).Healthy })

			w.exit("plugin/main", 1)
			w.expect("exit plugin/main", "start plugin/main")
			w.stop("user")
			w.expect("exit user/main", "NodeUnpublish db", "NodeUnstage db", "exit plugin/main")
			w.until("it to be unlisted", func() bool { return w.server.instance(structs.PluginNode).Plugin == "" })
		})
	}
}

func TestSlowOrFailedPluginStartFollowsTheRestartPolicy(t *testing.T) {
	w := newWorld(t)
	w.pluginIsMute = true
	w.startAgent()
	hopeless := pluginAlloc("hopeless", structs.PluginNode)
	mainOf(hopeless).Plugin.HealthTimeout, mainOf(hopeless).Restart.Attempts = 20*time.Millisecond, 1
	w.place(hopeless)
	w.awaitStatus("hopeless", workload.AllocFailed)
	must.Eq(t, 1, w.awaitEvent("hopeless", "health_timeout of 20ms").Restarts)

	w.place(pluginAlloc("slow", structs.PluginNode))
	socket := w.run("slow/main").spec.Env["CSI_ENDPOINT"][len("unix://"):]
	w.until("it to be listed", func() bool { return w.server.instance(structs.PluginNode).Alloc == "slow" })
	w.killSocket = w.servePlugin(socket)
	w.awaitPlugin("slow")
	must.Zero(t, w.awaitEvent("slow", "The plugin answers").Restarts)
}

// control makes a controller call on the node's present session, and sends its error.
func (w *world) control(ctx context.Context, call structs.ControllerCall) <-chan error {
	w.until("a session", func() bool { return w.server.session != nil && !w.server.session.Closed() })
	w.Lock()
	defer w.Unlock()
	session, done := w.server.session, make(chan error, 1)
	if call.Run == "" {
		call.Run = w.server.instance(structs.PluginController).Run
	}
	go func() {
		_, err := wire.Controller.Call(ctx, session, &call)
		done <- err
	}()
	return done
}

func attach(volume string, index uint64) structs.ControllerCall {
	return structs.ControllerCall{
		Plugin: pluginID, Volume: claimKey("", volume).Volume, Intent: structs.IntentID{Index: index},
		Attach: &structs.AttachRequest{ExternalID: volume, ExternalNodeID: "machine-1"},
	}
}

func TestControllerCallsStayInOrderAcrossLeaders(t *testing.T) {
	w, ctx := start(t), context.Background()
	class := func(call structs.ControllerCall) errs.Class { return errs.ClassOf(<-w.control(ctx, call)) }
	w.Change(func() { w.held["ControllerPublish db"] = true })
	first := w.control(ctx, attach("db", 5))
	w.expect("ControllerPublish db")

	// The leader goes, and its call stays in flight.
	w.Lock()
	old := w.server.session
	w.Unlock()
	old.Close()
	must.Eq(t, errs.Uncertain, errs.ClassOf(<-first))
	must.Eq(t, errs.Busy, class(attach("db", 7)))
	must.Eq(t, "", class(attach("other", 6)))
	w.expect("ControllerPublish other")

	validation := w.control(ctx, structs.ControllerCall{Plugin: pluginID, Volume: claimKey("", "db").Volume, Validate: &structs.ValidateRequest{ExternalID: "db"}})
	w.Change(func() { clear(w.held) })
	must.NoError(t, <-validation)
	must.Eq(t, errs.Stale, class(attach("db", 6)))
	must.Eq(t, "", class(attach("db", 7)))

	wrongRun, wrongPlugin := attach("db", 8), attach("db", 8)
	wrongRun.Run, wrongPlugin.Plugin = "earlier", "absent"
	must.Eq(t, errs.Unavailable, class(wrongRun))
	must.Eq(t, errs.Unavailable, class(wrongPlugin))
	w.expect("ValidateVolumeCapabilities db", "ControllerPublish db")
}

func TestACallForAnEarlierRunOfThePluginIsRefused(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	w.place(pluginAlloc("plugin", structs.PluginController))
	late := attach("db", 1)
	awaitNewRun := func() (run string) {
		w.until("a healthy controller", func() bool {
			instance := w.server.instance(structs.PluginController)
			run = instance.Run
			return instance.Healthy && run != late.Run
		})
		return run
	}
	late.Run = awaitNewRun()
	w.exit("plugin/main", 1)
	awaitNewRun()
	must.Eq(t, errs.Unavailable, errs.ClassOf(<-w.control(context.Background(), late)))
	must.NoError(t, <-w.control(context.Background(), attach("db", 2)))
}

func TestAStoppedControllerFinishesItsCalls(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	w.place(pluginAlloc("plugin", structs.PluginController))
	w.until("a healthy controller", func() bool { return w.server.instance(structs.PluginController).Healthy })
	w.Change(func() { w.held["ControllerPublish db"] = true })
	call := w.control(context.Background(), attach("db", 1))
	w.expect("start plugin/main", "ControllerPublish db")

	w.stop("plugin")
	w.until("it to take no more calls", func() bool { return !w.server.instance(structs.PluginController).Healthy })
	w.Change(func() {
		must.False(t, w.server.instance(structs.PluginController).Exited || slices.Contains(w.journal, "exit plugin/main"))
		clear(w.held)
	})
	must.NoError(t, <-call)
	w.awaitStatus("plugin", workload.AllocComplete)
}
