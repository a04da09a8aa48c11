//go:build linux

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

func mustRun(t *testing.T, program string, args ...string) {
	t.Helper()
	must.NoError(t, run(testenv.RequireProgram(t, program), args...))
}

// release unmounts a volume and waits for its device to go.
func (r rig) release(id, target string) {
	r.unmount(id, target)
	mustHaveNoLoops(r.t, r.volumes.data(id))
}

func (r rig) ailments(id, target string) (reasons []string) {
	reply, err := r.NodeGetVolumeHealth(r.t.Context(), &csi.NodeGetVolumeHealthRequest{VolumeId: id, VolumePublishPath: target})
	must.NoError(r.t, err)
	for _, entry := range reply.GetVolumeHealth().GetHealthStatuses() {
		reasons = append(reasons, entry.GetReason())
	}
	return reasons
}

func (r rig) bytesOnDisk(id string) int64 {
	var image unix.Stat_t
	must.NoError(r.t, unix.Stat(r.volumes.data(id), &image))
	return image.Blocks * sectorBytes
}

func (r rig) preallocate(id string, on bool) {
	_, err := r.ControllerModifyVolume(r.t.Context(), &csi.ControllerModifyVolumeRequest{
		VolumeId: id, MutableParameters: map[string]string{"preallocate": fmt.Sprint(on)},
	})
	must.NoError(r.t, err)
}

func TestANewVolumeIsEmptyEvenAfterItHasGrown(t *testing.T) {
	eachStorage(t, func(t *testing.T, r rig, id string) {
		target := r.mount(id, plain)
		mustBeEmpty(t, target)
		r.release(id, target)
		must.NoError(t, r.expand(id, "", 400*mib))
		mustBeEmpty(t, r.mount(id, plain))
	})
}

func TestInitdbTakesTheRootOfANewImage(t *testing.T) {
	testenv.RequireLoopDevices(t)
	initdb := filepath.Join(testenv.RequirePostgreSQL(t), "initdb")
	r := newRig(t, Config{})
	target := r.mount(r.make(request("db", 128*mib, mountAs(writer, "ext4"))), plain)
	const nobody = 65534
	must.NoError(t, os.Chown(target, nobody, nobody))
	must.NoError(t, os.Chmod(r.paths, 0o755))
	cmd := exec.Command(initdb, "--no-sync", "--no-locale", "-D", target)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	output, err := cmd.CombinedOutput()
	must.NoError(t, err, must.Sprint(string(output)))
	must.FileExists(t, filepath.Join(target, "PG_VERSION"))
}

func TestAnImageWithNoInodeLeftStillGrows(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", mib, mountAs(writer, "ext4")))
	target := r.mount(id, plain)
	for n := 0; os.WriteFile(filepath.Join(target, fmt.Sprint(n)), nil, 0o600) == nil; {
		n++
	}
	r.release(id, target)
	must.NoError(t, r.expand(id, "", 32*mib))
	write(t, r.mount(id, plain), "more", "fits")
	must.SliceEmpty(t, r.ailments(id, target))
}

func TestFlagsForMountItselfAreUnderstood(t *testing.T) {
	flagged := mountAs(writer, "", "_netdev,nofail", "noauto", "x-systemd.automount", `comment="a,b"`, "user", "exec", "defaults")
	eachStorage(t, func(t *testing.T, r rig, id string) {
		must.Eq(t, id, r.make(request("db", 0, flagged)))
		var fs unix.Statfs_t
		must.NoError(t, unix.Statfs(r.mount(id, flagged), &fs))
		must.Eq(t, unix.ST_NOSUID|unix.ST_NODEV, fs.Flags&(unix.ST_NOSUID|unix.ST_NODEV|unix.ST_NOEXEC))
	})
}

