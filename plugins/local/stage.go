//go:build linux

package local

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
)

func (p *plugin) NodeStageVolume(ctx context.Context, req *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	path, capability := req.GetStagingTargetPath(), req.GetVolumeCapability()
	if path == "" {
		return nil, missing("the staging path")
	}
	return &csi.NodeStageVolumeResponse{}, p.withAttached(ctx, req.GetVolumeId(), capability, func(v *volume) error {
		if isBlock(capability) {
			return p.stageDevice(v)
		}
		_, options := splitFlags(capability.GetMount().GetMountFlags())
		if v.Kind == KindImage {
			return p.stageImage(v, path, options)
		}
		if len(options) > 0 { // flags may hold secrets, so none is named
			return invalid("a directory takes only the mount flags ro, rw, nosuid, nodev, noexec and those for access times")
		}
		if done, err := p.alreadyMounted(v, path); done || err != nil {
			return err
		}
		return bind(p.volumes.data(v.ID), path, unix.MountAttr{})
	})
}

// withAttached runs use on a volume that this node may use in the given way.
func (p *plugin) withAttached(ctx context.Context, id string, capability *csi.VolumeCapability, use func(*volume) error) error {
	if err := checkWellFormed(capability); err != nil {
		return err
	}
	return p.volumes.with(ctx, id, func(v *volume) error {
		if err := v.supports(capability); err != nil {
			return refuse("volume %s: %v", id, err)
		}
		held, attached := v.Attachments[p.config.NodeID]
		switch {
		case !attached:
			return refuse("volume %s is not attached to node %s", id, p.config.NodeID)
		case held.Block != isBlock(capability):
			return refuse("volume %s is attached to node %s with another access type", id, p.config.NodeID)
		}
		return use(v)
	})
}

func (p *plugin) stageDevice(v *volume) error {
	device, err := claimLoop(p.volumes.data(v.ID), unix.LO_FLAGS_AUTOCLEAR)
	if err != nil {
		return err
	}
	defer device.Close()
	// The record comes first, so that no device outlasts this call unrecorded.
	v.BlockUser = p.config.NodeID
	if err := p.volumes.put(v.ID, v); err != nil {
		return err
	}
	return cmp.Or(device.keep(), device.refreshSize())
}

func (p *plugin) stageImage(v *volume, path string, options []string) error {
	done, err := p.alreadyMounted(v, path)
	if err != nil {
		return err
	}
	device, err := claimLoop(p.volumes.data(v.ID), unix.LO_FLAGS_AUTOCLEAR)
	if err != nil {
		return err
	}
	defer device.Close()
	// A file system that cannot grow is still usable, and NodeExpandVolume reports it.
	tryGrowing := func(grow func() error) {
		if err := p.growFilesystem(v, grow); err != nil {
			p.config.Logger.Warn("cannot grow the file system", "volume", v.ID, "error", err)
		}
	}
	if device.isNew && v.Filesystem == ext4 {
		tryGrowing(func() error { return growUnmountedExt4(device.Name()) })
	}
	if !done {
		data := strings.Join(append(v.Filesystem.options(), options...), ",")
		if err := unix.Mount(device.Name(), path, string(v.Filesystem), 0, data); err != nil {
			return &os.PathError{Op: "mount " + string(v.Filesystem), Path: path, Err: err}
		}
	}
	tryGrowing(func() error { return cmp.Or(device.refreshSize(), v.Filesystem.growMounted(device.Name(), path)) })
	if !v.Fresh && v.BlockUser == "" {
		return nil
	}
	if v.Fresh {
		if err := cmp.Or(os.Chmod(path, openToAll), syncPath(path)); err != nil {
			return err
		}
	}
	v.Fresh = false
	return p.dropDevice(v)
}

func (p *plugin) NodeUnstageVolume(ctx context.Context, req *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	switch {
	case req.GetVolumeId() == "":
		return nil, missing("the volume ID")
	case req.GetStagingTargetPath() == "":
		return nil, missing("the staging path")
	}
	// A node that returns must be able to clean up after a volume that is gone.
	if err := unmount(req.GetStagingTargetPath()); err != nil {
		return nil, err
	}
	err := p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) error {
		if v.BlockUser != p.config.NodeID {
			return nil // another node on this machine may have taken the device over
		}
		return p.dropDevice(v)
	})
	if isNotFound(err) {
		err = nil
	}
	return &csi.NodeUnstageVolumeResponse{}, err
}

// dropDevice ends the image's use as a block device.
func (p *plugin) dropDevice(v *volume) error {
	if v.BlockUser != "" {
		if err := releaseLoops(p.volumes.data(v.ID)); err != nil {
			return err
		}
	}
	v.BlockUser = ""
	return p.volumes.put(v.ID, v)
}
