//go:build linux

package local

import (
	"context"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) NodePublishVolume(ctx context.Context, req *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	target, capability := req.GetTargetPath(), req.GetVolumeCapability()
	if target == "" {
		return nil, missing("the target path")
	}
	return &csi.NodePublishVolumeResponse{}, p.withAttached(ctx, req.GetVolumeId(), capability, func(v *volume) error {
		attr, _ := splitFlags(capability)
		if req.GetReadonly() || readerOnly(capability.GetAccessMode().GetMode()) || v.Attachments[p.config.NodeID].ReadOnly {
			attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
		}
		switch done, err := p.alreadyMounted(v, target); {
		case err != nil:
			return err
		case done:
			return checkSameAccess(target, attr)
		case isBlock(capability):
			return p.publishDevice(v, target, attr)
		}
		if p.checkMounted(v, req.GetStagingTargetPath()) != nil {
			return refuse("volume %s is not staged at %q", v.ID, req.GetStagingTargetPath())
		}
		if err := os.Mkdir(target, 0o750); err != nil && !os.IsExist(err) {
			return err
		}
		return bind(req.GetStagingTargetPath(), target, attr)
	})
}

func isReadOnly(attr unix.MountAttr) bool { return attr.Attr_set&unix.MOUNT_ATTR_RDONLY != 0 }

func checkSameAccess(target string, wanted unix.MountAttr) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(target, &fs); err != nil {
		return &os.PathError{Op: "statfs", Path: target, Err: err}
	}
	if readOnly := fs.Flags&unix.ST_RDONLY != 0; readOnly != isReadOnly(wanted) {
		return status.Errorf(codes.AlreadyExists, "%s is already mounted with read-only %t", target, readOnly)
	}
	return nil
}

func (p *plugin) publishDevice(v *volume, target string, attr unix.MountAttr) error {
	image := p.volumes.data(v.ID)
	device, err := findLoop(image, false)
	if err != nil {
		return err
	}
	if device != nil {
		defer device.Close()
	}
	if device == nil || v.BlockUser != p.config.NodeID {
		return refuse("volume %s is not staged", v.ID)
	}
	if isReadOnly(attr) {
		if device, err = readOnlyLoop(image, v.SectorBytes); err != nil {
			return err
		}
		defer device.Close()
	}
	if err := unix.Mknod(target, unix.S_IFREG|0o600, 0); err != nil && !os.IsExist(err) {
		return &os.PathError{Op: "create", Path: target, Err: err}
	}
	return bind(device.Name(), target, attr)
}

func (*plugin) NodeUnpublishVolume(_ context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	switch {
	case req.GetVolumeId() == "":
		return nil, missing("the volume ID")
	case req.GetTargetPath() == "":
		return nil, missing("the target path")
	}
	if err := unmount(req.GetTargetPath()); err != nil {
		return nil, err
	}
	return &csi.NodeUnpublishVolumeResponse{}, ignoreAbsent(os.Remove(req.GetTargetPath()))
}
