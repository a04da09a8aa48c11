package transfer

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/errs"
)

const roomy = 400 << 20

// sameTime is that of every file in these tests, so that rsync by itself would see no change.
var sameTime = time.Unix(1_600_000_000, 0)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func (r *rig) path(name string) string { return filepath.Join(r.from, name) }

func (r *rig) writeAt(name string, offset int64, data []byte) {
	r.t.Helper()
	if os.MkdirAll(filepath.Dir(r.path(name)), 0o755) != nil { // something else has the folder's name
		must.NoError(r.t, errors.Join(os.Remove(filepath.Dir(r.path(name))), os.Mkdir(filepath.Dir(r.path(name)), 0o755)))
	}
	file, err := os.OpenFile(r.path(name), os.O_WRONLY|os.O_CREATE, 0o644)
	must.NoError(r.t, err)
	_, err = file.WriteAt(data, offset)
	must.NoError(r.t, err)
	must.NoError(r.t, file.Close())
	must.NoError(r.t, os.Chtimes(r.path(name), sameTime, sameTime))
}

// settle waits until the kernel's coarse clock has moved on, so that the next change has another time.
func settle(t *testing.T) {
	var first, now unix.Timespec
	must.NoError(t, unix.ClockGettime(unix.CLOCK_REALTIME, &first))
	for now.Nano() <= first.Nano() {
		must.NoError(t, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
	}
}

func onEachKind(t *testing.T, test func(*testing.T, *rig)) {
	for _, kinds := range [][2]string{{"", ""}, {"ext4", "btrfs"}, {"btrfs", "btrfs"}, {"xfs", "ext4"}} {
		t.Run(kinds[0]+" to "+kinds[1], func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, newFolder(t, kinds[0], roomy), newFolder(t, kinds[1], roomy)))
		})
	}
}

func TestOnlyWhatHasChangedIsReadAgain(t *testing.T) {
	onEachKind(t, func(t *testing.T, r *rig) {
		const size = 4 << 20
		for i, name := range []string{"cold", "hot", "mapped", "log/1"} {
			r.writeAt(name, 0, noise(byte(i), size))
		}
		file, err := os.OpenFile(r.path("mapped"), os.O_RDWR, 0)
		must.NoError(t, err)
		defer file.Close()
		mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must.NoError(t, err)
		mapping[7]++
		settle(t)
		must.GreaterEq(t, 4*size, r.round(false))

		mapping[8]++
		must.NoError(t, unix.Munmap(mapping))
		r.writeAt("hot", size/2, []byte("other bytes"))
		must.NoError(t, os.Rename(r.path("log/1"), r.path("log/2")))
		r.finish()
		must.Less(t, size/8, r.sent.Load())
		switch source, _ := openTree(r.from); {
		case r.sender.Snapshots != "":
			must.Less(t, size/8, r.receiver.Progress().Total)
		case source.notesWrites:
			must.Less(t, 4*size, r.receiver.Progress().Total)
		}
	})
}

func TestAllThatAFileHasComesAlong(t *testing.T) {
	testenv.RequireRoot(t)
	onEachKind(t, func(t *testing.T, r *rig) {
		r.writeAt("odd \n\xff*/holes", 64<<20, []byte("end"))
		r.writeAt("one", 0, []byte("text"))
		// It lets user 77 read.
		acl := []byte("\x02\x00\x00\x00\x01\x00\x06\x00\xff\xff\xff\xff\x02\x00\x04\x00\x4d\x00\x00\x00\x04\x00\x04\x00\xff\xff\xff\xff" +
			"\x10\x00\x04\x00\xff\xff\xff\xff\x20\x00\x00\x00\xff\xff\xff\xff")
		for _, err := range []error{
			os.Link(r.path("one"), r.path("two")), os.Symlink("/etc/passwd", r.path("link")), unix.Mkfifo(r.path("pipe"), 0o600),
			unix.Mknod(r.path("socket"), unix.S_IFSOCK|0o600, 0), os.Chown(r.path("one"), 1234, 5678), os.Chown(r.from, 99, 99), os.Chmod(r.from, 0o750|os.ModeSetgid),
			unix.Setxattr(r.path("one"), "user.colour", []byte("red"), 0), unix.Setxattr(r.path("one"), "system.posix_acl_access", acl, 0),
		} {
			must.NoError(t, err)
		}
		r.round(false)
		must.NoError(t, unix.Setxattr(r.path("one"), "user.colour", []byte("blue"), 0))
		r.finish()

		for name, want := range map[string][]byte{"user.colour": []byte("blue"), "system.posix_acl_access": acl} {
			value := make([]byte, 100)
			size, err := unix.Getxattr(r.to+"/two", name, value)
			must.NoError(t, err)
			must.Eq(t, want, value[:size])
		}
		info, err := os.Stat(r.to + "/odd \n\xff*/holes")
		must.NoError(t, err)
		must.Less(t, 1<<20, info.Sys().(*syscall.Stat_t).Blocks*512)
	})
}