func TestFlagsThatCouldNeverMountAreRefusedAtCreation(t *testing.T) {
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs")
	r := newRig(t, Config{})
	for _, c := range []struct {
		fs, flag string
		works    bool
	}{
		{"", "discard", false},
		{"ext4", "hunter2", false},
		{"ext4", "commit=soon", false},
		{"ext4", "X-mount.subdir=a", false},
		{"ext4", "data=journal,delalloc", false}, // each is right alone
		{"xfs", "data=ordered", false},
		{"xfs", "norecovery", false},
		{"ext4", "data=journal,commit=9,sync,lazytime", true},
		{"xfs", "logbufs=4,nouuid,_netdev", true},
	} {
		req := request(c.fs+c.flag, 0, mountAs(writer, c.fs, c.flag))
		if c.fs != "" {
			req.CapacityRange.RequiredBytes = 16 * mib
		}
		if c.works {
			write(t, r.mount(r.make(req), req.VolumeCapabilities[0]), "rows", "one")
			continue
		}
		_, err := r.CreateVolume(t.Context(), req)
		mustCode(t, codes.InvalidArgument, err)
		must.StrNotContains(t, err.Error(), c.flag)
	}
	made, err := r.volumes.ids()
	must.NoError(t, err)
	must.Len(t, 2, made)

	wrong := mountAs(writer, "", "hunter2")
	id := r.make(request("db", 8*mib, plain))
	_, err = r.CreateVolume(t.Context(), request("db", 8*mib, wrong))
	mustCode(t, codes.InvalidArgument, err)
	reply, err := r.ValidateVolumeCapabilities(t.Context(), &csi.ValidateVolumeCapabilitiesRequest{VolumeId: id, VolumeCapabilities: []*csi.VolumeCapability{wrong}})
	must.NoError(t, err)
	must.StrContains(t, reply.GetMessage(), "mount flags")
}

func (r rig) mustGiveRoomBack(id, target string) {
	write(r.t, target, "big", strings.Repeat("x", 16*mib))
	must.NoError(r.t, syncFilesystem(target))
	full := r.bytesOnDisk(id)
	must.NoError(r.t, os.Remove(filepath.Join(target, "big")))
	eventually(r.t, "the room to come back", func() bool {
		must.NoError(r.t, syncFilesystem(target))
		return r.bytesOnDisk(id) < full-12*mib
	})
}

func TestOnlyAPreallocatedImageKeepsItsRoom(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, r rig, id string, fs filesystem) {
		fstrim := testenv.RequireProgram(t, "fstrim")
		size := max(32*mib, fs.smallest())
		target := r.mount(id, plain)
		r.mustGiveRoomBack(id, target)

		r.preallocate(id, true)
		for range 2 { // as it was mounted before, and mounted anew
			write(t, target, "big", strings.Repeat("x", mib))
			must.NoError(t, syncFilesystem(target))
			must.NoError(t, os.Remove(filepath.Join(target, "big")))
			must.NoError(t, syncFilesystem(target))
			_ = run(fstrim, target) // it may say that the device has no discards
			must.GreaterEq(t, size, r.bytesOnDisk(id))
			r.release(id, target)
			r.mount(id, plain)
		}

		r.preallocate(id, false)
		r.release(id, target)
		r.mount(id, plain)
		r.mustGiveRoomBack(id, target)
		mustRun(t, fstrim, target)
		must.Less(t, size/2, r.bytesOnDisk(id))
	})
}

func TestTheNodeReservesWhatAnotherMachinePreallocated(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 8*mib, block))
	target := r.mount(id, block)
	far, _ := r.start(process{Hidden: r.device(id)})
	_, err := far.ControllerModifyVolume(t.Context(), &csi.ControllerModifyVolumeRequest{VolumeId: id, MutableParameters: map[string]string{"preallocate": "true"}})
	must.NoError(t, err)
	blkdiscard := testenv.RequireProgram(t, "blkdiscard")
	mustRun(t, blkdiscard, "-f", target)
	must.Less(t, mib, r.bytesOnDisk(id))

	r.keepReserved(t.Context())
	_ = run(blkdiscard, "-f", target) // it may say that the device has no discards
	must.GreaterEq(t, 8*mib, r.bytesOnDisk(id))
	r.release(id, target)
}

func TestNoOneElseGetsADeviceThatRefusesDiscards(t *testing.T) {
	testenv.RequireLoopDevices(t)
	unmountByHand := func(r rig, id, target string) {
		must.NoError(r.t, errors.Join(unix.Unmount(target, 0), unix.Unmount(r.staging(id), 0)))
	}
	// Each returns with the device gone.
	for name, end := range map[string]func(r rig, id, target string){
		"unstaged": func(r rig, id, target string) { r.unmount(id, target) },
		"unmounted with no plugin": func(r rig, id, target string) {
			unmountByHand(r, id, target)
			r.device(id)
			r.keepReserved(r.t.Context())
		},
		"in use past its unstage": func(r rig, id, target string) {
			root, err := os.Open(target)
			must.NoError(r.t, err)
			must.NoError(r.t, unix.Unmount(target, unix.MNT_DETACH))
			r.unmount(id, target)
			r.keepReserved(r.t.Context())
			must.NoError(r.t, root.Close())
			r.device(id)
			r.keepReserved(r.t.Context())
		},
		"not mounted after all": func(r rig, id, target string) {
			r.unmount(id, target)
			must.Error(r.t, r.stage(id, mountAs(writer, "", "data=journal,delalloc")))
		},
		"deleted first": func(r rig, id, target string) {
			r.detach(id)
			must.NoError(r.t, r.destroy(id))
			r.unmount(id, target)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			id := r.make(request("db", 8*mib, mountAs(writer, "ext4")))
			r.preallocate(id, true)
			target := r.mount(id, plain)
			device := loopName(filepath.Base(r.device(id)))
			must.True(t, device.refusesDiscards())
			end(r, id, target)
			must.False(t, device.refusesDiscards())
			for _, other := range loopNames() {
				must.StrNotContains(t, other.read(backingFile), id)
			}
		})
	}
}

