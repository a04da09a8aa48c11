package copiers

import (
	"context"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
)

const (
	// dialDelay is short, as the first wait is for the process to start.
	dialDelay = 20 * time.Millisecond
	callDelay = 250 * time.Millisecond
)

// relay passes the copier's statuses to the leader and the replies back, for as long as it runs.
func (c *copierTask) relay(running context.Context) {
	for ; running.Err() == nil; watch.Sleep(running, dialDelay) {
		if conn, err := c.dial(copier.Socket); err == nil {
			c.pass(running, conn)
		}
	}
}

// atSocket names a socket by way of the open folder, whose path may be too long for one.
func atSocket[T any](c *copierTask, name string, use func(path string) (T, error)) (none T, _ error) {
	folder, err := os.Open(c.dirs.Secrets)
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name))
}

func (c *copierTask) dial(name string) (net.Conn, error) {
	return atSocket(c, name, func(path string) (net.Conn, error) { return net.Dial("unix", path) })
}

func (c *copierTask) listen(name string) (*net.UnixListener, error) {
	return atSocket(c, name, func(path string) (*net.UnixListener, error) {
		_ = os.Remove(path) // an earlier agent's, or none
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err == nil {
			listener.SetUnlinkOnClose(false) // by then the path means something else
		}
		return listener, err
	})
}

// pass has one call open at a time. A newer status takes its place.
func (c *copierTask) pass(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var calling sync.WaitGroup
	endCall := func() {}
	defer func() { endCall(); calling.Wait() }()
	in, out, waitsFor := gob.NewDecoder(conn), gob.NewEncoder(conn), ""
	for {
		var status wire.CopierStatus
		if in.Decode(&status) != nil {
			return
		}
		endCall()
		calling.Wait()
		call, cancel := context.WithCancel(ctx)
		endCall = cancel
		calling.Go(func() {
			reply, err := c.callUntilAnswered(call, status)
			if err != nil {
				return
			}
			if reply.WaitsFor != "" && reply.WaitsFor != waitsFor {
				waitsFor = reply.WaitsFor
				c.waiting("Waiting for its turn: " + waitsFor)
			}
			c.bandwidth.SetLimit(limitOf(reply.Move.Bandwidth))
			c.links.follow(c, reply.Move)
			_ = out.Encode(reply) // then the next read fails too
		})
	}
}

func (c *copierTask) callUntilAnswered(ctx context.Context, status wire.CopierStatus) (*wire.CopierReply, error) {
	for ; ctx.Err() == nil; watch.Sleep(ctx, callDelay) {
		reply, err := c.call(ctx, c.alloc.Current().ID, status)
		if err == nil {
			return reply, nil
		}
		if ctx.Err() == nil {
			c.task.Logger().Debug("cannot pass on the copier's status", "error", err)
		}
	}
	return nil, ctx.Err()
}
