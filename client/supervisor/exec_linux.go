package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Errors of Workload.Exec.
var (
	ErrNotRunning = errors.New("the task is not running")
	ErrBadCommand = errors.New("cannot run the command")
)

// Exec is a Command with its streams. Feed gives it its input.
type Exec struct {
	Command
	// A Write returns once the agent has closed its end, as it does when it hangs up.
	Stdout, Stderr io.Writer
	// Started is to be called as soon as the command is. No pause begins until then.
	Started func()
	input   *input
}

// execGate admits commands while the task runs and its lease is live.
type execGate struct {
	mu      sync.Mutex
	ctx     context.Context // nil until the task is launched
	cancel  context.CancelFunc
	closed  bool
	running sync.WaitGroup
}

func (g *execGate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ctx, g.cancel = context.WithCancel(context.Background())
}

// enter returns nil to refuse, or else the command's context. Then running.Done is due.
func (g *execGate) enter() context.Context {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx == nil || g.closed {
		return nil
	}
	g.running.Add(1)
	return g.ctx
}

// close has the commands killed, and admits no more.
func (g *execGate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed = true; g.cancel != nil {
		g.cancel()
	}
}

// drain gives the commands of a task that has ended a moment to hand over their output.
func (g *execGate) drain() {
	done := make(chan struct{})
	go func() { g.running.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(KillGrace):
	}
}

// exec serves an OpExec. The command is killed if the agent hangs up or dies.
func (s *supervisor) exec(conn *connection, command *Command) {
	streams := conn.takeStreams()
	defer closeAll(streams)
	if command == nil || len(command.Args) == 0 || len(streams) != 3 {
		conn.send(execReply(0, fmt.Errorf("%w: the request is incomplete", ErrBadCommand)))
		return
	}
	ctx := s.execs.enter()
	if ctx == nil {
		conn.send(execReply(0, ErrNotRunning))
		return
	}
	defer s.execs.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	input := newInput(streams[0])
	var reading sync.WaitGroup
	defer reading.Wait()
	defer conn.socket.Close()
	reading.Go(func() {
		defer cancel()
		input.readUpdates(conn.decoder)
	})
	started, err := s.pauses.admit(ctx)
	if err != nil {
		conn.send(execReply(0, ErrNotRunning))
		return
	}
	code, err := s.workload.Exec(ctx, Exec{Command: *command, Stdout: streams[1], Stderr: streams[2], Started: started, input: input})
	started()
	closeAll(streams)
	conn.send(execReply(code, err))
}

func execReply(code int, err error) Reply {
	reply := replyFor(err)
	reply.Exec = &ExecResult{Code: code, NotRunning: errors.Is(err, ErrNotRunning), BadCommand: errors.Is(err, ErrBadCommand)}
	return reply
}

// KillSession kills a process that leads a session, and all that it has started
// and that have stayed in it. Only processes that are the task's are touched.
func KillSession(leader int, isTasks func(pid int) bool) {
	// All are stopped first, or one could take the death of another in its pipeline for the end of its input.
	for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		signalled := map[int]bool{}
		// One of them may have been forking.
		for count := -1; count != len(signalled); {
			count = len(signalled)
			EachProcess(func(pid int) bool {
				session, err := unix.Getsid(pid)
				return err == nil && (session == leader || pid == leader) && isTasks(pid)
			}, func(pid, pidfd int) {
				signalled[pid] = true
				_ = unix.PidfdSendSignal(pidfd, signal, nil, 0) // it may be dead already
			})
		}
	}
}

// takeStreams returns the files that came with the request.
func (c *connection) takeStreams() (streams []*os.File) {
	for _, fd := range c.files {
		_ = unix.SetNonblock(fd, true) // so that Close ends a Read; fails only for a closed file
		streams = append(streams, os.NewFile(uintptr(fd), "stream"))
	}
	c.files = nil
	return streams
}
