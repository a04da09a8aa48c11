//go:build linux

package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

// A share is a directory that can be mounted on a mount point, as a file server's is.
type share struct {
	t                   *testing.T
	base, export, point string
}

func newShare(t *testing.T) share {
	testenv.RequireMounts(t)
	base := testenv.ShortDir(t)
	s := share{t, base, filepath.Join(base, "export"), filepath.Join(base, "mnt", "point")}
	must.NoError(t, os.Mkdir(s.export, 0o700))
	must.NoError(t, os.MkdirAll(s.point, 0o700))
	return s
}

func (s share) mount()   { must.NoError(s.t, unix.Mount(s.export, s.point, "", unix.MS_BIND, "")) }
func (s share) unmount() { must.NoError(s.t, unix.Unmount(s.point, 0)) }

// served makes a call as the plugin's server does.
func served[Request, Reply any](r rig, method func(context.Context, Request) (Reply, error), req Request) error {
	_, err := r.intercept(r.t.Context(), req, &grpc.UnaryServerInfo{}, func(ctx context.Context, _ any) (any, error) { return method(ctx, req) })
	return err
}

func (r rig) probe() error { return served(r, r.Probe, &csi.ProbeRequest{}) }

func (r rig) dropSnapshot(id string) error {
	return served(r, r.DeleteSnapshot, &csi.DeleteSnapshotRequest{SnapshotId: id})
}

// fill makes the volume "db" with a row in it, and a snapshot.
func (r rig) fill() (volume, snapshot string) {
	volume = r.make(request("db", 0, plain))
	write(r.t, r.volumes.data(volume), "rows", "precious")
	snapshot, err := r.snapshot("nightly", volume)
	must.NoError(r.t, err)
	return volume, snapshot
}

func (r rig) mustBeOutOfService(volume, snapshot string) {
	r.t.Helper()
	mustCode(r.t, codes.FailedPrecondition, r.probe())
	for _, err := range []error{
		served(r, r.CreateVolume, request("db", 0, plain)),
		served(r, r.DeleteVolume, &csi.DeleteVolumeRequest{VolumeId: volume}),
		served(r, r.ListVolumes, &csi.ListVolumesRequest{}),
		served(r, r.ControllerUnpublishVolume, &csi.ControllerUnpublishVolumeRequest{VolumeId: volume}),
		served(r, r.NodeStageVolume, &csi.NodeStageVolumeRequest{VolumeId: volume, StagingTargetPath: r.paths, VolumeCapability: plain}),
		served(r, r.GetSnapshot, &csi.GetSnapshotRequest{SnapshotId: snapshot}),
		r.dropSnapshot(snapshot),
	} {
		mustCode(r.t, codes.Unavailable, err)
	}
}

func (r rig) mustServe(volume string) {
	r.t.Helper()
	must.NoError(r.t, r.probe())
	must.Eq(r.t, volume, r.make(request("db", 0, plain)))
	mustRead(r.t, r.mount(volume, plain), "rows", "precious")
}

func mustBeEmpty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must.NoError(t, err)
	must.SliceEmpty(t, entries)
}

func TestThePluginWaitsForItsFolder(t *testing.T) {
	link := func(s share, to string) string {
		must.NoError(s.t, os.Symlink(to, filepath.Join(s.base, "link")))
		return filepath.Join(s.base, "link")
	}
	layouts := map[string]func(share) Config{
		"at the mount point": func(s share) Config { return Config{Dir: s.point} },
		"below it":           func(s share) Config { return Config{Dir: filepath.Join(s.point, "a", "b")} },
		"behind a link":      func(s share) Config { return Config{Dir: filepath.Join(link(s, "mnt/point"), "a")} },
		"behind a link that breaks": func(s share) Config {
			must.NoError(s.t, os.Mkdir(filepath.Join(s.export, "a"), 0o700))
			return Config{Dir: filepath.Join(link(s, filepath.Join(s.point, "a")), "b")}
		},
		"with a state folder": func(s share) Config { return Config{Dir: s.point, StateDir: filepath.Join(s.base, "state")} },
	}
	accidents := map[string]func(share) (undo func()){
		"unmounted": func(s share) func() { s.unmount(); return s.mount },
		"covered": func(s share) func() {
			must.NoError(s.t, unix.Mount("tmpfs", s.point, "tmpfs", 0, ""))
			return s.unmount
		},
	}
	for where, layout := range layouts {
		for what, accident := range accidents {
			t.Run(where+", "+what, func(t *testing.T) {
				s := newShare(t)
				s.mount()
				config := layout(s)
				running := newRig(t, config)
				volume, snapshot := running.fill()

				undo := accident(s)
				restarted := newRig(t, config)
				running.mustBeOutOfService(volume, snapshot)
				restarted.mustBeOutOfService(volume, snapshot)
				must.ErrorContains(t, restarted.probe(), config.Dir+" is not mounted")
				mustBeEmpty(t, s.point)

				undo()
				running.mustServe(volume)
				restarted.mustServe(volume)
			})
		}
	}
}

