//go:build linux

package local

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestRacingPluginsAttachASingleNodeVolumeOnce(t *testing.T) {
	first := newRig(t, Config{NodeID: "first"})
	id := first.make(request("db", 0, plain))
	var attached atomic.Int32
	var racers sync.WaitGroup
	for i := range 8 {
		racer := first.neighbour(Config{NodeID: fmt.Sprint("node-", i)})
		racers.Go(func() {
			if racer.attachHere(id, plain) == nil {
				attached.Add(1)
			}
		})
	}
	racers.Wait()
	must.Eq(t, 1, attached.Load())
}

func TestAttachmentsSurviveARestart(t *testing.T) {
	a := newRig(t, Config{NodeID: "a"})
	id := a.make(request("db", 0, plain))
	must.NoError(t, a.attachHere(id, plain))

	a, b := a.neighbour(Config{NodeID: "a"}), a.neighbour(Config{NodeID: "b"})
	mustCode(t, codes.FailedPrecondition, b.attachHere(id, plain))
	mustCode(t, codes.FailedPrecondition, b.attachHere(id, mountAs(multiWriter, "")))
	mustCode(t, codes.FailedPrecondition, b.stage(id, plain))
	mustCode(t, codes.FailedPrecondition, b.destroy(id))
	a.detach(id)
	must.NoError(t, b.attachHere(id, plain))
}

func TestListPagesThroughVolumesWithTheirNodes(t *testing.T) {
	a := newRig(t, Config{NodeID: "a"})
	b, shared := a.neighbour(Config{NodeID: "b"}), mountAs(multiWriter, "")
	for i := range 5 {
		id := a.make(request(fmt.Sprint("shared-", i), 0, shared))
		must.NoError(t, a.attachHere(id, shared))
		must.NoError(t, b.attachHere(id, shared))
	}
	var sizes []int
	for token := ""; len(sizes) == 0 || token != ""; {
		page, err := a.ListVolumes(t.Context(), &csi.ListVolumesRequest{MaxEntries: 2, StartingToken: token})
		must.NoError(t, err)
		must.Eq(t, []string{"a", "b"}, page.GetEntries()[0].GetStatus().GetPublishedNodeIds())
		sizes, token = append(sizes, len(page.GetEntries())), page.GetNextToken()
	}
	must.Eq(t, []int{2, 2, 1}, sizes)
}

func TestTopologyDecidesWhereAVolumeAttaches(t *testing.T) {
	zone := func(name string) map[string]string { return map[string]string{"zone": name} }
	a := newRig(t, Config{NodeID: "a", Topology: zone("a")})
	b := a.neighbour(Config{NodeID: "b", Topology: zone("b")})
	req := request("db", 0, plain)
	req.AccessibilityRequirements = &csi.TopologyRequirement{Requisite: []*csi.Topology{{Segments: zone("c")}}}
	_, err := a.CreateVolume(t.Context(), req)
	mustCode(t, codes.ResourceExhausted, err)

	req.AccessibilityRequirements.Requisite = append(req.AccessibilityRequirements.Requisite, &csi.Topology{Segments: zone("b")})
	id := a.make(req)
	mustCode(t, codes.InvalidArgument, a.attachHere(id, plain))
	must.NoError(t, b.attachHere(id, plain))
}

func TestABadModificationChangesNothing(t *testing.T) {
	r := newRig(t, Config{})
	id := r.make(request("db", 0, plain))
	modify := func(changes map[string]string) error {
		_, err := r.ControllerModifyVolume(t.Context(), &csi.ControllerModifyVolumeRequest{VolumeId: id, MutableParameters: changes})
		return err
	}
	must.NoError(t, modify(map[string]string{"protected": "true"}))
	mustCode(t, codes.InvalidArgument, modify(map[string]string{"protected": "false", "iops": "9"}))
	mustCode(t, codes.InvalidArgument, modify(map[string]string{"preallocate": "true"}))
	must.NoError(t, modify(map[string]string{"description": "leaves the others alone"}))
	mustCode(t, codes.FailedPrecondition, r.destroy(id))
	must.NoError(t, modify(map[string]string{"protected": "false"}))
	must.NoError(t, r.destroy(id))
}

