package rpc

import (
	"context"
	"net"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// relayPrefix goes before the name of a call that is to be passed on.
const relayPrefix = "Relay."

// relayed is the request of such a call.
type relayed[Address, Request any] struct {
	To      Address
	Request Request
}

// Via returns a target whose calls the relay passes on to the address.
func Via[Address any](relay Target, to Address) Target { return via{relay, to} }

type via struct {
	Target
	to any
}

// A Router finds the way to an address for a relay, and runs call with it. It may refuse the caller.
type Router[Address any] func(ctx context.Context, to Address, call func(context.Context, Target) error) error

// RelayMethod serves calls of the method that were made with Via.
func RelayMethod[Address, Request, Reply any](mux *Mux, m Method[Request, Reply], route Router[Address]) {
	Method[relayed[Address, Request], Reply](relayPrefix+m).Handle(mux, func(ctx context.Context, r *relayed[Address, Request]) (reply *Reply, err error) {
		err = route(ctx, r.To, func(ctx context.Context, to Target) (err error) {
			reply, err = m.Call(ctx, to, &r.Request)
			return err
		})
		return reply, err
	})
}

// RelayStreams serves every Stream and Duplex that was called with Via, even one that this agent does not
// know. It tells them by their arrival on a bulk connection, so those that the last release relays are named in older.
func RelayStreams[Address any](mux *Mux, route Router[Address], older ...string) {
	mux.relay = func(name string) handler {
		return func(ctx context.Context, stream net.Conn) (*frame, error) {
			return nil, relayStream(ctx, stream, name, route)
		}
	}
	for _, name := range older {
		mux.add(relayPrefix+name, mux.relay(name))
	}
}

// relayFor returns nil unless the call is a stream to pass on.
func (m *Mux) relayFor(from *Session, name string) handler {
	if onward, ok := strings.CutPrefix(name, relayPrefix); ok && m.relay != nil && from.isBulk() {
		return m.relay(onward)
	}
	return nil
}

// relayStream passes whole frames on, so that it can still send an error when the next hop is lost.
func relayStream[Address any](ctx context.Context, stream net.Conn, name string, route Router[Address]) error {
	r, err := readRequest[relayed[Address, codec.Raw]](stream)
	if err != nil {
		return err
	}
	// There is room for all that a caller may send without credit, and for its end.
	inputs := make(chan frame, inputWindow+1)
	read := func() {
		for {
			if f, err := readFrame(stream, maxInputSize); err != nil || !offer(inputs, f) {
				return
			}
		}
	}
	serveOpen(ctx, stream, read, func(ctx context.Context) error {
		return route(ctx, r.To, func(ctx context.Context, to Target) error {
			return passFrames(ctx, to, name, r.Request, inputs, stream)
		})
	})
	return nil
}

func passFrames(ctx context.Context, to Target, name string, request codec.Raw, inputs <-chan frame, back net.Conn) error {
	c, err := startBulk(ctx, to, name, request)
	if err != nil {
		return err
	}
	defer c.sendWhileOpen(ctx, func(ctx context.Context) {
		for {
			select {
			case f := <-inputs:
				_ = f.writeTo(c.stream) // a broken stream is the reader's to report
			case <-ctx.Done():
				return
			}
		}
	})()
	for {
		f, err := c.next(ctx)
		if f == nil {
			return err
		}
		if err := f.writeTo(back); err != nil {
			return err
		}
	}
}
