package client

import (
	"context"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/mounts"
)

// fakePlugin mounts in the world's table, and fails the test if CSI's order is broken.
type fakePlugin struct {
	spec.UnimplementedIdentityServer
	spec.UnimplementedControllerServer
	spec.UnimplementedNodeServer
	world *world
}

// servePlugin returns a function that kills the plugin, and may be called with the world's lock held.
func (w *world) servePlugin(socket string) (kill func()) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		w.t.Error(err)
		return func() {}
	}
	plugin := &fakePlugin{world: w}
	server := grpc.NewServer(grpc.UnaryInterceptor(plugin.intercept))
	spec.RegisterIdentityServer(server, plugin)
	spec.RegisterControllerServer(server, plugin)
	spec.RegisterNodeServer(server, plugin)
	w.plugins.Go(func() { _ = server.Serve(listener) })
	return func() {
		_ = listener.Close()
		w.plugins.Go(server.Stop)
	}
}

// intercept journals a call about a volume, holds or fails it if asked to, and otherwise makes it under the lock.
func (p *fakePlugin) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
	about, ok := request.(interface{ GetVolumeId() string })
	if !ok {
		return handle(ctx, request)
	}
	w, volume := p.world, about.GetVolumeId()
	call := strings.TrimSuffix(path.Base(info.FullMethod), "Volume") + " " + volume
	if strings.HasPrefix(call, "NodeGetVolumeStats") {
		// The agent gives a measurement up for an unmount, which may then overtake it.
		w.Change(func() {
			if w.inFlight[volume] > 0 && ctx.Err() == nil {
				w.t.Errorf("%s overlaps another call", call)
			}
			reply, err = handle(ctx, request)
		})
		return reply, err
	}
	w.Change(func() {
		w.journal = append(w.journal, call)
		if w.inFlight[volume]++; w.inFlight[volume] > 1 {
			w.t.Errorf("%s overlaps another call", call)
		}
		w.requests[call] = request
	})
	err = w.Await(ctx, func() bool { return !w.held[call] })
	w.Change(func() {
		w.inFlight[volume]--
		if err == nil {
			err = w.failing[call]
		}
		if err == nil {
			reply, err = handle(ctx, request)
		}
	})
	return reply, err
}

func (*fakePlugin) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{}, nil
}

func (*fakePlugin) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: "fake.example", VendorVersion: "1"}, nil
}

func (*fakePlugin) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	service := &spec.PluginCapability_Service{Type: spec.PluginCapability_Service_CONTROLLER_SERVICE}
	return &spec.GetPluginCapabilitiesResponse{Capabilities: []*spec.PluginCapability{{Type: &spec.PluginCapability_Service_{Service: service}}}}, nil
}

func (*fakePlugin) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	rpc := &spec.ControllerServiceCapability_RPC{Type: spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME}
	return &spec.ControllerGetCapabilitiesResponse{Capabilities: []*spec.ControllerServiceCapability{{Type: &spec.ControllerServiceCapability_Rpc{Rpc: rpc}}}}, nil
}

func (*fakePlugin) ControllerPublishVolume(context.Context, *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	return &spec.ControllerPublishVolumeResponse{PublishContext: map[string]string{"device": "/dev/x"}}, nil
}

func (*fakePlugin) ValidateVolumeCapabilities(_ context.Context, r *spec.ValidateVolumeCapabilitiesRequest) (*spec.ValidateVolumeCapabilitiesResponse, error) {
	return &spec.ValidateVolumeCapabilitiesResponse{Confirmed: &spec.ValidateVolumeCapabilitiesResponse_Confirmed{VolumeCapabilities: r.VolumeCapabilities}}, nil
}

func (*fakePlugin) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: "machine-1"}, nil
}

func (*fakePlugin) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	reply := &spec.NodeGetCapabilitiesResponse{}
	for _, kind := range []spec.NodeServiceCapability_RPC_Type{
		spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, spec.NodeServiceCapability_RPC_GET_VOLUME_STATS, spec.NodeServiceCapability_RPC_EXPAND_VOLUME,
	} {
		reply.Capabilities = append(reply.Capabilities, &spec.NodeServiceCapability{Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: kind}}})
	}
	return reply, nil
}

func (p *fakePlugin) NodeStageVolume(_ context.Context, r *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	if _, err := os.Stat(r.StagingTargetPath); err != nil {
		p.world.t.Error(err)
	}
	p.world.mounted[r.StagingTargetPath] = mounts.Live
	return &spec.NodeStageVolumeResponse{}, nil
}

func (p *fakePlugin) NodePublishVolume(_ context.Context, r *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	w := p.world
	if w.mounted[r.StagingTargetPath] != mounts.Live {
		w.t.Errorf("%s was published without being staged", r.VolumeId)
	}
	if err := os.Mkdir(r.TargetPath, 0o755); err != nil && !os.IsExist(err) {
		w.t.Error(err)
	}
	if !w.pluginLies {
		w.mounted[r.TargetPath], w.stagedAt[r.TargetPath] = mounts.Live, r.StagingTargetPath
		w.answers[r.TargetPath] = w.answers[r.StagingTargetPath]
	}
	return &spec.NodePublishVolumeResponse{}, nil
}

func (p *fakePlugin) NodeUnpublishVolume(_ context.Context, r *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	w := p.world
	for _, run := range w.runs {
		mountsIt := slices.ContainsFunc(run.spec.Mounts, func(m drivers.Mount) bool { return m.Source == r.TargetPath })
		if run.runningLocked() && strings.Contains(r.TargetPath, "/per-alloc/"+run.spec.AllocID+"/") && (mountsIt || w.answers[r.TargetPath] == nil) {
			w.t.Errorf("%s was unmounted under %s", r.VolumeId, run.name)
		}
	}
	if err := w.answers[r.TargetPath]; err != nil && w.pluginStats {
		return nil, err
	}
	if !w.pluginLies {
		w.unmountLocked(r.TargetPath)
	}
	return &spec.NodeUnpublishVolumeResponse{}, nil
}

func (p *fakePlugin) NodeUnstageVolume(_ context.Context, r *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	w := p.world
	for target := range w.mounted {
		if w.stagedAt[target] == r.StagingTargetPath {
			w.t.Errorf("%s was unstaged under %s", r.VolumeId, target)
		}
	}
	if err := w.answers[r.StagingTargetPath]; err != nil && w.pluginStats {
		return nil, err
	}
	w.unmountLocked(r.StagingTargetPath)
	return &spec.NodeUnstageVolumeResponse{}, nil
}

func (p *fakePlugin) NodeExpandVolume(_ context.Context, r *spec.NodeExpandVolumeRequest) (*spec.NodeExpandVolumeResponse, error) {
	p.world.size = r.CapacityRange.RequiredBytes
	return &spec.NodeExpandVolumeResponse{}, nil
}

func (p *fakePlugin) NodeGetVolumeStats(context.Context, *spec.NodeGetVolumeStatsRequest) (*spec.NodeGetVolumeStatsResponse, error) {
	return &spec.NodeGetVolumeStatsResponse{Usage: []*spec.VolumeUsage{{Unit: spec.VolumeUsage_BYTES, Used: 1, Total: p.world.size}}}, nil
}
