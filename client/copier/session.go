package copier

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// session is what the copier and the leader have told each other, through one agent after another.
type session struct {
	// news asks for a status to be sent.
	news watch.Notifier
	// silence gives up the work if no leader answers. The state counts on that once it has lost the node.
	silence *time.Timer
	stop    context.CancelCauseFunc

	monitor watch.Monitor
	status  wire.CopierStatus
	work    *wire.CopierWork
	// progress is nil until there is work.
	progress func() structs.CopyProgress
}

var (
	errDismissed = errs.Failed(errs.ReasonCopierStopped, "the servers have ended the copier")
	errReleased  = errors.New("the copier is done")
)

func newSession(stop context.CancelCauseFunc) *session {
	return &session{
		news: watch.NewNotifier(), stop: stop, status: wire.CopierStatus{Run: rand.Text(), Phase: structs.CopierRunning},
		silence: time.AfterFunc(structs.CopierLease, func() {
			stop(errs.Failed(errs.ReasonCopierLost, "the copier heard from no leader for %s", structs.CopierLease))
		}),
	}
}

// serve returns once the listener is closed and the context has ended.
func (s *session) serve(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		s.converse(ctx, conn)
	}
}

func (s *session) converse(ctx context.Context, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var sending sync.WaitGroup
	defer sending.Wait()
	defer hangUp()
	sending.Go(func() {
		for out := gob.NewEncoder(conn); ctx.Err() == nil && out.Encode(s.current()) == nil; {
			watch.Until(ctx, s.news, watch.Never)
		}
	})
	for in := gob.NewDecoder(conn); ; {
		var reply wire.CopierReply
		if in.Decode(&reply) != nil {
			return
		}
		s.hear(&reply)
	}
}

func (s *session) current() wire.CopierStatus {
	s.monitor.Lock()
	defer s.monitor.Unlock()
	if s.progress != nil {
		s.status.Progress = s.progress()
	}
	return s.status
}

func (s *session) hear(reply *wire.CopierReply) {
	s.silence.Reset(structs.CopierLease)
	s.say(func(status *wire.CopierStatus) {
		if s.work = cmp.Or(s.work, reply.Work); s.work != nil || reply.Phase >= structs.CopierDone {
			status.Heard = max(status.Heard, reply.Phase)
		}
		if status.Told = reply.Move; reply.Noted {
			status.RepositoryID = ""
		}
	})
	switch reply.Phase {
	case structs.CopierDone:
		s.stop(errReleased)
	case structs.CopierFailed:
		s.stop(errDismissed)
	}
}

func (s *session) say(change func(*wire.CopierStatus)) {
	s.monitor.Change(func() { change(&s.status) })
	s.news.Notify()
}

func (s *session) await(ctx context.Context, condition func() bool) error {
	if s.monitor.Await(ctx, condition) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func (s *session) awaitWork(ctx context.Context) (work *wire.CopierWork, err error) {
	err = s.await(ctx, func() bool { work = s.work; return work != nil })
	return work, err
}

// opened returns once the state knows which repository this is. No backup is written to one that it could forget.
func (s *session) opened(ctx context.Context, id string) error {
	s.say(func(status *wire.CopierStatus) { status.RepositoryID = id })
	return s.await(ctx, func() bool { return s.status.RepositoryID == "" })
}

// reach returns once the owner has answered the phase.
func (s *session) reach(ctx context.Context, phase structs.CopierPhase) error {
	s.say(func(status *wire.CopierStatus) { status.Phase = phase })
	return s.await(ctx, func() bool { return s.status.Heard == phase+1 })
}

// end returns once the state has the outcome, or the copier has to stop.
func (s *session) end(ctx context.Context, result structs.CopyResult, err error) {
	s.say(func(status *wire.CopierStatus) {
		if status.Phase, status.Result, status.Failure = structs.CopierDone, result, errs.AsError(err); err != nil {
			status.Phase = structs.CopierFailed
		}
	})
	<-ctx.Done()
}
