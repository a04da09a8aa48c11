//go:build linux

package local

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
)

type ownRig struct {
	rig
	place *csi.Topology
}

func newOwnRig(t *testing.T, dir string) ownRig {
	r := newRig(t, Config{Dir: dir, NodeID: "self", OwnDisk: &OwnDisk{}})
	info, err := r.NodeGetInfo(t.Context(), nil)
	must.NoError(t, err)
	return ownRig{r, info.GetAccessibleTopology()}
}

func (r ownRig) here(req *csi.CreateVolumeRequest) *csi.CreateVolumeRequest {
	req.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{r.place}}
	return req
}

func (r ownRig) snap(id, name string) (string, error) {
	reply, err := r.CreateSnapshot(r.t.Context(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: id})
	return reply.GetSnapshot().GetSnapshotId(), err
}

func fillFile(dir, name string, size int) error {
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(make([]byte, size))
	return cmp.Or(err, file.Sync())
}

func TestANodesDiskMakesOnlyWhatIsMeantForItsFolder(t *testing.T) {
	r, other := newOwnRig(t, ""), newOwnRig(t, "")
	folder := structs.FolderID(r.place.GetSegments()[structs.FolderSegment])
	for _, name := range []string{"db", "-", "A name that is much longer than any ID has room for"} {
		id := r.make(r.here(request(name, 0, plain)))
		must.Eq(t, folder, structs.FolderOf(id))
		must.Eq(t, id, r.make(r.here(request(name, 0, plain))))
		snapshot, err := r.snap(id, name)
		must.NoError(t, err)
		must.Eq(t, folder, structs.FolderOf(snapshot))
	}
	_, err := other.CreateVolume(t.Context(), r.here(request("db", 0, plain)))
	mustCode(t, codes.FailedPrecondition, err)
}

func TestANodesDiskRefusesASharedFolder(t *testing.T) {
	shared := newRig(t, Config{})
	shared.make(request("db", 0, plain))
	_, err := newRig(t, Config{Dir: shared.config.Dir, OwnDisk: &OwnDisk{}}).Probe(t.Context(), nil)
	must.ErrorContains(t, err, "give the disk block another")
}

func TestTheRoomFallsWithOtherFilesAndNotWithVolumesAsRoot(t *testing.T) {
	r := newOwnRig(t, folderOn(t, "ext4", 128*mib))
	before := r.config.OwnDisk.Room()
	req := r.here(request("db", 40*mib, plain))
	req.Parameters = map[string]string{kindParameter: string(KindDirectory)}
	must.NoError(t, fillFile(r.volumes.data(r.make(req)), "rows", 30*mib))
	r.measureRoom(t.Context(), true)
	must.Eq(t, before, r.config.OwnDisk.Room())

	must.NoError(t, fillFile(filepath.Dir(r.config.Dir), "other", 20*mib))
	r.measureRoom(t.Context(), true)
	must.Between(t, before-21*mib, r.config.OwnDisk.Room(), before-19*mib)
}

func TestASubvolumeHasAQuotaAndSnapshotsAsRoot(t *testing.T) {
	testenv.RequireProgram(t, "btrfs")
	r := newOwnRig(t, folderOn(t, "btrfs", 512*mib))
	id := r.make(r.here(request("db", 32*mib, plain)))
	target := r.mount(id, plain)
	must.Eq(t, 32*mib, r.totalBytes(id, target))
	write(t, target, "rows", "before")
	snapshot, err := r.snap(id, "first")
	must.NoError(t, err)
	write(t, target, "rows", "after")
	must.ErrorIs(t, fillFile(r.snapshots.data(snapshot), "more", 1), unix.EROFS)

	must.ErrorIs(t, fillFile(target, "large", 48*mib), unix.EDQUOT)
	must.NoError(t, r.expand(id, "", 128*mib))
	must.NoError(t, fillFile(target, "large", 48*mib))

	restored, clone := r.make(r.here(requestCopy("restored", source{Snapshot: snapshot}))), r.make(r.here(requestCopy("clone", source{Volume: id})))
	mustRead(t, r.volumes.data(restored), "rows", "before")
	mustRead(t, r.volumes.data(clone), "rows", "after")
	must.NoError(t, fillFile(r.volumes.data(clone), "more", 1))
	must.ErrorIs(t, fillFile(r.volumes.data(restored), "large", 48*mib), unix.EDQUOT)

	must.NoError(t, makeSubvolume(filepath.Join(target, "inner")))
	write(t, target, "inner/rows", "hidden")
	_, err = r.snap(id, "second")
	must.ErrorContains(t, err, "would leave out")

	r.unmount(id, target)
	_, err = r.ControllerUnpublishVolume(t.Context(), &csi.ControllerUnpublishVolumeRequest{VolumeId: id})
	must.NoError(t, err)
	_, err = r.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: snapshot})
	must.NoError(t, cmp.Or(err, r.destroy(id), r.destroy(restored), r.destroy(clone)))
	left, err := btrfs("subvolume", "list", r.config.Dir)
	must.NoError(t, err)
	must.Eq(t, "", left)

	image, err := r.volumes.get(r.make(r.here(request("ext4", 16*mib, mountAs(writer, "ext4")))))
	must.NoError(t, err)
	must.Eq(t, KindImage, image.Kind)
}
