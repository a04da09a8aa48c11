package mounts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/client/mounts/policy"
)

const (
	// helperName is this program's name when it runs as the helper.
	helperName = "mount-helper"
	// helperPatience is short enough for a lost helper to be replaced before its silence is held against the mounts.
	helperPatience = 5 * time.Second
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == helperName {
		_ = os.WriteFile("/proc/self/comm", []byte(helperName), 0) // only for ps and top
		server := rpc.NewServer()
		if server.RegisterName(helperName, helperService{}) == nil {
			server.ServeConn(pipes{agentInput{os.Stdin}, os.Stdout})
		}
		os.Exit(1)
	}
}

// agentInput ends the helper with its agent, where the server would first wait for the calls that hang.
type agentInput struct{ io.ReadCloser }

func (in agentInput) Read(into []byte) (int, error) {
	n, err := in.ReadCloser.Read(into)
	if err != nil {
		syscall.Exit(0)
	}
	return n, nil
}

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.ReadCloser.Close(), p.WriteCloser.Close()) }

type helperService struct{}

func (helperService) Run(call Call, outcome *Outcome) error {
	*outcome = outcomeOf(call.run())
	return nil
}

func (helperService) Ping(bool, *bool) error { return nil }

// helper makes the agent's calls into FUSE and network file systems, in one process that starts at the first of them.
// Not even SIGKILL ends a thread whose request a FUSE process has read, and its process keeps its files open
// meanwhile. In the agent, those would be the locks that keep the next agent out.
type helper struct {
	patience time.Duration
	// workers all end with their process's pipes.
	workers sync.WaitGroup

	mu sync.Mutex
	// process may be nil.
	process *helperProcess
	closed  bool
}

type helperProcess struct {
	*exec.Cmd
	client *rpc.Client
	ended  chan struct{}
	// open holds the calls that have not returned. The helper's lock guards it.
	open map[Call]*openCall
}

type openCall struct {
	// err is set before done is closed.
	err  error
	done chan struct{}
}

func startHelper() (*helperProcess, error) {
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{helperName}, Env: []string{}, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	calls, inErr := cmd.StdinPipe()
	outcomes, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		// Its cause is not wrapped, as that would pass for the mount's own error.
		return nil, fmt.Errorf("cannot start the %s: %s", helperName, err.Error())
	}
	return &helperProcess{Cmd: cmd, client: rpc.NewClient(pipes{outcomes, calls}), ended: make(chan struct{}), open: map[Call]*openCall{}}, nil
}

// run returns policy.ErrNoAnswer if the context or the process ends first. A repeat of an open call joins that one.
func (h *helper) run(ctx context.Context, call Call) error {
	open, err := h.begin(call)
	if err != nil {
		return err
	}
	select {
	case <-open.done:
		return open.err
	case <-ctx.Done():
		return policy.ErrNoAnswer
	}
}

func (h *helper) begin(call Call) (_ *openCall, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, policy.ErrNoAnswer
	}
	if h.process == nil {
		if h.process, err = startHelper(); err != nil {
			return nil, err
		}
		started := h.process
		h.workers.Go(func() { h.watch(started) })
	}
	p := h.process
	if p.open[call] == nil {
		open := &openCall{done: make(chan struct{})}
		p.open[call] = open
		h.workers.Go(func() { h.await(p, call, open) })
	}
	return p.open[call], nil
}

// watch ends a process that no longer answers. One that is killed in a call that hangs keeps its pipes open.
func (h *helper) watch(p *helperProcess) {
	for {
		select {
		case <-p.ended:
			return
		case <-time.After(h.patience / 2):
		}
		overdue := time.AfterFunc(h.patience, func() { h.end(p) })
		if p.client.Call(helperName+".Ping", true, new(bool)) != nil {
			h.end(p)
		}
		overdue.Stop()
	}
}

func (h *helper) end(p *helperProcess) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process == p {
		h.endLocked()
	}
}

func (h *helper) await(p *helperProcess, call Call, open *openCall) {
	var outcome Outcome
	lost := p.client.Call(helperName+".Run", call, &outcome)
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(p.open, call)
	if open.err = outcome.err(); lost != nil {
		if open.err = policy.ErrNoAnswer; h.process == p {
			h.endLocked()
		}
	}
	close(open.done)
}

// endLocked cannot wait for a process that has a call open.
func (h *helper) endLocked() {
	p := h.process
	h.process = nil
	close(p.ended)
	_, _ = p.Process.Kill(), p.client.Close() // it may have gone by itself
	if reap := func() { _ = p.Wait() }; len(p.open) == 0 {
		reap()
	} else {
		go reap()
	}
}

func (h *helper) hasOpenLocked(is func(Call) bool) bool {
	if h.process != nil {
		for call := range h.process.open {
			if is(call) {
				return true
			}
		}
	}
	return false
}

// letGo ends the process if it has a call open on the path, which keeps the mount busy.
// It spares one that is at an unmount, whose end would then never be known.
func (h *helper) letGo(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hasOpenLocked(func(c Call) bool { return c.Path == path }) && !h.hasOpenLocked(func(c Call) bool { return c.Kind == callUnmount }) {
		h.endLocked()
	}
}

// unmounting reports whether an unmount of the path has yet to return. The mount may have left the table, and still be writing.
func (h *helper) unmounting(path string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hasOpenLocked(func(c Call) bool { return c.Kind == callUnmount && c.Path == path })
}

func (h *helper) close() {
	h.mu.Lock()
	if h.closed = true; h.process != nil {
		h.endLocked()
	}
	h.mu.Unlock()
	h.workers.Wait()
}