func TestNamesAndIDsStayInsideTheFolder(t *testing.T) {
	r := newRig(t, Config{})
	for _, name := range []string{"../../etc", "db[0]", "日本語", "."} {
		must.DirExists(t, r.volumes.data(r.make(request(name, 0, plain))))
	}
	must.NoError(t, r.destroy("../snapshots"))
	must.DirExists(t, r.snapshots.dir)
}

func TestAnUnreadableRecordKeepsItsData(t *testing.T) {
	for _, record := range []string{`{"format": 2, "record": []}`, `{"form`, `{}`} {
		r := newRig(t, Config{})
		id := r.make(request("db", 0, plain))
		write(t, r.volumes.data(id), "rows", "precious")
		write(t, r.volumes.folder(id), recordFile, record)
		_, err := r.CreateVolume(t.Context(), request("db", 0, plain))
		must.Error(t, err)
		must.Error(t, r.destroy(id))
		mustRead(t, r.volumes.data(id), "rows", "precious")
	}
}

func TestARecordOfFormatOneStaysReadable(t *testing.T) {
	r := newRig(t, Config{NodeID: "a"})
	id := "db-7bdc25d1694ef984"
	must.NoError(t, os.MkdirAll(r.volumes.data(id), 0o700))
	write(t, r.volumes.folder(id), recordFile, `{"format": 1, "record": {"id": "`+id+`", "name": "db",
		"kind": "directory", "bytes": 1024, "attachments": {"b": {"mode": 1}}}}`)
	must.Eq(t, id, r.make(request("db", 1024, plain)))
	mustCode(t, codes.FailedPrecondition, r.attachHere(id, plain))
}

func TestAnImpossibleSizeIsOutOfRange(t *testing.T) {
	r := newRig(t, Config{})
	id := r.make(request("db", 0, plain))
	mustCode(t, codes.OutOfRange, r.expand(id, "", math.MaxInt64))
	must.NoError(t, r.expand(id, "", mib))
}

func TestHealthReportsMissingData(t *testing.T) {
	r := newRig(t, Config{})
	id := r.make(request("db", 0, plain))
	must.NoError(t, os.Remove(r.volumes.data(id)))
	health, err := r.health(id, "")
	must.NoError(t, err)
	must.Eq(t, "DataMissing", health.GetHealthStatuses()[0].GetReason())
}

func TestPlanContents(t *testing.T) {
	capable := host{loopDevices: true, filesystems: []filesystem{ext4, xfs}}
	container := host{loopDevices: true, filesystems: []filesystem{xfs, ext4}}
	image := func(fs filesystem, bytes int64) contents {
		return contents{Kind: KindImage, Bytes: bytes, Filesystem: fs, FilesystemBytes: bytes, Fresh: true}
	}
	for name, c := range map[string]struct {
		req  *csi.CreateVolumeRequest
		host host
		want contents
	}{
		"no size":          {request("v", 0, plain), capable, contents{Kind: KindDirectory}},
		"no loop devices":  {request("v", mib, plain), host{}, contents{Kind: KindDirectory, Bytes: mib}},
		"many nodes":       {request("v", mib, mountAs(multiWriter, "")), capable, contents{Kind: KindDirectory, Bytes: mib}},
		"whole sectors":    {request("v", mib+1, plain), capable, image(ext4, mib+512)},
		"xfs has a floor":  {request("v", mib, mountAs(writer, "xfs")), capable, image(xfs, 300*mib)},
		"xfs can grow":     {request("v", 400*mib, plain), container, image(xfs, 400*mib)},
		"too small for it": {request("v", mib, plain), container, image(ext4, mib)},
		"block":            {request("v", 0, block), capable, contents{Kind: KindImage, Bytes: defaultImageBytes}},
	} {
		got, err := planContents(c.req, KindAuto, c.host)
		must.NoError(t, err, must.Sprint(name))
		must.Eq(t, c.want, got, must.Sprint(name))
	}
	_, err := planContents(request("v", 0, block), KindAuto, host{})
	mustCode(t, codes.InvalidArgument, err)
}

func TestServeLeavesALiveSocketAlone(t *testing.T) {
	dir := testenv.ShortDir(t)
	config := Config{Dir: filepath.Join(dir, "folder"), Endpoint: "unix://" + filepath.Join(dir, "csi.sock")}
	serve(t, config)
	must.ErrorContains(t, Serve(t.Context(), config), "another process")
}
