package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/workload"
)

// endFile, in a task's state folder, holds a taskEnd. It keeps a finished task from
// running again if the node's file is lost before the servers have heard of the end.
const endFile = "ended.json"

type taskEnd struct {
	Failed bool
	Ending ending
	At     time.Time
}

// noteEnd writes the task's endFile once it is dead.
func (t *task) noteEnd(ctx context.Context) {
	watch.Until(ctx, t.dead, watch.Never)
	r := t.runner
	r.monitor.Lock()
	dead, end := t.deadLocked(), taskEnd{Failed: t.state.Failed, Ending: r.state.Ending, At: t.state.FinishedAt}
	r.monitor.Unlock()
	if !dead {
		return
	}
	encoded, err := json.Marshal(end)
	if err == nil {
		err = os.WriteFile(filepath.Join(t.stateDir(), endFile), encoded, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a task that was never prepared has no folder
		t.logger.Warn("cannot note the task's end", "error", err)
	}
}

// readEnds returns what the tasks' folders say of those that have ended, by name.
func readEnds(host *Host, alloc *workload.Allocation) map[string]taskEnd {
	ends := map[string]taskEnd{}
	for _, config := range alloc.Group().Tasks {
		var end taskEnd
		encoded, err := os.ReadFile(filepath.Join(host.TaskStateDir, string(alloc.ID), config.Name, endFile))
		if err == nil && json.Unmarshal(encoded, &end) == nil {
			ends[config.Name] = end
		}
	}
	return ends
}

// lastKnownState joins what the servers heard of an allocation with the ends that they may have missed.
func lastKnownState(alloc *workload.Allocation, ends map[string]taskEnd) allocState {
	state := allocState{Tasks: map[string]*taskState{}}
	if alloc.Stopped {
		state.Ending = endStopped
	}
	for _, config := range alloc.Group().Tasks {
		task := &taskState{TaskState: workload.TaskState{Phase: workload.TaskPending}}
		if heard, ok := alloc.Tasks[config.Name]; ok {
			task.TaskState = heard
		}
		if end, ok := ends[config.Name]; ok {
			task.Phase, task.Failed, task.FinishedAt = workload.TaskDead, end.Failed, end.At
			if end.Ending.graverThan(state.Ending) {
				state.Ending = end.Ending
			}
		}
		state.Tasks[config.Name] = task
	}
	return state
}

// rebuild returns the runner of an orphan that the servers have listed.
func rebuild(host *Host, alloc *workload.Allocation) *Runner {
	r := build(host, alloc, lastKnownState(alloc, readEnds(host, alloc)), true)
	r.monitor.Change(func() {
		r.saveAllocLocked()
		r.saveLocked()
	})
	r.logger.Info("adopting an allocation of which the node had no record")
	return r
}

// skipPrestartLocked is for a record that lags behind the runs that were adopted.
// A main task is launched only once the tasks that prepare for it have finished.
func (r *Runner) skipPrestartLocked() {
	if !r.anyLocked(func(t *task) bool { return t.run != nil && !prestart(t) }) {
		return
	}
	r.eachLocked(func(t *task) bool { return prestart(t) && !t.sidecar && t.run == nil && !t.deadLocked() }, func(t *task) {
		t.dieLocked("", "")
		r.publishLocked(false)
	})
}