func TestARunningPluginNeedsNoFileToKnowItsFolder(t *testing.T) {
	s := newShare(t)
	r := newRig(t, Config{Dir: s.point})
	volume, snapshot := r.fill()
	must.NoError(t, unix.Mount("tmpfs", filepath.Dir(s.point), "tmpfs", 0, ""))
	r.mustBeOutOfService(volume, snapshot)
}

func TestANodeRemembersAFolderThatAnotherFilled(t *testing.T) {
	s := newShare(t)
	s.mount()
	idle := newRig(t, Config{Dir: s.point, NodeID: "idle"})
	volume, snapshot := newRig(t, Config{Dir: s.export, NodeID: "busy"}).fill()
	must.NoError(t, idle.probe())
	s.unmount()
	idle.neighbour(Config{NodeID: "idle"}).mustBeOutOfService(volume, snapshot)
}

func TestAnotherFolderIsServedOnlyOnAnOperatorsWord(t *testing.T) {
	s := newShare(t)
	first := newRig(t, Config{Dir: s.point})
	volume, snapshot := first.fill()
	other, _ := newRig(t, Config{Dir: s.export}).fill()
	s.mount()

	r := first.neighbour(Config{})
	r.mustBeOutOfService(volume, snapshot)
	remembered := r.folder.memory.fileIn(filepath.Dir(s.point))
	must.ErrorContains(t, r.probe(), "another folder")
	must.ErrorContains(t, r.probe(), "remove "+remembered)
	must.NoError(t, os.Remove(remembered))
	first.neighbour(Config{}).mustServe(other)
}

func TestAMissingPartOfTheFolderIsNoticed(t *testing.T) {
	for _, part := range []string{"volumes", "snapshots"} {
		r := newRig(t, Config{})
		volume, snapshot := r.fill()
		path := filepath.Join(r.config.Dir, part)
		must.NoError(t, os.Rename(path, path+".away"))
		r.neighbour(Config{}).mustBeOutOfService(volume, snapshot)
		must.NoError(t, os.Rename(path+".away", path))
		must.NoError(t, r.probe())
	}
}

func TestAnUnusedFolderGivesWayToALateMount(t *testing.T) {
	s := newShare(t)
	volume, snapshot := newRig(t, Config{Dir: s.export, NodeID: "old"}).fill()
	r := newRig(t, Config{Dir: s.point, NodeID: "new"})
	must.NoError(t, r.probe())
	mustCode(t, codes.FailedPrecondition, r.destroy(volume))
	mustCode(t, codes.FailedPrecondition, r.dropSnapshot(snapshot))
	s.mount()
	r.mustServe(volume)
}

func TestAFirstStartWaitsForAMountInFstab(t *testing.T) {
	s := newShare(t)
	volume, snapshot := newRig(t, Config{Dir: s.export}).fill()
	write(t, s.base, "fstab", "server:/export "+s.point+" nfs4 defaults 0 0\n")
	r := newRig(t, Config{Dir: s.point, fstab: filepath.Join(s.base, "fstab")})
	r.mustBeOutOfService(volume, snapshot)
	s.mount()
	r.mustServe(volume)
}

