package runner

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/workload"
)

// noticeReboot has the tasks start in their order again if none of the adopted runs is left.
// After a reboot that includes those which had finished, since what they set up is gone.
func (r *Runner) noticeReboot() {
	if !r.restored {
		return
	}
	exits := map[*task]drivers.Exit{}
	for _, t := range r.tasks {
		running := false
		_ = t.withRun(func(run drivers.Task) error { // no run, no exit
			exit, ended := run.Exited()
			exits[t], running = exit, !ended
			return nil
		})
		if running {
			return
		}
	}
	r.monitor.Change(func() {
		rebooted := r.rebootedLocked(exits)
		mainWillRun := !r.overLocked() && r.anyLocked(func(t *task) bool {
			finished := t.run != nil && exits[t].Successful() && t.runsOnceLocked()
			return mainTask(t) && !t.deadLocked() && !finished
		})
		for _, t := range r.tasks {
			again := rebooted && mainWillRun && (prestart(t) || poststart(t))
			if again && t.deadLocked() {
				t.reviveLocked()
			}
			if t.run != nil {
				t.stale, t.rebooted, t.repeats = true, rebooted, again
			}
		}
	})
}

// rebootedLocked goes by the runs if the record, being old or rebuilt, names no boot.
func (r *Runner) rebootedLocked(exits map[*task]drivers.Exit) bool {
	if r.state.Boot != "" {
		return r.state.Boot != r.host.Boot
	}
	booted := time.Now().Add(-time.Duration(drivers.Now()))
	return r.anyLocked(func(t *task) bool {
		return exits[t].Lost || !t.state.StartedAt.IsZero() && t.state.StartedAt.Before(booted)
	})
}

func (t *task) reviveLocked() {
	if err := os.Remove(filepath.Join(t.stateDir(), endFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.logger.Warn("cannot remove the note of the task's end", "error", err)
	}
	t.dead = make(chan struct{})
	t.state.Phase, t.state.FinishedAt, t.state.LastRestart = workload.TaskPending, time.Time{}, time.Now()
	t.state.Restarts++
	t.noteLocked(eventRestarting, "The machine has restarted, so the task runs again")
}

// recordBootLocked is for when no run from an earlier boot is left.
func (r *Runner) recordBootLocked() {
	if r.state.Boot != r.host.Boot {
		r.state.Boot = r.host.Boot
		r.saveLocked()
	}
}
