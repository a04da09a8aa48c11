package rpc

import (
	"context"
	"net"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Deadlines that end a blocked read or write at once, and never.
var longAgo, never = time.Unix(1, 0), time.Time{}

// call is the caller's end of a stream whose request has been sent.
type call struct {
	name    string
	session *Session
	stream  net.Conn
	// detach stops the caller's context from interrupting the stream.
	detach func() bool
}

func start(ctx context.Context, to Target, name string, request any) (*call, error) {
	message, err := appendFrame(nil, frameMethod, name)
	if err == nil {
		message, err = appendFrame(message, frameValue, request)
	}
	if err != nil {
		return nil, err
	}
	session, err := to.Session(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := session.open(ctx)
	if err != nil {
		return nil, errs.Errorf(errs.Unavailable, "%s was not sent to %s: %v", name, session.RemoteAddr(), err)
	}
	c := &call{name, session, stream, context.AfterFunc(ctx, func() { _ = stream.SetDeadline(longAgo) })}
	if _, err := stream.Write(message); err != nil {
		c.close()
		// A write that timed out may still be queued.
		return nil, c.lost(ctx, err)
	}
	return c, nil
}

// receive returns the next value, or nil at the end of the answer.
func receive[T any](ctx context.Context, c *call) (*T, error) {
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
	value, err := decode[T](f, frameValue)
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	return value, nil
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
