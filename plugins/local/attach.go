//go:build linux

package local

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) ControllerPublishVolume(ctx context.Context, req *csi.ControllerPublishVolumeRequest) (*csi.ControllerPublishVolumeResponse, error) {
	capability := req.GetVolumeCapability()
	if req.GetNodeId() == "" {
		return nil, missing("the node ID")
	}
	if err := checkWellFormed(capability); err != nil {
		return nil, err
	}
	wanted := attachment{Mode: capability.GetAccessMode().GetMode(), Block: isBlock(capability), ReadOnly: req.GetReadonly()}
	return &csi.ControllerPublishVolumeResponse{}, p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) error {
		if err := v.supports(capability); err != nil {
			return invalid("volume %s: %v", v.ID, err)
		}
		n, err := p.nodes.get(idFor(req.GetNodeId()))
		if isNotFound(err) {
			return status.Errorf(codes.NotFound, "node %q has never served the folder %s that holds volume %s: "+
				"mount the same folder on each node of this plugin", req.GetNodeId(), p.config.Dir, v.ID)
		} else if err != nil {
			return err
		}
		if err := v.admits(n.Name, wanted); err != nil {
			return err
		}
		if _, already := v.Attachments[n.Name]; already {
			return nil
		}
		return p.attach(ctx, v, n, wanted)
	})
}

func (p *plugin) attach(ctx context.Context, v *volume, n *node, how attachment) error {
	if !n.reaches(v.Topology) {
		return invalid("node %s is outside the topology of volume %s", n.Name, v.ID)
	}
	if n.MaxVolumes > 0 {
		unlock, err := p.nodes.lock(ctx, idFor(n.Name))
		if err != nil {
			return err
		}
		defer unlock()
		held, _, err := p.volumes.page("", 0, func(other *volume) bool {
			_, attached := other.Attachments[n.Name]
			return attached
		})
		if err != nil {
			return err
		}
		if int64(len(held)) >= n.MaxVolumes {
			return status.Errorf(codes.ResourceExhausted, "node %s has its limit of %d volumes", n.Name, n.MaxVolumes)
		}
	}
	if v.Attachments == nil {
		v.Attachments = map[string]attachment{}
	}
	v.Attachments[n.Name] = how
	return p.volumes.put(v.ID, v)
}

func (p *plugin) ControllerUnpublishVolume(ctx context.Context, req *csi.ControllerUnpublishVolumeRequest) (*csi.ControllerUnpublishVolumeResponse, error) {
	err := p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) error {
		if req.GetNodeId() == "" {
			clear(v.Attachments)
		}
		delete(v.Attachments, req.GetNodeId())
		return p.volumes.put(v.ID, v)
	})
	if isNotFound(err) {
		err = p.volumes.checkHeld(req.GetVolumeId()) // only a detached volume can have been deleted
	}
	return &csi.ControllerUnpublishVolumeResponse{}, err
}
