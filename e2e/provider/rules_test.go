//go:build linux

package provider

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/pannier-io/pannier/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	goleak.VerifyTestMain(m)
}

// play makes calls about one volume on node a, as a careless orchestrator would.
func play(t *testing.T, features Features, prepare func(*Provider), methods ...Method) *Provider {
	testenv.RequireMounts(t)
	dir := testenv.ShortDir(t)
	p := New(filepath.Join(dir, "storage"), features, io.Discard)
	t.Cleanup(func() { must.NoError(t, p.Close()) })
	must.NoError(t, p.Serve("a"))
	disk, err := p.Make("db", "a")
	must.NoError(t, err)
	conn, err := grpc.NewClient("unix://"+p.Socket("a"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must.NoError(t, err)
	defer conn.Close()
	staging, target := filepath.Join(dir, "staging"), filepath.Join(dir, "target")
	must.NoError(t, os.Mkdir(staging, 0o700))
	if prepare != nil {
		prepare(p)
	}

	id, use, published := disk.ID, singleWriter(), publishContext("a")
	requests := map[Method]proto.Message{
		Attach:  &csi.ControllerPublishVolumeRequest{VolumeId: id, NodeId: "a", VolumeCapability: use},
		Stage:   &csi.NodeStageVolumeRequest{VolumeId: id, StagingTargetPath: staging, VolumeCapability: use, VolumeContext: disk.Context, PublishContext: published},
		Mount:   &csi.NodePublishVolumeRequest{VolumeId: id, StagingTargetPath: staging, TargetPath: target, VolumeCapability: use, VolumeContext: disk.Context, PublishContext: published},
		Unmount: &csi.NodeUnpublishVolumeRequest{VolumeId: id, TargetPath: target},
		Unstage: &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: staging},
		Detach:  &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "a"},
		Delete:  &csi.DeleteVolumeRequest{VolumeId: id},
	}
	for _, method := range methods {
		route := "/csi.v1.Controller/" + string(method)
		if method.onNode() {
			route = "/csi.v1.Node/" + string(method)
		}
		_, reply, err := messagesOf(route)
		must.NoError(t, err)
		_ = conn.Invoke(t.Context(), route, requests[method], reply) // the provider's record has the outcome
	}
	return p
}

func TestCallsInOrderSucceedWithNoFault(t *testing.T) {
	for _, c := range []struct {
		features Features
		methods  []Method
	}{
		{Features{}, []Method{Attach, Stage, Mount, Unmount, Unstage, Detach, Delete}},
		{Features{NoAttach: true}, []Method{Stage, Mount, Unmount, Unstage, Delete}},
		{Features{NoStage: true}, []Method{Attach, Mount, Unmount, Detach, Delete}},
		{Features{NoController: true, NoStage: true}, []Method{Mount, Unmount}},
	} {
		p := play(t, c.features, nil, c.methods...)
		must.SliceEmpty(t, p.Faults())
		must.True(t, p.Disk("db").Idle())
		for _, call := range p.Calls("db") {
			must.Eq(t, codes.OK, call.Code, must.Sprint(call.Method))
		}
	}
}

func TestEachBrokenRuleIsNoted(t *testing.T) {
	for want, methods := range map[string][]Method{
		"not attached":         {Stage},
		"not staged":           {Attach, Mount},
		"still mounted":        {Attach, Stage, Mount, Unstage},
		"still has it mounted": {Attach, Stage, Detach},
		"still in use":         {Attach, Delete},
	} {
		faults := play(t, Features{}, nil, methods...).Faults()
		must.Len(t, 1, faults)
		must.StrContains(t, faults[0], want)
	}
	must.Len(t, 1, play(t, Features{NoAttach: true}, nil, Attach).Faults())
	must.SliceEmpty(t, play(t, Features{}, func(p *Provider) { p.Fence("a") }, Attach, Stage, Detach).Faults())
}

func TestOverlappingWritersAreAFault(t *testing.T) {
	p := play(t, Features{}, nil)
	must.NoError(t, os.WriteFile(filepath.Join(p.Folder("db"), journalFile), []byte("1 x a 10\n2 y b 20\n1 x a 30\n"), 0o600))
	must.Eq(t, []string{"two writers on db: a still wrote after b began"}, p.Faults())
}

func TestAFailedCallCanTakeEffectAnyway(t *testing.T) {
	p := play(t, Features{}, func(p *Provider) { p.Inject("db", Attach, Trouble{Code: codes.DeadlineExceeded, Anyway: true}) }, Attach)
	must.Eq(t, codes.DeadlineExceeded, p.Calls("db")[0].Code)
	must.Eq(t, []string{"a"}, p.Disk("db").Attached)
}
