//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// openToAll is the mode of a new volume's root, so that a task can write there
// as any user. The folders above it keep the host's users out.
const openToAll = 0o777

func (p *plugin) CreateVolume(ctx context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	if req.GetName() == "" {
		return nil, missing("a name")
	}
	kind, err := kindIn(req.GetParameters())
	if err := cmp.Or(err, checkWellFormed(req.GetVolumeCapabilities()...), checkSizes(req.GetCapacityRange())); err != nil {
		return nil, err
	}
	folderID, err := p.folder.identify(ctx)
	if err != nil {
		return nil, err
	}
	if p.config.OwnDisk != nil && !folderID.isAmong(req.GetAccessibilityRequirements().GetRequisite()) {
		return nil, refuse("the volume is meant for another folder than %s", folderID)
	}
	id, unlock, err := lockName(ctx, p.volumes, folderID, req.GetName())
	if err != nil {
		return nil, err
	}
	defer unlock()

	v, err := p.volumes.get(id)
	if isNotFound(err) {
		v = &volume{ID: id, Name: req.GetName(), Source: sourceIn(req)}
		err = p.create(ctx, v, req, kind)
	} else if err == nil {
		err = v.satisfies(req, kind)
	}
	if err != nil {
		return nil, err
	}
	made := v.describe()
	if p.config.OwnDisk != nil {
		made.AccessibleTopology = []*csi.Topology{folderID.topology()}
	}
	return &csi.CreateVolumeResponse{Volume: made}, nil
}

func sourceIn(req *csi.CreateVolumeRequest) source {
	from := req.GetVolumeContentSource()
	return source{Volume: from.GetVolume().GetVolumeId(), Snapshot: from.GetSnapshot().GetSnapshotId()}
}

// satisfies says why a repeated request does not describe this volume.
func (v *volume) satisfies(req *csi.CreateVolumeRequest, kind Kind) error {
	sizes := req.GetCapacityRange()
	conflict := v.supports(req.GetVolumeCapabilities()...)
	switch {
	case v.Bytes < sizes.GetRequiredBytes() || sizes.GetLimitBytes() > 0 && v.Bytes > sizes.GetLimitBytes():
		conflict = errors.New("its size is outside the range")
	case v.Source != sourceIn(req):
		conflict = errors.New("it has another source")
	case kind != KindAuto && kind != v.Kind:
		conflict = errors.New("it is of another kind")
	}
	if conflict != nil {
		return status.Errorf(codes.AlreadyExists, "volume %q exists, but %v", v.Name, conflict)
	}
	return v.checkFlags(req.GetVolumeCapabilities()...)
}

func (p *plugin) create(ctx context.Context, v *volume, req *csi.CreateVolumeRequest, kind Kind) (err error) {
	if v.Topology, err = p.place(req.GetAccessibilityRequirements()); err != nil {
		return err
	}
	owner, err := rootOwnerIn(req.GetParameters())
	if err != nil {
		return err
	}
	copyOf := func(original contents, fill func(string) error) error {
		if kind != KindAuto && kind != original.Kind {
			return invalid("the source is of kind %s, not %s", original.Kind, kind)
		}
		v.contents = original
		if v.Bytes, err = pickSize(req.GetCapacityRange(), original.Bytes); err != nil {
			return err
		}
		return p.add(v, req, fill)
	}
	switch {
	case v.Source.Volume == v.ID:
		return invalid("a volume cannot be a clone of itself")
	case v.Source.Volume != "":
		return p.volumes.with(ctx, v.Source.Volume, func(from *volume) error {
			return copyOf(from.contents, func(data string) error { return p.copyVolume(from, data) })
		})
	case v.Source.Snapshot != "":
		return p.snapshots.with(ctx, v.Source.Snapshot, func(from *snapshot) error {
			if from.Draft {
				return invalid("snapshot %s is a draft, from which no volume can be made", from.ID)
			}
			if from.Subvolume {
				return copyOf(from.contents, func(data string) error { return snapshotSubvolume(p.snapshots.data(from.ID), data, false) })
			}
			return copyOf(from.contents, func(data string) error { return copyData(p.snapshots.data(from.ID), data, from.Kind) })
		})
	}
	if kind == KindAuto && p.config.OwnDisk != nil && suitsSubvolume(req.GetVolumeCapabilities()) && p.hasSubvolumes() {
		v.contents = contents{Kind: KindDirectory, Subvolume: true, Bytes: cmp.Or(req.GetCapacityRange().GetRequiredBytes(), req.GetCapacityRange().GetLimitBytes())}
		return p.add(v, req, makeSubvolume)
	}
	if v.contents, err = planContents(req, cmp.Or(kind, p.config.Kind), inspectHost()); err != nil {
		return err
	}
	v.SectorBytes = sectorFor(v.contents, p.config.Dir)
	return p.add(v, req, func(data string) error { return cmp.Or(v.makeEmpty(data), owner.give(data)) })
}

func (p *plugin) add(v *volume, req *csi.CreateVolumeRequest, fill func(data string) error) (err error) {
	if err := v.supports(req.GetVolumeCapabilities()...); err != nil {
		return invalid("%v", err)
	}
	if err := v.checkFlags(req.GetVolumeCapabilities()...); err != nil {
		return err
	}
	if v.Settings, err = v.Settings.with(req.GetMutableParameters(), v.Kind); err != nil {
		return err
	}
	if err := p.checkFits(v.Bytes); err != nil {
		return err
	}
	return p.volumes.add(v.ID, v, func(data string) error {
		if err := fill(data); err != nil {
			return err
		}
		if err := p.tryFlags(v, req.GetVolumeCapabilities()); err != nil {
			return err
		}
		return p.fitImage(v)
	})
}

func (c contents) makeEmpty(data string) error {
	if c.Kind == KindDirectory {
		if err := os.Mkdir(data, openToAll); err != nil {
			return err
		}
		return cmp.Or(dropACLs(data), os.Chmod(data, openToAll))
	}
	if err := os.WriteFile(data, nil, 0o600); err != nil {
		return err
	}
	if err := os.Truncate(data, c.Bytes); err != nil || c.Filesystem == "" {
		return err
	}
	return c.Filesystem.format(data, c.SectorBytes)
}

func (p *plugin) place(wanted *csi.TopologyRequirement) (map[string]string, error) {
	if len(p.config.Topology) == 0 {
		return nil, nil
	}
	nodes, _, err := p.nodes.page("", 0, nil)
	if err != nil {
		return nil, err
	}
	return pickTopology(wanted, p.config.Topology, nodes)
}

func (p *plugin) DeleteVolume(ctx context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	return &csi.DeleteVolumeResponse{}, p.volumes.delete(ctx, req.GetVolumeId(), func(v *volume) error {
		switch {
		case len(v.Attachments) > 0:
			return refuse("volume %s is attached to %v", v.ID, v.attachedNodes())
		case v.Settings.Protected:
			return refuse("volume %s is protected: set protected=false first", v.ID)
		case v.BlockUser != "":
			return ignoreAbsent(releaseLoops(p.volumes.data(v.ID))) // left by a node that never unstaged
		}
		return nil
	})
}
