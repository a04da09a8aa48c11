package client

import (
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/workload"
)

// powerDown returns a function that waits for the client to be ready for the power to go. The servers refuse to help.
func (w *world) powerDown() (wait func()) {
	var running sync.WaitGroup
	var err error
	running.Go(func() { err = w.client.PowerDown(w.t.Context()) })
	return func() {
		running.Wait()
		must.NoError(w.t, err)
	}
}

func TestAShutdownStopsTasksInOrderThenMountsThenPlugins(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	w.place(pluginAlloc("plugin", "node"))
	w.awaitPlugin("plugin")
	user, shipper := service("user", "db"), service("shipper")
	mainOf(user).KillTimeout, shipper.Job.Type = time.Hour, workload.JobSystem
	addTask(user, "proxy", workload.HookPrestart, true)
	w.place(user)
	w.place(shipper)
	w.awaitStatus("user", workload.AllocRunning)
	w.awaitStatus("shipper", workload.AllocRunning)
	main := w.run("user/main")
	w.Change(func() { w.journal, w.stubborn[main.name] = nil, true })

	wait := w.powerDown()
	w.until("the kill signal", func() bool { return main.stopping })
	w.awaitEvent("user", "Sent the kill signal")
	w.expect()
	w.exit("user/main", 0)
	wait()
	w.expect("exit user/main", "exit user/proxy", "NodeUnpublish db", "NodeUnstage db", "exit shipper/main", "exit plugin/main")
	w.awaitStatus("user", workload.AllocLost)
}

func TestWhatStaysThroughAShutdownStartsAgainAtNoCost(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	alloc.Job.Type, alloc.Group().NoReplacement = workload.JobBatch, true
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitStatus("one", workload.AllocRunning)

	w.powerDown()()
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
	w.stopAgent()
	w.config.boot += "next"
	w.startAgent()
	w.expect("NodeStage db", "NodePublish db", "start one/main")
}
