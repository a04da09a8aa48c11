package client

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func addTask(alloc *workload.Allocation, name string, hook workload.Hook, sidecar bool) *workload.Task {
	task := newTask(name)
	task.Hook, task.Sidecar = hook, sidecar
	alloc.Group().Tasks = append(alloc.Group().Tasks, task)
	return task
}

func TestTasksStartAndStopInTheOrderOfTheirHooks(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	addTask(alloc, "init", workload.HookPrestart, false)
	addTask(alloc, "proxy", workload.HookPoststart, true)
	addTask(alloc, "backup", workload.HookPoststop, false).Mounts = mainOf(alloc).Mounts
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/init")
	w.awaitEvent("one", "Task started")
	w.awaitStatus("one", workload.AllocPending)
	w.exit("one/init", 0)
	w.expect("exit one/init", "start one/main", "start one/proxy")
	// A task whose start the agent has yet to see is stopped out of turn.
	w.until("the agent to see the sidecar run", func() bool { return w.server.updates["one"].Tasks["proxy"].Phase == workload.TaskRunning })

	w.stop("one")
	w.expect("exit one/main", "exit one/proxy", "start one/backup")
	w.exit("one/backup", 0)
	w.expect("exit one/backup", "NodeUnpublish db", "NodeUnstage db")
	w.awaitStatus("one", workload.AllocComplete)
}

