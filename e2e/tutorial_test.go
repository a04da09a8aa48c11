//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/sandbox"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestTutorialRunsAsWritten(t *testing.T) {
	t.Parallel()
	testenv.RequireRoot(t)
	testenv.RequirePostgreSQL(t)
	testenv.RequireProgram(t, "restic")
	followTutorial(t, "tutorial.md", nil)
}

func TestTheTourRunsAsWrittenWithNoRoot(t *testing.T) {
	t.Parallel()
	var user *syscall.Credential
	if testenv.IsRoot() {
		const nobody = 65534
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	followTutorial(t, "volume-tour.md", user)
}

// followTutorial runs each sh block of the page, and compares what it prints with the text block after it.
func followTutorial(t *testing.T, name string, user *syscall.Credential) {
	testenv.RequireMounts(t)
	page, err := os.ReadFile("../docs/" + name)
	must.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?").FindAllStringSubmatch(string(page), -1)
	must.Greater(t, 10, len(blocks))

	enterOwnNetwork(t)
	work, temp := openDir(t), openDir(t)
	shell := func(script string) *exec.Cmd {
		cmd := exec.Command("sh", "-e", "-c", script)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		cmd.Dir, cmd.Env = work, []string{
			"PATH=" + filepath.Dir(harness.Binary()) + ":" + os.Getenv("PATH"),
			"TMPDIR=" + temp, "DOCKER_HOST=unix://" + filepath.Join(temp, "no-daemon"),
		}
		return cmd
	}

	var log bytes.Buffer
	agent := shell("exec " + strings.TrimPrefix(blocks[0][1], "sudo "))
	agent.Stdout, agent.Stderr = &log, &log
	must.NoError(t, agent.Start())
	defer func() {
		must.NoError(t, agent.Process.Signal(syscall.SIGINT))
		must.NoError(t, agent.Wait(), must.Sprint(&log))
		left, err := os.ReadDir(temp)
		must.NoError(t, err)
		must.SliceEmpty(t, left)
	}()

	onlyLooks := regexp.MustCompile(`^pannier (\w+ (status|logs|explain)|alloc exec .*"SELECT).*\n$`)
	for _, block := range blocks[1:] {
		script, shown := block[1], block[2]
		try := func() error {
			output, err := shell(script).CombinedOutput()
			if (err != nil) != strings.HasPrefix(shown, "Error:") {
				return fmt.Errorf("%s%s(exit: %w)", script, output, err)
			}
			return printsLike(string(output), shown)
		}
		// A reader types more slowly than the cluster works.
		if onlyLooks.MatchString(script) {
			must.NoError(t, cluster.Await(t.Context(), script, try))
		} else {
			must.NoError(t, try())
		}
	}
}

// openDir makes a folder that any user may write in.
func openDir(t *testing.T) string {
	dir, err := sandbox.TempDir()
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, sandbox.RemoveAll(dir)) })
	must.NoError(t, os.Chmod(dir, 0o777))
	return dir
}

// enterOwnNetwork frees the default ports for the processes that this goroutine
// starts. Its thread stays locked, and so ends with it.
func enterOwnNetwork(t *testing.T) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		testenv.Skip(t, "needs a network namespace: %v", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must.NoError(t, err)
	loopback, err := unix.NewIfreq("lo")
	must.NoError(t, err)
	loopback.SetUint16(unix.IFF_UP)
	must.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback))
	must.NoError(t, unix.Close(socket))
}

// varying matches IDs, times of day and durations.
var varying = regexp.MustCompile(`\b[0-9a-f]{8,}\b|\d\d:\d\d:[\d.]+|\b(\d[\d.]*(ms|µs|s|m))+`)

// printsLike wants the shown lines in their order, among any others. "..." stands for the rest of a line.
func printsLike(output, shown string) error {
	plain := func(line string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(line, "#")), " ")
	}
	rest := slices.Collect(strings.Lines(output))
	for line := range strings.Lines(shown) {
		want, cut := strings.CutSuffix(plain(line), "...")
		if want == "" {
			continue
		}
		at := slices.IndexFunc(rest, func(got string) bool { return plain(got) == want || cut && strings.HasPrefix(plain(got), want) })
		if at < 0 {
			return fmt.Errorf("the line %q is not in:\n%s", line, output)
		}
		rest = rest[at+1:]
	}
	return nil
}
