package builtin

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

func shell(script string) []string { return []string{"sh", "-c", script} }

// session is a command that runs in the background.
type session struct {
	*fixture
	input  *io.PipeWriter
	resize chan drivers.TerminalSize
	cancel context.CancelFunc
	done   chan struct{}
	code   int
	err    error

	mu     sync.Mutex
	screen bytes.Buffer
}

func (f *fixture) open(task drivers.Task, tty bool, command []string) *session {
	stdin, input := io.Pipe()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	s := &session{fixture: f, input: input, resize: make(chan drivers.TerminalSize, 1), cancel: cancel, done: make(chan struct{})}
	s.resize <- drivers.TerminalSize{Rows: 24, Columns: 80}
	go func() {
		defer close(s.done)
		defer stdin.Close()
		s.code, s.err = task.Exec(ctx, drivers.ExecSpec{Command: command, TTY: tty, Stdin: stdin, Stdout: s, Stderr: s, Resize: s.resize})
	}()
	f.Cleanup(func() { cancel(); <-s.done })
	return s
}

func (s *session) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen.Write(data)
}

func (s *session) expect(text string) {
	s.Helper()
	s.await(func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Contains(s.screen.String(), text)
	})
}

func (s *session) press(keys string) {
	_, err := io.WriteString(s.input, keys)
	must.NoError(s, err)
}

func (s *session) end() (int, error) {
	<-s.done
	return s.code, s.err
}

// exec returns the output of a script that must succeed.
func (f *fixture) exec(task drivers.Task, script string) string {
	var stdout, stderr strings.Builder
	code, err := task.Exec(f.Context(), drivers.ExecSpec{Command: shell(script), Stdout: &stdout, Stderr: &stderr})
	must.NoError(f, err)
	must.Zero(f, code, must.Sprint(stderr.String()))
	return stdout.String()
}

// sleepers are the task's processes that run `sleep 61`, as only commands do.
func (f *fixture) sleepers() []int {
	ours := f.taskProcesses()
	return slices.DeleteFunc(processesWith("cmdline", "sleep", "61"), func(pid int) bool { return !slices.Contains(ours, pid) })
}

func (f *fixture) awaitSleepers(count int) {
	f.Helper()
	f.await(func() bool { return len(f.sleepers()) == count })
}

func TestExecPassesOnStreamsAndExit(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.start(forever)
		input := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(input)
		var stdout, stderr bytes.Buffer
		code, err := f.adopt().Exec(f.Context(), drivers.ExecSpec{
			Command: shell("cat; echo wörld >/dev/stderr; exit 7"), Stdin: bytes.NewReader(input), Stdout: &stdout, Stderr: &stderr,
		})
		must.NoError(f, err)
		must.Eq(f, 7, code)
		must.True(f, bytes.Equal(input, stdout.Bytes()))
		must.Eq(f, "wörld\n", stderr.String())
		must.Eq(f, "ready\n", f.output(logs.Stdout))

		code, err = f.adopt().Exec(f.Context(), drivers.ExecSpec{Command: shell("cat; echo unheard; kill -USR1 $$")})
		must.NoError(f, err)
		must.Eq(f, 128+int(unix.SIGUSR1), code)
	})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestExecKeepsOutputForAReaderThatIsLongInComing(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task, size, got := f.start(forever), "120000", 0
		if f.inContainer() {
			size = "1400000" // what the daemon's buffers hold, or nearly
		}
		code, err := task.Exec(f.Context(), drivers.ExecSpec{Command: []string{"head", "-c", size, "/dev/zero"}, Stdout: writerFunc(func(data []byte) (int, error) {
			// Longer than anything on the way waits for the output of a command that has ended.
			if until := drivers.Now().Add(6 * time.Second); got == 0 {
				f.await(func() bool { return drivers.Now() >= until })
			}
			got += len(data)
			return len(data), nil
		})})
		must.NoError(f, err)
		must.Zero(f, code)
		must.Eq(f, size, strconv.Itoa(got))
	})
}

func TestExecHasATerminal(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		s := f.open(f.start(forever), true, shell(`
			until [ "$(stty size)" = "24 80" ]; do :; done
			trap 'stty size' WINCH; trap 'echo interrupted' INT
			echo "$TERM on $(tty)" >/dev/tty
			until read word; do :; done; echo "got $word" >&2
			until [ "$word" = last ]; do read word; done
			cat; exit 3`))
		s.expect("xterm on /dev/pts/")
		s.press("first\n")
		s.expect("got first\r\n")
		s.resize <- drivers.TerminalSize{Rows: 50, Columns: 132}
		s.expect("50 132\r\n")
		s.press("\x03")
		s.expect("interrupted")
		s.press("\x10\x11\nlast\n") // Docker's keys to detach
		must.NoError(f, s.input.Close())
		code, err := s.end()
		must.NoError(f, err)
		must.Eq(f, 3, code)
	})
}

