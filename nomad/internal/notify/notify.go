// Package notify wakes goroutines that wait for something to change.
package notify

import (
	"sync"
)

// Broadcast wakes all who wait for something to change. The zero value is ready.
type Broadcast struct {
	mu sync.Mutex
	ch chan struct{}
}

// Next returns a channel that the next Raise closes. Take it before looking at the thing.
func (s *Broadcast) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

// Raise wakes all who have called Next.
func (s *Broadcast) Raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// One wakes the one reader of a channel with room for one.
func One(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
