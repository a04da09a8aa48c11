// Package watch lets goroutines wait for a condition or a moment, and give up with a context.
package watch

import (
	"context"
	"sync"
	"time"
)

// Monitor is a mutex whose holders can wake those who wait for what it guards.
// The zero value is ready.
type Monitor struct {
	sync.Mutex
	changed chan struct{}
}

// ChangedLocked returns a channel that is closed at the next change.
func (m *Monitor) ChangedLocked() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// Change runs change under the lock, and wakes all who wait.
func (m *Monitor) Change(change func()) {
	m.Lock()
	defer m.Unlock()
	change()
	m.WakeLocked()
}

// WakeLocked wakes all who wait.
func (m *Monitor) WakeLocked() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Await returns nil once the condition, which runs under the lock, is true.
func (m *Monitor) Await(ctx context.Context, condition func() bool) error {
	for ctx.Err() == nil {
		m.Lock()
		met, changed := condition(), m.ChangedLocked()
		m.Unlock()
		if met {
			return nil
		}
		Until(ctx, changed, Never)
	}
	return ctx.Err()
}

// Never is the moment that does not come.
var Never time.Time

// Until waits for the context, the channel (which may be nil) or the moment.
func Until(ctx context.Context, event <-chan struct{}, moment time.Time) {
	var due <-chan time.Time
	if !moment.IsZero() {
		due = time.After(time.Until(moment))
	}
	select {
	case <-ctx.Done():
	case <-event:
	case <-due:
	}
}

// Sleep waits for the time to pass or the context to end.
func Sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		Until(ctx, nil, time.Now().Add(d))
	}
}

// Notifier wakes one loop. Notifications that come while the loop is busy count as one.
type Notifier chan struct{}

// NewNotifier returns one with nothing pending.
func NewNotifier() Notifier { return make(Notifier, 1) }

// Notify never blocks.
func (n Notifier) Notify() {
	select {
	case n <- struct{}{}:
	default:
	}
}

// Clear drops a pending notification.
func (n Notifier) Clear() {
	select {
	case <-n:
	default:
	}
}
