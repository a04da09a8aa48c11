package rpc

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/errs"
)

const chat Duplex[note, note, note] = "chat"

type chatHandler = func(ctx context.Context, request *note, input <-chan *note, emit func(*note) error) error

// directAndRelayed runs a test against the handler, and again through a relay that does not know the method.
func directAndRelayed(t *testing.T, serve chatHandler, test func(*testing.T, Target)) {
	far := &Mux{}
	chat.Handle(far, serve)
	t.Run("direct", func(t *testing.T) { test(t, linkTo(t, far)) })
	t.Run("relayed", func(t *testing.T) { test(t, Via(linkTo(t, relayTo(linkTo(t, far))), "far")) })
}

func relayTo(far Target) *Mux {
	mux := &Mux{}
	route := func(ctx context.Context, to string, call func(context.Context, Target) error) error {
		if to != "far" {
			return errs.Errorf(errs.NotFound, "no way to %s", to)
		}
		return call(ctx, far)
	}
	RelayStreams(mux, route)
	RelayMethod(mux, echo, route)
	return mux
}

func ignore(*note) error { return nil }

func TestDuplexGoesOnAfterItsInputEndsAndKeepsItsErrorsClass(t *testing.T) {
	last := &errs.Error{Class: errs.Conflict, Reason: errs.ReasonInUse, Message: "no"}
	directAndRelayed(t, func(_ context.Context, request *note, input <-chan *note, emit func(*note) error) error {
		for n := range input {
			if err := emit(n); err != nil {
				return err
			}
		}
		_ = emit(request)
		return last
	}, func(t *testing.T, to Target) {
		var want, got []string
		input := make(chan *note, 20*inputWindow)
		for i := range cap(input) {
			want = append(want, strconv.Itoa(i)+strings.Repeat("x", 8<<10))
			input <- &note{want[i]}
		}
		close(input)
		err := chat.Call(limited(t), to, &note{"done"}, input, func(n *note) error { got = append(got, n.Text); return nil })
		must.Eq(t, last, errs.AsError(err))
		must.Eq(t, append(want, "done"), got)
	})
}

func TestCancellationPassesInputThatNobodyReads(t *testing.T) {
	ended := make(chan struct{}, 1)
	directAndRelayed(t, func(ctx context.Context, _ *note, _ <-chan *note, emit func(*note) error) error {
		_ = emit(&note{})
		<-ctx.Done()
		ended <- struct{}{}
		return nil
	}, func(t *testing.T, to Target) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		input, started, result := make(chan *note), make(chan struct{}), make(chan error)
		go func() { result <- chat.Call(ctx, to, &note{}, input, func(*note) error { close(started); return nil }) }()
		<-started
		for range inputWindow { // together they are more than yamux holds for a stream
			input <- &note{strings.Repeat("x", maxInputSize/2)}
		}
		select {
		case input <- &note{}:
			t.Fatal("the caller went past its window")
		default:
		}
		cancel()
		must.Eq(t, errs.Uncertain, errs.ClassOf(<-result))
		select {
		case <-ended:
		case <-limited(t).Done():
			t.Fatal("the handler goes on")
		}
	})
}

func TestLostConnectionIsNeverTakenForAStreamsEnd(t *testing.T) {
	directAndRelayed(t, func(ctx context.Context, _ *note, _ <-chan *note, _ func(*note) error) error {
		Caller(ctx).Close()
		return nil
	}, func(t *testing.T, to Target) {
		must.Eq(t, errs.Uncertain, errs.ClassOf(chat.Call(limited(t), to, &note{}, nil, ignore)))
	})
}

func TestInputOverTheLimitEndsTheCall(t *testing.T) {
	directAndRelayed(t, func(ctx context.Context, _ *note, _ <-chan *note, _ func(*note) error) error {
		<-ctx.Done()
		return nil
	}, func(t *testing.T, to Target) {
		input := make(chan *note, 1)
		input <- &note{strings.Repeat("x", maxInputSize)}
		must.ErrorContains(t, chat.Call(limited(t), to, &note{}, input, ignore), "over the limit")
	})
}

func TestRelayPassesMethodsAndRefusals(t *testing.T) {
	relay := linkTo(t, relayTo(linkTo(t, saying("far"))))
	reply, err := echo.Call(t.Context(), Via(relay, "far"), &note{})
	must.NoError(t, err)
	must.Eq(t, "far", reply.Text)
	must.Eq(t, errs.NotFound, errs.ClassOf(firstWord(t.Context(), Via(relay, "elsewhere"))))
	must.ErrorContains(t, firstWord(t.Context(), Via(relay, "far")), `no method "words"`)
	_, err = Method[note, note]("unknown").Call(t.Context(), Via(relay, "far"), &note{})
	must.ErrorContains(t, err, `no method "Relay.unknown"`)
}
