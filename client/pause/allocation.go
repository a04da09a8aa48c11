package pause

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxPast is how many pauses are remembered, to answer repeated and late calls.
const maxPast = 16

// Why a pause ends.
var (
	errResumed        = errors.New("it was ended before the tasks were still")
	errAgentRestarted = errors.New("the node's agent restarted")
	errNeverBegun     = errors.New("the node never began it")
)

// allocation has one pause open at most, which its hook's loop takes through its steps.
type allocation struct {
	manager *Manager
	handle  hook.Alloc
	id      structs.AllocID

	monitor watch.Monitor
	tasks   []*task
	record  record
	open    *pause
	closed  bool
}

type task struct {
	hook.Task
	name string
	// live is true while it may have a process. The allocation's lock guards it.
	live bool
}

// pause is an open one. The allocation's lock guards what changes.
type pause struct {
	wire.PauseRequest
	// ctx ends, with its cause, when the pause has to.
	ctx context.Context
	end context.CancelCauseFunc
	// restored is true if an earlier agent began it.
	restored bool

	// freezing keeps tasks from starting, and holding is true once the cuts may be made.
	freezing, holding bool
	// thawed is nil until the tasks run again.
	thawed *wire.ResumeReply
}

func newPause(request wire.PauseRequest) *pause {
	p := &pause{PauseRequest: request}
	p.ctx, p.end = context.WithCancelCause(context.Background())
	return p
}

func (p *pause) commands() []wire.TaskCommand { return slices.Concat(p.Before, p.After) }

// restore takes nil for an allocation that has no record.
func (a *allocation) restore(saved *record) {
	if saved != nil {
		a.record = *saved
	}
	if a.record.Owed != "" {
		a.open = newPause(wire.PauseRequest{ID: a.record.Owed, After: a.record.After})
		a.open.restored = true
		a.open.end(errAgentRestarted)
	}
}

func (a *allocation) close() {
	a.monitor.Change(func() {
		if a.closed = true; a.record.Owed != "" || len(a.record.Past) > 0 {
			table.Delete(a.manager.store, string(a.id))
		}
	})
}

func (a *allocation) addTask(handle hook.Task) hook.TaskSteps {
	t := &task{Task: handle, name: handle.Config().Name, live: a.handle.Restored() && !handle.Dead()}
	a.monitor.Change(func() { a.tasks = append(a.tasks, t) })
	ended := func() { a.monitor.Change(func() { t.live = false }) }
	return hook.TaskSteps{Steps: hook.Steps{
		BeforeStart: func(ctx context.Context) error {
			return a.monitor.Await(ctx, func() bool {
				t.live = a.open == nil || !a.open.freezing
				return t.live
			})
		},
		BeforeStop: func(ctx context.Context) { a.makeWayFor(ctx, t) },
		AfterStop:  func(context.Context) { ended() },
		Close:      ended,
	}}
}

// makeWayFor ends a pause that the task has a part in, and gives After its time ahead of the kill signal.
func (a *allocation) makeWayFor(ctx context.Context, t *task) {
	a.monitor.Lock()
	p := a.open
	involved := p != nil && (p.freezing || slices.ContainsFunc(p.commands(), func(c wire.TaskCommand) bool { return c.Task == t.name }))
	a.monitor.Unlock()
	if involved {
		p.end(fmt.Errorf("task %q ended or had to stop", t.name))
		_ = a.monitor.Await(ctx, func() bool { return a.open != p }) // a stop waits only so long
	}
}

func (a *allocation) pastLocked(id string) *wire.ResumeReply {
	if i := slices.IndexFunc(a.record.Past, func(o outcome) bool { return o.ID == id }); i >= 0 {
		return new(a.record.Past[i].Reply)
	}
	return nil
}

func (a *allocation) rememberLocked(id string, reply wire.ResumeReply) {
	past := a.record.Past
	a.record.Past = append(past[max(0, len(past)-maxPast+1):], outcome{id, reply})
	table.Put(a.manager.store, string(a.id), &a.record)
}

func errOver(reply *wire.ResumeReply) error {
	if reply.Held {
		return errs.Errorf(errs.Final, "the pause is over")
	}
	return errs.Errorf(errs.Final, "the pause failed: %s", reply.Broken)
}

func (a *allocation) pause(ctx context.Context, request *wire.PauseRequest) (answer error) {
	if err := a.monitor.Await(ctx, func() bool {
		switch past := a.pastLocked(request.ID); {
		case a.closed:
			answer = errNotHere(a.id)
		case past != nil:
			answer = errOver(past)
		case a.open == nil:
			a.open = newPause(*request)
			a.monitor.WakeLocked()
			return false
		case a.open.ID != request.ID:
			answer = errs.Errorf(errs.Busy, "allocation %s is still in an earlier pause", a.id.Short())
		case a.open.thawed != nil:
			answer = errOver(a.open.thawed)
		default:
			return a.open.holding
		}
		return true
	}); err != nil {
		return errs.Errorf(errs.Uncertain, "the wait for the pause ended: %v", err)
	}
	return answer
}

func (a *allocation) resume(ctx context.Context, id string) (reply *wire.ResumeReply, err error) {
	if err := a.monitor.Await(ctx, func() bool {
		switch reply = a.pastLocked(id); {
		case reply != nil:
		case a.closed:
			reply = &wire.ResumeReply{Broken: errNotHere(a.id).Error()}
		case a.open != nil && a.open.ID == id:
			a.open.end(errResumed)
		default:
			// Its request may be yet to come.
			reply = &wire.ResumeReply{Broken: errNeverBegun.Error()}
			a.rememberLocked(id, *reply)
		}
		return reply != nil
	}); err != nil {
		return nil, errs.Errorf(errs.Uncertain, "the wait for the pause's end ended: %v", err)
	}
	// The next agent has to give the same answer.
	if err := a.manager.store.Sync(); err != nil {
		a.handle.Logger().Warn("cannot record the end of a pause", "error", err)
	}
	return reply, nil
}
