package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/logs"
)

// Workload is the thing that a supervisor runs.
type Workload interface {
	// Launch starts it. The writers never fail.
	Launch(volumes []int, stdout, stderr io.Writer) error
	// Signal may be called at any time, even during Launch.
	Signal(signal syscall.Signal) error
	// Exec runs a command beside it, after Launch, and kills that when the context ends.
	// It returns the exit status once the output is written.
	Exec(ctx context.Context, exec Exec) (int, error)
	// Freezer returns what holds its processes still, after Launch.
	Freezer() (Freezer, error)
	// Wait returns when all its processes are gone and its output is written.
	Wait() Exit
	// Sync flushes its volumes. It may run alongside Wait.
	Sync()
	// Release lets go of its volumes, after Wait or a failed Launch.
	Release()
}

// Main is the whole life of a supervisor, whose goroutines end with the process.
// It never returns.
func Main(prepare func(workload json.RawMessage) (Workload, error)) {
	resetProcess()
	s := &supervisor{agent: newConnection(parentFD), stdout: io.Discard, stderr: io.Discard, waiters: map[*os.File]bool{}}
	if err := s.agent.answer(s.setUp(prepare)); err != nil {
		exit(err)
	}
	go s.serve()
	if err := s.launch(); err != nil {
		s.workload.Release()
		exit(s.agent.answer(err))
	}
	s.execs.open()
	_ = s.agent.answer(nil) // the task runs on if the agent has died
	result := s.workload.Wait()
	s.turn.release()
	s.execs.close()
	err := s.finish(result)
	s.execs.drain()
	exit(err)
}

type supervisor struct {
	agent          *connection
	setup          Setup
	stateDir       *os.File
	stdout, stderr io.Writer
	workload       Workload
	lease          lease
	turn           turn
	execs          execGate
	pauses         pauses
	signalOnce     sync.Once
	killing        atomic.Bool
	expireOnce     sync.Once

	mu      sync.Mutex
	waiters map[*os.File]bool
}

func (s *supervisor) setUp(prepare func(json.RawMessage) (Workload, error)) (err error) {
	if err := s.agent.receive(&s.setup); err != nil {
		return err
	}
	if s.stateDir, err = s.hold(os.Open(s.setup.StateDir)); err != nil {
		return err
	}
	if s.setup.LogDir != "" {
		if err := s.openLogs(); err != nil {
			return fmt.Errorf("open the task's logs: %w", err)
		}
	}
	if s.setup.Leased && s.setup.Order.File != "" {
		if s.turn, err = takeTurn(s.setup.Order); err != nil {
			return err
		}
	}
	s.workload, err = prepare(s.setup.Workload)
	return err
}

func (s *supervisor) hold(dir *os.File, err error) (*os.File, error) {
	if err != nil || !s.setup.Confined {
		return dir, err
	}
	return confine(dir)
}

func (s *supervisor) openLogs() error {
	dir, err := s.hold(logs.OpenDir(s.setup.LogDir))
	if err != nil {
		return err
	}
	stdout, outErr := logs.NewWriter(dir, s.setup.Task, logs.Stdout, s.setup.Rotation)
	stderr, errErr := logs.NewWriter(dir, s.setup.Task, logs.Stderr, s.setup.Rotation)
	s.stdout, s.stderr = lossy{stdout}, lossy{stderr}
	return errors.Join(outErr, errErr)
}

// lossy drops what cannot be written, so that a full disk does not block the task.
type lossy struct{ io.Writer }

func (l lossy) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}

func (s *supervisor) launch() error {
	var launch Launch
	if err := s.agent.receive(&launch); err != nil {
		return err
	}
	if launch.Deadline != 0 {
		alarms, err := newAlarms(s.setup)
		if err == nil {
			err = s.lease.begin(launch.Deadline, alarms.set)
		}
		if err != nil {
			return fmt.Errorf("set the lease's timers: %w", err)
		}
		if s.lease.expired(BootClock()) {
			s.recordExpiry()
			return errLeaseExpired
		}
		s.turn.hold()
		go s.enforceLease(0)
	}
	return s.workload.Launch(s.agent.files, s.stdout, s.stderr)
}

// enforceLease leaves the lease to its successor, once that has been cut more often than the number given.
func (s *supervisor) enforceLease(cuts int) {
	for !s.lease.expired(BootClock()) {
		if s.lease.isSettled() || s.lease.cutSince(cuts) {
			return
		}
		sleepUntil(s.lease.end())
	}
	if s.lease.cutSince(cuts) {
		return
	}
	// The stop must not wait for a disk.
	go s.stopInTurn(s.lease.end())
	s.execs.close()
	s.expire()
}

// expire records the expiry, and flushes what the task has written so far.
func (s *supervisor) expire() {
	s.expireOnce.Do(func() {
		s.recordExpiry()
		s.workload.Sync()
	})
}

func (s *supervisor) recordExpiry() {
	if err := errors.Join(s.record(ExpiredFile, nil, unix.O_SYNC), s.stateDir.Sync()); err != nil {
		fmt.Fprintln(os.Stderr, "record the lease's expiry:", err)
	}
}

// stop sends the kill signal, and sees to it that the task is gone at the given moment.
func (s *supervisor) stop(killAt time.Duration) {
	go s.signalOnce.Do(func() {
		_ = s.workload.Signal(s.setup.KillSignal)
		s.pauses.stop()
	})
	sleepUntil(killAt)
	s.kill()
}

// kill keeps trying, as the task may still be starting, or its daemon may be away.
func (s *supervisor) kill() {
	if s.killing.Swap(true) {
		return
	}
	for {
		_ = s.workload.Signal(syscall.SIGKILL)
		s.pauses.stop()
		time.Sleep(200 * time.Millisecond)
	}
}

func (s *supervisor) finish(result Exit) error {
	result.Version, result.At = exitVersion, time.Now().UTC()
	if result.LeaseExpired = s.lease.settle(BootClock()); result.LeaseExpired {
		s.expire()
		s.workload.Sync()
	}
	s.workload.Release()

	encoded, err := json.Marshal(result)
	if err == nil {
		err = s.record(ExitFile, encoded, 0)
	}
	s.mu.Lock() // for good: later waiters find the record
	for waiter := range s.waiters {
		_ = json.NewEncoder(waiter).Encode(Reply{Exit: &result}) // it may have hung up
	}
	return err
}

func (s *supervisor) record(name string, content []byte, flags int) error {
	fd, err := unix.Openat(int(s.stateDir.Fd()), name, flags|unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return &os.PathError{Op: "create", Path: name, Err: err}
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// SyncVolume flushes the block device at path, or else the file system there.
func SyncVolume(path string) {
	if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		return // it has no cache, and may act on being opened
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		err = errors.Join(file.Sync(), unix.Syncfs(int(file.Fd())))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sync a volume:", err)
	}
}

func sleepUntil(moment time.Duration) {
	until := unix.NsecToTimespec(moment.Nanoseconds())
	for BootClock() < moment {
		_ = unix.ClockNanosleep(unix.CLOCK_BOOTTIME, unix.TIMER_ABSTIME, &until, nil) // the loop covers EINTR
	}
}
