//go:build linux

package local

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

// folderOn returns a folder on a new file system of the type.
func folderOn(t testing.TB, fsType string, bytes int64) string {
	testenv.RequireLoopDevices(t)
	mkfs, dir := testenv.RequireProgram(t, "mkfs."+fsType), testenv.ShortDir(t)
	image, root := filepath.Join(dir, "disk"), filepath.Join(dir, "mount")
	must.NoError(t, os.WriteFile(image, nil, 0o600))
	must.NoError(t, os.Truncate(image, bytes))
	must.NoError(t, run(mkfs, "-q", image))
	must.NoError(t, os.Mkdir(root, 0o700))
	device, err := claimLoop(image, 0)
	must.NoError(t, err)
	defer device.Close()
	if err := unix.Mount(device.Name(), root, fsType, 0, ""); err != nil {
		testenv.Skip(t, "needs to mount %s: %v", fsType, err)
	}
	t.Cleanup(func() { must.NoError(t, unix.Unmount(root, unix.MNT_DETACH)) })
	return filepath.Join(root, "folder")
}

func eachFolder(t *testing.T, test func(t *testing.T, dir string)) {
	for _, fsType := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(fsType, func(t *testing.T) { test(t, folderOn(t, fsType, 512*mib)) })
	}
}

const ledgerSlots = 1024

// keepLedgers writes rising numbers, each to a random page of the file "ledger" in one folder after the other.
func keepLedgers(t *testing.T, dirs ...string) (written *atomic.Uint64) {
	var files []*os.File
	for _, dir := range dirs {
		file, err := os.Create(filepath.Join(dir, "ledger"))
		must.NoError(t, err)
		t.Cleanup(func() { must.NoError(t, file.Close()) })
		files = append(files, file)
	}
	written = new(atomic.Uint64)
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for n, slots := uint64(1), rand.New(rand.NewPCG(1, 1)); t.Context().Err() == nil; n++ {
			slot := slots.Int64N(ledgerSlots)
			for _, file := range files {
				if _, err := file.WriteAt(binary.BigEndian.AppendUint64(nil, n), slot*4096); err != nil {
					t.Error(err)
					return
				}
			}
			written.Store(n)
		}
	})
	eventually(t, "the first writes", func() bool { return written.Load() > ledgerSlots })
	return written
}

// checkLedger fails unless the file is as it was after some number, which it returns.
func checkLedger(t testing.TB, dir string) (last uint64) {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, "ledger"))
	must.NoError(t, err)
	var got, want [ledgerSlots]uint64
	for slot := 0; slot*4096 < len(content); slot++ {
		got[slot] = binary.BigEndian.Uint64(content[slot*4096:])
		last = max(last, got[slot])
	}
	for n, slots := uint64(1), rand.New(rand.NewPCG(1, 1)); n <= last; n++ {
		want[slots.Int64N(ledgerSlots)] = n
	}
	must.True(t, want == got, must.Sprint("the ledger is of no one instant"))
	return last
}

func together(ids ...string) *csi.CreateVolumeGroupSnapshotRequest {
	return &csi.CreateVolumeGroupSnapshotRequest{Name: "nightly", SourceVolumeIds: ids}
}

// checkOneInstant takes a group snapshot of two images that are being written, and restores both.
func (r rig) checkOneInstant(take func(*csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error), first, second string, written *atomic.Uint64) {
	before := written.Load()
	reply, err := take(together(first, second))
	must.NoError(r.t, err)
	last := map[string]uint64{}
	for _, s := range reply.GetGroupSnapshot().GetSnapshots() {
		restored := r.make(copyOf("of "+s.GetSourceVolumeId(), source{Snapshot: s.GetSnapshotId()}, plain))
		must.NoError(r.t, run("e2fsck", "-f", "-n", r.volumes.data(restored)))
		last[s.GetSourceVolumeId()] = checkLedger(r.t, r.mount(restored, plain))
	}
	must.GreaterEq(r.t, before, last[second])
	must.LessEq(r.t, 1, last[first]-last[second])
	after := written.Load()
	eventually(r.t, "the writer to go on", func() bool { return written.Load() > after })
}

func (r rig) twoImages() (first, second string) {
	return r.make(request("data", 32*mib, mountAs(writer, "ext4"))), r.make(request("log", 32*mib, mountAs(writer, "ext4")))
}

