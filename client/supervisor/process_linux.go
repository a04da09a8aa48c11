package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainTimeout bounds the wait for output whose pipe the task handed to a process
// that is not its descendant.
const drainTimeout = 2 * time.Second

// process is the Workload of exec and raw_exec.
type process struct {
	Process
	forker     *forker
	freezer    Freezer
	stdin      *os.File
	outputs    []*os.File
	copying    sync.WaitGroup
	killSwitch KillSwitch
	children   children

	mu      sync.Mutex
	pid     int
	pidfd   int
	volumes []int
}

func prepareProcess(workload json.RawMessage) (_ Workload, err error) {
	p := &process{stdin: os.Stdin, pidfd: -1}
	p.children.exits, p.children.switches = map[int]chan<- unix.WaitStatus{}, map[KillSwitch]int{}
	if err := json.Unmarshal(workload, &p.Process); err != nil {
		return nil, err
	}
	if p.forker, err = newForker(p.Cgroup, p.Sandbox != nil); err != nil {
		return nil, err
	}
	if p.freezer, err = newFreezer(p.Cgroup); err != nil {
		return nil, err
	}
	if p.Sandbox == nil {
		return p, adoptOrphans()
	}
	p.forker.unprivileged = !p.Sandbox.Privileged
	if err := p.Sandbox.enter(); err != nil {
		return nil, fmt.Errorf("build the task's root: %w", err)
	}
	return p, nil
}

func (p *process) Launch(volumes []int, stdout, stderr io.Writer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.volumes = volumes
	if p.Sandbox != nil {
		if err := p.Sandbox.attachVolumes(volumes, p.User); err != nil {
			return err
		}
	}
	program, err := p.findCommand()
	if err != nil {
		return err
	}
	if err := changeDir(p.WorkDir); err != nil {
		return err
	}
	files := []uintptr{p.stdin.Fd()}
	for _, log := range []io.Writer{stdout, stderr} {
		pipe, err := p.pipeTo(log)
		if err != nil {
			return err
		}
		defer pipe.Close()
		files = append(files, pipe.Fd())
	}
	return p.start(program, files)
}

func (p *process) start(program string, files []uintptr) (err error) {
	p.pid, err = p.forker.fork(program, append([]string{program}, p.Args...), &syscall.ProcAttr{
		Env:   p.Env,
		Files: files,
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: p.User, PidFD: &p.pidfd},
	})
	if errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("run %s: its interpreter or loader is missing", program)
	} else if err != nil {
		return fmt.Errorf("run %s: %w", program, err)
	}
	if p.killSwitch, err = NewKillSwitch(-p.pid); err != nil {
		_ = unix.Kill(-p.pid, unix.SIGKILL)
		return fmt.Errorf("tie the task to its supervisor: %w", err)
	}
	return nil
}

// pipeTo returns the end for the task to write to.
func (p *process) pipeTo(log io.Writer) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p.outputs = append(p.outputs, r)
	p.copying.Go(func() { _, _ = io.Copy(log, r) })
	if p.User != nil {
		// Only the owner can open it again, as /dev/stdout.
		err = w.Chown(int(p.User.Uid), int(p.User.Gid))
	}
	return w, err
}

func (p *process) Signal(signal syscall.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := unix.PidfdSendSignal(p.pidfd, signal, nil, 0); err != nil {
		return fmt.Errorf("send %s: %w", unix.SignalName(signal), err)
	}
	return nil
}

func (p *process) Wait() Exit {
	reaper := reaper(p.children.reaped)
	status := reaper.until(p.pid)
	p.killSwitch.close()
	p.children.end()
	if p.Sandbox != nil {
		reaper.killDescendants(killNamespace)
	} else {
		reaper.killDescendants(killChildren)
	}
	for _, output := range p.outputs {
		_ = output.SetReadDeadline(time.Now().Add(drainTimeout)) // pipes support deadlines
	}
	p.copying.Wait()
	return exitOf(status)
}

func exitOf(status unix.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Code: 128 + int(status.Signal()), Signal: int(status.Signal())}
	}
	return Exit{Code: status.ExitStatus()}
}

func (p *process) Sync() {
	p.mu.Lock()
	volumes := p.volumes
	p.mu.Unlock()
	for _, volume := range volumes {
		SyncVolume(fdPath(volume))
	}
}

func (p *process) Release() {
	_ = unix.Chdir("/") // the working directory may be in a volume
	detachVolumes(p.volumes)
}
