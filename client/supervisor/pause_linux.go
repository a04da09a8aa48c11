package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
)

const (
	freezePoll = 2 * time.Millisecond
	// firstFreezePatience is how long the first try at a freeze may take. Each further one has twice as long.
	firstFreezePatience = 250 * time.Millisecond
)

// Why a pause ends.
var (
	errResumed      = errors.New("the pause is over")
	errPauseTooLong = errors.New("the pause reached its limit")
	errStopping     = errors.New("the task was stopped")
	errThawed       = errors.New("something else thawed the task")
	errNoSuchPause  = errors.New("this run of the task was not paused")
)

// pause is one spell in which the task is frozen.
type pause struct {
	id  string
	end context.CancelCauseFunc
	// settled is closed once the task is frozen, or failure is set. over is closed once it is thawed, and broken says if that came early.
	settled, over   chan struct{}
	failure, broken error
}

// pauses keeps freezes apart from the starts of commands. A thread that forks into a frozen
// group is held there, and with it the supervisor that would thaw the group.
type pauses struct {
	watch.Monitor
	// last may be nil. frozen is true from its beginning until it is over.
	last     *pause
	frozen   bool
	starting int
	stopping bool
	// alarm undoes a SIGSTOP of the supervisor at the limit. It is made for the first pause.
	alarm *wakeUp
}

// admit waits until a command may start. started has to be called once it has, and may be repeated.
func (ps *pauses) admit(ctx context.Context) (started func(), err error) {
	err = ps.Await(ctx, func() bool {
		if !ps.frozen {
			ps.starting++
		}
		return !ps.frozen
	})
	return sync.OnceFunc(func() { ps.Change(func() { ps.starting-- }) }), err
}

// stop follows a kill signal, which a frozen task would not get. It allows no further pause.
func (ps *pauses) stop() {
	ps.Lock()
	defer ps.Unlock()
	if ps.stopping = true; ps.frozen {
		ps.last.end(errStopping)
	}
}

func (s *supervisor) servePause(request Request) Reply {
	var err error
	switch request.Op {
	case OpCheckPause:
		err = s.checkPause()
	case OpPause:
		err = s.pause(request.Pause, request.Deadline)
	default:
		err = s.pauses.resume(request.Pause)
	}
	reply := replyFor(err)
	reply.Pause = &PauseResult{NotRunning: errors.Is(err, ErrNotRunning)}
	return reply
}

func (s *supervisor) checkPause() error {
	if s.execs.enter() == nil {
		return ErrNotRunning
	}
	defer s.execs.running.Done()
	_, err := s.workload.Freezer()
	return err
}

// pause returns once the task is frozen. Like a command, a pause ends with the task and with its lease.
func (s *supervisor) pause(id string, deadline time.Duration) error {
	running := s.execs.enter()
	if running == nil {
		return ErrNotRunning
	}
	defer s.execs.running.Done()
	freezer, err := s.workload.Freezer()
	if err != nil {
		return err
	}
	p, err := s.pauses.begin(id, deadline, func(p *pause) {
		ctx, end := context.WithCancelCause(running)
		p.end = end
		s.execs.running.Go(func() { s.pauses.hold(ctx, p, freezer, deadline) })
	})
	if err != nil {
		return err
	}
	<-p.settled
	return p.failure
}

// begin returns the pause with the ID. It calls start if that is a new one.
func (ps *pauses) begin(id string, deadline time.Duration, start func(*pause)) (*pause, error) {
	ps.Lock()
	defer ps.Unlock()
	switch repeat := ps.last != nil && ps.last.id == id; {
	case repeat && ps.frozen:
		return ps.last, nil
	case repeat:
		return nil, errResumed
	case ps.stopping:
		return nil, ErrNotRunning
	case ps.frozen:
		return nil, errors.New("the task is in another pause")
	case ps.alarm == nil:
		alarm, err := newWakeUp()
		if err != nil {
			return nil, err
		}
		ps.alarm = &alarm
	}
	if err := ps.alarm.set(deadline); err != nil {
		return nil, err
	}
	ps.last, ps.frozen = &pause{id: id, settled: make(chan struct{}), over: make(chan struct{})}, true
	start(ps.last)
	return ps.last, nil
}

func (ps *pauses) hold(ctx context.Context, p *pause, freezer Freezer, deadline time.Duration) {
	defer close(p.over)
	defer ps.Change(func() { ps.frozen = false })
	defer p.end(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, deadline-BootClock(), errPauseTooLong)
	defer cancel()

	_ = ps.Await(ctx, func() bool { return ps.starting == 0 }) // freeze sees to the context's end
	p.failure = freeze(ctx, freezer)
	if close(p.settled); p.failure == nil {
		<-ctx.Done()
	}
	switch cause := context.Cause(ctx); {
	case p.failure != nil:
		p.broken = p.failure
	case errors.Is(cause, context.Canceled):
		p.broken = ErrNotRunning
	case !errors.Is(cause, errResumed):
		p.broken = cause
	case !freezer.Frozen():
		p.broken = errThawed
	}
	for err := freezer.Thaw(); err != nil; err = freezer.Thaw() {
		fmt.Fprintln(os.Stderr, "thaw the task:", err)
		time.Sleep(KillGrace)
	}
}

// freeze lets go and starts again from time to time, as a process may be waiting for one that is frozen already.
func freeze(ctx context.Context, freezer Freezer) error {
	for patience := firstFreezePatience; ctx.Err() == nil; patience *= 2 {
		for giveUp := BootClock() + patience; BootClock() < giveUp && ctx.Err() == nil; time.Sleep(freezePoll) {
			if err := freezer.Freeze(); err != nil || freezer.Frozen() {
				return err
			}
		}
		if err := freezer.Thaw(); err != nil {
			return err
		}
		watch.Sleep(ctx, 5*freezePoll)
	}
	return fmt.Errorf("not all of the task's processes would freeze: %w", context.Cause(ctx))
}

// resume returns nil if the pause has held until now, or until an earlier resume.
func (ps *pauses) resume(id string) error {
	ps.Lock()
	p := ps.last
	if (p == nil || p.id != id) && !ps.frozen {
		// Its request may be yet to come.
		p = &pause{id: id, end: func(error) {}, over: make(chan struct{}), broken: errNoSuchPause}
		close(p.over)
		ps.last = p
	}
	ps.Unlock()
	if p.id != id {
		return errNoSuchPause
	}
	p.end(errResumed)
	<-p.over
	return p.broken
}
