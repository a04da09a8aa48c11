package builtin

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/driverconfig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// forever says that it is ready, and then only reacts to signals.
const forever = "echo ready; while :; do sleep 60 & wait; done"

// fixture is one task whose command is a shell script.
type fixture struct {
	testing.TB
	name   string
	dir    string
	agent  drivers.Config
	config map[string]any
	spec   drivers.TaskSpec
}

func eachDriver(t *testing.T, test func(*fixture)) {
	eachOf(t, test, "raw_exec", "exec", "docker", "podman")
}

func eachIsolatingDriver(t *testing.T, test func(*fixture)) {
	eachOf(t, test, "exec", "docker", "podman")
}

func eachOf(t *testing.T, test func(*fixture), names ...string) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, name))
		})
	}
}

func newFixture(t testing.TB, name string) *fixture {
	f := &fixture{TB: t, name: name, dir: t.TempDir(), agent: drivers.Config{RawExec: true}, config: map[string]any{}}
	f.spec = drivers.TaskSpec{
		AllocID: supervisorName(f.dir), Name: "task",
		// Longer than a socket's path can be.
		StateDir: filepath.Join(f.dir, strings.Repeat("state", 30)),
		Dirs: drivers.Dirs{
			Task: f.mkdir("task", 0o755), Local: f.mkdir("task/local", 0o777),
			Secrets: f.mkdir("task/secrets", 0o777), Alloc: f.mkdir("alloc", 0o777),
		},
		Logs:        drivers.Logs{Dir: f.mkdir("alloc/logs", 0o755)},
		Env:         map[string]string{"PATH": "/usr/bin:/bin", "MARK": f.dir},
		KillSignal:  "SIGTERM",
		KillTimeout: time.Minute,
	}
	if f.inContainer() {
		f.useDocker()
	}
	if state := f.driver().Fingerprint(t.Context()); !state.Healthy {
		testenv.Skip(t, "%s", state.Description) // TestWithoutRoot covers exec for an ordinary user
	}
	return f
}

func (f *fixture) inContainer() bool { return driverconfig.RunsContainers(f.name) }

func supervisorName(dir string) string { return strings.ReplaceAll(dir, "/", "-") }

// driver makes it anew each time, as a restarted agent would.
func (f *fixture) driver() drivers.Driver { return New(f.agent)[f.name] }

// localDir is the task's local folder, as the task sees it.
func (f *fixture) localDir() string {
	if f.name == "raw_exec" {
		return f.spec.Dirs.Local
	}
	return "/local"
}

func (f *fixture) mkdir(name string, mode os.FileMode) string {
	path := filepath.Join(f.dir, name)
	must.NoError(f, os.MkdirAll(path, mode))
	must.NoError(f, os.Chmod(path, mode))
	return path
}

func (f *fixture) write(path, content string) {
	must.NoError(f, os.WriteFile(path, []byte(content), 0o644))
}

// mountTmpfs returns a new file system, which propagates to its binds.
func (f *fixture) mountTmpfs(name string) string {
	path := f.mkdir(name, 0o777)
	if err := unix.Mount("volume", path, "tmpfs", 0, "mode=777"); err != nil {
		testenv.Skip(f, "needs to mount: %v", err)
	}
	f.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) })
	must.NoError(f, unix.Mount("", path, "", unix.MS_SHARED, ""))
	return path
}

func (f *fixture) tryPrepare(script string) (drivers.Task, error) {
	if script != "" {
		f.config["command"], f.config["args"] = "sh", []string{"-c", script}
	}
	var err error
	config := maps.Clone(f.config)
	if dir, given := config["work_dir"]; given && f.name == "podman" {
		config["working_dir"] = dir
		delete(config, "work_dir")
	}
	f.spec.Config, err = json.Marshal(config)
	must.NoError(f, err)
	task, err := f.driver().Prepare(f.Context(), &f.spec)
	if err == nil {
		f.Cleanup(func() { must.NoError(f, task.Destroy(context.Background())) })
	}
	return task, err
}

func (f *fixture) prepare(script string) drivers.Task {
	task, err := f.tryPrepare(script)
	must.NoError(f, err)
	return task
}

// start returns when the script has said "ready".
func (f *fixture) start(script string) drivers.Task {
	task := f.prepare(script)
	must.NoError(f, task.Launch(f.Context(), 0))
	f.awaitOutput("ready\n")
	return task
}

// run returns the output of a script that must succeed.
func (f *fixture) run(script string) string {
	task := f.prepare(script)
	must.NoError(f, task.Launch(f.Context(), 0))
	must.True(f, f.wait(task).Successful(), must.Sprint(f.output(logs.Stderr)))
	return f.output(logs.Stdout)
}

func (f *fixture) wait(task drivers.Task) drivers.Exit {
	ctx, cancel := context.WithTimeout(f.Context(), 30*time.Second)
	defer cancel()
	exit, err := task.Wait(ctx)
	must.NoError(f, err)
	return exit
}

func (f *fixture) adopt() drivers.Task {
	task, err := f.driver().Adopt(f.Context(), f.spec.StateDir)
	must.NoError(f, err)
	return task
}

func (f *fixture) output(stream logs.Stream) string {
	var all []byte
	must.NoError(f, logs.Read(f.Context(), logs.Query{Dir: f.spec.Logs.Dir, Task: "task", Stream: stream}, func(c logs.Chunk) error {
		all = append(all, c.Data...)
		return nil
	}))
	return string(all)
}

func (f *fixture) await(condition func() bool) {
	f.Helper()
	must.Wait(f, wait.InitialSuccess(wait.BoolFunc(condition), wait.Timeout(30*time.Second), wait.Gap(5*time.Millisecond)))
}

func (f *fixture) awaitOutput(text string) {
	f.Helper()
	f.await(func() bool { return strings.Contains(f.output(logs.Stdout), text) })
}

// taskProcesses knows them by a variable that only this task has.
func (f *fixture) taskProcesses() []int { return processesWith("environ", "MARK="+f.dir) }

// supervisors returns this task's supervisor processes that have one of the roles.
func (f *fixture) supervisors(roles ...supervisor.Role) (pids []int) {
	for _, role := range roles {
		pids = append(pids, processesWith("cmdline", supervisor.Program, string(role), f.spec.AllocID+"/task")...)
	}
	return pids
}

// killSupervisors freezes them all first, so that none can tidy up after another.
func (f *fixture) killSupervisors(roles ...supervisor.Role) {
	pids := f.supervisors(roles...)
	must.SliceNotEmpty(f, pids)
	for _, signal := range []unix.Signal{unix.SIGSTOP, unix.SIGKILL} {
		for _, pid := range pids {
			must.NoError(f, unix.Kill(pid, signal))
		}
	}
}

func processesWith(file string, words ...string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/" + file)
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		have := strings.Split(string(content), "\x00")
		if !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(have, word) }) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}
