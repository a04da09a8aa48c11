package csi

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test/must"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	controllerCapability = spec.ControllerServiceCapability_RPC_Type
	nodeCapability       = spec.NodeServiceCapability_RPC_Type
)

// stub answers each method as it is told to, or else with an empty reply, and keeps the last request.
type stub struct {
	*Client
	t       *testing.T
	socket  string
	server  *grpc.Server
	metrics *prometheus.Registry

	mu       sync.Mutex
	answers  map[string]func(context.Context) (proto.Message, error)
	requests map[string][]byte
}

func newStub(t *testing.T, controller []controllerCapability, node ...nodeCapability) *stub {
	s := &stub{
		t: t, socket: filepath.Join(testenv.ShortDir(t), "csi.sock"), metrics: prometheus.NewRegistry(),
		answers: map[string]func(context.Context) (proto.Message, error){}, requests: map[string][]byte{},
	}
	service := &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_CONTROLLER_SERVICE}
	s.reply("GetPluginCapabilities", &spec.GetPluginCapabilitiesResponse{Capabilities: []*spec.PluginCapability{{Type: &spec.PluginCapability_Service_{Service: service}}}})
	s.reply("ControllerGetCapabilities", &spec.ControllerGetCapabilitiesResponse{Capabilities: convertAll(controller, func(c controllerCapability) *spec.ControllerServiceCapability {
		return &spec.ControllerServiceCapability{Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: c}}}
	})})
	s.reply("NodeGetCapabilities", &spec.NodeGetCapabilitiesResponse{Capabilities: convertAll(node, func(c nodeCapability) *spec.NodeServiceCapability {
		return &spec.NodeServiceCapability{Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: c}}}
	})})
	s.reply("NodeGetInfo", &spec.NodeGetInfoResponse{NodeId: "machine-1"})

	listener, err := net.Listen("unix", s.socket)
	must.NoError(t, err)
	s.server = grpc.NewServer(grpc.UnknownServiceHandler(s.serve))
	go func() { _ = s.server.Serve(listener) }()
	t.Cleanup(s.server.Stop)
	s.Client, err = New("stub", s.socket, NewMetrics(s.metrics))
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, s.Close()) })
	_, err = s.Describe(t.Context(), structs.PluginMonolith, "node")
	must.NoError(t, err)
	clear(s.requests)
	return s
}

func (s *stub) serve(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	var request emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	s.mu.Lock()
	answer := s.answers[path.Base(method)]
	s.requests[path.Base(method)] = request.ProtoReflect().GetUnknown()
	s.mu.Unlock()
	if answer == nil {
		return stream.SendMsg(&emptypb.Empty{})
	}
	reply, err := answer(stream.Context())
	if err != nil {
		return err
	}
	return stream.SendMsg(reply)
}

func (s *stub) answer(method string, answer func(context.Context) (proto.Message, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[method] = answer
}

func (s *stub) reply(method string, reply proto.Message) {
	s.answer(method, func(context.Context) (proto.Message, error) { return reply, nil })
}

func (s *stub) fail(method string, code codes.Code, message string) {
	s.answer(method, func(context.Context) (proto.Message, error) { return nil, status.Error(code, message) })
}

// sent fills in the method's last request.
func sent[M proto.Message](s *stub, method string, request M) M {
	s.mu.Lock()
	defer s.mu.Unlock()
	must.MapContainsKey(s.t, s.requests, method)
	must.NoError(s.t, proto.Unmarshal(s.requests[method], request))
	return request
}

var (
	everything = []controllerCapability{
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
		spec.ControllerServiceCapability_RPC_EXPAND_VOLUME, spec.ControllerServiceCapability_RPC_MODIFY_VOLUME,
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT, spec.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		spec.ControllerServiceCapability_RPC_LIST_VOLUMES,
	}
	writer = structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}
	calls  = map[string]structs.ControllerCall{
		"CreateVolume":               {Create: &structs.CreateRequest{Name: "db", Capabilities: []structs.Capability{writer}}},
		"DeleteVolume":               {Delete: &structs.DeleteRequest{ExternalID: "v"}},
		"ControllerPublishVolume":    {Attach: &structs.AttachRequest{ExternalID: "v", ExternalNodeID: "n", Access: structs.Access{Capability: writer, ReadOnly: true}}},
		"ControllerUnpublishVolume":  {Detach: &structs.DetachRequest{ExternalID: "v", ExternalNodeID: "n"}},
		"ControllerExpandVolume":     {Expand: &structs.ExpandRequest{ExternalID: "v", CapacityMin: 9}},
		"ControllerModifyVolume":     {Modify: &structs.ModifyRequest{ExternalID: "v"}},
		"CreateSnapshot":             {Snapshot: &structs.SnapshotRequest{ExternalVolumeID: "v", Name: "s"}},
		"DeleteSnapshot":             {DeleteSnapshot: &structs.DeleteRequest{ExternalID: "s"}},
		"ValidateVolumeCapabilities": {Validate: &structs.ValidateRequest{ExternalID: "v", Capabilities: []structs.Capability{writer}}},
		"ListSnapshots":              {ListSnapshots: &structs.ListRequest{}},
		"ListVolumes":                {ListVolumes: &structs.ListRequest{}},
	}
)

