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
		if conn, err := c.dial(); err == nil {
			c.pass(running, conn)
		}
	}
}

// dial goes by way of the open folder, whose path may be too long for a socket's.
func (c *copierTask) dial() (net.Conn, error) {
	folder, err := os.Open(c.dirs.Secrets)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), copier.Socket))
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
