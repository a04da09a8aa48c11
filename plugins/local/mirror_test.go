//go:build linux

package local

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
)

func openFile(t testing.TB, path string) *os.File {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	must.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func mustMatch(t *testing.T, one, other string) {
	t.Helper()
	a, err := os.ReadFile(one)
	must.NoError(t, err)
	b, err := os.ReadFile(other)
	must.NoError(t, err)
	must.True(t, bytes.Equal(a, b), must.Sprint(other, " differs from ", one))
}

func scribble(t *testing.T, file *os.File, rng *rand.Rand, within int64) {
	data := make([]byte, 1+rng.IntN(mirrorChunk*2))
	_, _ = rand.NewChaCha8([32]byte{byte(rng.Int()), byte(rng.Int())}).Read(data)
	_, err := file.WriteAt(data, rng.Int64N(within))
	must.NoError(t, err)
}

func followsRandomChanges(t *testing.T, dir string) {
	must.NoError(t, os.MkdirAll(dir, 0o700))
	from, to, rng := openFile(t, filepath.Join(dir, "from")), openFile(t, filepath.Join(dir, "to")), rand.New(rand.NewPCG(1, 2))
	const size = 2 * mirrorSlice
	for range 40 {
		for range rng.IntN(6) {
			switch fd, at := int(from.Fd()), rng.Int64N(size); rng.IntN(8) {
			case 0:
				must.NoError(t, from.Truncate(at))
			case 1:
				must.NoError(t, unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, mib))
			case 2:
				must.NoError(t, unix.Fallocate(fd, 0, at, mib))
			default:
				scribble(t, from, rng, size)
			}
		}
		m, err := newMirror(from, to)
		must.NoError(t, err)
		must.NoError(t, m.catchUp())
		mustMatch(t, from.Name(), to.Name())
	}
}

func TestAMirrorFollowsRandomChanges(t *testing.T)       { followsRandomChanges(t, t.TempDir()) }
func TestAMirrorFollowsRandomChangesAsRoot(t *testing.T) { eachFolder(t, followsRandomChanges) }

