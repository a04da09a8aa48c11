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
		if err := v.checkFlags(capability); err != nil {
			return err
		}
		if v.Kind == KindImage {
			_, options := splitFlags(capability)
			if err := p.retireIfIdle(v); err != nil { // only a new device is checked, and takes discards
				return err
			}
			if err := p.stageImage(v, path, options); err != nil {
				_ = p.retireIfIdle(v) // the mount's error says more
				return err
			}
			return nil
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
	device, err := claimLoop(p.volumes.data(v.ID), v.SectorBytes)
	if err != nil {
		return err
	}
	defer device.Close()
	// The record comes first, so that no device outlasts this call unrecorded.
	v.BlockUser = p.config.NodeID
	if err := p.volumes.put(v.ID, v); err != nil {
		return err
	}
	p.tryReserving(v)
	return cmp.Or(device.keep(), device.refreshSize())
}

func (p *plugin) stageImage(v *volume, path string, options []string) error {
	done, err := p.alreadyMounted(v, path)
	if err != nil {
		return err
	}
	device, err := claimLoop(p.volumes.data(v.ID), v.SectorBytes)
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
	p.tryReserving(v)
	if device.isNew && v.Filesystem == ext4 {
		if err := p.checkExt4(v, device); err != nil {
			return err
		}
		tryGrowing(func() error { return growUnmountedExt4(device.Name()) })
	}
	if !done {
		data := strings.Join(append(v.Filesystem.options(), v.discardOptions(options)...), ",")
		if err := unix.Mount(device.Name(), path, string(v.Filesystem), 0, data); isCorrupt(err) {
			return p.needsRepair(v, err)
		} else if err != nil {
			return &os.PathError{Op: "mount " + string(v.Filesystem), Path: path, Err: err}
		}
	}
	if v.Filesystem == ext4 {
		dropLostAndFound(path)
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

// tryReserving never fails a mount: on a full disk the data can still be read, and room made.
func (p *plugin) tryReserving(v *volume) {
	if err := p.reserve(v); err != nil {
		p.config.Logger.Warn("cannot reserve an image's room", "volume", v.ID, "error", err)
	}
}

func (p *plugin) NodeUnstageVolume(ctx context.Context, req *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	switch {
	case req.GetVolumeId() == "":
		return nil, missing("the volume ID")
	case req.GetStagingTargetPath() == "":
		return nil, missing("the staging path")
	}
	defer renewStrayLoops()
	// A node that returns must be able to clean up after a volume that is gone.
	if err := unmount(req.GetStagingTargetPath()); err != nil {
		return nil, err
	}
	err := p.volumes.with(ctx, req.GetVolumeId(), func(v *volume) error {
		if v.BlockUser != p.config.NodeID {
			return p.retireIfIdle(v) // another node on this machine may have taken the device over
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
