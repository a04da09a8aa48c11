package volumewatcher

import (
	"container/list"
	"sync"
)

// turns lets a limited number of calls run at once, in the order in which they asked. Unlike with a
// semaphore, a worker that waits for its turn can go on watching its volume.
type turns struct {
	mu      sync.Mutex
	free    int
	waiting list.List // of *turn
}

// A turn is a place in the queue, and then the right to make one call.
type turn struct {
	of *turns
	// come is called, with the queue locked, when a turn that had to wait has come.
	come   func()
	queued *list.Element
}

func (q *turns) ask(come func()) *turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &turn{of: q, come: come}
	if q.free > 0 {
		q.free--
	} else {
		t.queued = q.waiting.PushBack(t)
	}
	return t
}

func (t *turn) hasCome() bool {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	return t.queued == nil
}

// end gives the turn up, whether it has come or not. It is called once.
func (t *turn) end() {
	q := t.of
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case t.queued != nil:
		q.waiting.Remove(t.queued)
	case q.waiting.Len() == 0:
		q.free++
	default:
		next := q.waiting.Remove(q.waiting.Front()).(*turn)
		next.queued = nil
		next.come()
	}
}