// mutate makes a few changes among a few names, so that they meet. Most files keep one size and one time.
func (r *rig) mutate(random *rand.Rand) {
	const size = leastKept + 100
	folder := func() string { return string(rune('a' + random.IntN(3))) }
	name := func() string { return fmt.Sprint(folder(), "/", random.IntN(3)) }
	for range 1 + random.IntN(6) {
		one, other, data := name(), name(), noise(byte(random.Uint32()), size)
		// Most of these fail now and then, for want of the file.
		switch random.IntN(13) {
		case 0, 1:
			r.writeAt(one, 0, data)
		case 2, 3:
			r.writeAt(one, random.Int64N(size-100), data[:100])
		case 4:
			_ = os.Rename(r.path(one), r.path(other))
		case 5:
			_ = os.Link(r.path(one), r.path(other))
		case 6:
			_ = os.Remove(r.path(one))
		case 7:
			_ = unix.Renameat2(unix.AT_FDCWD, r.path(folder()), unix.AT_FDCWD, r.path(folder()), unix.RENAME_EXCHANGE)
		case 8:
			_, _, _ = os.Truncate(r.path(one), random.Int64N(size)), os.Truncate(r.path(one), size), os.Chtimes(r.path(one), sameTime, sameTime)
		case 9:
			_ = os.Rename(r.path(folder()), r.path(folder()))
		case 10:
			if file, err := os.OpenFile(r.path(one), os.O_WRONLY, 0); err == nil {
				_, _, _ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 8192, 16384), file.Close(), os.Chtimes(r.path(one), sameTime, sameTime)
			}
		case 11:
			at := r.path(folder())
			_, _ = os.RemoveAll(at), os.Symlink(folder(), at)
		case 12:
			at := r.path(folder())
			_, _ = os.RemoveAll(at), os.WriteFile(at, data[:100], 0o644)
		}
	}
	settle(r.t)
}

// Files change between rounds and between a round's steps, and links are cut. After each last round the copy has to be exact.
func TestRandomChangesAndCutLinks(t *testing.T) {
	onEachKind(t, func(t *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(uint64(len(t.Name())), 1))
		for range 12 {
			for range random.IntN(3) {
				r.mutate(random)
				if random.IntN(3) == 0 {
					r.cutAt.Store(1 + random.Int64N(2<<20))
				}
				r.setBefore(func(int64) { r.mutate(random) })
				_ = r.try(false)
				r.setBefore(nil)
			}
			r.cutAt.Store(0)
			r.mutate(random)
			if random.IntN(2) == 0 {
				r.round(false)
				r.mutate(random)
			}
			r.finish()
		}
	})
}

func TestFoldersThatChangePlacesAndChangeBack(t *testing.T) {
	r := newRig(t, newFolder(t, "", 0), newFolder(t, "", 0))
	r.writeAt("a/file", 0, []byte("first"))
	r.writeAt("b/file", 0, []byte("other"))
	settle(t)
	r.setBefore(func(connection int64) {
		if connection > 1 {
			must.NoError(t, unix.Renameat2(unix.AT_FDCWD, r.path("a"), unix.AT_FDCWD, r.path("b"), unix.RENAME_EXCHANGE))
		}
	})
	r.round(false)
	r.setBefore(nil)
	r.finish()
}

func TestAFolderTakesTheNameOfALinkOrAFile(t *testing.T) {
	onEachKind(t, func(t *testing.T, r *rig) {
		outside := t.TempDir()
		r.writeAt("v1/data", 0, []byte("first"))
		r.writeAt("plain", 0, []byte("first"))
		must.NoError(t, errors.Join(os.Symlink("v1", r.path("current")), os.Symlink(outside, r.path("wal"))))
		settle(t)
		r.round(false)
		for _, name := range []string{"current", "plain", "wal"} {
			must.NoError(t, os.Remove(r.path(name)))
		}
		r.writeAt("current/data", 0, []byte("other"))
		r.writeAt("wal/segment", 0, []byte("other"))
		must.NoError(t, os.MkdirAll(r.path("plain/empty"), 0o755))
		settle(t)
		r.round(false)
		r.finish()
		must.FileNotExists(t, outside+"/segment")
	})
}

// The sender has never seen the link, which rsync has copied.
func TestALinkStandsInForAFolderDuringARound(t *testing.T) {
	r := newRig(t, newFolder(t, "", 0), newFolder(t, "", 0))
	r.writeAt("v1/data", 0, []byte("first"))
	r.writeAt("current/data", 0, []byte("other"))
	settle(t)
	r.setBefore(func(connection int64) {
		if connection == 2 {
			must.NoError(t, errors.Join(os.RemoveAll(r.path("current")), os.Symlink("v1", r.path("current"))))
		}
	})
	r.round(false)
	r.setBefore(nil)
	must.NoError(t, os.Remove(r.path("current")))
	r.writeAt("current/data", 0, []byte("other"))
	r.finish()
}

func TestACopyNeedsNoMoreRoomThanTheVolume(t *testing.T) {
	for _, kind := range []string{"ext4", "btrfs"} {
		t.Run(kind, func(t *testing.T) { copyWithLittleRoom(t, kind) })
	}
}

