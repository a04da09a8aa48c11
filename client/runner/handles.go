package runner

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// allocHandle is a hook.Alloc.
type allocHandle struct{ *Runner }

func (a allocHandle) Current() *workload.Allocation { return a.Alloc() }
func (a allocHandle) Dir() allocdir.Dir             { return a.dir }
func (a allocHandle) Logger() hclog.Logger          { return a.logger }
func (a allocHandle) Restored() bool                { return a.restored }
func (a allocHandle) Queue()                        { a.announceQueued() }
func (a allocHandle) Expire()                       { a.monitor.Change(a.expireLocked) }
func (a allocHandle) Expired() bool                 { return a.ending() == endExpired }

func (a allocHandle) Facts() taskenv.Facts {
	return a.withRecalled(taskenv.Facts{Node: a.host.Node(), Region: a.host.Region, Alloc: a.Alloc(), Task: &workload.Task{}})
}

func (a allocHandle) Revoke() {
	a.monitor.Change(func() {
		if a.state.Ending == "" {
			a.endLocked(endAbandoned)
		}
	})
}

func (a allocHandle) Alert(kind workload.TaskEventType, message string) {
	a.monitor.Change(func() {
		a.eachLocked((*task).runningLocked, func(t *task) { t.state.add(workload.TaskEvent{Type: kind, Message: message}) })
		a.publishLocked(true)
	})
}

// taskHandle is a hook.Task.
type taskHandle struct{ *task }

func (t taskHandle) Capabilities() drivers.Capabilities { return t.capabilities() }
func (t taskHandle) LeaseStopTime() time.Duration       { return t.leaseOrder().Limit }
func (t taskHandle) Logger() hclog.Logger               { return t.logger }
func (t taskHandle) Dead() bool                         { return t.isDead() }

func (t taskHandle) Config() *workload.Task {
	_, config := t.config()
	return config
}

func (t taskHandle) Facts() taskenv.Facts {
	plan := &hook.Plan{Facts: t.facts(t.config())}
	for _, h := range t.hooks {
		if h.Recall != nil {
			h.Recall(&plan.Facts)
		}
	}
	t.addLogin(plan)
	return plan.Facts
}

func (t taskHandle) Running() bool {
	t.runner.monitor.Lock()
	defer t.runner.monitor.Unlock()
	return t.runningLocked()
}

func (t taskHandle) Address(ctx context.Context) (address string, err error) {
	err = t.withRun(func(run drivers.Task) error {
		addresser, has := run.(drivers.Addresser)
		if !has {
			return errs.Errorf(errs.Invalid, "its driver gives it no address")
		}
		address, err = addresser.Address(ctx)
		return err
	})
	return address, err
}

func (t taskHandle) Pin(ctx context.Context, cores []int) error {
	return t.withRun(func(run drivers.Task) error {
		if pinner, can := run.(drivers.Pinner); can {
			return pinner.Pin(ctx, cores)
		}
		return nil
	})
}

func (t taskHandle) Usage(ctx context.Context) (usage drivers.Usage, _ error) {
	err := t.withRun(func(run drivers.Task) (err error) {
		measurer, can := run.(drivers.Measurer)
		if !can {
			return drivers.ErrNotRunning
		}
		usage, err = measurer.Usage(ctx)
		return err
	})
	return usage, err
}

func (t taskHandle) Event(kind workload.TaskEventType, message string) { t.note(kind, message) }

func (t taskHandle) Healthy() bool {
	t.runner.monitor.Lock()
	defer t.runner.monitor.Unlock()
	return t.state.Healthy
}

func (t taskHandle) MarkHealthy() {
	t.runner.monitor.Change(func() {
		t.state.Healthy = true
		t.runner.saveLocked()
	})
}

func (t taskHandle) Fail(kind workload.TaskEventType, cause error) {
	t.interrupt(kind, cause.Error(), cause)
}

func (t taskHandle) Restart(reason string) { t.interrupt(eventRestartSignaled, reason, errRestart) }

func (t taskHandle) Signal(ctx context.Context, signal string) error {
	return t.withRun(func(run drivers.Task) error { return run.Signal(ctx, signal) })
}

func (t taskHandle) Exec(ctx context.Context, spec drivers.ExecSpec) (int, error) {
	return t.runner.Exec(ctx, t.name, spec)
}

func (t taskHandle) RenewLease(ctx context.Context, deadline drivers.BootTime) error {
	return t.withRun(func(run drivers.Task) error { return run.RenewLease(ctx, deadline) })
}

func (t taskHandle) Pauser() (pauser drivers.Pauser, err error) {
	err = t.withRun(func(run drivers.Task) error {
		if pauser, _ = run.(drivers.Pauser); pauser == nil {
			return errs.Errorf(errs.Invalid, "its driver cannot pause tasks")
		}
		return nil
	})
	return pauser, err
}

func (t taskHandle) Kill(ctx context.Context) {
	_ = t.withRun(func(run drivers.Task) error { t.keepKilling(ctx, run); return nil }) // no run, nothing to kill
}
