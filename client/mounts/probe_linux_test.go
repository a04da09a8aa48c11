package mounts

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
)

func TestAMountThatHangsHasOneProbeAndHoldsUpNoOther(t *testing.T) {
	var hung atomic.Int32
	answer := make(chan error)
	p := newProber(func(path string, _ *mountinfo.Info) error {
		if path == "/hangs" {
			hung.Add(1)
			return <-answer
		}
		return nil
	})
	table := policy.MountTable{{ID: 1, Mountpoint: "/hangs"}, {ID: 2, Mountpoint: "/works"}}
	for range 100 {
		answers := p.Probe(t.Context(), table, "/hangs", "/works")
		must.ErrorIs(t, answers[0], policy.ErrNoAnswer)
		must.NoError(t, answers[1])
	}
	late := p.open[probeKey{"/hangs", 1}]
	answer <- unix.ESTALE
	<-late.done
	must.ErrorIs(t, p.Probe(t.Context(), table, "/hangs")[0], unix.ESTALE)
	must.Eq(t, 1, hung.Load())
}

func (n *node) run(name string, args ...string) string {
	n.Helper()
	testenv.RequireProgram(n, name)
	out, err := exec.Command(name, args...).CombinedOutput()
	must.NoError(n, err, must.Sprint(string(out)))
	return strings.TrimSpace(string(out))
}

// useImage returns a task on a new file system.
func (n *node) useImage(fsType string) (user, string) {
	testenv.RequireLoopDevices(n)
	image := filepath.Join(n.dir, "image")
	n.run("truncate", "-s", map[string]string{"ext4": "8M", "xfs": "300M"}[fsType], image)
	n.run("mkfs."+fsType, "-q", image)
	n.run("mount", "-o", "loop", image, n.plugin.source)
	n.Cleanup(func() { _ = unix.Unmount(n.dir, unix.MNT_DETACH) })
	return n.use("one")
}

func (n *node) ioctl(path string, request uint, value int) {
	root, err := os.Open(path)
	must.NoError(n, err)
	defer root.Close()
	must.NoError(n, unix.IoctlSetPointerInt(int(root.Fd()), request, value))
}

const ioctlShutDown, ioctlFreeze = 0x8004587d, 0xc0045877

func TestAFileSystemIsDeadWhenShutDownButNotWhenFullOrFrozen(t *testing.T) {
	for _, fsType := range []string{"ext4", "xfs"} {
		t.Run(fsType, func(t *testing.T) {
			n := newNode(t)
			one, path := n.useImage(fsType)
			filler, err := os.Create(filepath.Join(path, "filler"))
			must.NoError(t, err)
			for at := int64(0); err == nil; at += 1 << 18 {
				err = unix.Fallocate(int(filler.Fd()), 0, at, 1<<18)
			}
			must.ErrorIs(t, err, unix.ENOSPC)
			must.NoError(t, filler.Close())
			must.Eq(t, "", one.task.Loss(t.Context()))

			n.ioctl(path, ioctlFreeze, 0)
			loss := one.task.Loss(t.Context())
			n.ioctl(path, ioctlThaw, 0)
			must.Eq(t, "", loss)

			n.ioctl(path, ioctlShutDown, 1)
			must.StrContains(t, one.task.Loss(t.Context()), "has shut down")
			must.Eq(t, "", n.release(one))
		})
	}
}

// useTmpfs returns a task on a file system that is mounted with the flags.
func (n *node) useTmpfs(flags uintptr) user {
	must.NoError(n, unix.Mount("db", n.plugin.source, "tmpfs", flags, ""))
	one, _ := n.use("one")
	return one
}

func TestAFileSystemIsDeadWhenItTurnsReadOnly(t *testing.T) {
	n := newNode(t)
	one := n.useTmpfs(0)
	must.NoError(t, unix.Mount("", n.plugin.source, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	must.StrContains(t, one.task.Loss(t.Context()), "has turned read-only")
}

func TestAFileSystemThatWasReadOnlyFromTheStartIsNotDead(t *testing.T) {
	must.Eq(t, "", newNode(t).useTmpfs(unix.MS_RDONLY).task.Loss(t.Context()))
}

func TestABlockVolumeIsDeadWithoutItsDevice(t *testing.T) {
	testenv.RequireLoopDevices(t)
	n := newNode(t)
	image := filepath.Join(n.dir, "image")
	n.run("truncate", "-s", "1M", image)
	n.mode, n.plugin.source = structs.BlockDevice, n.run("losetup", "--find", "--show", image)
	one, path := n.use("one")
	loss := one.task.Loss(t.Context())
	// Unlike a detach, this cannot free the device for another test.
	n.run("truncate", "-s", "0", image)
	n.run("losetup", "--set-capacity", path)
	gone := one.task.Loss(t.Context())
	n.run("losetup", "--detach", n.plugin.source)
	must.Eq(t, "", loss)
	must.StrContains(t, gone, "its device is gone")
}

func TestFUSEIsSilentWhileItsProcessStallsAndDeadOnceThatIsGone(t *testing.T) {
	testenv.RequireMounts(t)
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip("no FUSE:", err)
	}
	path := t.TempDir()
	must.NoError(t, unix.Mount("stalled", path, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device)))
	table, err := kernel{}.Table()
	must.NoError(t, err)
	p := newProber(ask)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	stalled := p.Probe(impatient, table, path)[0]
	presence, err := look(path)

	must.NoError(t, unix.Close(device))
	for _, open := range p.open {
		<-open.done
	}
	gone := newProber(ask).Probe(t.Context(), table, path)[0]
	must.NoError(t, unix.Unmount(path, 0))
	must.NoError(t, err)
	must.Eq(t, Live, presence)
	must.ErrorIs(t, stalled, policy.ErrNoAnswer)
	must.ErrorIs(t, gone, unix.ENOTCONN)
}
