// Package runner runs one allocation on the node: its tasks in their order, with
// their restarts, and the steps of its hooks, which package hook describes.
//
// No task is launched before the allocation is on disk and every hook is ready. The
// allocation's hooks are closed only when every task is known to have exited. An
// allocation that has ended, or whose lease has, never starts again. A runner whose
// context ends leaves its tasks running, for the next agent to adopt.
package runner

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Host is what all of a node's runners share.
type Host struct {
	// AllocDir holds the allocations' folders, and TaskStateDir the drivers'.
	AllocDir, TaskStateDir string

	Store   *store.Store
	Drivers map[string]drivers.Driver
	// Hooks are in the order of their start steps.
	Hooks  []hook.Hook
	Logger hclog.Logger

	// Node returns the node as it is now.
	Node   func() *structs.Node
	Region string
	// Boot is the kernel's ID for this boot of the machine.
	Boot string
	// MaxKillTimeout is zero for no limit.
	MaxKillTimeout time.Duration
	Inheritance    taskenv.Inheritance
	// Report passes an update on to the servers, and must not block. One that is not urgent may wait for company.
	Report func(update workload.AllocUpdate, urgent bool)
	// Orphans must be set before any runner runs.
	Orphans *Orphans
}

// Runner is one allocation. It is safe for concurrent use.
type Runner struct {
	host   *Host
	id     structs.AllocID
	dir    allocdir.Dir
	logger hclog.Logger
	tasks  []*task
	// hooks never change, and there are none if the allocation had ended before the
	// agent started. steps has the part of them that tasks and allocations share.
	hooks []hook.AllocSteps
	steps sequence
	// restored is true if an earlier agent may have launched tasks.
	restored bool
	// standby is true if it only prepares the allocation.
	standby bool
	// predecessors must end before any task starts.
	predecessors []*Runner
	// isSetUp is closed once the allocation's BeforeStart steps are done.
	isSetUp, ended chan struct{}
	// adopted is closed once every run of an earlier agent has been found.
	adopted chan struct{}
	// sudden ends once the tasks have to stop with no delay.
	sudden context.Context
	hurry  context.CancelFunc

	monitor watch.Monitor
	alloc   *workload.Allocation
	state   allocState
	// orphansGone is true once the node has no orphan left that a new task could clash with.
	orphansGone bool
	// suspended is true once no task may start under this agent.
	suspended bool
	stoodDown bool
}

// New returns the runner of an allocation of which the node has no record. Its job must have its group.
func New(host *Host, alloc *workload.Allocation) *Runner {
	if found := host.Orphans.claim(alloc.ID); found != nil {
		defer found.close() // by then the hooks have the allocation itself
		return rebuild(host, alloc)
	}
	r := build(host, alloc, allocState{Boot: host.Boot}, false)
	r.monitor.Change(func() {
		r.saveAllocLocked()
		for _, t := range r.tasks {
			t.state.add(workload.TaskEvent{Type: eventReceived, Message: "Task received by client"})
			t.needed = t.needed && !alloc.Stopped
		}
		if alloc.Stopped {
			r.state.Ending = endStopped
		}
		r.publishLocked(false)
	})
	return r
}

func build(host *Host, alloc *workload.Allocation, state allocState, restored bool) *Runner {
	group := alloc.Group()
	r := &Runner{
		host: host, id: alloc.ID, dir: allocdir.Dir(filepath.Join(host.AllocDir, string(alloc.ID))),
		logger: host.Logger.With("alloc", alloc.ID.Short()), restored: restored, standby: alloc.Standby,
		isSetUp: make(chan struct{}), adopted: make(chan struct{}), ended: make(chan struct{}), alloc: alloc, state: state,
	}
	if r.sudden, r.hurry = context.WithCancel(context.Background()); state.Ending.sudden() || alloc.Overdue {
		r.hurry()
	}
	if r.state.Tasks == nil {
		r.state.Tasks = map[string]*taskState{}
	}
	for _, config := range group.Tasks {
		r.tasks = append(r.tasks, newTask(r, config))
	}
	if state.Final != "" {
		close(r.ended)
	} else {
		r.makeHooks()
	}
	return r
}