func TestExt4WithErrorsIsReportedAndThenRepaired(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 16*mib, mountAs(writer, "ext4")))
	target := r.mount(id, plain)
	write(t, target, "rows", "one")
	write(t, target, "broken", "two")
	r.release(id, target)
	mustRun(t, "debugfs", "-w", "-R", "set_inode_field broken links_count 5", r.volumes.data(id))
	mustRun(t, "debugfs", "-w", "-R", "set_super_value state 3", r.volumes.data(id))
	must.Eq(t, []string{"FilesystemErrors"}, r.ailments(id, ""))

	mustRead(t, r.mount(id, plain), "rows", "one")
	must.SliceEmpty(t, r.ailments(id, target))
	must.DirNotExists(t, filepath.Join(target, "lost+found"))
	r.release(id, target)
	mustRun(t, "e2fsck", "-f", "-n", r.volumes.data(id))
}

func TestExt4ThatNeedsAnOperatorIsNotMounted(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	id := r.make(request("db", 16*mib, mountAs(writer, "ext4")))
	image, target := r.volumes.data(id), r.mount(id, plain)
	must.NoError(t, os.Mkdir(filepath.Join(target, "dir"), 0o700))
	write(t, target, "dir/rows", "one")
	r.release(id, target)
	mustRun(t, "debugfs", "-w", "-R", "clri dir", image)

	// The kernel finds the damage only when it is read.
	_, err := os.ReadDir(filepath.Join(r.mount(id, plain), "dir"))
	must.Error(t, err)
	eventually(t, "the report", func() bool {
		must.NoError(t, syncFilesystem(target))
		return len(r.ailments(id, target)) > 0
	})
	r.release(id, target)
	must.ErrorContains(t, r.stage(id, plain), "e2fsck -f "+image)

	mustHaveNoLoops(t, image)
	must.Eq(t, fsckRepaired, exitCode(run("e2fsck", "-f", "-y", image)))
	found, err := os.ReadDir(filepath.Join(r.mount(id, plain), "lost+found"))
	must.NoError(t, err)
	must.Len(t, 1, found)
}

func TestDamagedXFSIsReported(t *testing.T) {
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs")
	r := newRig(t, Config{})
	id := r.make(request("db", mib, mountAs(writer, "xfs")))
	image, target := r.volumes.data(id), r.mount(id, plain)
	// XFS gives folders to its groups in turn, so the second shares no block of inodes with the root.
	dir := filepath.Join(target, "second")
	must.NoError(t, os.Mkdir(filepath.Join(target, "first"), 0o700))
	must.NoError(t, os.Mkdir(dir, 0o700))
	var inode unix.Stat_t
	must.NoError(t, unix.Stat(dir, &inode))
	must.SliceEmpty(t, r.ailments(id, target))
	r.release(id, target)

	mustRun(t, "xfs_db", "-x", "-c", fmt.Sprint("inode ", inode.Ino), "-c", "write -c core.magic 0", image)
	r.mount(id, plain)
	must.Error(t, unix.Stat(dir, &inode))
	if linuxIsAtLeast(t, 6, 9) { // earlier ones keep no note of it
		must.Eq(t, []string{"FilesystemErrors"}, r.ailments(id, target))
	}
	r.release(id, target)

	mustRun(t, "xfs_db", "-x", "-c", "agi 0", "-c", "write -c magicnum 0", image)
	must.ErrorContains(t, r.stage(id, plain), "xfs_repair -f "+image)
	mustHaveNoLoops(t, image)
	mustRun(t, "xfs_repair", "-L", "-f", image)
	must.SliceEmpty(t, r.ailments(id, r.mount(id, plain)))
}

func linuxIsAtLeast(t *testing.T, major, minor int) bool {
	var name unix.Utsname
	must.NoError(t, unix.Uname(&name))
	have := make([]int, 2)
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &have[0], &have[1])
	must.NoError(t, err)
	return slices.Compare(have, []int{major, minor}) >= 0
}