func TestAGroupOfImagesBeingWrittenIsOfOneInstantAsRoot(t *testing.T) {
	for name, noWriteLog := range map[string]bool{"with a log of writes": false, "without": true} {
		t.Run(name, func(t *testing.T) {
			eachFolder(t, func(t *testing.T, dir string) {
				r := newRig(t, Config{Dir: dir, noWriteLog: noWriteLog})
				first, second := r.twoImages()
				written := keepLedgers(t, r.mount(first, plain), r.mount(second, plain))
				r.checkOneInstant(func(req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
					return r.CreateVolumeGroupSnapshot(t.Context(), req)
				}, first, second, written)
			})
		})
	}
}

func TestAGroupIsCopiedByTheOneMachineThatHasItsImagesAsRoot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{NodeID: "a"})
	first, second := r.twoImages()
	written := keepLedgers(t, r.mount(first, plain), r.mount(second, plain))
	r.serveAgain()
	between, kill := r.start(process{Hidden: r.device(first)})
	_, err := between.CreateVolumeGroupSnapshot(t.Context(), together(first, second))
	mustCode(t, codes.FailedPrecondition, err)
	must.ErrorContains(t, err, "different machines")
	kill() // or it might take the next request, which is meant for the machine that has both

	far, _ := r.start(process{Hidden: r.device(first) + " " + r.device(second)})
	r.checkOneInstant(func(req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
		return far.CreateVolumeGroupSnapshot(t.Context(), req)
	}, first, second, written)
	r.mustHaveNoCopyRequests()
}

func (r rig) mustHaveNoSnapshots() {
	r.t.Helper()
	for _, list := range []func() ([]string, error){r.snapshots.ids, r.groups.ids} {
		left, err := list()
		must.NoError(r.t, err)
		must.SliceEmpty(r.t, left)
	}
}

func TestAGroupThatCannotAllBeFrozenLeavesNoneFrozenAsRoot(t *testing.T) {
	testenv.RequireLoopDevices(t)
	r := newRig(t, Config{})
	first, second := r.twoImages()
	free, taken := openRoot(t, r.mount(first, plain)), openRoot(t, r.mount(second, plain))
	must.NoError(t, unix.IoctlSetInt(int(taken.Fd()), ioctlFreeze, 0))
	_, err := r.CreateVolumeGroupSnapshot(t.Context(), together(first, second))
	must.ErrorContains(t, err, "another program has frozen")
	for root, want := range map[*os.File]bool{free: false, taken: true} {
		wasFrozen, err := thaw(root)
		must.NoError(t, err)
		must.Eq(t, want, wasFrozen)
	}
	r.mustHaveNoSnapshots()

	raw := r.make(request("raw", mib, block))
	r.mount(raw, block)
	_, err = r.CreateVolumeGroupSnapshot(t.Context(), together(first, raw))
	mustCode(t, codes.FailedPrecondition, err)
}

func TestAGroupIsRefusedOrWholeAndGoesAsOne(t *testing.T) {
	r := newRig(t, Config{Kind: KindDirectory})
	first, second := r.make(request("data", 0, plain)), r.make(request("log", 0, plain))
	must.NoError(t, r.attachHere(second, plain))
	for code, ids := range map[codes.Code][]string{codes.FailedPrecondition: {first, second}, codes.NotFound: {first, idFor("none")}} {
		_, err := r.CreateVolumeGroupSnapshot(t.Context(), together(ids...))
		mustCode(t, code, err)
		r.mustHaveNoSnapshots()
	}

	r.detach(second)
	reply, err := r.CreateVolumeGroupSnapshot(t.Context(), together(first, second))
	must.NoError(t, err)
	again, err := r.CreateVolumeGroupSnapshot(t.Context(), together(second, first))
	must.NoError(t, err)
	must.Eq(t, reply.String(), again.String())
	_, err = r.CreateVolumeGroupSnapshot(t.Context(), together(first))
	mustCode(t, codes.AlreadyExists, err)

	id, members := reply.GetGroupSnapshot().GetGroupSnapshotId(), reply.GetGroupSnapshot().GetSnapshots()
	_, err = r.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: members[0].GetSnapshotId()})
	mustCode(t, codes.InvalidArgument, err)
	remove := &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: id, SnapshotIds: []string{members[1].GetSnapshotId()}}
	_, err = r.DeleteVolumeGroupSnapshot(t.Context(), remove)
	mustCode(t, codes.InvalidArgument, err)
	remove.SnapshotIds = append(remove.SnapshotIds, members[0].GetSnapshotId())
	for range 2 {
		_, err = r.DeleteVolumeGroupSnapshot(t.Context(), remove)
		must.NoError(t, err)
	}
	r.mustHaveNoSnapshots()
}
