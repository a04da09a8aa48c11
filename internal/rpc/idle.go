package rpc

import (
	"net"
	"sync"
	"time"
)

const (
	maxIdleStreams = 64
	// idleFor is short, as the other end keeps goroutines for an idle stream.
	idleFor = time.Second
)

// idleStreams holds the streams whose last call was answered, for the next calls: to open and close one costs more
// than a small call does. Only the end that opened a stream closes it while it is idle. One always stays, for heartbeats.
type idleStreams struct {
	mu      sync.Mutex
	streams []net.Conn
	// expiring is true while a timer is set to close all but one.
	expiring bool
}

// take returns nil if there is none.
func (i *idleStreams) take() (stream net.Conn) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if last := len(i.streams) - 1; last >= 0 {
		stream, i.streams[last], i.streams = i.streams[last], nil, i.streams[:last]
	}
	return stream
}

// keep reports whether there was room for the stream.
func (i *idleStreams) keep(stream net.Conn) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.streams) == maxIdleStreams {
		return false
	}
	i.streams = append(i.streams, stream)
	if len(i.streams) > 1 && !i.expiring {
		i.expiring = true
		time.AfterFunc(idleFor, i.expire)
	}
	return true
}

func (i *idleStreams) expire() {
	var spare []net.Conn
	i.mu.Lock()
	if i.expiring = false; len(i.streams) > 1 {
		i.streams, spare = []net.Conn{i.streams[0]}, i.streams[1:]
	}
	i.mu.Unlock()
	for _, stream := range spare {
		_ = stream.Close()
	}
}
