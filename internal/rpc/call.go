package rpc

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Deadlines that end a blocked read or write at once, and never.
var expired, never = time.Unix(1, 0), time.Time{}

// call is the caller's end of a stream whose request has been sent.
type call struct {
	name    string
	session *Session
	stream  net.Conn
	// detach stops the caller's context from interrupting the stream.
	detach func() bool
}

func start(ctx context.Context, to Target, name string, request any) (*call, error) {
	return startOn(ctx, to.Session, to, name, request)
}

// startBulk is start on the target's bulk connection.
func startBulk(ctx context.Context, to Target, name string, request any) (*call, error) {
	return startOn(ctx, func(ctx context.Context) (*Session, error) {
		session, err := to.Session(ctx)
		if err != nil {
			return nil, err
		}
		return session.forBulk(ctx)
	}, to, name, request)
}

func startOn(ctx context.Context, connect func(context.Context) (*Session, error), to Target, name string, request any) (*call, error) {
	if relay, ok := to.(via); ok {
		name, request = relayPrefix+name, relayed[any, any]{relay.to, request}
	}
	message, err := appendFrame(nil, frameMethod, name)
	if err == nil {
		message, err = appendFrame(message, frameValue, request)
	}
	if err != nil {
		return nil, err
	}
	session, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := session.open(ctx)
	if err != nil {
		return nil, errs.Errorf(errs.Unavailable, "%s was not sent to %s: %v", name, session.RemoteAddr(), err)
	}
	c := &call{name, session, stream, context.AfterFunc(ctx, func() { _ = stream.SetDeadline(expired) })}
	if _, err := stream.Write(message); err != nil {
		c.close()
		// A write that timed out may still be queued.
		return nil, c.lost(ctx, err)
	}
	return c, nil
}

// next returns the next frame, or nil at the end of the answer.
func (c *call) next(ctx context.Context) (*frame, error) {
	f, err := readFrame(c.stream, maxMessageSize)
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	switch f.kind {
	case frameEnd:
		return nil, nil
	case frameError:
		remote, err := decode[errs.Error](f, frameError)
		if err != nil {
			return nil, c.lost(ctx, err)
		}
		return nil, remote
	}
	return &f, nil
}

// receive returns the next value, or nil at the end of the answer.
func receive[T any](ctx context.Context, c *call) (*T, error) {
	f, err := c.next(ctx)
	if f == nil {
		return nil, err
	}
	value, err := decode[T](*f, frameValue)
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	return value, nil
}

// sendWhileOpen runs send beside the caller, who reads. end stops it, waits for it and closes the call.
func (c *call) sendWhileOpen(ctx context.Context, send func(context.Context)) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	sender.Go(func() { send(ctx) })
	return func() {
		cancel()
		_ = c.stream.SetWriteDeadline(expired)
		sender.Wait()
		c.close()
	}
}

func (c *call) lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errs.Errorf(errs.Uncertain, "no answer to %s from %s: %v", c.name, c.stream.RemoteAddr(), err)
}

// release ends a call that has had its whole answer, and leaves its stream to the next.
func (c *call) release() {
	if !c.detach() || !c.session.idle.keep(c.stream) {
		_ = c.stream.Close()
	}
}

func (c *call) close() {
	c.detach()
	_ = c.stream.Close()
}