const showConfinement = `id; pwd; umask; env | sort; ls /proc/$$/fd; ls /; cat /proc/self/cgroup /proc/self/mountinfo /proc/self/limits
	grep -E '^(Cap|NoNewPrivs|Seccomp|Groups|SigIgn)' /proc/self/status; readlink /proc/self/ns/*; echo ready`

func TestExecIsConfinedLikeItsTask(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.Limits, f.config["work_dir"] = drivers.Limits{CPU: 100, MemoryMB: 64}, "/usr"
		if os.Getenv(inUserNamespace) == "" && os.Geteuid() == 0 {
			f.spec.User = "1234:5678"
		}
		if f.name != "raw_exec" {
			f.spec.Mounts = []drivers.Mount{{Source: f.mkdir("volume", 0o777), Target: "/data", ReadOnly: true}}
		}
		script := showConfinement
		if f.name == "raw_exec" { // other tests change the host's
			script = strings.NewReplacer("/proc/self/mountinfo", "", "ls /;", "").Replace(script)
		}
		if f.name == "podman" { // it leaves these out of a command
			script = strings.NewReplacer("env | sort", "env | sort | grep -v ^HOSTNAME=", "Groups|", "").Replace(script)
		}
		task := f.start(script + "; exec sleep 60")
		if f.spec.User != "" {
			must.StrContains(f, f.output(logs.Stdout), "CapEff:\t0000000000000000")
		}
		must.Eq(f, f.output(logs.Stdout), f.exec(task, script))
	})
}

func TestExecEndsWithItsCaller(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.start(forever)
		for _, tty := range []bool{false, true} {
			s := f.open(task, tty, shell(`trap '' HUP TERM; set -m; sleep 61 & sleep 61`))
			f.awaitSleepers(2)
			s.cancel()
			_, err := s.end()
			must.ErrorIs(f, err, context.Canceled)
			f.awaitSleepers(0)
		}

		broken := errors.New("the caller has gone")
		for _, tty := range []bool{false, true} {
			f.cutOff(task, tty, context.Canceled, func(s *session) { s.cancel() })
			f.cutOff(task, tty, broken, func(s *session) { s.input.CloseWithError(broken) })
		}

		_, err := task.Exec(f.Context(), drivers.ExecSpec{
			Command: shell("sleep 61 & trap '' PIPE; yes; wait"),
			Stdout:  writerFunc(func([]byte) (int, error) { f.awaitSleepers(1); return 0, broken }),
		})
		must.ErrorIs(f, err, broken)
		f.awaitSleepers(0)
		must.Eq(f, "still there\n", f.exec(task, "echo still there"))
	})
}

// cutOff checks that a command does not take a part of its input for the whole. As that is a race, it tries often.
func (f *fixture) cutOff(task drivers.Task, tty bool, want error, cut func(*session)) {
	f.Helper()
	const read = `while read line; do echo "got $line"; done; : >"$0"`
	// Processes are killed in the order of their IDs, so those in between give the reader time to see cat die.
	const pipeline = `cat | { for i in $(seq 50); do sleep 62 & done; (` + read + `); :; }`
	for _, script := range []string{read, read, read, read, pipeline} {
		s := f.open(task, tty, append(shell("trap '' HUP; sleep 61 & "+script), f.localDir()+"/whole"))
		s.press("half\n")
		s.expect("got half")
		f.awaitSleepers(1)
		cut(s)
		_, err := s.end()
		must.ErrorIs(f, err, want)
		f.awaitSleepers(0)
		must.FileNotExists(f, filepath.Join(f.spec.Dirs.Local, "whole"), must.Sprint(script))
	}
}

// leaveAndStay has one command leave a process behind that holds its output, and another go on.
func (f *fixture) leaveAndStay(task drivers.Task, leave string) *session {
	must.Eq(f, "left\n", f.exec(task, leave+" & echo left"))
	s := f.open(task, false, shell("trap '' TERM; echo up; exec sleep 61"))
	s.expect("up")
	f.awaitSleepers(2)
	return s
}

func TestExecAndWhatItLeftEndWithTheTask(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		task := f.start(`trap 'exit 0' TERM; ` + forever)
		s := f.leaveAndStay(task, "setsid sleep 61")
		must.NoError(f, task.Stop(f.Context()))
		must.True(f, f.wait(task).Successful())
		must.SliceEmpty(f, f.taskProcesses())
		code, err := s.end()
		must.True(f, code == 137 || errors.Is(err, drivers.ErrNotRunning), must.Sprint(code, err))

		for _, ended := range []drivers.Task{task, f.adopt()} {
			_, err = ended.Exec(f.Context(), drivers.ExecSpec{Command: []string{"true"}})
			must.ErrorIs(f, err, drivers.ErrNotRunning)
		}
	})
}