func TestMissingMount(t *testing.T) {
	const table = "# a /srv b\n/dev/a / ext4\n/dev/b none swap\n\n/dev/c /mnt/my\\040disk/ xfs\n/dev/d /var ext4\n"
	for _, c := range []struct{ dir, mounted, want string }{
		{"/srv/volumes", "/", ""},
		{"/mnt/my disk/volumes", "/", "/mnt/my disk"},
		{"/mnt/my disk/volumes", "/mnt/my disk", ""},
		{"/various", "/", ""},
		{"/var/lib/volumes", "/var/lib/volumes", ""}, // as in a chroot with the host's /etc
	} {
		must.Eq(t, c.want, missingMount(table, c.dir, []string{c.mounted}), must.Sprint(c))
	}
}

func TestPlacesToRemember(t *testing.T) {
	must.Eq(t, []string{"/mnt/disk/a", "/mnt"}, placesToRemember("/mnt/disk/a/b", []string{"/", "/mnt/disk"}))
	must.Eq(t, []string{"/tmp/a"}, placesToRemember("/tmp/a/b", []string{"/", "/tmp"}))
}

func TestTheStateFolderIsOutsideTheFolder(t *testing.T) {
	_, err := Config{Endpoint: "unused", Dir: "/srv/volumes", StateDir: "/srv/volumes/state"}.withDefaults()
	must.ErrorContains(t, err, "outside")
}

func TestACallFailsIfTheFolderWentAwayDuringIt(t *testing.T) {
	s := newShare(t)
	s.mount()
	r := newRig(t, Config{Dir: s.point})
	volume, _ := r.fill()
	mustCode(t, codes.Unavailable, served(r, func(ctx context.Context, req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
		s.unmount()
		must.NoError(t, os.Mkdir(r.volumes.dir, 0o700))
		return r.ListVolumes(ctx, req)
	}, &csi.ListVolumesRequest{}))
	s.mount()
	r.mustServe(volume)
}

func TestACallLeavesAnotherFolderAlone(t *testing.T) {
	s := newShare(t)
	r := newRig(t, Config{Dir: s.point})
	r.fill()
	owner := newRig(t, Config{Dir: s.export})
	volume, snapshot := owner.fill()
	s.mount()
	r.mustBeOutOfService(volume, snapshot)
	owner.mustServe(volume)
}

func TestNodesWithDifferentFoldersDoNotAnswerForEachOther(t *testing.T) {
	a, b := newRig(t, Config{NodeID: "a"}), newRig(t, Config{NodeID: "b"})
	volume, snapshot := a.fill()
	mustRefuse := func() {
		t.Helper()
		mustCode(t, codes.FailedPrecondition, b.destroy(volume))
		mustCode(t, codes.FailedPrecondition, b.dropSnapshot(snapshot))
		mustCode(t, codes.NotFound, b.attachHere(volume, plain))
		mustCode(t, codes.NotFound, b.stage(volume, plain))
	}
	mustRefuse()
	namesake, itsSnapshot := b.fill()
	mustRefuse()
	must.NoError(t, b.destroy(namesake))
	must.NoError(t, b.dropSnapshot(itsSnapshot))
	mustRefuse()

	_, err := a.ControllerPublishVolume(t.Context(), &csi.ControllerPublishVolumeRequest{VolumeId: volume, NodeId: "b", VolumeCapability: plain})
	must.ErrorContains(t, err, "same folder")
}

func TestDeletingWhatIsGoneSucceeds(t *testing.T) {
	r := newRig(t, Config{})
	volume, snapshot := r.fill()
	must.NoError(t, os.RemoveAll(r.snapshots.folder(snapshot)))
	for _, asked := range []rig{r, r.neighbour(Config{NodeID: "b"})} {
		must.NoError(t, asked.destroy(volume))
		must.NoError(t, asked.dropSnapshot(snapshot))
	}

	unknown := idFor("lost with its folder")
	must.ErrorContains(t, r.destroy(unknown), r.volumes.heldMark(unknown))
	must.NoError(t, os.WriteFile(r.volumes.heldMark(unknown), nil, 0o600))
	must.NoError(t, r.destroy(unknown))
}

