package supervisor

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/internal/testenv"
)

// startForking runs a process that never stops starting others, until the test ends.
func startForking(t *testing.T) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "while :; do sleep 0.001; done")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	must.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	return cmd
}

func checkFreezer(t *testing.T, freezer Freezer) {
	for range 20 {
		must.False(t, freezer.Frozen())
		must.NoError(t, freeze(t.Context(), freezer))
		must.True(t, freezer.Frozen())
		must.NoError(t, freezer.Thaw())
		must.Wait(t, wait.InitialSuccess(wait.BoolFunc(func() bool { return !freezer.Frozen() }), wait.Gap(time.Millisecond)))
	}
}

func TestSignalsFreezeAllDescendantsAndWakeNoneThatWasStopped(t *testing.T) {
	stopped := exec.Command("sh", "-c", "kill -STOP $$")
	must.NoError(t, stopped.Start())
	t.Cleanup(func() { _, _ = stopped.Process.Kill(), stopped.Wait() })
	must.Wait(t, wait.InitialSuccess(wait.BoolFunc(func() bool { return !runs(stopped.Process.Pid) }), wait.Gap(time.Millisecond)))
	startForking(t)
	checkFreezer(t, &signalFreezer{})
	state, _ := readStat(stopped.Process.Pid, "stat")
	must.Eq(t, "T", state)
}

// A machine with version 1 usually has version 2 as well, with no controllers but the freezer.
func TestEachCgroupVersionFreezesAndKillsAsRoot(t *testing.T) {
	testenv.RequireRoot(t)
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "cgroup2" && m.VFSOptions != "rw,freezer", false
	})
	must.NoError(t, err)
	if len(mounts) == 0 {
		testenv.Skip(t, "needs a cgroup freezer")
	}
	for _, mount := range mounts {
		t.Run(mount.FSType, func(t *testing.T) {
			dir, err := os.MkdirTemp(mount.Mountpoint, "pannier-test-")
			must.NoError(t, err)
			t.Cleanup(func() {
				must.Wait(t, wait.InitialSuccess(wait.ErrorFunc(func() error { return os.Remove(dir) }), wait.Gap(time.Millisecond)))
			})
			cmd, stateDir := startForking(t), t.TempDir()
			t.Cleanup(func() { ThawPaused(stateDir) })
			must.NoError(t, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(cmd.Process.Pid)), 0))
			must.NoError(t, os.WriteFile(filepath.Join(stateDir, FreezerFile), []byte(dir), 0o600))
			freezer, err := OpenCgroupFreezer(dir)
			must.NoError(t, err)
			KillPaused(stateDir) // it is not paused
			checkFreezer(t, freezer)
			must.NoError(t, freeze(t.Context(), freezer))
			KillPaused(stateDir)
			must.ErrorContains(t, cmd.Wait(), "killed")
		})
	}
}
