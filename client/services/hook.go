package services

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	eventService workload.TaskEventType = "Service"
	// maxFlush bounds the wait, ahead of a shutdown_delay, for word that a service is no longer given out.
	maxFlush = 2 * time.Second
	// group stands for the group among the owners of services.
	group = ""
)

// Hook returns the hook. Any allocation may gain services while it runs.
func (r *Registry) Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		a := &allocation{registry: r, handle: alloc, id: alloc.Current().ID, tasks: map[string]hook.Task{}, runs: map[string]run{}, changed: watch.NewNotifier()}
		a.enlist()
		return hook.AllocSteps{
			Steps: hook.Steps{
				Loop: a.loop, Close: a.close,
				BeforeStop: func(ctx context.Context) { a.stopping(ctx, group, alloc.Current().Group().ShutdownDelay) },
			},
			Updated: a.changed.Notify, Task: a.taskSteps,
		}
	}}
}

// A run is that of a task or, for the group, all the time from the start of its first main task.
type run struct {
	// number is zero until one has begun. adopted is true if it did under an earlier agent.
	number      int
	up, adopted bool
}

type allocation struct {
	registry *Registry
	handle   hook.Alloc
	id       structs.AllocID
	// tasks do not change once the steps have been made.
	tasks   map[string]hook.Task
	changed watch.Notifier

	monitor watch.Monitor
	runs    map[string]run
	// ending is true once the group is being stopped. asked counts the changes to these, and the registry has heard of those up to told.
	ending, enlisted bool
	asked, told      int
	checkers         map[string]*checker

	// The rest is the loop's. resolved has the services of each owner that is up, as of the runs and the version of the job.
	resolved                  map[string][]service
	resolvedRuns, checkedRuns map[string]run
	version                   uint64
	// unsound is true if a service could not be resolved, and said is the last that was said of each such.
	unsound  bool
	said     map[string]string
	checking sync.WaitGroup
}

// enlist reports whether the allocation has, or has had, services. One that has not costs the registry nothing.
func (a *allocation) enlist() bool {
	if !a.enlisted && a.handle.Current().Group().HasServices() {
		a.enlisted = true
		a.registry.add(a.id, a.results)
	}
	return a.enlisted
}

func (a *allocation) close() {
	if a.enlisted {
		a.registry.remove(a.id)
	}
}

func (a *allocation) taskSteps(task hook.Task) hook.TaskSteps {
	name, launched := task.Config().Name, false
	a.tasks[name] = task
	return hook.TaskSteps{Steps: hook.Steps{
		BeforeStart: func(context.Context) error { launched = true; return nil },
		AfterStart:  func(context.Context) error { a.started(name, task.Config().Hook == "", !launched); return nil },
		BeforeStop:  func(ctx context.Context) { a.stopping(ctx, name, task.Config().ShutdownDelay) },
	}}
}

func (a *allocation) started(task string, isMain, adopted bool) {
	a.monitor.Change(func() {
		a.runs[task], a.asked = run{a.runs[task].number + 1, true, adopted}, a.asked+1
		if isMain && a.runs[group].number == 0 {
			a.runs[group] = run{1, true, adopted}
		}
		for _, c := range a.checkers {
			if !adopted && (c.task() == task || c.task() == "" && isMain) {
				c.taskStarted()
			}
		}
	})
	a.changed.Notify()
}

// stopping takes an owner's services away. It waits for that to be known only if a delay follows, which is then of use.
func (a *allocation) stopping(ctx context.Context, owner string, delay time.Duration) {
	var asked int
	a.monitor.Change(func() {
		a.runs[owner], a.ending, a.asked = run{number: a.runs[owner].number + 1}, a.ending || owner == group, a.asked+1
		asked = a.asked
	})
	if a.changed.Notify(); delay > 0 && a.handle.Current().Group().HasServices() {
		ctx, cancel := context.WithTimeout(ctx, maxFlush)
		defer cancel()
		_ = a.monitor.Await(ctx, func() bool { return a.told >= asked })
		a.registry.flush(ctx, a.id)
	}
}

func (a *allocation) results() (all []wire.CheckResult) {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	for _, c := range a.checkers {
		all = append(all, c.state())
	}
	return all
}

func (a *allocation) loop(ctx context.Context) {
	defer a.checking.Wait()
	for ctx.Err() == nil {
		retry := watch.Never
		if a.enlist() {
			if a.reconcile(ctx); a.unsound {
				retry = time.Now().Add(time.Second)
			}
		}
		watch.Until(ctx, a.changed, retry)
	}
}

