//go:build linux

package local

import (
	"context"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/structs"
)

func (p *plugin) CreateSnapshot(ctx context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	switch {
	case req.GetName() == "":
		return nil, missing("a name")
	case req.GetSourceVolumeId() == "":
		return nil, missing("the source volume ID")
	}
	mode, err := modeIn(req)
	if err != nil {
		return nil, err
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
		s = &snapshot{ID: id, Name: req.GetName(), Volume: req.GetSourceVolumeId(), Draft: mode == draftCopy}
		err = p.withDraft(ctx, folderID, req, func(draft string) error { return p.takeSnapshot(ctx, s, mode, draft) })
	}
	if err != nil {
		return nil, err
	}
	if s.Volume != req.GetSourceVolumeId() {
		return nil, status.Errorf(codes.AlreadyExists, "snapshot %q exists, but is of volume %s", s.Name, s.Volume)
	}
	return &csi.CreateSnapshotResponse{Snapshot: s.describe()}, nil
}

func modeIn(req *csi.CreateSnapshotRequest) (copyMode, error) {
	switch given := req.GetParameters(); {
	case len(given) == 0:
		return wholeCopy, nil
	case len(given) == 1 && given[structs.SnapshotDraft] == "true":
		return draftCopy, nil
	case len(given) == 1 && given[structs.SnapshotFromDraft] != "" && given[structs.SnapshotFromDraft] != req.GetName():
		return finalCopy, nil
	}
	return "", invalid("a snapshot takes no parameters but %s=true, or %s=NAME of another", structs.SnapshotDraft, structs.SnapshotFromDraft)
}

// withDraft runs use with the data of the volume's draft that the request names, under its lock, or with "" if there is none.
func (p *plugin) withDraft(ctx context.Context, folder folderID, req *csi.CreateSnapshotRequest, use func(data string) error) error {
	name := req.GetParameters()[structs.SnapshotFromDraft]
	if name == "" {
		return use("")
	}
	id, unlock, err := lockName(ctx, p.snapshots, folder, name)
	if err != nil {
		return err
	}
	defer unlock()
	if draft, err := p.snapshots.get(id); err != nil || !draft.Draft || draft.Volume != req.GetSourceVolumeId() {
		return use("")
	}
	return use(p.snapshots.data(id))
}

func (p *plugin) takeSnapshot(ctx context.Context, s *snapshot, mode copyMode, draft string) error {
	return p.volumes.with(ctx, s.Volume, func(v *volume) error {
		s.contents = v.contents
		return p.snapshots.add(s.ID, s, func(data string) error {
			defer func() { s.Taken = time.Now().UTC() }()
			return p.copyVolumes(mode, []copyJob{{volume: v, to: data, draft: draft}})
		})
	})
}

func (p *plugin) DeleteSnapshot(ctx context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	return &csi.DeleteSnapshotResponse{}, p.snapshots.delete(ctx, req.GetSnapshotId(), func(s *snapshot) error {
		if _, err := p.groups.get(s.Group); s.Group != "" && !isNotFound(err) {
			return invalid("snapshot %s is a member of group snapshot %s, and goes only with that", s.ID, s.Group)
		}
		return nil
	})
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
