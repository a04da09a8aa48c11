package supervisor

import (
	"cmp"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const turnPollInterval = 10 * time.Millisecond

// leaseStopTime is how long after the lease's deadline the task may run.
func (s Setup) leaseStopTime() time.Duration { return cmp.Or(s.Order.Limit, s.KillTimeout) }

// turn is a task's place in its StopOrder. While the task runs, its supervisor has a shared
// lock on the byte of the file at its rank, which the kernel drops if the supervisor dies.
type turn struct {
	// file is nil if there is no order to keep.
	file *os.File
	rank int64
}

func takeTurn(order StopOrder) (turn, error) {
	file, err := os.OpenFile(order.File, os.O_RDONLY|os.O_CREATE, 0o600)
	return turn{file, int64(order.Rank)}, err
}

// hold keeps the tasks of higher ranks waiting.
func (t turn) hold() { t.lock(unix.F_RDLCK) }

func (t turn) release() { t.lock(unix.F_UNLCK) }

func (t turn) lock(kind int16) {
	if t.file != nil {
		// On a file system with no locks the tasks stop together.
		_ = unix.FcntlFlock(t.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: t.rank, Len: 1})
	}
}

// reached reports whether no task of a lower rank runs.
func (t turn) reached() bool {
	if t.file == nil || t.rank == 0 {
		return true
	}
	lower := unix.Flock_t{Type: unix.F_WRLCK, Len: t.rank}
	return unix.FcntlFlock(t.file.Fd(), unix.F_OFD_GETLK, &lower) != nil || lower.Type == unix.F_UNLCK
}

// stopInTurn is the stop at a lease's end. No wait for another task moves its limit.
func (s *supervisor) stopInTurn(deadline time.Duration) {
	from, limit := deadline, deadline+s.setup.leaseStopTime()
	for from < limit && !s.turn.reached() {
		sleepUntil(min(BootClock()+turnPollInterval, limit))
		from = BootClock()
	}
	s.stop(min(from+s.setup.KillTimeout, limit))
}