func TestPoststopDoesNotRunOnAVolumeThatWasTakenAway(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	alloc.Group().ShutdownDelay = time.Hour
	addTask(alloc, "backup", workload.HookPoststop, false)
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitStatus("one", workload.AllocRunning)
	w.tell(func() { w.forceLocked("one") })
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestAFailedPrestartTaskKeepsTheMainTasksFromStarting(t *testing.T) {
	w := start(t)
	alloc := service("one")
	addTask(alloc, "init", workload.HookPrestart, false)
	w.place(alloc)
	w.exit("one/init", 1)
	update := w.awaitStatus("one", workload.AllocFailed)
	must.True(t, update.Tasks["init"].Failed)
	must.Eq(t, workload.TaskDead, update.Tasks["main"].Phase)
	w.expect("start one/init", "exit one/init")
}

func TestTheEndOfALeaderStopsTheOtherTasks(t *testing.T) {
	w := start(t)
	alloc := service("one")
	alloc.Job.Type, mainOf(alloc).Leader = workload.JobBatch, true
	addTask(alloc, "follower", "", false)
	w.place(alloc)
	w.run("one/follower")
	w.exit("one/main", 0)
	w.awaitStatus("one", workload.AllocComplete)
	w.awaitLine("exit one/follower", 1)
}

func TestAServiceRestartsUntilItsAttemptsAreUsed(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	mainOf(alloc).Restart.Attempts = 2
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.exit("one/main", 0)
	w.expect("exit one/main", "start one/main")
	w.stopAgent()
	w.startAgent()
	w.expect("NodeStage db", "NodePublish db")
	w.exit("one/main", 1)
	w.expect("exit one/main", "start one/main")
	w.exit("one/main", 3)
	must.Eq(t, 2, w.awaitStatus("one", workload.AllocFailed).Tasks["main"].Restarts)
	w.awaitEvent("one", "Exit Code: 3")
	w.awaitClaim("one", "db", released)
}

func TestAnErrorThatWouldRecurUsesNoRestarts(t *testing.T) {
	w := start(t)
	w.Change(func() { w.prepareError = errs.Errorf(errs.Denied, "privileged containers are not allowed") })
	alloc := service("one")
	mainOf(alloc).Restart.Attempts = 5
	w.place(alloc)
	w.awaitStatus("one", workload.AllocFailed)
	must.Zero(t, w.awaitEvent("one", "not allowed").Restarts)
}

func TestShutdownDelaysComeBeforeTheKillSignal(t *testing.T) {
	w := start(t)
	alloc := service("one")
	alloc.Group().ShutdownDelay, mainOf(alloc).ShutdownDelay = 100*time.Millisecond, 100*time.Millisecond
	w.place(alloc)
	w.awaitStatus("one", workload.AllocRunning)
	asked := time.Now()
	w.stop("one")
	w.awaitLine("exit one/main", 1)
	must.GreaterEq(t, 200*time.Millisecond, time.Since(asked))
}

func TestAnUpdateInPlaceRestartsNothingAndApplies(t *testing.T) {
	w := start(t)
	w.place(service("one"))
	w.expect("start one/main")
	updated := service("one")
	updated.Job.ModifyIndex, mainOf(updated).Restart.Attempts = 9, 1
	w.tell(func() { w.server.allocs["one"].Job, w.server.allocs["one"].JobIndex = updated.Job, 9 })
	w.expect()
	w.exit("one/main", 1)
	w.expect("exit one/main", "start one/main")
}

func TestAnAllocationWaitsForTheOneWhosePortItHas(t *testing.T) {
	w := start(t)
	old, next := service("old"), service("next")
	old.Ports = []workload.AssignedPort{{Label: "http", Value: 8080}}
	next.Ports = old.Ports
	w.place(old)
	w.expect("start old/main")
	w.tell(func() { w.stubborn["old/main"] = true; w.stopLocked("old"); w.addLocked(next) })
	w.awaitEvent("next", "allocation old to stop")
	w.exit("old/main", 0)
	w.expect("exit old/main", "start next/main")
}

func TestATaskGetsItsEnvironmentFilesAndHostVolumes(t *testing.T) {
	w := newWorld(t)
	w.config.MaxKillTimeout = 100 * time.Millisecond
	w.config.Node.HostVolumes = map[string]structs.HostVolume{"certs": {Path: "/srv/certs", ReadOnly: true}}
	w.startAgent()
	alloc := service("one")
	alloc.Group().Volumes = []*workload.VolumeRequest{{Name: "certs", Type: workload.VolumeHost, Source: "certs"}}
	task := mainOf(alloc)
	task.KillSignal, task.Config = "SIGQUIT", json.RawMessage(`{"args":["${NOMAD_TASK_DIR}/conf","${PASSWORD}","${attr.driver.fake}"]}`)
	task.Mounts = []workload.VolumeMount{{Volume: "certs", Destination: "/etc/${NOMAD_JOB_ID}", SubPath: "${node.unique.name}"}}
	task.Templates = []workload.Template{
		{Destination: "${NOMAD_TASK_DIR}/etc/conf", Text: `{{ env "PASSWORD" }} on {{ env "node.unique.name" }}`, Perms: "0640"},
		{Destination: "secrets/env", Text: `PASSWORD="for {{ env "NOMAD_JOB_ID" }}"`, Env: true},
	}
	w.place(alloc)
	spec := w.run("one/main").spec
	must.Eq(t, `{"args":["/local/conf","for one","1"]}`, string(spec.Config))
	must.Eq(t, []drivers.Mount{{Source: "/srv/certs", Target: "/etc/one", SubPath: "a", ReadOnly: true}}, spec.Mounts)
	must.Eq(t, "SIGQUIT", spec.KillSignal)
	must.Eq(t, 100*time.Millisecond, spec.KillTimeout)
	must.FileContains(t, filepath.Join(spec.Dirs.Local, "etc/conf"), "for one on a")
	must.FileMode(t, filepath.Join(spec.Dirs.Local, "etc/conf"), 0o640)

	w.stop("one")
	awaitGone(t, spec.Dirs.Secrets)
	w.awaitEvent("one", "max_kill_timeout cuts the kill_timeout of 1s")
}

func TestATemplateCannotBeLedOutOfTheTasksFolder(t *testing.T) {
	w := start(t)
	alloc := service("one")
	mainOf(alloc).Env = map[string]string{"UP": "../../.."}
	mainOf(alloc).Templates = []workload.Template{{Destination: "local/${UP}/escaped", Text: "x"}}
	w.place(alloc)
	w.awaitStatus("one", workload.AllocFailed)
	w.awaitEvent("one", "leads out of the task's folder")
}

func awaitGone(t *testing.T, path string) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.Timeout(30*time.Second), wait.Gap(5*time.Millisecond), wait.BoolFunc(func() bool {
		_, err := os.Stat(path)
		return os.IsNotExist(err)
	})))
}

func TestTheOldestEndedAllocationsAreCollected(t *testing.T) {
	w := newWorld(t)
	w.config.GCMaxAllocs = 1
	w.startAgent()
	for _, id := range []structs.AllocID{"running", "oldest", "newer"} {
		w.place(service(id))
		w.awaitStatus(id, workload.AllocRunning)
		if id != "running" {
			w.stop(id)
			w.awaitStatus(id, workload.AllocComplete)
		}
	}
	awaitGone(t, filepath.Join(w.config.AllocDir, "oldest"))
	w.stopAgent()
	w.startAgent()
	must.Nil(t, w.client.allocs.find("oldest"))
	must.DirExists(t, filepath.Join(w.config.AllocDir, "newer"))
	must.DirExists(t, filepath.Join(w.config.AllocDir, "running"))
}