func copyWithLittleRoom(t *testing.T, kind string) {
	const size = 32 << 20
	r := newRig(t, newFolder(t, kind, roomy), newFolder(t, "ext4", 2*size))
	r.writeAt("old", 0, noise(1, size))
	r.writeAt("new", 0, []byte("small"))
	r.round(false)

	must.NoError(t, os.Remove(r.path("old")))
	r.writeAt("new", 0, noise(2, size))
	r.writeAt("a", 0, []byte("small"))
	r.round(false)

	must.NoError(t, os.Truncate(r.path("new"), 5))
	r.writeAt("a", 0, noise(3, size))
	r.round(false)

	must.NoError(t, errors.Join(os.Mkdir(r.path("0"), 0o755), os.Link(r.path("a"), r.path("0/link"))))
	r.round(false)
	must.Less(t, size/8, r.sent.Load())
	r.writeAt("a", 0, []byte("x"))
	r.finish()
	must.Less(t, size/8, r.sent.Load())
}

func TestTheLastRoundIsChecked(t *testing.T) {
	r := newRig(t, newFolder(t, "", 0), newFolder(t, "", 0))
	r.writeAt("file", 0, []byte("first"))
	settle(t)
	r.setBefore(func(connection int64) {
		if connection == 3 {
			r.writeAt("file", 0, []byte("later"))
		}
	})
	must.ErrorContains(t, r.try(true), `something has written to volume "data" after its users were stopped, at "file"`)

	r.setBefore(nil)
	r.round(false)
	spy := filepath.Join(testenv.ShortDir(t), "rsync")
	must.NoError(t, os.WriteFile(spy, fmt.Appendf(nil, "#!/bin/sh\n%s \"$@\" && /bin/chmod 600 %s/file\n", r.receiver.Rsync, r.to), 0o700))
	r.receiver.Rsync = spy
	must.Eq(t, errs.ReasonDiffers, errs.ReasonOf(r.try(true)))
}

func TestARoundOutlastsACutLinkButNotAFullDisk(t *testing.T) {
	r := newRig(t, newFolder(t, "", 0), newFolder(t, "ext4", 16<<20))
	r.writeAt("file", 0, noise(1, 4<<20))
	r.cutAt.Store(1 << 20)
	_, err := r.receiver.Round(t.Context(), false, time.Minute)
	must.NoError(t, err)
	must.Zero(t, r.cutAt.Load())
	r.finish()

	r.writeAt("more", 0, noise(2, 20<<20))
	_, err = r.receiver.Round(t.Context(), false, time.Minute)
	must.Eq(t, errs.ReasonVolumeFull, errs.ReasonOf(err), must.Sprint(err))
}

func TestASubvolumeInsideIsCopiedToo(t *testing.T) {
	r := newRig(t, newFolder(t, "btrfs", roomy), newFolder(t, "", 0))
	r.round(false)
	run(t, "btrfs", "subvolume", "create", r.path("inner"))
	r.writeAt("inner/file", 0, []byte("text"))
	r.finish()
	must.NoError(t, RemoveSnapshots(t.Context(), r.sender.Snapshots))
	must.DirNotExists(t, r.sender.Snapshots)
}

func newDevice(t *testing.T, data []byte) string {
	testenv.RequireLoopDevices(t)
	image := filepath.Join(testenv.ShortDir(t), "image")
	must.NoError(t, os.WriteFile(image, data, 0o600))
	device := strings.TrimSpace(run(t, "losetup", "--find", "--show", image))
	t.Cleanup(func() { run(t, "losetup", "--detach", device) })
	return device
}

func TestADeviceIsCopied(t *testing.T) {
	const size = 8 << 20
	want := append(noise(1, size/2), make([]byte, size/2)...)
	r := newRig(t, newDevice(t, want), newDevice(t, noise(2, size+1<<20)))
	r.round(false)
	device, err := os.OpenFile(r.from, os.O_WRONLY, 0)
	must.NoError(t, err)
	defer device.Close()
	for _, at := range []int64{5, size - 3} {
		copy(want[at:], "new")
		_, err = device.WriteAt([]byte("new"), at)
		must.NoError(t, err)
	}
	r.round(true)
	must.Less(t, size/8, r.sent.Load())
	got, err := os.ReadFile(r.to)
	must.NoError(t, err)
	must.True(t, bytes.Equal(want, got[:size]))

	small := newRig(t, r.from, newDevice(t, make([]byte, size/2)))
	must.Eq(t, errs.ReasonVolumeFull, errs.ReasonOf(small.try(false)))
}

func FuzzReadSendStream(f *testing.F) {
	f.Add([]byte(sendMagic + "\x05\x00\x00\x00\x16\x00\x00\x00\x00\x00\x0f\x00\x01\x00a"))
	f.Add([]byte(sendMagic + "\x00\x00\x00\x00\x15\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		d, err := readSendStream(bytes.NewReader(stream))
		must.Eq(t, err == nil, d != nil)
		must.True(t, err != nil || bytes.Contains(stream, []byte{sendEnd, 0}))
	})
}
