package copiers

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/transfer"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// greetingTimeout bounds the wait for the line that names a caller's allocation.
const greetingTimeout = 10 * time.Second

// Links joins the receiver of each move to its sender, from one node's peer port to another's.
// A sender is reached only by the allocation and the node that the leader last named for it.
type Links struct {
	key *tlsutil.NodeKey

	mu sync.Mutex
	// ends holds the node's senders and receivers that are running.
	ends map[*copierTask]wire.MoveOrder
}

// NewLinks takes the key by which other nodes know this one.
func NewLinks(key *tlsutil.NodeKey) *Links {
	return &Links{key: key, ends: map[*copierTask]wire.MoveOrder{}}
}

func (l *Links) follow(c *copierTask, order wire.MoveOrder) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends[c] = order; order.Partner == "" {
		delete(l.ends, c)
	}
}

func (l *Links) orderOf(c *copierTask) wire.MoveOrder {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[c]
}

// senderFor returns one whose receiver is on the node with the key and, unless that is empty, is the allocation. It may return nil.
func (l *Links) senderFor(key string, receiver structs.AllocID) (*copierTask, structs.NodeID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, order := range l.ends {
		if c.config.Kind == structs.CopySend && order.Peer.Key == key && (receiver == "" || order.Partner == receiver) {
			return c, order.Node
		}
	}
	return nil, ""
}

// Admit returns the node with the key if it receives from this one, or "".
func (l *Links) Admit(key string) structs.NodeID {
	_, node := l.senderFor(key, "")
	return node
}

// Serve takes a connection from the node with the key, whose first line names its allocation and, unless that is the last, its round.
func (l *Links) Serve(ctx context.Context, conn net.Conn, key string) {
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	line, err := transfer.ReadLine(conn)
	receiver, number, _ := strings.Cut(line, " ")
	if _ = conn.SetReadDeadline(time.Time{}); err != nil || receiver == "" {
		return
	}
	sender, _ := l.senderFor(key, structs.AllocID(receiver))
	if sender == nil {
		greet(conn, fmt.Errorf("its node has no sender for allocation %.40q", receiver))
		return
	}
	if round, err := strconv.Atoi(number); err == nil {
		sender.flushFor(ctx, round)
	}
	process, err := sender.dial(copier.MoveSocket)
	if greet(conn, err); err == nil {
		rpc.Splice(conn, process)
	}
}

// greet writes the first line that a receiver reads. If that fails, so does the next read.
func greet(conn net.Conn, trouble error) {
	line := ""
	if trouble != nil {
		line = errs.Shorten("the sender cannot be reached: "+strings.Join(strings.Fields(trouble.Error()), " "), errs.MaxMessage/2)
	}
	_, _ = fmt.Fprintln(conn, line)
}

// forward passes each of a receiver's connections on to its sender, until the context ends.
func (c *copierTask) forward(ctx context.Context) {
	listener, err := c.listen(copier.MoveSocket)
	if err != nil {
		c.task.Fail(eventCopier, fmt.Errorf("listen for the receiver: %w", err))
		return
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var forwarding sync.WaitGroup
	defer forwarding.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		forwarding.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			if err := c.connect(ctx, conn); err != nil {
				greet(conn, err)
			}
		})
	}
}

func (c *copierTask) connect(ctx context.Context, process net.Conn) error {
	order := c.links.orderOf(c)
	if order.Partner == "" {
		return errs.Errorf(errs.Unavailable, "no server has named one")
	}
	conn, err := rpc.DialPeerStream(ctx, c.links.key, order.Peer)
	if err != nil {
		return fmt.Errorf("node %s: %w", order.Node.Short(), err)
	}
	defer conn.Close()
	line := string(c.alloc.Current().ID)
	if !order.Last {
		line += " " + strconv.Itoa(order.Round)
	}
	if _, err = fmt.Fprintln(conn, line); err == nil {
		rpc.Splice(process, throttled{conn, ctx, c.bandwidth})
	}
	return err
}

// burst is the most that is read at once. No limit is below it.
const burst = structs.MinBandwidth

func limitOf(bandwidth int64) rate.Limit {
	if bandwidth == 0 {
		return rate.Inf
	}
	return rate.Limit(bandwidth)
}

// throttled reads no faster than the limiter allows.
type throttled struct {
	net.Conn
	ctx     context.Context
	limiter *rate.Limiter
}

func (t throttled) Read(into []byte) (int, error) {
	n, err := t.Conn.Read(into[:min(len(into), burst)])
	if err == nil {
		err = t.limiter.WaitN(t.ctx, n)
	}
	return n, err
}
