package runner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	allocTable store.Table[savedAlloc] = "allocations"
	stateTable store.Table[allocState] = "allocation-states"

	maxEvents = 10
)

// The types of event, in Nomad's spelling where it has one.
const (
	eventReceived        workload.TaskEventType = "Received"
	eventDriver          workload.TaskEventType = "Driver"
	eventDriverFailure   workload.TaskEventType = "Driver Failure"
	eventStarted         workload.TaskEventType = "Started"
	eventTerminated      workload.TaskEventType = "Terminated"
	eventRestarting      workload.TaskEventType = "Restarting"
	eventNotRestarting   workload.TaskEventType = "Not Restarting"
	eventKilling         workload.TaskEventType = "Killing"
	eventKilled          workload.TaskEventType = "Killed"
	eventRestartSignaled workload.TaskEventType = "Restart Signaled"
	eventSetupFailure    workload.TaskEventType = "Setup Failure"
	eventHookFailed      workload.TaskEventType = "Task hook failed"
)

// ending is a reason from outside its tasks for an allocation to stop. The values are stored.
type ending string

const (
	endStopped   ending = "stopped"
	endAbandoned ending = "abandoned"
	endExpired   ending = "lease-expired"
)

func (e ending) graverThan(other ending) bool {
	order := []ending{"", endStopped, endAbandoned, endExpired}
	return slices.Index(order, e) > slices.Index(order, other)
}

// sudden reports whether the tasks stop with no delay.
func (e ending) sudden() bool { return e.graverThan(endStopped) }

type savedAlloc struct {
	Alloc *workload.Allocation
	// Job holds only the allocation's group.
	Job *workload.Job
}

type allocState struct {
	Tasks  map[string]*taskState
	Ending ending
	// Boot is that of the machine when the tasks were started, if known.
	Boot string `codec:",omitempty"`
	// Final is empty until every task has exited for good.
	Final       workload.ClientStatus
	Description string
	EndedAt     time.Time
}

type taskState struct {
	workload.TaskState
	Window restartWindow
	// Healthy is true if a hook has found the present run so.
	Healthy bool `codec:"Answered"`
}

// add never writes to the old list, which a report may share.
func (s *taskState) add(event workload.TaskEvent) {
	event.At, event.Message = time.Now(), errs.Shorten(event.Message, errs.MaxMessage)
	kept := s.Events
	if last := len(kept) - 1; last >= 0 && kept[last].Type == event.Type && (event.Type == hook.EventWaiting || event.Type == eventDriver) {
		kept = kept[:last] // a run of progress notes must not push out the history
	}
	s.Events = slices.Concat(kept[max(0, len(kept)-maxEvents+1):], []workload.TaskEvent{event})
}

func load(file *store.Store) (map[string]*savedAlloc, map[string]*allocState, error) {
	allocs, allocsErr := allocTable.All(file)
	states, statesErr := stateTable.All(file)
	if err := cmp.Or(allocsErr, statesErr); err != nil {
		return nil, nil, err
	}
	for id, saved := range allocs {
		if !saved.isWhole() || string(saved.Alloc.ID) != id {
			return nil, nil, store.Damaged("the record of allocation %.140q is incomplete", id)
		}
	}
	return allocs, states, nil
}

func (s *savedAlloc) isWhole() bool {
	if s.Alloc == nil || s.Job == nil || slices.Contains(s.Job.Groups, nil) {
		return false
	}
	group := s.Job.Group(s.Alloc.GroupName)
	return group != nil && !slices.Contains(group.Tasks, nil) && !slices.Contains(group.Volumes, nil)
}

// CheckRecords returns a store.ErrDamaged if Restore could not read the node's file.
func CheckRecords(file *store.Store) error {
	_, _, err := load(file)
	return err
}

// Restore returns a runner for each allocation in the node's file.
func Restore(host *Host) ([]*Runner, error) {
	allocs, states, err := load(host.Store)
	if err != nil {
		return nil, err
	}
	var runners []*Runner
	for _, saved := range slices.SortedFunc(maps.Values(allocs), func(a, b *savedAlloc) int {
		return cmp.Compare(a.Alloc.CreateIndex, b.Alloc.CreateIndex)
	}) {
		saved.Alloc.Job = saved.Job
		runners = append(runners, build(host, saved.Alloc, *cmp.Or(states[string(saved.Alloc.ID)], &allocState{}), true))
	}
	return runners, nil
}

func (r *Runner) saveAllocLocked() { allocTable.Put(r.host.Store, string(r.id), r.toSaveLocked()) }

func (r *Runner) toSaveLocked() *savedAlloc {
	job, group := *r.alloc.Job, *r.alloc.Group()
	job.Groups, job.Submission, group.Volumes = []*workload.Group{&group}, nil, nil
	for _, block := range r.alloc.Group().Volumes {
		// Mount flags may hold passwords, and come with each claim anyway.
		bare := *block
		bare.MountOptions.Flags = nil
		group.Volumes = append(group.Volumes, &bare)
	}
	return &savedAlloc{Alloc: r.alloc, Job: &job}
}

func (r *Runner) saveLocked() { stateTable.Put(r.host.Store, string(r.id), &r.state) }

func (r *Runner) publishLocked(urgent bool) {
	r.saveLocked()
	r.host.Report(r.updateLocked(), urgent)
}

func (r *Runner) updateLocked() workload.AllocUpdate {
	update := workload.AllocUpdate{ID: r.id, Status: r.state.Final, Description: r.state.Description, Tasks: map[string]workload.TaskState{}}
	update.Prepared = r.standby && !r.anyLocked(func(t *task) bool { return !t.prepared })
	var started, waiting, running = true, false, false
	for _, t := range r.tasks {
		update.Tasks[t.name] = t.state.TaskState
		running = running || t.state.Phase == workload.TaskRunning
		if mainTask(t) {
			started = started && !t.state.StartedAt.IsZero()
			waiting = waiting || t.state.Phase == workload.TaskPending
		}
	}
	switch {
	case update.Status != "":
	case started && (running || !waiting):
		update.Status, update.Description = workload.AllocRunning, "Tasks are running"
	default:
		update.Status, update.Description = workload.AllocPending, "No main task is running"
	}
	return update
}

// shows reports whether the servers' copy has the gist of the update.
func shows(alloc *workload.Allocation, update workload.AllocUpdate) bool {
	return alloc.Status == update.Status && alloc.Prepared == update.Prepared && maps.EqualFunc(alloc.Tasks, update.Tasks, func(a, b workload.TaskState) bool {
		return a.Phase == b.Phase && a.Restarts == b.Restarts
	})
}

// outcomeLocked is the final status of an allocation whose tasks have all exited.
func (r *Runner) outcomeLocked() (workload.ClientStatus, string) {
	switch {
	case r.state.Ending == endExpired:
		return workload.AllocLost, fmt.Sprintf("The node was without a leader, and its witnesses, for %s (stop_on_client_after), so it stopped the tasks", r.alloc.Group().StopOnClientAfter)
	case r.state.Ending == endAbandoned:
		return workload.AllocLost, "The servers gave up the allocation or its volumes, so the node stopped the tasks"
	case r.anyLocked((*task).failedLocked):
		return workload.AllocFailed, "Failed tasks"
	}
	return workload.AllocComplete, "All tasks have completed"
}
