package builtin

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/testenv"
)

// ticking writes on, from a process in a session of its own.
const ticking = `setsid sh -c 'while :; do echo >>$TICKS; sleep 0.01; done' & `

func (f *fixture) tick() { f.spec.Env["TICKS"] = f.localDir() + "/ticks" }

func (f *fixture) ticks() int {
	content, _ := os.ReadFile(filepath.Join(f.spec.Dirs.Local, "ticks")) // it may be yet to come
	return len(content)
}

func (f *fixture) awaitTick() {
	f.Helper()
	before := f.ticks()
	f.await(func() bool { return f.ticks() > before })
}

func (f *fixture) startTicking(script string) drivers.Task {
	f.tick()
	task := f.start(ticking + script)
	f.awaitTick()
	return task
}

func (f *fixture) pause(task drivers.Task, limit time.Duration) drivers.Pauser {
	f.Helper()
	pauser := task.(drivers.Pauser)
	must.NoError(f, pauser.CheckPause(f.Context()))
	must.NoError(f, pauser.Pause(f.Context(), "one", drivers.Now().Add(limit)))
	return pauser
}

// holdsStill checks a pause against a command, which has to wait, and against repeats.
func holdsStill(f *fixture) {
	task := f.startTicking(`trap 'echo hup' HUP; ` + forever)
	pauser := f.pause(task, time.Hour)
	frozenAt := f.ticks()
	must.NoError(f, task.Signal(f.Context(), "SIGHUP"))
	briefly, cancel := context.WithTimeout(f.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := task.Exec(briefly, drivers.ExecSpec{Command: []string{"true"}})
	must.ErrorIs(f, err, context.DeadlineExceeded)
	ran := make(chan error)
	go func() {
		_, err := task.Exec(f.Context(), drivers.ExecSpec{Command: []string{"true"}})
		ran <- err
	}()
	f.pause(f.adopt(), time.Hour)
	must.Error(f, pauser.Pause(f.Context(), "two", drivers.Now().Add(time.Hour)))
	must.Error(f, pauser.Resume(f.Context(), "two"))
	must.Eq(f, frozenAt, f.ticks())
	must.StrNotContains(f, f.output(logs.Stdout), "hup")

	must.NoError(f, pauser.Resume(f.Context(), "one"))
	must.NoError(f, <-ran)
	f.awaitOutput("hup\n")
	must.NoError(f, pauser.Resume(f.Context(), "one"))
	must.Error(f, pauser.Pause(f.Context(), "one", drivers.Now().Add(time.Hour)))
	must.Error(f, pauser.Resume(f.Context(), "late"))
	must.Error(f, pauser.Pause(f.Context(), "late", drivers.Now().Add(time.Hour)))
	f.awaitTick()
}

func TestAPauseHoldsEveryProcessStill(t *testing.T) { eachDriver(t, holdsStill) }

func TestTheDaemonPausesAContainerThatIsOutOfSight(t *testing.T) {
	eachOf(t, func(f *fixture) {
		// With no answer to its inspection, the supervisor does not learn which cgroup the container has.
		var refusals, pauses atomic.Int32
		f.proxyDaemon(func(w http.ResponseWriter, r *http.Request) bool {
			if filepath.Base(r.URL.Path) == "pause" {
				pauses.Add(1)
			}
			refuse := filepath.Base(r.URL.Path) == "json" && strings.Contains(r.URL.Path, "/containers/") && refusals.Add(-1) >= 0
			if refuse {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refuse
		})
		task := f.startTicking(forever)
		refusals.Store(2)
		must.NoError(f, f.pause(task, time.Hour).Resume(f.Context(), "one"))
		must.Eq(f, 1, pauses.Load())
		f.awaitTick()
	}, "docker")
}

func TestEvenAStoppedSupervisorEndsAPauseAtItsLimit(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		pauser := f.pause(f.startTicking(forever), 2*time.Second)
		f.signalSupervisors(unix.SIGSTOP, supervisorRoles...)
		f.awaitTick()
		must.ErrorContains(f, pauser.Resume(f.Context(), "one"), "limit")
	})
}

func TestAgentThawsTheTaskOfAFrozenSupervisorAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		pauser := f.pause(f.startTicking(forever), time.Hour)
		f.freezeSupervisor("cgroup2")
		ctx, cancel := context.WithTimeout(f.Context(), 2*supervisor.KillGrace)
		defer cancel()
		must.Error(f, pauser.Resume(ctx, "one"))
		f.awaitTick()
	})
}

func TestAPauseThatWasThawedFromOutsideDidNotHoldAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		testenv.RequireRoot(f)
		pauser := f.pause(f.startTicking(forever), time.Hour)
		supervisor.ThawPaused(f.spec.StateDir)
		must.ErrorContains(f, pauser.Resume(f.Context(), "one"), "something else thawed")
	})
}

func TestAPausedTaskStopsInOrder(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.startTicking(`trap 'exit 3' TERM; ` + forever)
		pauser := f.pause(task, time.Hour)
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 3, f.wait(task).Code)
		must.Error(f, pauser.Resume(f.Context(), "one"))
	})
}

// pauseLeased returns when a task that ignores the kill signal is paused for longer than its lease lasts.
func (f *fixture) pauseLeased() {
	f.spec.KillTimeout, f.spec.Leased = 50*time.Millisecond, true
	task := f.prepare(deaf)
	must.NoError(f, task.Launch(f.Context(), drivers.Now().Add(6*time.Second)))
	f.awaitOutput("ready\n")
	f.pause(task, time.Hour)
}

func TestAPauseDoesNotOutlastALease(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.pauseLeased()
		f.awaitNoProcess()
		must.True(f, f.wait(f.adopt()).LeaseExpired)
	})
}

func TestGuardKillsAPausedTaskWhoseSupervisorDies(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.pauseLeased()
		f.killSupervisors(supervisorRoles...)
		f.awaitNoProcess()
	})
}

func TestAgentKillsAPausedTaskWhoseSupervisorDiesAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		testenv.RequireRoot(f) // without a cgroup, nothing finds a raw_exec task's other sessions
		task := f.startTicking(forever)
		f.pause(task, time.Hour)
		frozenAt := f.ticks()
		f.killSupervisors(anyRole...)
		must.True(f, f.wait(task).Lost)
		must.SliceEmpty(f, f.taskProcesses())
		must.Eq(f, frozenAt, f.ticks())
	})
}
