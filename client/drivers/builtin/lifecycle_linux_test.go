package builtin

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestExitAndOutputAreReported(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.Env["GREETING"] = "hello, wörld"
		for range 2 { // a restart appends to the logs
			task := f.prepare(`echo "$GREETING"; echo oops >/dev/stderr; exit 7`)
			must.NoError(f, task.Launch(f.Context(), 0))
			exit := f.wait(task)
			must.Eq(f, drivers.Exit{Code: 7, At: exit.At}, exit)
			must.NoError(f, task.Stop(f.Context()))
			must.NoError(f, task.Destroy(f.Context()))
		}
		must.Eq(f, "hello, wörld\nhello, wörld\n", f.output(logs.Stdout))
		must.Eq(f, "oops\noops\n", f.output(logs.Stderr))
		left, err := os.ReadDir(f.spec.StateDir)
		must.NoError(f, err)
		must.SliceEmpty(f, left)
	})
}

func TestLogsRotate(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.Logs.MaxFiles, f.spec.Logs.MaxFileSizeMB = 2, 1
		output := f.run("seq 500000")
		must.StrHasSuffix(f, "499999\n500000\n", output)
		must.Between(f, 1<<20, len(output), 2<<20)
	})
}

func TestStopSendsTheKillSignal(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillSignal = "SIGUSR1"
		task := f.start(`trap 'echo hup' HUP; trap 'exit 3' USR1; ` + forever)
		must.NoError(f, task.Signal(f.Context(), "SIGHUP"))
		f.awaitOutput("hup\n")
		must.Eq(f, errs.Invalid, errs.ClassOf(task.Signal(f.Context(), "SIGNOPE")))
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 3, f.wait(task).Code)
	})
}

func TestStopKillsAfterTheTimeout(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout = 50 * time.Millisecond
		task := f.start(`trap '' TERM; setsid sleep 60 & ` + forever)
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 137, f.wait(task).Code)
		must.SliceEmpty(f, f.taskProcesses())
	})
}

func TestAgentRestartAdoptsTheTask(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		_, err := f.driver().Adopt(f.Context(), f.spec.StateDir)
		must.ErrorIs(f, err, drivers.ErrNoTask)

		first := f.start(`trap 'exit 5' TERM; ` + forever)
		ended, cancel := context.WithCancel(f.Context())
		cancel()
		_, err = first.Wait(ended)
		must.ErrorIs(f, err, context.Canceled)

		running := time.Now()
		adopted := f.adopt()
		// The record is a file's time, which comes from a coarser clock and may be written late.
		must.Between(f, -time.Second, adopted.StartedAt().Sub(first.StartedAt()), running.Sub(first.StartedAt()))
		must.NoError(f, adopted.Stop(f.Context()))
		must.Eq(f, 5, f.wait(adopted).Code)
	})
}

func TestAgentRestartFindsAnExitThatItMissed(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.start("echo ready; exit 9")
		f.await(func() bool { return len(f.supervisors(anyRole...)) == 0 })
		exit := f.wait(f.adopt())
		must.Eq(f, drivers.Exit{Code: 9, At: exit.At}, exit)
	})
}

var anyRole = []supervisor.Role{supervisor.RoleProcess, supervisor.RoleGuard, "docker", "docker-guard"}

func TestPrepareEndsAnEarlierRun(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.start(forever)
		f.prepare("true")
		must.SliceEmpty(f, f.taskProcesses())
		_, err := f.driver().Adopt(f.Context(), f.spec.StateDir)
		must.ErrorIs(f, err, drivers.ErrNoTask)
		must.Eq(f, "ready\nthird\n", f.run("echo third"))
	})
}

func TestTaskDiesWithItsSupervisor(t *testing.T) {
	eachOf(t, func(f *fixture) {
		task := f.start(`setsid sh -c '(echo ready; sleep 60) &'; sleep 60`)
		f.killSupervisors(supervisor.RoleProcess)
		// No agent is watching yet.
		f.await(func() bool { return len(f.taskProcesses()) == 0 })
		must.True(f, f.wait(task).Lost)
	}, "raw_exec", "exec")
}

func TestLostTaskIsGoneWhenWaitReturns(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.start(forever)
		f.killSupervisors(supervisor.RoleProcess, "docker")
		exit := f.wait(f.adopt())
		must.True(f, exit.Lost)
		must.False(f, exit.Successful())
		f.await(func() bool { return len(f.taskProcesses()) == 0 })
	})
}

func TestSupervisorSurvivesTheSignalOfAShutdown(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.start(`trap 'exit 4' TERM; ` + forever)
		for _, pid := range f.supervisors(anyRole...) {
			must.NoError(f, unix.Kill(pid, unix.SIGTERM))
		}
		must.NoError(f, task.Stop(f.Context()))
		must.Eq(f, 4, f.wait(task).Code)
	})
}

