package rpc

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// A Target is where calls go: a *Session, a *Link, or what Via returns.
type Target interface {
	Session(ctx context.Context) (*Session, error)
}

// Mux holds an agent's handlers. Fill it before it serves. The zero value is empty.
type Mux struct {
	handlers map[string]handler
	// relay, if set, makes the handler that passes a stream on.
	relay func(name string) handler
}

// A handler reads its request and answers it. An error that it returns is sent as the last frame.
// next is the first frame of the stream's next call, or nil if the stream is done.
type handler func(ctx context.Context, stream net.Conn) (next *frame, err error)

func (m *Mux) add(name string, h handler) {
	if m.handlers == nil {
		m.handlers = map[string]handler{}
	}
	m.handlers[name] = h
}

// Method names a call with one reply.
type Method[Request, Reply any] string

// Call makes the call and waits for its reply.
func (m Method[Request, Reply]) Call(ctx context.Context, to Target, request *Request) (*Reply, error) {
	c, err := start(ctx, to, string(m), request)
	if err != nil {
		return nil, err
	}
	reply, err := receive[Reply](ctx, c)
	if reply != nil {
		c.release()
		return reply, nil
	}
	c.close()
	if err == nil {
		err = c.lost(ctx, io.ErrUnexpectedEOF)
	}
	return nil, err
}

// Handle serves the method. The context ends when the caller gives up or the
// session drops. A nil reply is sent as an empty one.
func (m Method[Request, Reply]) Handle(mux *Mux, serve func(context.Context, *Request) (*Reply, error)) {
	handleRequest(mux, string(m), func(ctx context.Context, request *Request, stream net.Conn) error {
		reply, err := serve(ctx, request)
		if err != nil {
			return err
		}
		if err := writeFrame(stream, frameValue, reply); err != nil {
			return errs.Errorf(errs.Uncertain, "answer %s: %v", m, err)
		}
		return nil
	})
}

// handleRequest adds a handler whose caller sends nothing more until it has its answer.
// So the next read returns when the caller has gone, or makes another call.
func handleRequest[Request any](mux *Mux, name string, serve func(context.Context, *Request, net.Conn) error) {
	mux.add(name, func(ctx context.Context, stream net.Conn) (next *frame, err error) {
		request, err := readRequest[Request](stream)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var served sync.Once
		var watcher sync.WaitGroup
		var following *frame
		watcher.Go(func() {
			defer cancel()
			if f, err := readFrame(stream, maxMethodSize); err == nil {
				following = &f
			} else {
				served.Do(func() { _ = stream.SetWriteDeadline(expired) })
			}
		})
		defer watcher.Wait()
		defer served.Do(func() { _ = stream.SetReadDeadline(expired) })
		if err := serve(ctx, request, stream); err != nil {
			return nil, err
		}
		served.Do(func() {})
		cancel()
		watcher.Wait()
		return following, nil
	})
}

// readRequest limits the wait for the request, and then lifts the limit.
func readRequest[Request any](stream net.Conn) (*Request, error) {
	_ = stream.SetReadDeadline(time.Now().Add(requestTimeout))
	request, err := readValue[Request](stream, frameValue)
	if errs.ClassOf(err) == errs.Internal {
		return nil, incomplete(err)
	}
	_ = stream.SetReadDeadline(never)
	return request, err
}
