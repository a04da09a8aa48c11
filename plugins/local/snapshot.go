//go:build linux

package local

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func (p *plugin) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	switch {
	case req.GetName() == "":
		return nil, missing("a name")
	case req.GetSourceVolumeId() == "":
		return nil, missing("the source volume ID")
	case len(req.GetParameters()) > 0:
		return nil, invalid("snapshots take no parameters")
	}
	folderID, err := p.folder.identify(ctx)
	if err != nil {
		return nil, err
	}
	id, unlock, err := lockName(ctx, p.snapshots, folderID, req.GetName())
	if err != nil {
		return nil, err
	}
	defer unlock()

	s, err := p.snapshots.get(id)
	if isNotFound(err) {
		err = p.volumes.with(ctx, req.GetSourceVolumeId(), func(v *volume) error {
			s = &snapshot{ID: id, Name: req.GetName(), Volume: v.ID, Taken: time.Now().UTC(), contents: v.contents}
			return p.snapshots.add(id, s, func(data string) error { return p.copyVolume(v, data) })
		})
	}
	if err != nil {
		return nil, err
	}
	if s.Volume != req.GetSourceVolumeId() {
		return nil, status.Errorf(codes.AlreadyExists, "snapshot %q exists, but is of volume %s", s.Name, s.Volume)
	}
	return &csi.CreateSnapshotResponse{Snapshot: s.describe()}, nil
}

func (p *plugin) DeleteSnapshot(ctx context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	return &csi.DeleteSnapshotResponse{}, p.snapshots.delete(ctx, req.GetSnapshotId(), func(*snapshot) error { return nil })
}

func (p *plugin) GetSnapshot(_ context.Context, req *csi.GetSnapshotRequest) (*csi.GetSnapshotResponse, error) {
	s, err := p.snapshots.get(req.GetSnapshotId())
	if err != nil {
		return nil, err
	}
	return &csi.GetSnapshotResponse{Snapshot: s.describe()}, nil
}

func (p *plugin) ListSnapshots(_ context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	matches := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	snapshots, next, err := p.snapshots.page(req.GetStartingToken(), req.GetMaxEntries(), func(s *snapshot) bool {
		return matches(req.GetSnapshotId(), s.ID) && matches(req.GetSourceVolumeId(), s.Volume)
	})
	reply := &csi.ListSnapshotsResponse{NextToken: next}
	for _, s := range snapshots {
		reply.Entries = append(reply.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: s.describe()})
	}
	return reply, err
}