func TestLeaseEndsTheTaskForGood(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout = 50 * time.Millisecond
		deadline := f.launchLeased(`trap '' TERM; ` + forever)
		f.await(func() bool { return len(f.supervisors(anyRole...)) == 0 })
		must.GreaterEq(f, deadline, drivers.Now())
		must.SliceEmpty(f, f.taskProcesses())

		task := f.adopt()
		must.ErrorIs(f, task.RenewLease(f.Context(), drivers.Now().Add(time.Hour)), drivers.ErrLeaseExpired)
		must.True(f, f.wait(task).LeaseExpired)
		must.NoError(f, task.Destroy(f.Context()))
		_, err := f.tryPrepare("true")
		must.ErrorIs(f, err, drivers.ErrLeaseExpired)
	})
}

// launchLeased renews a short lease until the script has said "ready", however
// long it takes to start, and returns the last deadline.
func (f *fixture) launchLeased(script string) (deadline drivers.BootTime) {
	const lease = 3 * time.Second
	f.spec.Leased = true
	task, launched := f.prepare(script), make(chan error, 1)
	go func() { launched <- task.Launch(f.Context(), drivers.Now().Add(lease)) }()
	f.await(func() bool {
		up := len(launched) > 0 && strings.Contains(f.output(logs.Stdout), "ready\n")
		deadline = drivers.Now().Add(lease)
		must.NoError(f, task.RenewLease(f.Context(), deadline))
		return up
	})
	must.NoError(f, <-launched)
	return deadline
}

func TestRenewedLeaseOutlastsItsFirstDeadline(t *testing.T) {
	eachOf(t, func(f *fixture) {
		deadline := f.launchLeased(`trap 'exit 0' TERM; ` + forever)
		task := f.adopt()
		must.NoError(f, task.RenewLease(f.Context(), deadline.Add(time.Hour)))
		must.NoError(f, task.RenewLease(f.Context(), deadline)) // a late renewal shortens nothing
		f.await(func() bool { return drivers.Now() > deadline })
		must.NoError(f, task.Stop(f.Context()))
		must.True(f, f.wait(task).Successful())
	}, "raw_exec")
}

func TestLeaseIsNotRenewedWhileTheTaskStops(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.launchLeased(`trap 'echo asked' TERM; ` + forever)
		f.awaitOutput("asked\n")
		must.ErrorIs(f, f.adopt().RenewLease(f.Context(), drivers.Now().Add(time.Hour)), drivers.ErrLeaseExpired)
		must.SliceNotEmpty(f, f.taskProcesses())
	}, "raw_exec")
}

func TestNothingStartsOnAnExpiredLease(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		must.ErrorIs(f, f.prepare("echo ran").Launch(f.Context(), drivers.Now()), drivers.ErrLeaseExpired)
		must.Eq(f, "", f.output(logs.Stdout))
		_, err := f.tryPrepare("true")
		must.ErrorIs(f, err, drivers.ErrLeaseExpired)
	})
}

func TestMissingCommandIsNamed(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.config["command"] = "no-such-program"
		must.ErrorContains(f, f.prepare("").Launch(f.Context(), 0), "no-such-program")
		_, err := f.driver().Adopt(f.Context(), f.spec.StateDir)
		must.ErrorIs(f, err, drivers.ErrNoTask)
	})
}

func TestScriptFromATemplateRuns(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.write(filepath.Join(f.spec.Dirs.Local, "run.sh"), "#!/bin/sh\npwd\n")
		f.config["command"], f.config["work_dir"] = "local/run.sh", "/usr"
		must.Eq(f, "/usr\n", f.run(""))
	}, "raw_exec", "exec")
}

func TestTaskInheritsOnlyItsStreams(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.spec.Env["LARGE"] = strings.Repeat("x", 100_000)
		must.Eq(f, "0\n1\n2\n100000\n", f.run(`ls /proc/$$/fd; echo ${#LARGE}`))
	}, "raw_exec", "exec")
}

func TestBadSpecIsRefusedForGood(t *testing.T) {
	for want, spoil := range map[string]func(*fixture){
		"argz":            func(f *fixture) { f.config["argz"] = 1 },
		"SIGNOPE":         func(f *fixture) { f.spec.KillSignal = "SIGNOPE" },
		"no-such-user":    func(f *fixture) { f.spec.User = "no-such-user" },
		"4294967295":      func(f *fixture) { f.spec.User = "4294967295" },
		"cannot mount":    func(f *fixture) { f.spec.Mounts = []drivers.Mount{{Source: "/a", Target: "/b"}} },
		"raw_exec is off": func(f *fixture) { f.agent.RawExec = false },
	} {
		f := newFixture(t, "raw_exec")
		spoil(f)
		_, err := f.tryPrepare("true")
		must.ErrorContains(t, err, want)
		must.SliceContains(t, []errs.Class{errs.Invalid, errs.Denied}, errs.ClassOf(err))
	}
}

