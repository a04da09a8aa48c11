//go:build linux

package local

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

// eachStorage runs a test on an empty volume of each kind and file system.
func eachStorage(t *testing.T, test func(t *testing.T, r rig, id string)) {
	for _, name := range []string{"directory", "ext4", "xfs"} {
		t.Run(name, func(t *testing.T) {
			testenv.RequireMounts(t)
			config := Config{NodeID: "a", Kind: KindDirectory}
			if name != "directory" {
				testenv.RequireLoopDevices(t)
				testenv.RequireProgram(t, "mkfs."+name)
				config.Kind = KindImage
			}
			r := newRig(t, config)
			test(t, r, r.make(request("db", 16*mib, mountAs(writer, name))))
		})
	}
}

func TestDataFollowsTheVolumeToAnotherNode(t *testing.T) {
	eachStorage(t, func(t *testing.T, a rig, id string) {
		target := a.mount(id, plain)
		must.DirMode(t, target, os.ModeDir|openToAll)
		write(t, target, "rows", "one")
		a.neighbour(Config{NodeID: "a"}).unmountAt(a.paths, id, target)
		a.detach(id)
		mustRead(t, a.neighbour(Config{NodeID: "b"}).mount(id, plain), "rows", "one")
	})
}

// unmountAt cleans up after an earlier plugin process.
func (r rig) unmountAt(paths, id, target string) {
	r.paths = paths
	r.unmount(id, target)
}

func TestALateUnmountSparesTheNodeThatTookOver(t *testing.T) {
	eachStorage(t, func(t *testing.T, a rig, id string) {
		stale := a.mount(id, plain)
		write(t, stale, "rows", "one")
		a.detach(id)
		target := a.neighbour(Config{NodeID: "b"}).mount(id, plain)
		a.unmount(id, stale)
		mustRead(t, target, "rows", "one")
	})
}

func TestReadOnlyAndFlagsApplyToOneTarget(t *testing.T) {
	eachStorage(t, func(t *testing.T, r rig, id string) {
		writable := r.mount(id, plain)
		guarded, err := r.publish(id, "guarded", mountAs(writer, "", "noexec,noatime"), true)
		must.NoError(t, err)
		write(t, writable, "rows", "one")
		mustRead(t, guarded, "rows", "one")
		must.ErrorIs(t, os.WriteFile(filepath.Join(guarded, "rows"), nil, 0o600), syscall.EROFS)
		var fs unix.Statfs_t
		must.NoError(t, unix.Statfs(guarded, &fs))
		must.NonZero(t, fs.Flags&unix.ST_NOEXEC)
		_, err = r.publish(id, "guarded", plain, false)
		mustCode(t, codes.AlreadyExists, err)
	})
}

func TestNothingIsPublishedFromABareStagingFolder(t *testing.T) {
	eachStorage(t, func(t *testing.T, r rig, id string) {
		must.NoError(t, r.attachHere(id, plain))
		must.NoError(t, os.Mkdir(r.staging(id), 0o700))
		_, err := r.publish(id, "target", plain, false)
		mustCode(t, codes.FailedPrecondition, err)
	})
}

func TestSnapshotsAndClonesOfAMountedVolume(t *testing.T) {
	eachStorage(t, func(t *testing.T, r rig, id string) {
		target := r.mount(id, plain)
		write(t, target, "rows", "at the snapshot")
		must.NoError(t, os.Symlink("/etc/passwd", filepath.Join(target, "link")))
		must.NoError(t, os.Link(filepath.Join(target, "rows"), filepath.Join(target, "twin")))
		taken, err := r.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "nightly", SourceVolumeId: id})
		must.NoError(t, err)
		write(t, target, "rows", "at the clone")

		for want, from := range map[string]source{
			"at the snapshot": {Snapshot: taken.GetSnapshot().GetSnapshotId()},
			"at the clone":    {Volume: id},
		} {
			req := request(want, 400*mib, plain)
			req.VolumeContentSource = (&volume{Source: from}).describe().GetContentSource()
			copyID := r.make(req)
			copied := r.mount(copyID, plain)
			mustRead(t, copied, "rows", want)
			must.FileMode(t, filepath.Join(copied, "rows"), 0o640)
			must.Greater(t, 320*mib, r.totalBytes(copyID, copied))
			link, err := os.Readlink(filepath.Join(copied, "link"))
			must.NoError(t, err)
			must.Eq(t, "/etc/passwd", link)
			write(t, copied, "twin", "changed")
			mustRead(t, copied, "rows", "changed")
		}
		mustRead(t, target, "rows", "at the clone")
	})
}

func TestAnImageHasALimitThatGrows(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 8*mib, mountAs(writer, "ext4")))
	target := r.mount(id, plain)
	fill := func() error { return os.WriteFile(filepath.Join(target, "rows"), make([]byte, 9*mib), 0o600) }
	must.ErrorIs(t, fill(), syscall.ENOSPC)

	if err := r.expand(id, target, 32*mib); !canGrowMountedExt4() {
		mustCode(t, codes.FailedPrecondition, err)
		r.unmount(id, target)
		mustHaveNoLoops(t, r.volumes.data(id))
		r.mount(id, plain)
	} else {
		must.NoError(t, err)
	}
	must.NoError(t, fill())
}

func TestXFSGrowsWhileMounted(t *testing.T) {
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs")
	r := newRig(t, Config{})
	id := r.make(request("db", mib, mountAs(writer, "xfs")))
	target := r.mount(id, plain)
	before := r.totalBytes(id, target)
	must.NoError(t, r.expand(id, target, 600*mib))
	must.Greater(t, before+250*mib, r.totalBytes(id, target))
}

func TestABlockDeviceIsWrittenGrownAndReleased(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", mib, block))
	target := r.mount(id, block)
	must.NoError(t, os.WriteFile(target, []byte("raw"), 0))
	guarded, err := r.publish(id, "guarded", block, true)
	must.NoError(t, err)
	must.Error(t, os.WriteFile(guarded, []byte("bad"), 0))
	must.NoError(t, r.expand(id, target, 2*mib))
	must.Eq(t, 2*mib, r.totalBytes(id, guarded))

	r.unmount(id, target, guarded)
	mustHaveNoLoops(t, r.volumes.data(id))
	image, err := os.ReadFile(r.volumes.data(id))
	must.NoError(t, err)
	must.Eq(t, "raw", string(image[:3]))
}

func TestAnImageHeldByAnotherMachineIsNotMounted(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", mib, plain))
	elsewhere, err := os.Open(r.volumes.data(id))
	must.NoError(t, err)
	defer elsewhere.Close()
	must.NoError(t, unix.Flock(int(elsewhere.Fd()), unix.LOCK_EX))
	must.NoError(t, r.attachHere(id, plain))
	must.ErrorContains(t, r.stage(id, plain), "another machine")
}

func TestARestartThawsWhatADeadPluginFroze(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 8*mib, plain))
	root, err := os.Open(r.mount(id, plain))
	must.NoError(t, err)
	defer root.Close()
	write(t, r.volumes.folder(id), frozenMark, "")
	must.NoError(t, unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0))
	r.neighbour(Config{})
	must.ErrorIs(t, unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0), syscall.EINVAL)
}

func mustHaveNoLoops(t testing.TB, image string) {
	t.Helper()
	must.Wait(t, wait.InitialSuccess(wait.Timeout(30*time.Second), wait.Gap(10*time.Millisecond), wait.ErrorFunc(func() error {
		return eachLoop(image, func(device *loop) error { return refuse("%s is left", device.Name()) })
	})))
}
