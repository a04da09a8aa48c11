// Package rpctest stands in for a congested network in tests of RPC.
package rpctest

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/shoenig/test/must"
)

// quota is less than one stream may have in flight, and far more than any number of heartbeats that a test waits for.
const quota = 128 << 10

// Proxy passes a quota of bytes each way on each connection, and then no more. So whatever
// shares a connection with a saturating stream never arrives, however fast the machine is.
type Proxy struct {
	// Addr is where it listens.
	Addr string
	// Stalled is closed once a connection has used up its quota.
	Stalled <-chan struct{}
}

// NewProxy returns a proxy that lasts as long as the test. target is asked at each connection.
func NewProxy(t testing.TB, target func() string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	stalled := make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled) })
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); _ = listener.Close(); running.Wait() })
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { pass(ctx, near, target(), stall) })
		}
	})
	return &Proxy{Addr: listener.Addr().String(), Stalled: stalled}
}

func pass(ctx context.Context, near net.Conn, target string, stall func()) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	var copies sync.WaitGroup
	defer copies.Wait()
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	for to, from := range map[net.Conn]net.Conn{near: far, far: near} {
		copies.Go(func() {
			if _, err := io.CopyN(to, from, quota); err != nil {
				end()
			} else {
				stall()
			}
		})
	}
	<-ctx.Done()
}
