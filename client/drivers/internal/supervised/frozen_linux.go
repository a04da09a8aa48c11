package supervised

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/supervisor"
)

// slow is how long an answer may take before the supervisor is taken to be stopped.
const slow = supervisor.KillGrace / 4

// Kill implements drivers.Task.
func (r *Run) Kill(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, supervisor.KillGrace)
	defer cancel()
	if err := r.tell(asking, supervisor.Request{Op: supervisor.OpKill}); err == nil || ctx.Err() != nil {
		return err
	}
	r.eachProcess(func(pid, pidfd int, isGuard bool) {
		// A guard has work left when its supervisor is dead.
		if !isGuard {
			_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) // it may be dead already
			supervisor.Unfreeze(pid)
		}
	})
	supervisor.KillPaused(r.dir)
	if r.KillTask == nil {
		return nil
	}
	return r.KillTask(ctx)
}

// wakeIfSlow undoes a SIGSTOP of the supervisor or its guard, for as long as the
// caller waits for them. So a stray one costs a healthy node no task.
func (r *Run) wakeIfSlow() (done func()) {
	waiting, cancel := context.WithCancel(context.Background())
	var waker sync.WaitGroup
	waker.Go(func() {
		for pause := slow; ; pause = min(2*pause, 10*time.Second) {
			if watch.Sleep(waiting, pause); waiting.Err() != nil {
				return
			}
			r.eachProcess(func(pid, pidfd int, isGuard bool) {
				_ = unix.PidfdSendSignal(pidfd, unix.SIGCONT, nil, 0) // it may have ended
				if isGuard {
					supervisor.Unfreeze(pid)
				}
			})
		}
	})
	return func() { cancel(); waker.Wait() }
}

// eachProcess visits the supervisor and its guard, which it knows by the lock that they hold.
func (r *Run) eachProcess(visit func(pid, pidfd int, isGuard bool)) {
	lock, err := os.Stat(r.path(lockFile))
	if err != nil {
		return
	}
	var role supervisor.Role
	supervisor.EachProcess(func(pid int) bool {
		role = supervisor.RoleOf(pid, lock)
		return role != ""
	}, func(pid, pidfd int) { visit(pid, pidfd, strings.HasSuffix(string(role), string(supervisor.RoleGuard))) })
}

// Supervisors returns the process IDs of the run's supervisor and guard.
func (r *Run) Supervisors() (pids []int) {
	r.eachProcess(func(pid, _ int, _ bool) { pids = append(pids, pid) })
	return pids
}