func TestAWriteLogHasEachWriteOrSaysThatItHasNotAsRoot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	image := openFile(t, filepath.Join(t.TempDir(), "image"))
	must.NoError(t, image.Truncate(8*mib))
	device, err := claimLoop(image.Name(), 0)
	must.NoError(t, err)
	defer device.Close()
	log, err := logWrites(device)
	if err != nil {
		t.Skip("the kernel does not show its tracepoints: ", err)
	}
	defer log.close()
	writeAt := func(at int64) {
		_, err := device.WriteAt([]byte("x"), at)
		must.NoError(t, err)
		must.NoError(t, device.Sync())
	}
	// These go round a ring more than once.
	for range 40 {
		for i := range int64(200) {
			_, err := device.WriteAt([]byte("x"), mib+i*8192)
			must.NoError(t, err)
		}
		must.NoError(t, unix.SyncFileRange(int(device.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT))
		log.drain()
	}
	writeAt(5*mib + 1)
	must.NoError(t, unix.Fallocate(int(device.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 6*mib, mib))
	spans, whole := log.take()
	must.True(t, whole)
	must.Eq(t, []span{{mib, mib + 25*writeLogUnit}, {5 * mib, 5*mib + writeLogUnit}, {6 * mib, 7 * mib}}, spans)

	for _, r := range log.rings {
		must.NoError(t, unix.IoctlSetInt(r.fd, unix.PERF_EVENT_IOC_DISABLE, 0))
	}
	writeAt(0)
	_, whole = log.take()
	must.False(t, whole)
}

func (r rig) snapshotWith(name, id string, parameter ...string) string {
	r.t.Helper()
	reply, err := r.CreateSnapshot(r.t.Context(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: id, Parameters: map[string]string{parameter[0]: parameter[1]}})
	must.NoError(r.t, err)
	return reply.GetSnapshot().GetSnapshotId()
}

func finishesADirectorysDraft(t *testing.T, dir string) {
	r := newRig(t, Config{Dir: dir, Kind: KindDirectory, settleTime: 20 * time.Millisecond})
	id, rng := r.make(request("db", 0, plain)), rand.New(rand.NewPCG(3, 4))
	in := func(name string) string { return filepath.Join(r.volumes.data(id), name) }
	names := []string{"idle", "disguised", "mapped", "shrunk", "moved", "gone"}
	files := map[string]*os.File{}
	for _, name := range names {
		files[name] = openFile(t, in(name))
		must.NoError(t, files[name].Truncate(2*mib))
		scribble(t, files[name], rng, mib)
	}
	must.NoError(t, os.Link(in("idle"), in("link")))
	mapped, err := unix.Mmap(int(files["mapped"].Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must.NoError(t, err)
	defer func() { must.NoError(t, unix.Munmap(mapped)) }()
	mapped[0]++
	filled := time.Now()
	eventually(t, "the files to settle", func() bool { return time.Since(filled) > r.config.settleTime })
	draft := r.snapshotWith("draft", id, structs.SnapshotDraft, "true")
	_, err = r.CreateVolume(t.Context(), copyOf("early", source{Snapshot: draft}, plain))
	mustCode(t, codes.InvalidArgument, err)

	was, err := files["disguised"].Stat()
	must.NoError(t, err)
	scribble(t, files["disguised"], rng, mib)
	must.NoError(t, os.Chtimes(in("disguised"), was.ModTime(), was.ModTime()))
	mapped[0]++
	must.NoError(t, files["shrunk"].Truncate(5))
	must.NoError(t, os.Rename(in("moved"), in("elsewhere")))
	must.NoError(t, os.Remove(in("gone")))
	write(t, r.volumes.data(id), "new", "text")

	final := r.snapshots.data(r.snapshotWith("final", id, structs.SnapshotFromDraft, "draft"))
	again := r.snapshots.data(r.snapshotWith("again", id, structs.SnapshotFromDraft, "draft"))
	for _, copied := range []string{final, again} {
		entries, err := os.ReadDir(copied)
		must.NoError(t, err)
		must.Len(t, 7, entries)
		for _, entry := range entries {
			mustMatch(t, in(entry.Name()), filepath.Join(copied, entry.Name()))
		}
	}
	left, err := os.ReadDir(r.snapshots.data(draft))
	must.NoError(t, err)
	must.Len(t, 1, left)
}

func TestADraftOfADirectoryMissesNoChange(t *testing.T) { finishesADirectorysDraft(t, "") }
func TestADraftOfADirectoryMissesNoChangeAsRoot(t *testing.T) {
	eachFolder(t, finishesADirectorysDraft)
}

func TestADraftOfABlockDeviceIsBroughtUpToDateAsRoot(t *testing.T) {
	eachFolder(t, func(t *testing.T, dir string) {
		r := newRig(t, Config{Dir: dir, NodeID: "a"})
		id, rng := r.make(request("raw", 8*mib, block)), rand.New(rand.NewPCG(5, 6))
		device := openFile(t, r.mount(id, block))
		r.serveAgain()
		far, _ := r.start(process{Hidden: r.device(id)})
		scribble(t, device, rng, 7*mib)
		draft := r.snapshotWith("draft", id, structs.SnapshotDraft, "true")
		begun, err := os.Stat(r.snapshots.data(draft))
		must.NoError(t, err)
		scribble(t, device, rng, 7*mib)
		reply, err := far.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "final", SourceVolumeId: id, Parameters: map[string]string{structs.SnapshotFromDraft: "draft"}})
		must.NoError(t, err)
		final := r.snapshots.data(reply.GetSnapshot().GetSnapshotId())
		mustMatch(t, device.Name(), final)
		finished, err := os.Stat(final)
		must.NoError(t, err)
		must.True(t, os.SameFile(begun, finished))
	})
}

func TestAStoreThroughAMappingJustAfterAFilesDraftIsSeenAsRoot(t *testing.T) {
	eachFolder(t, func(t *testing.T, dir string) {
		file, draft := openFile(t, dir+".file"), dir+".draft"
		must.NoError(t, file.Truncate(mib))
		mapped, err := unix.Mmap(int(file.Fd()), 0, mib, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		must.NoError(t, err)
		defer func() { must.NoError(t, unix.Munmap(mapped)) }()
		mapped[0]++
		original, err := openInode(unix.AT_FDCWD, file.Name())
		must.NoError(t, err)
		defer original.Close()
		const settled = 20 * time.Millisecond
		eventually(t, "the file to settle", func() bool { return time.Since(timeOf(original.stat.Ctime)) > settled })
		must.NoError(t, draftFile(original, file, draft, settled))
		drafted, err := os.Stat(draft)
		must.NoError(t, err)
		must.True(t, drafted.ModTime().Equal(timeOf(original.stat.Ctime)))

		mapped[0]++
		must.NoError(t, original.refresh())
		must.False(t, drafted.ModTime().Equal(timeOf(original.stat.Ctime)))
	})
}
