//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"
	"golang.org/x/term"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// echoScript shows its input, its task's environment, both outputs and its exit code.
var echoScript = []string{"/bin/sh", "-c", `cat; printf %s "$WHO" >&2; exit 7`}

func (c caller) sdkExec(allocID string, tty bool, stdin string, sizes chan nomad.TerminalSize, command ...string) (outcome, error) {
	var stdout, stderr bytes.Buffer
	client, alloc := c.sdkAlloc(allocID)
	code, err := client.Allocations().Exec(c.t.Context(), alloc, "task", tty, command, strings.NewReader(stdin), &stdout, &stderr, sizes, nil)
	return outcome{stdout.String(), stderr.String(), code}, err
}

func (c caller) mustExec(job, allocID string) {
	c.t.Helper()
	want := outcome{"input\x00\xff\n", job, 7}
	must.Eq(c.t, want, c.cli(strings.NewReader(want.Stdout), append([]string{"alloc", "exec", allocID[:8]}, echoScript...)...))
	must.Eq(c.t, want, value(c.sdkExec(allocID, false, want.Stdout, nil, echoScript...))(c.t))
}

// screen is a terminal in which the CLI runs.
type screen struct {
	t             *testing.T
	cmd           *exec.Cmd
	master, slave *os.File
	cooked        *term.State

	mu    sync.Mutex
	shown []byte
}

func (c caller) onTerminal(args ...string) *screen {
	master, slave, err := pty.Open()
	must.NoError(c.t, err)
	s := &screen{t: c.t, cmd: c.command(args...), master: master, slave: slave, cooked: value(term.GetState(int(slave.Fd())))(c.t)}
	must.NoError(c.t, pty.Setsize(master, &pty.Winsize{Rows: 31, Cols: 97}))
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = slave, slave, slave
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must.NoError(c.t, s.cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() { _, _ = io.Copy(s, master) })
	c.t.Cleanup(func() { _ = s.cmd.Wait(); _ = slave.Close(); reading.Wait(); _ = master.Close() })
	return s
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown = append(s.shown, text...)
	return len(text), nil
}

func (s *screen) press(keys string) { value(s.master.WriteString(keys))(s.t) }

func (s *screen) await(text string) {
	s.t.Helper()
	must.NoError(s.t, cluster.Await(s.t.Context(), text, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, rest, found := bytes.Cut(s.shown, []byte(text)); found {
			s.shown = rest
			return nil
		}
		return fmt.Errorf("the screen shows %q", s.shown)
	}))
}

func (s *screen) mustEndWith(code int) {
	s.t.Helper()
	_ = s.cmd.Wait()
	must.Eq(s.t, code, s.cmd.ProcessState.ExitCode())
	must.True(s.t, *s.cooked == *value(term.GetState(int(s.slave.Fd())))(s.t), must.Sprint("the terminal is as it was"))
}

func (c caller) mustExecOnATerminal(job, prelude string) {
	s := c.onTerminal("alloc", "exec", "-job", job, "/bin/sh", "-c", prelude+
		`trap 'stty size' WINCH; trap 'exit 9' INT; stty size; read line; echo "read $line"; while :; do sleep 0.05; done`)
	s.await("31 97")
	s.press("~~typed\r")
	s.await("read ~typed")
	must.NoError(c.t, pty.Setsize(s.master, &pty.Winsize{Rows: 40, Cols: 120}))
	s.await("40 120")
	s.press("\x03")
	s.mustEndWith(9)
}

func awaitProcesses(w *harness.World, count int, words ...string) {
	w.Until(fmt.Sprint(count, " processes ", words), func() bool { return len(w.A.Processes(words...)) == count })
}

