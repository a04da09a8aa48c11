//go:build linux

package provider

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// lacks reports whether the method is one that the provider does not offer.
func (f Features) lacks(m Method) bool {
	return f.NoController && m.onController() ||
		f.NoAttach && (m == Attach || m == Detach) ||
		f.NoSnapshots && m == CreateSnapshot ||
		f.NoStage && (m == Stage || m == Unstage)
}

// forward passes a call to the built-in plugin, which has every feature. For a
// provider that lacks some, it hides them and does their work out of sight.
func (p *Provider) forward(in *instance, route string, req, reply proto.Message) error {
	if p.features.lacks(Method(filepath.Base(route))) || p.features.NoController && strings.HasPrefix(route, "/csi.v1.Controller/") {
		return status.Error(codes.Unimplemented, "this plugin does not offer "+route)
	}
	req = proto.Clone(req)
	p.features.relocate(in.node, req)
	if err := p.prepare(in, req); err != nil {
		return err
	}
	if err := in.backend.Invoke(p.ctx, route, req, reply); err != nil {
		return err
	}
	p.features.applyTo(reply)
	return p.tidy(in, req, reply)
}

func (p *Provider) prepare(in *instance, req proto.Message) error {
	switch req := req.(type) {
	case *csi.NodeStageVolumeRequest:
		return p.attachUnseen(in, req.GetVolumeId(), req.GetVolumeCapability())
	case *csi.NodePublishVolumeRequest:
		if !p.features.NoStage {
			return nil
		}
		req.StagingTargetPath = p.hiddenStaging(in, req.GetVolumeId())
		if err := cmp.Or(os.MkdirAll(req.GetStagingTargetPath(), 0o700), p.attachUnseen(in, req.GetVolumeId(), req.GetVolumeCapability())); err != nil {
			return err
		}
		_, err := csi.NewNodeClient(in.backend).NodeStageVolume(p.ctx, &csi.NodeStageVolumeRequest{
			VolumeId: req.GetVolumeId(), StagingTargetPath: req.GetStagingTargetPath(), VolumeCapability: req.GetVolumeCapability(),
		})
		return err
	case *csi.DeleteVolumeRequest:
		if p.features.lacks(Attach) {
			_, err := csi.NewControllerClient(in.backend).ControllerUnpublishVolume(p.ctx, &csi.ControllerUnpublishVolumeRequest{VolumeId: req.GetVolumeId()})
			return err
		}
	}
	return nil
}

func (p *Provider) tidy(in *instance, req, reply proto.Message) (err error) {
	switch req := req.(type) {
	case *csi.ControllerPublishVolumeRequest:
		reply.(*csi.ControllerPublishVolumeResponse).PublishContext = publishContext(req.GetNodeId())
	case *csi.NodeUnpublishVolumeRequest:
		if p.features.NoStage { // the other targets do not depend on the staging mount
			_, err = csi.NewNodeClient(in.backend).NodeUnstageVolume(p.ctx, &csi.NodeUnstageVolumeRequest{
				VolumeId: req.GetVolumeId(), StagingTargetPath: p.hiddenStaging(in, req.GetVolumeId()),
			})
		}
	}
	return err
}

func publishContext(node string) map[string]string { return map[string]string{"attached-to": node} }

func (p *Provider) hiddenStaging(in *instance, id string) string {
	return filepath.Join(p.dir, "staging", in.node, id)
}

// attachUnseen lets any node mount, as a network file system does.
func (p *Provider) attachUnseen(in *instance, id string, capability *csi.VolumeCapability) error {
	if !p.features.lacks(Attach) {
		return nil
	}
	anywhere := proto.CloneOf(capability)
	anywhere.AccessMode = &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER}
	_, err := csi.NewControllerClient(in.backend).ControllerPublishVolume(p.ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: id, NodeId: in.node, VolumeCapability: anywhere,
	})
	return err
}

func (f Features) applyTo(reply proto.Message) {
	switch reply := reply.(type) {
	case *csi.GetPluginInfoResponse:
		reply.Name = cmp.Or(f.Driver, reply.GetName())
	case *csi.GetPluginCapabilitiesResponse:
		reply.Capabilities = slices.DeleteFunc(reply.Capabilities, func(c *csi.PluginCapability) bool {
			if expansion := c.GetVolumeExpansion(); expansion != nil && f.OfflineExpansion {
				expansion.Type = csi.PluginCapability_VolumeExpansion_OFFLINE
			}
			return f.NoController && c.GetService().GetType() == csi.PluginCapability_Service_CONTROLLER_SERVICE
		})
	case *csi.ControllerGetCapabilitiesResponse:
		reply.Capabilities = slices.DeleteFunc(reply.Capabilities, func(c *csi.ControllerServiceCapability) bool {
			name := c.GetRpc().GetType().String()
			return f.NoAttach && strings.Contains(name, "PUBLISH") || f.NoSnapshots && strings.Contains(name, "SNAPSHOT")
		})
	case *csi.NodeGetCapabilitiesResponse:
		reply.Capabilities = slices.DeleteFunc(reply.Capabilities, func(c *csi.NodeServiceCapability) bool {
			return f.NoStage && c.GetRpc().GetType() == csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME
		})
	}
}
