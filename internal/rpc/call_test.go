package rpc

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/structs/errs"
)

func TestCallsInTurnShareOneStream(t *testing.T) {
	session, err := linkTo(t, answering(func(_ context.Context, n *note) (*note, error) { return n, nil })).Session(t.Context())
	must.NoError(t, err)
	for _, text := range []string{"one", "two", "three"} {
		reply, err := echo.Call(t.Context(), session, &note{text})
		must.NoError(t, err)
		must.Eq(t, text, reply.Text)
		must.Eq(t, 1, session.streams.NumStreams())
	}
}

func TestAllIdleStreamsButOneAreClosed(t *testing.T) {
	const calls = 3
	var arrived, callers sync.WaitGroup
	arrived.Add(calls)
	session, err := linkTo(t, answering(func(_ context.Context, n *note) (*note, error) {
		arrived.Done()
		arrived.Wait()
		return n, nil
	})).Session(t.Context())
	must.NoError(t, err)
	for range calls {
		callers.Go(func() {
			_, err := echo.Call(t.Context(), session, &note{})
			test.NoError(t, err)
		})
	}
	callers.Wait()
	must.Wait(t, wait.InitialSuccess(wait.Timeout(30*time.Second), wait.Gap(10*time.Millisecond),
		wait.BoolFunc(func() bool { return session.streams.NumStreams() == 1 })))
}

func TestALateAnswerNeverReachesTheNextCall(t *testing.T) {
	abandoned, giveUp := context.WithCancel(t.Context())
	l := linkTo(t, answering(func(ctx context.Context, n *note) (*note, error) {
		if n.Text == "late" {
			giveUp()
			<-ctx.Done()
		}
		return n, nil
	}))
	_, err := echo.Call(t.Context(), l, &note{"first"})
	must.NoError(t, err)
	_, err = echo.Call(abandoned, l, &note{"late"})
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))
	reply, err := echo.Call(t.Context(), l, &note{"next"})
	must.NoError(t, err)
	must.Eq(t, "next", reply.Text)
}

func TestACallOnAClosedSessionIsNeverSent(t *testing.T) {
	session, err := linkTo(t, saying("yes")).Session(t.Context())
	must.NoError(t, err)
	_, err = echo.Call(t.Context(), session, &note{})
	must.NoError(t, err)
	session.Close()
	_, err = echo.Call(t.Context(), session, &note{})
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))
}