// zeros is input without end.
type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestExec(t *testing.T) {
	t.Parallel()
	w := startWithShells(t)
	w.Create(harness.Spec("db"))
	allocs := map[string]string{
		"isolated": runOne(w, sleeper("isolated", "exec").Mount("data", "db", harness.SingleWriter)),
		"exposed":  runOne(w, sleeper("exposed", "raw_exec")),
	}
	ways, everywhere, inTasks := everyWayIn(w), grant(t, w, "alloc-exec", "alloc-node-exec"), grant(t, w, "alloc-exec")
	user := func(t *testing.T) caller { return caller{t, w, w.B, everywhere.SecretID} }

	for way, agent := range ways {
		t.Run("through the "+way, func(t *testing.T) {
			for job, id := range allocs {
				caller{t, w, agent, everywhere.SecretID}.mustExec(job, id)
			}
			// With the right to read nodes, Nomad's client goes to the task's own.
			caller{t, w, agent, w.Access.Token}.mustExec("isolated", allocs["isolated"])
		})
	}
	t.Run("on a terminal", func(t *testing.T) {
		for job := range allocs {
			user(t).mustExecOnATerminal(job, "")
		}
		sizes := make(chan nomad.TerminalSize, 1)
		sizes <- nomad.TerminalSize{Height: 12, Width: 34}
		got := value(user(t).sdkExec(allocs["isolated"], true, "", sizes, "/bin/sh", "-c", `until [ "$(stty size)" = "12 34" ]; do sleep 0.05; done; echo sized >&2`))(t)
		must.StrContains(t, got.Stdout, "sized\r\n")
	})
	t.Run("large input and output", func(t *testing.T) {
		data := make([]byte, 8<<20)
		value(rand.NewChaCha8([32]byte{}).Read(data))(t)
		got := user(t).cli(bytes.NewReader(data), "alloc", "exec", "-job", "isolated", "cat")
		must.Eq(t, 0, got.Code, must.Sprint(got.Stderr))
		must.True(t, got.Stdout == string(data))
		must.Eq(t, outcome{}, user(t).cli(zeros{}, "alloc", "exec", "-job", "-i=false", "isolated", "cat"))
		must.Eq(t, outcome{Stdout: "3\n"}, user(t).cli(zeros{}, "alloc", "exec", "-job", "isolated", "sh", "-c", "head -c 3 | wc -c"))
	})
	t.Run("the escape sequence and a lost caller end the command", func(t *testing.T) {
		s := user(t).onTerminal("alloc", "exec", "-e", "%", "-job", "isolated", "sleep", "1234")
		awaitProcesses(w, 1, "sleep", "1234")
		s.press("%.")
		s.mustEndWith(1)
		awaitProcesses(w, 0, "sleep", "1234")

		cmd := user(t).command("alloc", "exec", "-job", "exposed", "sleep", "2345")
		must.NoError(t, cmd.Start())
		awaitProcesses(w, 1, "sleep", "2345")
		must.NoError(t, cmd.Process.Kill())
		must.Error(t, cmd.Wait())
		awaitProcesses(w, 0, "sleep", "2345")
	})
	t.Run("refusals", func(t *testing.T) {
		reader := grant(t, w, "read-fs", "alloc-node-exec")
		for _, agent := range []*cluster.Host{ways["follower"], w.B} {
			for _, refused := range []struct{ token, job, needs string }{{reader.SecretID, "isolated", "alloc-exec"}, {inTasks.SecretID, "exposed", "alloc-node-exec"}} {
				c := caller{t, w, agent, refused.token}
				c.mustFail("needs "+refused.needs, "alloc", "exec", "-job", refused.job, "echo", "ran")
				_, err := c.sdkExec(allocs[refused.job], false, "", nil, "echo", "ran")
				must.Eq(t, 403, sdkStatus(err))
			}
			caller{t, w, agent, inTasks.SecretID}.mustExec("isolated", allocs["isolated"])
		}
		user(t).mustFail("no-such-program", "alloc", "exec", "-job", "isolated", "no-such-program")
		_, err := user(t).sdkExec(allocs["isolated"], false, "", nil, "no-such-program")
		must.ErrorContains(t, err, "no-such-program")
	})
	t.Run("a deleted token ends its command", func(t *testing.T) {
		cmd := caller{t, w, w.B, inTasks.SecretID}.command("alloc", "exec", "-job", "isolated", "sleep", "3456")
		must.NoError(t, cmd.Start())
		awaitProcesses(w, 1, "sleep", "3456")
		w.CLI("acl", "token", "delete", inTasks.AccessorID)
		must.Error(t, cmd.Wait())
		awaitProcesses(w, 0, "sleep", "3456")
	})
	t.Run("a command whose output nobody reads does not keep a volume", func(t *testing.T) {
		cmd := user(t).command("alloc", "exec", "-job", "isolated", "sh", "-c", "cd /data && exec yes unread")
		output := value(cmd.StdoutPipe())(t)
		must.NoError(t, cmd.Start())
		value(output.Read(make([]byte, 1)))(t)
		w.StopJob("isolated")
		w.AwaitFree("db")
		value(io.Copy(io.Discard, output))(t)
		must.Error(t, cmd.Wait())
		user(t).mustFail("not running", "alloc", "exec", allocs["isolated"], "true")
	})
}

func TestExecAndFilesInAContainer(t *testing.T) {
	t.Parallel()
	w := startDocker(t)
	job := inContainer(sleeper("container", "docker"), "/bin/sleep")
	var programs []string
	for _, folder := range []string{"/bin", "/usr", "/lib", "/lib64"} {
		if _, err := os.Stat(folder); err == nil {
			programs = append(programs, folder+":"+folder+":ro")
		}
	}
	job.Task.Config["volumes"] = programs
	id, user := runOne(w, job), caller{t, w, w.Server(), ""}
	user.mustExec("container", id)
	// Before version 23, Docker sizes a terminal only once the command has started.
	user.mustExecOnATerminal("container", `while [ "$(stty size)" = "0 0" ]; do sleep 0.05; done; `)

	must.Eq(t, outcome{}, user.cli(nil, "alloc", "exec", id, "sh", "-c", "echo plain > /local/file; echo hidden > /secrets/file"))
	must.Eq(t, outcome{Stdout: "plain\n"}, user.cli(nil, "alloc", "fs", id, "task/local/file"))
	user.mustFail("never shown", "alloc", "fs", id, "task/secrets/file")
}
