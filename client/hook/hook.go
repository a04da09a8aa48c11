// Package hook is the contract between the runner and the features that take part in
// starting and stopping allocations and tasks. Package client lists the hooks in order.
//
// An allocation's steps enclose those of its tasks, which are repeated for each run:
//
//	Hook.Alloc, AllocSteps.Task
//	  BeforeStart                          allocation
//	    Prepare, BeforeStart               task
//	      (launch) AfterStart
//	  AfterStart                           allocation, once every task has had its own
//	  BeforeStop                           allocation
//	      BeforeStop (kill signal, exit)   task
//	    AfterStop
//	    Close                              task, after its last run
//	  AfterStop, Close                     allocation
//
// Each start step goes through the hooks in order, and its undo in reverse. If a step
// fails, or a stop arrives, the hooks that were reached are undone, that last one too.
//
// An agent that shuts down ends every context and undoes nothing. Its successor makes the
// hooks anew. It repeats the allocation's start steps unless that is ending, gives a task
// that still runs only its AfterStart and Loop, and takes every undo to be owed, since an end
// is recorded only after its undo. So each step must bear being repeated, and each undo
// must bear having nothing to do.
package hook

import (
	"context"

	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
)

// Hook is one feature of a node.
type Hook struct {
	// Alloc is called for each allocation that has not ended. It must not block.
	Alloc func(Alloc) AllocSteps
	// Early says that the hook fetches what a task needs, and holds nothing that a predecessor could. Only such
	// hooks are made for a standby, of whose steps only Prepare and the allocation's Loop are run before their undo.
	// When it takes its slot, they are closed and made anew, as by a new agent.
	Early bool
	// Orphan, if set, is called as the agent starts, for each allocation that may
	// be running and of which the node has lost its record.
	Orphan func(structs.AllocID) OrphanSteps
}

// Steps are what a hook does for an allocation, or for a task. Any may be nil.
type Steps struct {
	// BeforeStart and AfterStart have a context that ends when a stop arrives. An
	// error fails an allocation, and is a failed attempt under a task's restart policy.
	BeforeStart, AfterStart func(context.Context) error
	// BeforeStop undoes AfterStart, ahead of shutdown_delay and the kill signal, or
	// else after an exit. All the hooks together have the task's kill_timeout for it, or
	// for an allocation the longest of its tasks'. The context ends then, or once the task
	// has exited (all of them, for an allocation), or if the tasks have to stop at once.
	// So it may have ended before the call, and what must be done belongs in AfterStop.
	BeforeStop func(context.Context)
	// AfterStop undoes BeforeStart and Prepare, once no process is left.
	AfterStop func(context.Context)
	// Close undoes the making of the steps, once nothing will run again. It must not block.
	Close func()

	// Loop runs in the background from an allocation's first step, or a task's launch,
	// whatever other hooks do. Its context ends when no process is left, and AfterStop waits for it.
	Loop func(context.Context)
}

// AllocSteps are a hook's part in one allocation.
type AllocSteps struct {
	Steps
	// Task, if set, is called at once for each task, even one that is dead. It must not block.
	Task func(Task) TaskSteps

	// Recall adds to the facts of the allocation, and of each of its tasks. It may be called at any time.
	Recall func(*taskenv.Facts)
	// Updated hears that the allocation has taken on another version of its job. It must not block.
	Updated func()

	// Discard hears that a standby has ended without taking its slot, so that nobody will use what was fetched for it.
	Discard func()

	// Revocable says that the allocation holds something which the servers pass on once
	// they have given it up. No poststop task runs after that.
	Revocable bool
	// ReportFollows, if set, is asked after Close whether the hook is about to send the
	// servers an urgent report. Word of the allocation's end then goes with that.
	ReportFollows func() bool
}

// TaskSteps are a hook's part in one task.
type TaskSteps struct {
	Steps
	// Prepare adds to the plan of a run. The driver then does its slow work, such as
	// pulling an image, and only after that comes BeforeStart. So whatever can be done
	// early belongs here, and only the last waits and checks there.
	Prepare func(context.Context, *Plan) error

	// Recall adds to the facts what the last Prepare did, be that an earlier agent's. It may be called at any time.
	Recall func(*taskenv.Facts)

	// Excuse is asked, ahead of AfterStop, about a run that has ended or failed to launch. It reports
	// whether the node is at fault, so that a restart uses no attempt. The hook then has to pace the restarts.
	Excuse func(context.Context) bool

	// Queued hears that the allocation is prepared, and waits for an earlier one to end.
	Queued func()
	// Retire is called when the servers stop the allocation. Until it returns, the tasks
	// run on and are restarted, unless one fails for good or the lease expires.
	Retire func(context.Context)
}

// OrphanSteps are a hook's part in an allocation of which only the ID is known. Any may be nil.
type OrphanSteps struct {
	// StopsLast reports whether the other tasks may need this one in order to stop.
	StopsLast func(task string) bool
	// Clean removes what a task has left, once all have stopped.
	Clean func(task string) error
	// Close is called once the orphan is gone, or has been passed to Hook.Alloc.
	Close func()
}
