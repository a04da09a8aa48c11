//go:build linux

package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/sandbox"
)

// A Host is a small machine that runs one agent.
type Host struct {
	Name, IP string
	// Dir is the agent's data folder.
	Dir      string
	IsServer bool
	// Env holds variables, as KEY=VALUE, that go over those that its programs inherit.
	Env []string
	// Binary, if set, is its agent's program from its next start.
	Binary string

	cluster   *Cluster
	powerCuts atomic.Int64

	mu      sync.Mutex
	init    *exec.Cmd // nil while the power is off
	orders  *json.Encoder
	answers *json.Decoder
	hangUp  func()
	agent   int // as the host numbers it
	paused  bool
	nodeID  string
}

// LogFile holds the output of all that the host has run.
func (h *Host) LogFile() string { return h.Dir + ".log" }

// PowerOn boots the host, with a new boot ID, and starts its agent.
func (h *Host) PowerOn() error {
	if h.cluster.options.Proxied {
		if err := h.cluster.network.proxy(h); err != nil {
			return err
		}
	}
	if err := h.boot(); err != nil {
		return fmt.Errorf("boot %s: %w", h.Name, err)
	}
	return h.StartAgent()
}

func (h *Host) boot() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init != nil {
		return errors.New("it is on already")
	}
	log, err := os.OpenFile(h.LogFile(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	answers, answer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answer.Close()

	init := exec.Command("/proc/self/exe", hostArgument, h.Dir+".boot")
	init.Stdout, init.Stderr, init.ExtraFiles = log, log, []*os.File{answer}
	init.SysProcAttr = sandbox.Namespaces()
	init.SysProcAttr.Setsid = true // Ctrl-C is for the program that owns the cluster
	orders, err := init.StdinPipe()
	if err == nil {
		err = init.Start()
	}
	if err != nil {
		return errors.Join(err, answers.Close())
	}
	h.init, h.orders, h.answers = init, json.NewEncoder(orders), json.NewDecoder(answers)
	h.hangUp = func() { _ = answers.Close() } // only read from
	return nil
}

// PowerOff ends every process on the host at once, and the mounts that they made.
func (h *Host) PowerOff() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return
	}
	h.powerCuts.Add(1)
	_ = h.init.Process.Kill() // it may have failed to boot
	h.awaitInit()
	h.hangUp()
	h.init, h.agent, h.paused = nil, 0, false
	h.removeCgroups()
}

// awaitInit thaws the host's paused tasks if it has to, as under version 1 of cgroups they would outlast the kill.
func (h *Host) awaitInit() {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = h.init.Wait() // it reports the kill
	}()
	for {
		select {
		case <-ended:
			return
		case <-time.After(250 * time.Millisecond):
		}
		_ = filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == supervisor.FreezerFile {
				supervisor.KillPaused(filepath.Dir(path))
			}
			return nil
		})
	}
}

// removeCgroups does what a real power cut would to the groups of exec tasks,
// each of which lists its own in a file.
func (h *Host) removeCgroups() {
	_ = filepath.WalkDir(h.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroups" {
			list, _ := os.ReadFile(path)
			for group := range strings.FieldsSeq(string(list)) {
				_ = syscall.Rmdir(group) // it may be gone already
			}
		}
		return nil
	})
}

func (h *Host) order(o order) (pid int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return 0, fmt.Errorf("%s is off", h.Name)
	}
	var reply answer
	if err := errors.Join(h.orders.Encode(o), h.answers.Decode(&reply)); err != nil {
		return 0, fmt.Errorf("%s does not answer (see %s): %w", h.Name, h.LogFile(), err)
	}
	if reply.Error != "" {
		return 0, fmt.Errorf("%s: %s", h.Name, reply.Error)
	}
	return reply.PID, nil
}

// Spawn starts a program on the host, and returns its PID there.
func (h *Host) Spawn(path string, args ...string) (int, error) {
	return h.order(order{Start: append([]string{path}, args...), Env: h.Env})
}

// Signal signals one of the host's processes.
func (h *Host) Signal(pid int, signal syscall.Signal) error {
	if pid <= 1 {
		return fmt.Errorf("%s has no such process to signal", h.Name)
	}
	_, err := h.order(order{PID: pid, Signal: signal})
	return err
}

// StartAgent writes the configuration afresh and starts the agent. It returns
// once the agent listens, or with an error if it exits first.
func (h *Host) StartAgent() error {
	if err := h.writeConfig(); err != nil {
		return err
	}
	pid, err := h.Spawn(cmp.Or(h.Binary, h.cluster.options.Binary), "agent", "-config", h.configDir())
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.agent, h.paused = pid, false
	h.mu.Unlock()
	return h.awaitListening()
}

func (h *Host) awaitListening() error {
	var exited error
	err := Await(context.Background(), "the agent of "+h.Name+" to listen", func() error {
		conn, err := net.Dial("tcp", h.address(httpPort))
		if err == nil {
			return conn.Close()
		}
		if !h.agentExists() {
			exited, err = fmt.Errorf("the agent of %s exited at once (see %s)", h.Name, h.LogFile()), nil
		}
		return err
	})
	return errors.Join(exited, err)
}

// SignalAgent signals the agent alone: SIGSTOP pauses it, and SIGCONT resumes it.
func (h *Host) SignalAgent(signal syscall.Signal) error {
	h.mu.Lock()
	pid := h.agent
	h.paused = signal == syscall.SIGSTOP || h.paused && signal != syscall.SIGCONT
	h.mu.Unlock()
	return h.Signal(pid, signal)
}

// StopAgent signals the agent and waits for it to exit. Its tasks live on.
func (h *Host) StopAgent(ctx context.Context, signal syscall.Signal) error {
	if err := h.SignalAgent(signal); err != nil {
		return err
	}
	return Await(ctx, "the agent of "+h.Name+" to exit", func() error {
		if h.agentExists() {
			return errors.New("it is running")
		}
		return nil
	})
}

// proc returns the host's /proc and its agent's folder there. Both are empty while it is off.
func (h *Host) proc() (all, agent string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.init == nil {
		return "", ""
	}
	all = fmt.Sprintf("/proc/%d/root/proc", h.init.Process.Pid)
	return all, filepath.Join(all, strconv.Itoa(h.agent))
}

// AgentProc returns the agent's folder in the host's /proc.
func (h *Host) AgentProc() string {
	_, agent := h.proc()
	return agent
}

func (h *Host) agentExists() bool {
	_, agent := h.proc()
	_, err := os.Stat(agent)
	return err == nil
}

// Answering reports whether the agent is running, not paused and not cut off.
func (h *Host) Answering() bool {
	h.mu.Lock()
	paused := h.paused
	h.mu.Unlock()
	return !paused && h.agentExists() && !h.cluster.network.isCut(h)
}

// Processes returns the PIDs of the host's processes whose command line starts with these words.
func (h *Host) Processes(words ...string) (pids []int) {
	all, _ := h.proc()
	entries, _ := os.ReadDir(all) // none while it is off
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		line, _ := os.ReadFile(filepath.Join(all, entry.Name(), "cmdline")) // empty once it has exited
		if err == nil && len(line) > 0 && strings.HasPrefix(string(line), strings.Join(words, "\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}