// Alloc returns the allocation as the servers last sent it.
func (r *Runner) Alloc() *workload.Allocation {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.alloc
}

// Update takes the servers' present copy of the allocation. A new version of its
// job restarts nothing, and applies from each task's next start.
func (r *Runner) Update(alloc *workload.Allocation) {
	r.monitor.Change(func() {
		old := r.alloc
		changed := alloc.JobIndex != old.JobIndex || alloc.Canary != old.Canary
		if r.alloc = alloc; changed || alloc.Overdue != old.Overdue || (alloc.DiskFrom == nil) != (old.DiskFrom == nil) {
			r.saveAllocLocked()
		}
		for _, h := range r.hooks {
			if h.Updated != nil && changed {
				h.Updated()
			}
		}
		if alloc.Stopped {
			r.endLocked(endStopped)
		}
		if alloc.Overdue {
			r.hurry()
		}
		if r.state.Final != "" {
			// The servers list only what they take to be unfinished.
			r.host.Report(r.updateLocked(), true)
		}
	})
}

// Repeat reports the allocation's state again, if it differs from what the servers last sent.
func (r *Runner) Repeat() {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	if update := r.updateLocked(); !shows(r.alloc, update) {
		r.host.Report(update, false)
	}
}

// Abandon stops the allocation at once, as the servers no longer count on it.
func (r *Runner) Abandon() { r.monitor.Change(func() { r.endLocked(endAbandoned) }) }

// endLocked records a reason to stop, unless there is a graver one.
func (r *Runner) endLocked(why ending) {
	if r.state.Final == "" && why.graverThan(r.state.Ending) {
		r.state.Ending = why
		r.saveLocked()
		if why.sudden() {
			r.hurry()
		}
	}
}

func (r *Runner) expireLocked() {
	if r.state.Ending != endExpired {
		r.logger.Warn("lease has expired; the allocation stops for good", "stop_on_client_after", r.alloc.Group().StopOnClientAfter)
	}
	r.endLocked(endExpired)
}

func (r *Runner) ending() ending {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.state.Ending
}

// Ended is closed once no task runs, or ever will again.
func (r *Runner) Ended() <-chan struct{} { return r.ended }

// EndedAt is zero until the allocation has ended.
func (r *Runner) EndedAt() time.Time {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.state.EndedAt
}

// Follows reports whether the other allocation has to end before this one starts:
// this one replaces it, or has been given one of its ports, devices or host volumes.
func (r *Runner) Follows(other *Runner) bool {
	mine, theirs := r.Alloc(), other.Alloc()
	if theirs.Standby {
		return false
	}
	sharesPort := slices.ContainsFunc(mine.Ports, func(port workload.AssignedPort) bool {
		return slices.ContainsFunc(theirs.Ports, func(p workload.AssignedPort) bool { return p.Value == port.Value && p.HostIP == port.HostIP })
	})
	sharesDevice := slices.ContainsFunc(mine.Devices, func(d workload.AssignedDevice) bool { return theirs.HasDevice(d.ID) })
	return mine.Previous == theirs.ID || (sharesPort || sharesDevice) && theirs.CreateIndex < mine.CreateIndex || r.waitsForHostVolume(mine, theirs)
}

// Logs returns the folder of a task's logs, and a channel that is closed when the task will write no more.
func (r *Runner) Logs(name string) (dir string, done <-chan struct{}, err error) {
	t, err := r.taskNamed(name)
	if err != nil {
		return "", nil, err
	}
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.dir.Logs(), t.dead, nil
}

// Remove deletes all that is left of the allocation, once Run has returned with it ended.
func (r *Runner) Remove(ctx context.Context) error {
	for _, t := range r.tasks {
		if err := t.destroyLeftovers(ctx); err != nil {
			return err
		}
	}
	if err := r.dir.Remove(); err != nil {
		return err
	}
	if err := allocdir.Remove(filepath.Join(r.host.TaskStateDir, string(r.id))); err != nil {
		return err
	}
	allocTable.Delete(r.host.Store, string(r.id))
	stateTable.Delete(r.host.Store, string(r.id))
	return nil
}
