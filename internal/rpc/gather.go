package rpc

import (
	"net"
	"sync"
	"time"
)

const (
	// maxGathered is how much may wait to be sent before a write blocks.
	maxGathered = 256 << 10
	maxKept     = 4 << 10
	// lastWords is how long Close gives what still waits. A silent peer must not hold it up.
	lastWords = 50 * time.Millisecond
)

// gatheringConn sends whatever is written during one system call with the next.
// yamux writes each header and body apart, which costs a call several of them.
type gatheringConn struct {
	net.Conn
	sent chan struct{} // closed once the sender has returned

	mu       sync.Mutex
	changed  sync.Cond
	gathered []byte
	err      error
}

func gather(conn net.Conn) *gatheringConn {
	c := &gatheringConn{Conn: conn, sent: make(chan struct{})}
	c.changed.L = &c.mu
	go c.send()
	return c
}

func (c *gatheringConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.gathered) >= maxGathered {
		c.changed.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	c.gathered = append(c.gathered, data...)
	c.changed.Broadcast()
	return len(data), nil
}

func (c *gatheringConn) send() {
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
func (c *gatheringConn) take(last []byte) (batch []byte) {
	if cap(last) > maxKept {
		last = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && len(c.gathered) == 0 {
		c.changed.Wait()
	}
	batch, c.gathered = c.gathered, last[:0]
	c.changed.Broadcast()
	return batch
}

func (c *gatheringConn) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
	c.changed.Broadcast()
}

func (c *gatheringConn) Close() error {
	c.end(net.ErrClosed)
	_ = c.SetWriteDeadline(time.Now().Add(lastWords))
	<-c.sent
	return c.Conn.Close()
}