// With no PID namespace, the kernel does not end the rest with the main process.
func TestExecEndsWithAContainerThatSharesTheHostsProcesses(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.agent.Docker.AllowPrivileged, f.config["pid_mode"] = true, "host"
		task := f.start(`trap 'exit 0' TERM; ` + forever)
		f.leaveAndStay(task, "setsid sleep 61")
		must.NoError(f, task.Stop(f.Context()))
		f.wait(task)
		must.SliceEmpty(f, f.taskProcesses())
	}, "docker")
}

func TestExecDiesWithSupervisorAndGuard(t *testing.T) {
	eachOf(t, func(f *fixture) {
		f.launchLeased(forever)
		task := f.adopt()
		must.NoError(f, task.RenewLease(f.Context(), drivers.Now().Add(time.Hour)))
		s := f.leaveAndStay(task, "sleep 61")
		f.killSupervisors(anyRole...)
		f.awaitNoProcess()
		_, err := s.end()
		must.ErrorIs(f, err, drivers.ErrNotRunning)
	}, "raw_exec", "exec", "docker")
}

func TestExecEndsWithTheLease(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.launchLeased(`trap '' TERM; ` + forever) // so the task has a minute more
		task := f.adopt()
		s := f.open(task, false, []string{"sleep", "61"})
		f.await(func() bool {
			must.NoError(f, task.RenewLease(f.Context(), drivers.Now().Add(3*time.Second)))
			return len(f.sleepers()) == 1
		})
		code, err := s.end()
		must.NoError(f, err)
		must.Eq(f, 137, code)
		_, err = task.Exec(f.Context(), drivers.ExecSpec{Command: []string{"true"}})
		must.ErrorIs(f, err, drivers.ErrNotRunning)
		must.SliceNotEmpty(f, f.taskProcesses())
	})
}

func TestExecAndWhatItLeftEndWithTheLeaseOfAFrozenSupervisorAsRoot(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.spec.KillTimeout = 50 * time.Millisecond
		f.launchLeased(deaf)
		task := f.adopt()
		stop := f.keepRenewing(task)
		f.leaveAndStay(task, "setsid sleep 61")
		stop()
		f.freezeSupervisor("cgroup2")
		f.awaitNoProcess()
		must.True(f, f.wait(f.adopt()).LeaseExpired)
	})
}

// keepRenewing holds a short lease until the function that it returns is called.
func (f *fixture) keepRenewing(task drivers.Task) (stop func()) {
	ctx, cancel := context.WithCancel(f.Context())
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for task.RenewLease(ctx, drivers.Now().Add(3*time.Second)) == nil && ctx.Err() == nil {
			watch.Sleep(ctx, 100*time.Millisecond)
		}
	})
	return func() { cancel(); renewer.Wait() }
}

func TestExecRefusesWhatItCannotRun(t *testing.T) {
	eachDriver(t, func(f *fixture) {
		f.write(filepath.Join(f.spec.Dirs.Local, "plain"), "#!/bin/sh\n")
		task := f.prepare(forever)
		_, err := task.Exec(f.Context(), drivers.ExecSpec{Command: []string{"true"}})
		must.ErrorIs(f, err, drivers.ErrNotRunning)
		must.NoError(f, task.Launch(f.Context(), 0))
		for want, command := range map[string][]string{
			"no-such-program": {"no-such-program"}, "plain": {f.localDir() + "/plain"}, "no command": nil, "NUL": {"echo", "\x00"},
		} {
			for _, tty := range []bool{false, true} {
				code, err := task.Exec(f.Context(), drivers.ExecSpec{Command: command, TTY: tty})
				if f.name == "podman" && err == nil { // it tells of this as a shell would
					must.NotEq(f, 0, code)
					continue
				}
				must.ErrorContains(f, err, want)
				must.Eq(f, errs.Invalid, errs.ClassOf(err))
			}
		}
	})
}

func TestExecLeavesNothingOpenInTheSupervisor(t *testing.T) {
	eachOf(t, func(f *fixture) {
		task := f.start(forever)
		files := func() int {
			entries, err := os.ReadDir("/proc/" + strconv.Itoa(f.supervisors(supervisor.RoleProcess)[0]) + "/fd")
			must.NoError(f, err)
			return len(entries)
		}
		before := files()
		var sessions []*session
		for i := range 20 {
			sessions = append(sessions, f.open(task, i%2 == 0, shell("exit "+strconv.Itoa(i))))
		}
		for i, s := range sessions {
			code, err := s.end()
			must.NoError(f, err)
			must.Eq(f, i, code)
		}
		f.await(func() bool { return files() <= before })
	}, "raw_exec", "exec")
}
