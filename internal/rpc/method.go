package rpc

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/pannier-io/pannier/structs"
)

// A Target is where calls go: a *Session or a *Link.
type Target interface {
	Session(ctx context.Context) (*Session, error)
}

// Mux holds an agent's handlers. Fill it before it serves. The zero value is empty.
type Mux struct{ handlers map[string]handler }

// A handler reads its request and answers it. An error that it returns is sent as the last frame.
type handler func(ctx context.Context, stream net.Conn) error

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
	defer c.close()
	reply, err := receive[Reply](ctx, c)
	if reply == nil && err == nil {
		return nil, c.lost(ctx, io.ErrUnexpectedEOF)
	}
	return reply, err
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
			return structs.Errorf(structs.ErrUncertain, "answer %s: %v", m, err)
		}
		return nil
	})
}

// Stream names a call with any number of replies.
type Stream[Request, Item any] string

// Call hands each item to emit, until the stream ends or emit fails.
func (s Stream[Request, Item]) Call(ctx context.Context, to Target, request *Request, emit func(*Item) error) error {
	c, err := start(ctx, to, string(s), request)
	if err != nil {
		return err
	}
	defer c.close()
	for {
		item, err := receive[Item](ctx, c)
		if item == nil {
			return err
		}
		if err := emit(item); err != nil {
			return err
		}
	}
}

// Handle serves the stream. emit blocks while the caller is behind, and keeps no hold on the item.
func (s Stream[Request, Item]) Handle(mux *Mux, serve func(ctx context.Context, request *Request, emit func(*Item) error) error) {
	handleRequest(mux, string(s), func(ctx context.Context, request *Request, stream net.Conn) error {
		if err := serve(ctx, request, func(item *Item) error { return writeFrame(stream, frameValue, item) }); err != nil {
			return err
		}
		return writeFrame(stream, frameEnd, nil)
	})
}

// handleRequest adds a handler whose caller sends nothing after the request, so
// that the next read returns when the caller has gone.
func handleRequest[Request any](mux *Mux, name string, serve func(context.Context, *Request, net.Conn) error) {
	mux.add(name, func(ctx context.Context, stream net.Conn) error {
		request, err := readRequest[Request](stream)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var answered sync.Once
		var watcher sync.WaitGroup
		watcher.Go(func() {
			_, _ = stream.Read(make([]byte, 1))
			answered.Do(func() { cancel(); _ = stream.SetWriteDeadline(longAgo) })
		})
		defer watcher.Wait()
		defer answered.Do(func() { _ = stream.SetReadDeadline(longAgo) })
		return serve(ctx, request, stream)
	})
}

// readRequest reads the request and lifts the deadline for its arrival.
func readRequest[Request any](stream net.Conn) (*Request, error) {
	request, err := readValue[Request](stream, frameValue)
	if structs.ClassOf(err) == structs.ErrInternal {
		return nil, structs.Errorf(structs.ErrUnavailable, "the request did not arrive whole: %v", err)
	}
	_ = stream.SetReadDeadline(never)
	return request, err
}