func (s *stub) call(method string) (*structs.ControllerResult, error) {
	call := calls[method]
	call.Secrets = structs.Secrets{"password": "swordfish"}
	return s.Control(s.t.Context(), &call)
}

func TestErrorsAreSortedByMethodAndCode(t *testing.T) {
	s := newStub(t, everything)
	for _, c := range []struct {
		method string
		code   codes.Code
		want   string
	}{
		{"CreateVolume", codes.InvalidArgument, "infeasible"},
		{"CreateVolume", codes.AlreadyExists, "infeasible name-taken"},
		{"CreateVolume", codes.ResourceExhausted, "final no-room"},
		{"CreateVolume", codes.Aborted, "uncertain"},
		{"CreateVolume", codes.OK, "uncertain"}, // with no volume in the reply
		{"DeleteVolume", codes.FailedPrecondition, "final in-use"},
		{"DeleteVolume", codes.NotFound, ""},
		{"ControllerPublishVolume", codes.FailedPrecondition, "final attached-elsewhere"},
		{"ControllerPublishVolume", codes.AlreadyExists, "final attached-otherwise"},
		{"ControllerPublishVolume", codes.ResourceExhausted, "uncertain"},
		{"ControllerPublishVolume", codes.Unavailable, "uncertain"},
		{"ControllerUnpublishVolume", codes.NotFound, "final"},
		{"ControllerUnpublishVolume", codes.InvalidArgument, "final"},
		{"ControllerUnpublishVolume", codes.Unimplemented, "infeasible"},
		{"ControllerExpandVolume", codes.OutOfRange, "infeasible"},
		{"ControllerExpandVolume", codes.FailedPrecondition, "final in-use"},
		{"ControllerModifyVolume", codes.InvalidArgument, "infeasible"},
		{"ControllerModifyVolume", codes.NotFound, "final"},
		{"ControllerModifyVolume", codes.Unimplemented, "infeasible no-retry"},
		{"CreateSnapshot", codes.ResourceExhausted, "final no-room"},
		{"DeleteSnapshot", codes.FailedPrecondition, "final in-use"},
		{"ValidateVolumeCapabilities", codes.OK, ""}, // with nothing said
		{"ValidateVolumeCapabilities", codes.NotFound, "infeasible"},
		{"ValidateVolumeCapabilities", codes.Unimplemented, ""},
	} {
		if s.fail(c.method, c.code, "no"); c.code == codes.OK {
			s.answer(c.method, nil)
		}
		got := ""
		if _, err := s.call(c.method); err != nil {
			got = strings.TrimSpace(string(errs.ClassOf(err)) + " " + string(errs.AsError(err).Reason))
		}
		must.Eq(t, c.want, got, must.Sprint(c.method, " ", c.code))
	}
}

// deadline is a context whose time is up once passed is closed.
type deadline struct {
	context.Context
	passed chan struct{}
}

func (d deadline) Done() <-chan struct{} { return d.passed }

