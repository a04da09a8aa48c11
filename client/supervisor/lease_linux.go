package supervisor

import (
	"errors"
	"sync"
	"time"
)

var errLeaseExpired = errors.New("the lease has expired")

// lease is a deadline that, once seen to have passed, stays passed.
type lease struct {
	mu       sync.Mutex
	deadline time.Duration // zero for no lease
	lapsed   bool
	settled  bool // the task has ended, so time no longer counts
	cuts     int
	// moved hears of each deadline, in order.
	moved func(deadline time.Duration) error
}

func (l *lease) begin(deadline time.Duration, moved func(time.Duration) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deadline, l.moved = deadline, moved
	return moved(deadline)
}

func (l *lease) end() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deadline
}

func (l *lease) expired(now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.expiredLocked(now)
}

func (l *lease) expiredLocked(now time.Duration) bool {
	if l.deadline != 0 && now >= l.deadline && !l.settled {
		l.lapsed = true
	}
	return l.lapsed
}

func (l *lease) renew(now, deadline time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiredLocked(now) {
		return errLeaseExpired
	}
	if l.deadline == 0 || deadline <= l.deadline {
		return nil
	}
	l.deadline = deadline
	return l.moved(deadline)
}

// cut returns how often the deadline has been brought forward, or zero if it is early enough as it is.
func (l *lease) cut(now, deadline time.Duration) (cuts int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expiredLocked(now) {
		return 0, errLeaseExpired
	}
	// The task gets its time to stop from now at the earliest.
	if deadline = max(deadline, now); deadline >= l.deadline {
		return 0, nil
	}
	l.deadline = deadline
	l.cuts++
	return l.cuts, l.moved(deadline)
}

func (l *lease) cutSince(cuts int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cuts > cuts
}

// settle gives the final word on whether the lease expired.
func (l *lease) settle(now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	expired := l.expiredLocked(now)
	l.settled = true
	return expired
}

func (l *lease) isSettled() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.settled
}