func TestAVolumeMovedInFromAnotherFolderKeepsItsNameAndID(t *testing.T) {
	testenv.RequireMounts(t)
	from, to := newRig(t, Config{}), newRig(t, Config{})
	volume, _ := from.fill()
	must.NoError(t, os.Rename(from.volumes.folder(volume), to.volumes.folder(volume)))
	to.mustServe(volume)
}

func TestADeleteOfAVolumeThatWasMovedInCanBeRepeated(t *testing.T) {
	from, to := newRig(t, Config{}), newRig(t, Config{})
	volume, _ := from.fill()
	to.fill()
	must.NoError(t, os.Rename(from.volumes.folder(volume), to.volumes.folder(volume)))
	must.NoError(t, to.destroy(volume))
	must.NoError(t, to.destroy(volume))
}

func TestAFolderOfFormatOneKeepsItsIDsAndIsProtected(t *testing.T) {
	s := newShare(t)
	volume, snapshot, removed := "db-7bdc25d1694ef984", idFor("nightly"), idFor("removed")
	for path, fields := range map[string]string{
		"volumes/" + volume:     `"name": "db"`,
		"volumes/" + removed:    `"name": "removed"`,
		"snapshots/" + snapshot: `"name": "nightly", "volume": "` + volume + `"`,
	} {
		dir := filepath.Join(s.export, path)
		must.NoError(t, os.MkdirAll(filepath.Join(dir, "data"), 0o700))
		write(t, dir, "data/rows", "precious")
		write(t, dir, recordFile, fmt.Sprintf(`{"format": 1, "record": {"id": %q, "kind": "directory", %s}}`, filepath.Base(path), fields))
	}
	s.mount()
	newRig(t, Config{Dir: s.point})
	s.unmount()
	r := newRig(t, Config{Dir: s.point})
	r.mustBeOutOfService(volume, snapshot)

	s.mount()
	r.mustServe(volume)
	again, err := r.snapshot("nightly", volume)
	must.NoError(t, err)
	must.Eq(t, snapshot, again)
	mustRead(t, r.volumes.data(r.make(requestCopy("restored", source{Snapshot: snapshot}))), "rows", "precious")
	must.NoError(t, os.RemoveAll(r.volumes.folder(removed)))
	must.NoError(t, r.destroy(removed))
}

func TestAnUnreadableFolderRecordIsLeftAlone(t *testing.T) {
	for _, record := range []string{`{"format": 3, "record": {"id": "x"}}`, `{"form`, `{"format": 2}`} {
		r := newRig(t, Config{})
		write(t, r.config.Dir, folderFile, record)
		must.Error(t, r.probe())
		must.Error(t, served(r, r.CreateVolume, request("db", 0, plain)))
		mustRead(t, r.config.Dir, folderFile, record)
	}
}

func TestRacingPluginsMakeOneVolumeInANewFolder(t *testing.T) {
	first := newRig(t, Config{})
	var racers []rig
	for i := range 8 {
		racers = append(racers, first.neighbour(Config{NodeID: fmt.Sprint("node-", i)}))
	}
	failures := make([]error, len(racers))
	var racing sync.WaitGroup
	for i, racer := range racers {
		racing.Go(func() { failures[i] = served(racer, racer.CreateVolume, request("db", 0, plain)) })
	}
	racing.Wait()
	must.Eq(t, make([]error, len(racers)), failures)
	ids, err := first.volumes.ids()
	must.NoError(t, err)
	must.Len(t, 1, ids)
	must.True(t, strings.HasPrefix(ids[0], "db-"))
}

func TestADetachSucceedsOnlyInTheVolumesFolder(t *testing.T) {
	here, elsewhere := newRig(t, Config{NodeID: "a"}), newRig(t, Config{NodeID: "b"})
	id := here.make(request("db", mib, plain))
	detach := &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "a"}
	must.ErrorContains(t, served(elsewhere, elsewhere.ControllerUnpublishVolume, detach), "no record of ever holding")
	must.NoError(t, served(here, here.DeleteVolume, &csi.DeleteVolumeRequest{VolumeId: id}))
	must.NoError(t, served(here, here.ControllerUnpublishVolume, detach))
}
