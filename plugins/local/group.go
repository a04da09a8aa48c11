//go:build linux

package local

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A group is snapshots of one instant. Its record is written after theirs, and removed after them.
type group struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Volumes are sorted, and Snapshots in their order.
	Volumes   []string  `json:"volumes"`
	Snapshots []string  `json:"snapshots"`
	Taken     time.Time `json:"taken"`
}

func (g group) name() string { return g.Name }

func (*plugin) GroupControllerGetCapabilities(context.Context, *csi.GroupControllerGetCapabilitiesRequest) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	rpc := &csi.GroupControllerServiceCapability_RPC{Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	return &csi.GroupControllerGetCapabilitiesResponse{Capabilities: []*csi.GroupControllerServiceCapability{
		{Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: rpc}},
	}}, nil
}

func (p *plugin) CreateVolumeGroupSnapshot(ctx context.Context, req *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	sources := slices.Compact(slices.Sorted(slices.Values(req.GetSourceVolumeIds())))
	switch {
	case req.GetName() == "":
		return nil, missing("a name")
	case len(sources) == 0:
		return nil, missing("a source volume ID")
	case len(req.GetParameters()) > 0:
		return nil, invalid("group snapshots take no parameters")
	}
	folderID, err := p.folder.identify(ctx)
	if err != nil {
		return nil, err
	}
	id, unlock, err := lockName(ctx, p.groups, folderID, req.GetName())
	if err != nil {
		return nil, err
	}
	defer unlock()

	g, err := p.groups.get(id)
	if isNotFound(err) {
		g = &group{ID: id, Name: req.GetName(), Volumes: sources}
		for _, source := range sources {
			// CSI allows no such character in a name, so this is no other snapshot's.
			g.Snapshots = append(g.Snapshots, idIn(folderID, g.Name+"\x00"+source))
		}
		if err = p.groups.add(id, g, func(string) error { return p.addMembers(ctx, g, nil) }); err != nil {
			for _, member := range g.Snapshots {
				_ = p.snapshots.remove(member) // the next try removes it too
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if !slices.Equal(g.Volumes, sources) {
		return nil, status.Errorf(codes.AlreadyExists, "group snapshot %q exists, but is of volumes %v", g.Name, g.Volumes)
	}
	described, err := p.describeGroup(g)
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: described}, err
}

// addMembers locks the next volume and begins its snapshot, until all can be copied. It is given the jobs so far.
func (p *plugin) addMembers(ctx context.Context, g *group, jobs []copyJob) error {
	next := len(jobs)
	if next == len(g.Volumes) {
		defer func() { g.Taken = time.Now().UTC() }()
		return p.copyVolumes(wholeCopy, jobs)
	}
	return p.volumes.with(ctx, g.Volumes[next], func(v *volume) error {
		if err := v.checkHoldsStill(); err != nil {
			return err
		}
		s := &snapshot{ID: g.Snapshots[next], Volume: v.ID, Group: g.ID, contents: v.contents}
		return p.snapshots.add(s.ID, s, func(data string) error {
			defer func() { s.Taken = g.Taken }()
			return p.addMembers(ctx, g, append(jobs, copyJob{volume: v, to: data}))
		})
	})
}

// checkHoldsStill refuses a volume whose writers the plugin cannot hold up.
func (v *volume) checkHoldsStill() error {
	for node, how := range v.Attachments {
		if how.ReadOnly || readerOnly(how.Mode) || v.Kind == KindImage && !how.Block {
			continue
		}
		return refuse("volume %s is in use on node %s as a directory or a block device, which cannot be copied at one instant: "+
			"pause its tasks, and take single snapshots", v.ID, node)
	}
	return nil
}

func (p *plugin) describeGroup(g *group) (*csi.VolumeGroupSnapshot, error) {
	described := &csi.VolumeGroupSnapshot{GroupSnapshotId: g.ID, CreationTime: timestamppb.New(g.Taken), ReadyToUse: true}
	for _, id := range g.Snapshots {
		s, err := p.snapshots.get(id)
		if err != nil {
			return nil, err
		}
		described.Snapshots = append(described.Snapshots, s.describe())
	}
	return described, nil
}

// checkMembers takes no IDs for no claim about them.
func (g *group) checkMembers(ids []string) error {
	if len(ids) > 0 && !slices.Equal(slices.Sorted(slices.Values(ids)), slices.Sorted(slices.Values(g.Snapshots))) {
		return invalid("the snapshots of group %s are %v", g.ID, g.Snapshots)
	}
	return nil
}

func (p *plugin) GetVolumeGroupSnapshot(_ context.Context, req *csi.GetVolumeGroupSnapshotRequest) (*csi.GetVolumeGroupSnapshotResponse, error) {
	g, err := p.groups.get(req.GetGroupSnapshotId())
	if err != nil {
		return nil, err
	}
	described, err := p.describeGroup(g)
	return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: described}, cmp.Or(g.checkMembers(req.GetSnapshotIds()), err)
}

func (p *plugin) DeleteVolumeGroupSnapshot(ctx context.Context, req *csi.DeleteVolumeGroupSnapshotRequest) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	return &csi.DeleteVolumeGroupSnapshotResponse{}, p.groups.delete(ctx, req.GetGroupSnapshotId(), func(g *group) error {
		if err := g.checkMembers(req.GetSnapshotIds()); err != nil {
			return err
		}
		for _, id := range g.Snapshots {
			if err := p.snapshots.delete(ctx, id, func(*snapshot) error { return nil }); err != nil {
				return err
			}
		}
		return nil
	})
}