func (d deadline) Err() error {
	select {
	case <-d.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func TestOnlyACallThatWasNeverSentIsUnavailable(t *testing.T) {
	s, limit := newStub(t, everything), deadline{t.Context(), make(chan struct{})}
	s.answer("ControllerPublishVolume", func(ctx context.Context) (proto.Message, error) {
		close(limit.passed)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	_, err := s.Control(limit, new(calls["ControllerPublishVolume"]))
	must.ErrorContains(t, err, "DeadlineExceeded")
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))

	s.answer("ControllerPublishVolume", func(ctx context.Context) (proto.Message, error) {
		go s.server.Stop()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	_, err = s.call("ControllerPublishVolume")
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))

	absent, err := New("absent", s.socket+".absent", nil)
	must.NoError(t, err)
	defer absent.Close()
	must.Eq(t, errs.Unavailable, errs.ClassOf(absent.Unpublish(t.Context(), Mount{})))
}

func TestNothingIsSentThatThePluginHasNotAdvertised(t *testing.T) {
	s := newStub(t, nil)
	for method := range calls {
		switch _, err := s.call(method); method {
		case "ValidateVolumeCapabilities":
			delete(s.requests, method)
		case "ControllerPublishVolume", "ControllerUnpublishVolume":
			must.NoError(t, err)
		default:
			must.Eq(t, errs.Infeasible, errs.ClassOf(err))
		}
	}
	must.NoError(t, s.Stage(t.Context(), Mount{}))
	must.NoError(t, s.Unstage(t.Context(), Mount{}))
	usage, err := s.Measure(t.Context(), Mount{})
	must.NoError(t, err)
	must.Nil(t, usage)
	_, err = s.Expand(t.Context(), Mount{}, 1, 0)
	must.Eq(t, errs.Infeasible, errs.ClassOf(err))
	must.MapEmpty(t, s.requests)

	s = newStub(t, everything[:2])
	for want, request := range map[string]structs.CreateRequest{
		"clone":    {Source: structs.ContentSource{VolumeID: "v"}},
		"restore":  {Source: structs.ContentSource{SnapshotID: "s"}},
		"mutable":  {MutableParameters: map[string]string{"iops": "1"}},
		"topology": {Topology: structs.TopologyRequest{Required: []structs.Topology{{"zone": "a"}}}},
	} {
		_, err := s.Control(t.Context(), &structs.ControllerCall{Create: &request})
		must.ErrorContains(t, err, want)
	}
	_, err = s.Control(t.Context(), &structs.ControllerCall{Detach: &structs.DetachRequest{ExternalID: "v"}})
	must.ErrorContains(t, err, "every node")
	must.MapEmpty(t, s.requests)
}

func TestAnAttachFollowsTheCapabilitiesThatRefineIt(t *testing.T) {
	for _, refined := range []bool{false, true} {
		has, want := everything[:2:2], spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
		if refined {
			has = append(has, spec.ControllerServiceCapability_RPC_PUBLISH_READONLY, spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
			want = spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
		}
		s := newStub(t, has)
		_, err := s.call("ControllerPublishVolume")
		must.NoError(t, err)
		request := sent(s, "ControllerPublishVolume", &spec.ControllerPublishVolumeRequest{})
		must.Eq(t, refined, request.Readonly)
		must.Eq(t, want, request.VolumeCapability.AccessMode.Mode)
	}
}

func TestSecretsReachEveryCallAndNoError(t *testing.T) {
	s := newStub(t, everything)
	for method := range calls {
		if method == "ListVolumes" { // takes none
			continue
		}
		s.fail(method, codes.Internal, "cannot log in with swordfish")
		_, err := s.call(method)
		must.EqError(t, err, method+": Internal: cannot log in with [REDACTED]")
		must.StrContains(t, string(s.requests[method]), "swordfish")
	}
	s.fail("NodePublishVolume", codes.Internal, "error: mount -o ro,user=bob,pass=hunter2 failed; hunter2 is wrong")
	err := s.Publish(t.Context(), Mount{Options: structs.MountOptions{Flags: structs.MountFlags{"ro", "user=bob,pass=hunter2"}}})
	must.EqError(t, err, "NodePublishVolume: Internal: error: mount -o [REDACTED],[REDACTED] failed; [REDACTED] is wrong")
}

func TestAPluginsWordsAreBoundedAndPrintable(t *testing.T) {
	must.Eq(t, "a [2J b", scrub("a\x1b[2J\nb\xff", nil))
	must.Eq(t, `key "[REDACTED]"`, scrub(`key "line\none"`, []string{"line\none", ""}))
	must.Eq(t, strings.Repeat("x", maxText-2)+"[REDACTED]…", scrub(strings.Repeat("x", maxText-2)+"swordfish and more", []string{"swordfish"}))
}

func TestDescribeRefusesWhatWouldSwellTheNodesRegistration(t *testing.T) {
	long := strings.Repeat("x", structs.MaxMapSize+1)
	for _, reply := range []*spec.NodeGetInfoResponse{
		{NodeId: long}, {NodeId: "a", AccessibleTopology: &spec.Topology{Segments: map[string]string{"zone": long}}},
	} {
		s := newStub(t, everything)
		s.reply("NodeGetInfo", reply)
		_, err := s.Describe(t.Context(), structs.PluginMonolith, "node")
		must.ErrorContains(t, err, "the limit is 4096")
	}
}

func TestDescribeNeedsANodeIDOnlyIfThePluginAttaches(t *testing.T) {
	s := newStub(t, everything)
	s.reply("NodeGetInfo", &spec.NodeGetInfoResponse{})
	_, err := s.Describe(t.Context(), structs.PluginMonolith, "node")
	must.ErrorContains(t, err, "empty node ID")

	s = newStub(t, nil)
	s.fail("NodeGetInfo", codes.Unimplemented, "")
	about, err := s.Describe(t.Context(), structs.PluginMonolith, "node")
	must.NoError(t, err)
	must.Eq(t, &structs.NodePluginInfo{ExternalNodeID: "node"}, about.Node)

	clear(s.requests)
	about, err = s.Describe(t.Context(), structs.PluginNode, "node")
	must.NoError(t, err)
	must.True(t, about.Controller == nil && about.Node.NeedsController)
	must.MapNotContainsKey(t, s.requests, "ControllerGetCapabilities")
}

func TestAProbeThatSaysNotReadyFailsAndEveryCallIsCounted(t *testing.T) {
	s := newStub(t, nil)
	must.NoError(t, s.Probe(t.Context()))
	s.reply("Probe", &spec.ProbeResponse{Ready: wrapperspb.Bool(false)})
	must.ErrorContains(t, s.Probe(t.Context()), "not ready")

	families, err := s.metrics.Gather()
	must.NoError(t, err)
	counts := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.Metric {
			name := family.GetName()
			for _, label := range metric.Label {
				name += " " + label.GetValue()
			}
			counts[name] = metric.GetCounter().GetValue()
		}
	}
	must.Eq(t, 2, counts["pannier_csi_calls_total OK Probe stub"])
}

func TestInodesWithoutALimitAreNotCounted(t *testing.T) {
	s := newStub(t, nil, spec.NodeServiceCapability_RPC_GET_VOLUME_STATS)
	s.reply("NodeGetVolumeStats", &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{{Unit: spec.VolumeUsage_INODES, Used: 8, Total: 7, Available: -1}}})
	usage, err := s.Measure(t.Context(), Mount{})
	must.NoError(t, err)
	must.Eq(t, &structs.VolumeUsage{}, usage)
}

func TestAConditionIsReadInItsOldAndNewForms(t *testing.T) {
	old := protowire.AppendVarint(protowire.AppendTag(nil, abnormalField, protowire.VarintType), 1)
	old = protowire.AppendString(protowire.AppendTag(old, messageField, protowire.BytesType), "read-only")
	stats := &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{{Unit: spec.VolumeUsage_INODES, Used: 1, Total: 2}}}
	stats.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, conditionField, protowire.BytesType), old))
	s := newStub(t, nil, oldNodeCondition)
	s.reply("NodeGetVolumeStats", stats)
	usage, err := s.Measure(t.Context(), Mount{})
	must.NoError(t, err)
	must.Eq(t, &structs.VolumeUsage{UsedInodes: 1, TotalInodes: 2, Condition: structs.Condition{Abnormal: true, Message: "read-only"}}, usage)

	health := &spec.VolumeHealth{VolumeId: "v", HealthStatuses: []*spec.VolumeHealth_VolumeHealthEntry{{Message: "disk is gone"}}}
	want := structs.Condition{Abnormal: true, Message: "disk is gone"}
	s = newStub(t, []controllerCapability{spec.ControllerServiceCapability_RPC_LIST_VOLUMES, spec.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH},
		spec.NodeServiceCapability_RPC_GET_VOLUME_STATS, spec.NodeServiceCapability_RPC_GET_VOLUME_HEALTH)
	s.fail("NodeGetVolumeStats", codes.Internal, "I/O error")
	s.reply("NodeGetVolumeHealth", &spec.NodeGetVolumeHealthResponse{VolumeHealth: health})
	usage, err = s.Measure(t.Context(), Mount{})
	must.NoError(t, err)
	must.Eq(t, want, usage.Condition)

	s.reply("ListVolumes", &spec.ListVolumesResponse{Entries: []*spec.ListVolumesResponse_Entry{{Volume: &spec.Volume{VolumeId: "v"}}}})
	s.reply("ControllerListVolumeHealth", &spec.ControllerListVolumeHealthResponse{Entries: []*spec.VolumeHealth{health}})
	result, err := s.call("ListVolumes")
	must.NoError(t, err)
	must.Eq(t, want, result.Volumes[0].Condition)
}

func TestASocketWithALongPathIsReached(t *testing.T) {
	s := newStub(t, nil)
	long := filepath.Join(filepath.Dir(s.socket), strings.Repeat("d", 120))
	must.NoError(t, os.Mkdir(long, 0o700))
	must.NoError(t, os.Rename(s.socket, filepath.Join(long, "csi.sock")))
	client, err := New("long", filepath.Join(long, "csi.sock"), nil)
	must.NoError(t, err)
	defer client.Close()
	must.NoError(t, client.Probe(t.Context()))
}