func (a *allocation) reconcile(ctx context.Context) {
	a.monitor.Lock()
	runs, asked := maps.Clone(a.runs), a.asked
	if a.ending {
		runs = map[string]run{}
	}
	ending := a.ending
	a.monitor.Unlock()
	for name, task := range a.tasks {
		if !ending && runs[name].number == 0 && task.Running() {
			return // its AfterStart is to come, and until then its services would seem to be gone
		}
	}
	alloc := a.handle.Current()
	if a.unsound || alloc.JobIndex != a.version || !maps.Equal(runs, a.resolvedRuns) {
		a.resolve(ctx, alloc, runs)
		a.replaceCheckers(ctx, runs)
	}
	if report, forConsul, known := a.report(alloc); known {
		a.registry.set(report, forConsul)
		a.monitor.Change(func() { a.told = asked })
	}
}

// resolve leaves out a service that cannot be, and says why. That is no reason to stop a task.
func (a *allocation) resolve(ctx context.Context, alloc *workload.Allocation, runs map[string]run) {
	a.resolved, a.resolvedRuns, a.version, a.unsound = map[string][]service{}, runs, alloc.JobIndex, false
	for task, block := range alloc.Group().AllServices() {
		owner, at := group, place{facts: a.handle.Facts()}
		if task != nil {
			owner = task.Name
		}
		if !runs[owner].up {
			continue
		}
		if handle := a.tasks[cmp.Or(owner, block.Task)]; handle != nil {
			at = place{handle.Facts(), func() (string, error) { return handle.Address(ctx) }}
		}
		s, err := at.resolve(*block, owner, 0)
		for n := 1; err == nil && slices.ContainsFunc(a.resolved[owner], func(other service) bool { return other.id == s.id }); n++ {
			s, err = at.resolve(*block, owner, n)
		}
		if err == nil {
			a.resolved[owner] = append(a.resolved[owner], s)
		} else if a.unsound = true; a.said[s.id] != err.Error() && ctx.Err() == nil {
			a.said = structs.Overlay(a.said, map[string]string{s.id: err.Error()})
			a.handle.Alert(eventService, fmt.Sprintf("Service %q is not registered: %v", s.Name, err))
		}
	}
}

// replaceCheckers keeps those whose check is the same. One that a new version of the job has changed starts from its first result.
func (a *allocation) replaceCheckers(ctx context.Context, runs map[string]run) {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	old, next := a.checkers, map[string]*checker{}
	for owner, services := range a.resolved {
		for _, s := range services {
			for _, c := range s.checks {
				if same := old[c.id]; same != nil && reflect.DeepEqual(same.check, c) && same.number == runs[owner].number {
					next[c.id] = same
					continue
				}
				checking, stop := context.WithCancel(ctx)
				wasUp := runs[owner].adopted || a.checkedRuns[owner] == runs[owner]
				fresh := &checker{check: c, number: runs[owner].number, stop: stop, hurry: watch.NewNotifier(), verdict: newVerdict(c.Check, wasUp, time.Now())}
				next[c.id] = fresh
				a.checking.Go(func() { fresh.run(checking, a.tasks, a.changed.Notify) })
			}
		}
	}
	for id, c := range old {
		if next[id] != c {
			c.stop()
		}
	}
	a.checkers, a.checkedRuns = next, runs
}

// report is not known while a service that was up has a check with no result.
func (a *allocation) report(alloc *workload.Allocation) (report structs.ServiceReport, forConsul []registration, known bool) {
	report = structs.ServiceReport{Alloc: a.id, Passing: !a.unsound}
	for task, block := range alloc.Group().AllServices() {
		lasts, owner := true, group
		if task != nil {
			lasts, owner = task.Hook == "" || task.Sidecar, task.Name
		}
		report.Passing = report.Passing && (a.resolvedRuns[owner].up || !lasts || len(block.Checks) == 0)
	}
	for _, owner := range slices.Sorted(maps.Keys(a.resolved)) {
		for _, s := range a.resolved[owner] {
			worst, statuses := structs.CheckPassing, []structs.CheckStatus(nil)
			for _, c := range s.checks {
				status := a.checkers[c.id].state().Status
				if status == "" {
					return report, nil, false
				}
				worst, statuses, report.Passing = worst.Worse(status), append(statuses, status), report.Passing && c.OnUpdate.Accepts(status)
			}
			if s.Provider == workload.ProviderConsul && a.registry.usesConsul() {
				forConsul = append(forConsul, registration{s, statuses})
			} else {
				report.Instances = append(report.Instances, s.instance(worst))
			}
		}
	}
	return report, forConsul, true
}
