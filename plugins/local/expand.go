//go:build linux

package local

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) ControllerExpandVolume(ctx context.Context, req *csi.ControllerExpandVolumeRequest) (*csi.ControllerExpandVolumeResponse, error) {
	if req.GetCapacityRange() == nil {
		return nil, missing("a capacity range")
	}
	if err := checkSizes(req.GetCapacityRange()); err != nil {
		return nil, err
	}
	reply := &csi.ControllerExpandVolumeResponse{}
	return reply, p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) (err error) {
		if v.Bytes, err = pickSize(req.GetCapacityRange(), v.Bytes); err != nil {
			return err
		}
		if err := p.checkFits(v.Bytes); err != nil {
			return err
		}
		if err := p.fitImage(v); err != nil {
			return err
		}
		reply.CapacityBytes, reply.NodeExpansionRequired = v.Bytes, v.Kind == KindImage
		return p.volumes.put(v.ID, v)
	})
}

// checkFits refuses a volume that could never be filled. Volumes together may
// promise more than there is, unless they are preallocated.
func (p *plugin) checkFits(size int64) error {
	disk, _, err := usage(p.volumes.dir)
	if err == nil && disk.GetTotal() > 0 && size > disk.GetTotal() {
		return status.Errorf(codes.OutOfRange, "%s is more than the %s disk that holds the plugin's folder",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(disk.GetTotal())))
	}
	return err
}

func (p *plugin) NodeExpandVolume(ctx context.Context, req *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	if req.GetVolumePath() == "" {
		return nil, missing("the volume path")
	}
	reply := &csi.NodeExpandVolumeResponse{}
	return reply, p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) error {
		if err := p.checkMounted(v, req.GetVolumePath()); err != nil {
			return err
		}
		if req.GetCapacityRange().GetRequiredBytes() > v.Bytes {
			return status.Errorf(codes.OutOfRange, "the controller has grown volume %s only to %d bytes", v.ID, v.Bytes)
		}
		reply.CapacityBytes = v.Bytes
		if v.Kind != KindImage {
			return nil
		}
		return eachLoop(p.volumes.data(v.ID), func(device *loop) error {
			if err := device.refreshSize(); err != nil || v.BlockUser != "" {
				return err
			}
			mount := req.GetStagingTargetPath() // unlike a target, never read-only
			if p.checkMounted(v, mount) != nil {
				mount = req.GetVolumePath()
			}
			return p.growFilesystem(v, func() error { return v.Filesystem.growMounted(device.Name(), mount) })
		})
	})
}

// growFilesystem runs grow if the file system lags behind its image.
func (p *plugin) growFilesystem(v *volume, grow func() error) error {
	if v.FilesystemBytes >= v.Bytes {
		return nil
	}
	if err := grow(); err != nil {
		return err
	}
	v.FilesystemBytes = v.Bytes
	return p.volumes.put(v.ID, v)
}
