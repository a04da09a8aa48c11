package rpc

import (
	"net"
	"sync"
	"time"
)

const (
	// maxPending is how much may wait to be sent before a write blocks.
	maxPending = 256 << 10
	maxKept    = 4 << 10
	// flushTimeout is how long Close gives what still waits. A silent peer must not hold it up.
	flushTimeout = 50 * time.Millisecond
)

// batchingConn sends whatever is written during one system call with the next.
// yamux writes each header and body apart, which costs a call several of them. See docs/performance.md.
type batchingConn struct {
	net.Conn
	sent chan struct{} // closed once the sender has returned

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	err     error
}

func batchWrites(conn net.Conn) *batchingConn {
	c := &batchingConn{Conn: conn, sent: make(chan struct{})}
	c.changed.L = &c.mu
	go c.send()
	return c
}

func (c *batchingConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.pending) >= maxPending {
		c.changed.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	c.pending = append(c.pending, data...)
	c.changed.Broadcast()
	return len(data), nil
}

func (c *batchingConn) send() {
	defer close(c.sent)
	for batch := c.take(nil); len(batch) > 0; batch = c.take(batch) {
		if _, err := c.Conn.Write(batch); err != nil {
			c.end(err)
			_ = c.Conn.Close() // so that the reader hears of it too
			return
		}
	}
}

// take waits for something to send, and returns nothing once the connection has ended.
// The last batch is filled next, unless it is too large to keep for an idle session.
func (c *batchingConn) take(last []byte) (batch []byte) {
	if cap(last) > maxKept {
		last = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.pending) == 0 {
		c.changed.Wait()
	}
	batch, c.pending = c.pending, last[:0]
	c.changed.Broadcast()
	return batch
}

func (c *batchingConn) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
	c.changed.Broadcast()
}

func (c *batchingConn) Close() error {
	c.end(net.ErrClosed)
	_ = c.SetWriteDeadline(time.Now().Add(flushTimeout))
	<-c.sent
	return c.Conn.Close()
}