func TestAllowlistAndDenylist(t *testing.T) {
	offered := New(drivers.Config{Allowlist: []string{"exec", "raw_exec"}, Denylist: []string{"raw_exec"}})
	must.MapLen(t, 1, offered)
	must.MapContainsKey(t, offered, "exec")
}

// BenchmarkRun reports the parts of a run. Launch and stop are in a handover's path.
func BenchmarkRun(b *testing.B) {
	f := newFixture(b, "exec")
	f.spec.Mounts = []drivers.Mount{{Source: f.mountTmpfs("volume"), Target: "/data"}}
	f.spec.Limits = drivers.Limits{CPU: 100, MemoryMB: 64}
	f.config["command"], f.config["args"] = "sleep", []string{"60"}
	spent := map[string]time.Duration{}
	timed := func(part string, do func()) {
		begin := time.Now()
		do()
		spent[part] += time.Since(begin)
	}
	for b.Loop() {
		var task drivers.Task
		timed("prepare", func() { task = f.prepare("") })
		timed("launch", func() { must.NoError(b, task.Launch(b.Context(), 0)) })
		timed("stop", func() { must.NoError(b, task.Stop(b.Context())); f.wait(task) })
		timed("destroy", func() { must.NoError(b, task.Destroy(b.Context())) })
	}
	for part, total := range spent {
		b.ReportMetric(total.Seconds()*1000/float64(b.N), part+"-ms")
	}
}

// withSidecar starts a task and its sidecar, which each write a word in a shared file as they end, and lets their lease run out.
func (f *fixture) withSidecar(script string, limit time.Duration) (sidecar *fixture, ends string) {
	sidecar = newFixture(f.TB, f.name)
	sidecar.spec.Dirs.Alloc, sidecar.spec.KillTimeout = f.spec.Dirs.Alloc, limit
	f.spec.LeaseOrder = drivers.StopOrder{File: filepath.Join(f.dir, "order"), Rank: 1}
	sidecar.spec.LeaseOrder = drivers.StopOrder{File: f.spec.LeaseOrder.File, Rank: 2, Limit: limit}
	ends = filepath.Join(f.spec.Dirs.Alloc, "ends")
	f.write(ends, "")
	must.NoError(f, os.Chmod(ends, 0o666))
	f.spec.Leased, f.spec.Env["ENDS"], sidecar.spec.Env["ENDS"] = true, "/alloc/ends", "/alloc/ends"
	if f.name == "raw_exec" {
		f.spec.Env["ENDS"], sidecar.spec.Env["ENDS"] = ends, ends
	}
	must.NoError(f, f.prepare(script).Launch(f.Context(), drivers.Now().Add(time.Hour)))
	f.awaitOutput("ready\n")
	sidecar.launchLeased(`trap 'echo sidecar >> $ENDS; exit' TERM; ` + forever)
	f.await(func() bool {
		_, err := os.Stat(filepath.Join(sidecar.spec.StateDir, supervisor.ExpiredFile))
		return err == nil
	})
	return sidecar, ends
}

func TestSidecarWaitsForItsTurnAtALeasesEnd(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		sidecar, ends := f.withSidecar(`trap 'echo main >> $ENDS; exit' TERM; `+forever, time.Minute)
		must.NoError(f, sidecar.adopt().Stop(f.Context()))
		must.NoError(f, f.adopt().Stop(f.Context()))
		must.True(f, sidecar.wait(sidecar.adopt()).LeaseExpired)
		written, err := os.ReadFile(ends)
		must.NoError(f, err)
		must.Eq(f, "main\nsidecar\n", string(written))
	})
}

func TestWaitingForItsTurnDoesNotLengthenALease(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		sidecar, _ := f.withSidecar(forever, 50*time.Millisecond)
		exit := sidecar.wait(sidecar.adopt())
		must.True(f, exit.LeaseExpired)
		if !f.inContainer() { // a busy daemon may be slower than the guard
			must.False(f, exit.Lost, must.Sprint("it was left to the guard"))
		}
		_, ended := f.adopt().Exited()
		must.False(f, ended)
	})
}

func TestExitedTellsARunningTaskFromAnEndedAndALostOne(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.start(`trap 'exit 5' TERM; ` + forever)
		_, ended := f.adopt().Exited()
		must.False(f, ended)
		must.NoError(f, task.Stop(f.Context()))
		f.wait(task)
		exit, ended := f.adopt().Exited()
		must.True(f, ended)
		must.Eq(f, 5, exit.Code)

		lost := newFixture(f.TB, f.name)
		lost.start(forever)
		lost.killSupervisors(anyRole...)
		adopted := lost.adopt()
		lost.await(func() bool { exit, ended = adopted.Exited(); return ended })
		must.True(f, exit.Lost)
	})
}
