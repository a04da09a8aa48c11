package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// children are the commands that run beside a task's main process. Like it they are
// the supervisor's children, so whatever ends the task ends them.
type children struct {
	// mu is held across a fork, so that no exit is collected before it is expected.
	mu sync.Mutex
	// ended is true once the main process has.
	ended bool
	exits map[int]chan<- unix.WaitStatus
	// switches has each command's process group, for as long as that may have members.
	switches map[KillSwitch]int
}

func (p *process) Exec(ctx context.Context, exec Exec) (int, error) {
	program, found := p.lookPath(exec.Args[0])
	if !found {
		return 0, fmt.Errorf("%w: %.140q is not an executable file in the task", ErrBadCommand, exec.Args[0])
	}
	stdio, err := newStdio(exec, p.User)
	if err != nil {
		return 0, err
	}
	defer stdio.close()
	attr := &syscall.ProcAttr{Env: p.Env, Files: stdio.fds(), Sys: &syscall.SysProcAttr{Setsid: true, Setctty: exec.TTY, Credential: p.User}}
	if exec.TTY && !slices.ContainsFunc(p.Env, func(variable string) bool { return strings.HasPrefix(variable, "TERM=") }) {
		attr.Env = append(slices.Clone(p.Env), "TERM=xterm") // as Docker does
	}
	pid, exited, err := p.children.start(func() (int, error) { return p.forker.fork(program, exec.Args, attr) })
	if err != nil {
		return 0, err
	}
	exec.Started()
	stdio.start(exec)
	var status unix.WaitStatus
	select {
	case status = <-exited:
	case <-ctx.Done():
		KillSession(pid, func(int) bool { return true })
		status = <-exited
	}
	p.children.dropUnusedSwitches()
	stdio.drain()
	return exitOf(status).Code, nil
}

// lookPath finds a program as a shell in the task would.
func (p *Process) lookPath(name string) (string, bool) {
	paths := []string{name}
	if !strings.Contains(name, "/") {
		paths = p.alongPath(name)
	}
	for _, path := range paths {
		if runnable(path, false) {
			return path, true
		}
	}
	return "", false
}

func (c *children) start(fork func() (int, error)) (pid int, _ <-chan unix.WaitStatus, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return 0, nil, ErrNotRunning
	}
	if pid, err = fork(); err != nil {
		return 0, nil, fmt.Errorf("%w: %w", ErrBadCommand, err)
	}
	exited := make(chan unix.WaitStatus, 1)
	c.exits[pid] = exited
	switch killSwitch, err := NewKillSwitch(-pid); {
	case err == nil:
		c.switches[killSwitch] = pid
	case !errors.Is(err, unix.ESRCH): // which means that it has ended already, and left nothing
		_ = unix.Kill(-pid, unix.SIGKILL)
		return 0, nil, fmt.Errorf("tie the command to its supervisor: %w", err)
	}
	return pid, exited, nil
}

// reaped hears of every child's exit.
func (c *children) reaped(pid int, status unix.WaitStatus) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if exited, expected := c.exits[pid]; expected {
		exited <- status
		delete(c.exits, pid)
	}
}

func (c *children) dropUnusedSwitches() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for killSwitch, group := range c.switches {
		if unix.Kill(-group, 0) != nil {
			killSwitch.close()
			delete(c.switches, killSwitch)
		}
	}
}

// end lets no more start.
func (c *children) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
}
