//go:build linux

package local

import (
	"cmp"
	"context"
	"io"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) ValidateVolumeCapabilities(_ context.Context, req *csi.ValidateVolumeCapabilitiesRequest) (*csi.ValidateVolumeCapabilitiesResponse, error) {
	if err := checkWellFormed(req.GetVolumeCapabilities()...); err != nil {
		return nil, err
	}
	v, err := p.volumes.get(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(v.supports(req.GetVolumeCapabilities()...), v.checkFlags(req.GetVolumeCapabilities()...)); err != nil {
		return &csi.ValidateVolumeCapabilitiesResponse{Message: status.Convert(err).Message()}, nil
	}
	return &csi.ValidateVolumeCapabilitiesResponse{Confirmed: &csi.ValidateVolumeCapabilitiesResponse_Confirmed{
		VolumeCapabilities: req.GetVolumeCapabilities(), VolumeContext: req.GetVolumeContext(),
		Parameters: req.GetParameters(), MutableParameters: req.GetMutableParameters(),
	}}, nil
}

func (p *plugin) ListVolumes(_ context.Context, req *csi.ListVolumesRequest) (*csi.ListVolumesResponse, error) {
	volumes, next, err := p.volumes.page(req.GetStartingToken(), req.GetMaxEntries(), nil)
	reply := &csi.ListVolumesResponse{NextToken: next}
	for _, v := range volumes {
		reply.Entries = append(reply.Entries, &csi.ListVolumesResponse_Entry{
			Volume: v.describe(),
			Status: &csi.ListVolumesResponse_VolumeStatus{PublishedNodeIds: v.attachedNodes()},
		})
	}
	return reply, err
}

func (p *plugin) ControllerGetVolume(_ context.Context, req *csi.ControllerGetVolumeRequest) (*csi.ControllerGetVolumeResponse, error) {
	v, err := p.volumes.get(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	return &csi.ControllerGetVolumeResponse{
		Volume: v.describe(),
		Status: &csi.ControllerGetVolumeResponse_VolumeStatus{PublishedNodeIds: v.attachedNodes()},
	}, nil
}

func (p *plugin) GetCapacity(_ context.Context, req *csi.GetCapacityRequest) (*csi.GetCapacityResponse, error) {
	if place := req.GetAccessibleTopology(); place != nil {
		_, err := p.place(&csi.TopologyRequirement{Requisite: []*csi.Topology{place}})
		if status.Code(err) == codes.ResourceExhausted {
			return &csi.GetCapacityResponse{}, nil
		} else if err != nil {
			return nil, err
		}
	}
	bytes, _, err := usage(p.volumes.dir)
	return &csi.GetCapacityResponse{AvailableCapacity: bytes.GetAvailable()}, err
}

func (p *plugin) NodeGetVolumeStats(_ context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	path := req.GetVolumePath()
	if path == "" {
		return nil, missing("the volume path")
	}
	v, err := p.volumes.get(req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	if err := p.checkMounted(v, path); err != nil {
		return nil, err
	}
	if v.BlockUser != "" {
		size, err := deviceSize(path)
		return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{{Unit: csi.VolumeUsage_BYTES, Total: size}}}, err
	}
	bytes, inodes, err := usage(path)
	if err == nil && v.Subvolume && v.Bytes > 0 {
		bytes, err = subvolumeUsage(p.volumes.data(v.ID), v.Bytes)
	}
	return &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{bytes, inodes}}, err
}

func usage(path string) (bytes, inodes *csi.VolumeUsage, err error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(path, &fs); err != nil {
		return nil, nil, &os.PathError{Op: "statfs", Path: path, Err: err}
	}
	size := func(blocks uint64) int64 { return int64(blocks * uint64(fs.Frsize)) }
	bytes = &csi.VolumeUsage{Unit: csi.VolumeUsage_BYTES, Total: size(fs.Blocks), Used: size(fs.Blocks - fs.Bfree), Available: size(fs.Bavail)}
	inodes = &csi.VolumeUsage{Unit: csi.VolumeUsage_INODES, Total: int64(fs.Files), Used: int64(fs.Files - fs.Ffree), Available: int64(fs.Ffree)}
	return bytes, inodes, nil
}

func deviceSize(path string) (int64, error) {
	device, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer device.Close()
	return device.Seek(0, io.SeekEnd)
}

func (p *plugin) ControllerGetVolumeHealth(_ context.Context, req *csi.ControllerGetVolumeHealthRequest) (*csi.ControllerGetVolumeHealthResponse, error) {
	health, err := p.health(req.GetVolumeId(), "")
	return &csi.ControllerGetVolumeHealthResponse{VolumeHealth: health}, err
}

func (p *plugin) NodeGetVolumeHealth(_ context.Context, req *csi.NodeGetVolumeHealthRequest) (*csi.NodeGetVolumeHealthResponse, error) {
	health, err := p.health(req.GetVolumeId(), req.GetVolumePublishPath())
	return &csi.NodeGetVolumeHealthResponse{VolumeHealth: health}, err
}

// health also looks at the volume's mount, if one is given.
func (p *plugin) health(id, mount string) (*csi.VolumeHealth, error) {
	v, err := p.volumes.get(id)
	if err != nil {
		return nil, err
	}
	health := &csi.VolumeHealth{VolumeId: id}
	report := func(kind csi.VolumeHealthErrorType, reason, message string) {
		health.HealthStatuses = append(health.HealthStatuses, &csi.VolumeHealth_VolumeHealthEntry{Status: kind, Reason: reason, Message: message})
	}
	if info, err := os.Stat(p.volumes.data(id)); err != nil {
		report(csi.VolumeHealthErrorType_INACCESSIBLE, "DataMissing", err.Error())
	} else if v.Kind == KindImage && info.Size() < v.Bytes {
		report(csi.VolumeHealthErrorType_DATA_LOSS, "ImageTruncated", "the image is shorter than the volume")
	}
	if p.lacksRoom(v) {
		report(csi.VolumeHealthErrorType_DEGRADED, "FolderFull", "the disk that holds the plugin's folder is full")
	}
	if mount != "" && p.checkMounted(v, mount) != nil {
		report(csi.VolumeHealthErrorType_INACCESSIBLE, "NotMounted", "the volume is not mounted at "+mount)
		mount = ""
	}
	if p.hasErrors(v, mount) {
		report(csi.VolumeHealthErrorType_DEGRADED, "FilesystemErrors", "the file system has errors: "+p.repairAdvice(v))
	}
	return health, nil
}
