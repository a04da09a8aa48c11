//go:build linux

package local

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/pannier-io/pannier/structs"
)

const (
	roomInterval = 10 * time.Second
	// walkInterval is how often a directory is read to learn what it takes.
	walkInterval = 10 * time.Minute
	// quotaInterval is how often btrfs is asked that of a subvolume.
	quotaInterval = time.Minute
	// roomSteps is in how many steps of the disk's size the room is told, as each change is an entry in the cluster's log.
	roomSteps = 200
)

func newOwnDiskID() folderID {
	random := make([]byte, structs.FolderIDLength/2)
	_, _ = rand.Read(random) // it never fails
	return folderID(hex.EncodeToString(random))
}

func (id folderID) isOwnDisk() bool { return len(id) == structs.FolderIDLength }

func (id folderID) topology() *csi.Topology {
	return &csi.Topology{Segments: structs.FolderID(id).Places()[0]}
}

func (id folderID) isAmong(places []*csi.Topology) bool {
	return slices.ContainsFunc(places, func(place *csi.Topology) bool { return place.GetSegments()[structs.FolderSegment] == string(id) })
}

func isList(kind csi.ControllerServiceCapability_RPC_Type) bool {
	return kind == csi.ControllerServiceCapability_RPC_LIST_VOLUMES || kind == csi.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES ||
		kind == csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS
}

func (p *plugin) describeOwnDisk(ctx context.Context) (*csi.NodeGetInfoResponse, error) {
	id, err := p.folder.identify(ctx)
	if err != nil {
		return nil, err
	}
	p.measureRoom(ctx, false)
	return &csi.NodeGetInfoResponse{NodeId: p.config.NodeID, AccessibleTopology: id.topology()}, nil
}

// A roomMeter remembers what each directory took when it was last read.
type roomMeter struct{ walked sync.Map }

type walk struct {
	bytes int64
	at    time.Time
}

// measureRoom counts what the volumes have written as theirs, so that the room stays the same while they fill.
// Whatever it cannot measure only makes the room smaller. Unless it is patient, it reads no directory.
func (p *plugin) measureRoom(ctx context.Context, patient bool) {
	if p.folder.check(ctx) != nil {
		return
	}
	ids, _ := p.volumes.ids()
	p.meter.walked.Range(func(id, _ any) bool {
		if !slices.Contains(ids, id.(string)) {
			p.meter.walked.Delete(id)
		}
		return true
	})
	var written int64
	for _, id := range ids {
		if v, err := p.volumes.get(id); err == nil && v.Bytes > 0 {
			written += min(p.taken(ctx, v, patient), v.Bytes)
		}
	}
	disk, _, err := usage(p.volumes.dir)
	if err != nil {
		return
	}
	room, told := min(disk.GetAvailable()+written, disk.GetTotal()), p.config.OwnDisk.Room()
	if told == 0 || max(room-told, told-room) > disk.GetTotal()/roomSteps {
		p.config.OwnDisk.room.Store(room)
	}
}

func (p *plugin) taken(ctx context.Context, v *volume, patient bool) int64 {
	if v.Kind == KindImage {
		return blocksBelow(ctx, p.volumes.data(v.ID))
	}
	known, _ := p.meter.walked.Load(v.ID)
	last, _ := known.(walk)
	switch age := time.Since(last.at); {
	case v.Subvolume && age > quotaInterval:
		// What it shares with a snapshot needs new room when it is overwritten.
		group, _ := quotaGroupOf(p.volumes.data(v.ID))
		last = walk{group.exclusive, time.Now()}
	case !v.Subvolume && patient && age > walkInterval:
		last = walk{blocksBelow(ctx, p.volumes.data(v.ID)), time.Now()}
	}
	p.meter.walked.Store(v.ID, last)
	return last.bytes
}

// blocksBelow returns the bytes that a file or a tree takes on the disk.
func blocksBelow(ctx context.Context, root string) (bytes int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return ctx.Err()
		}
		if info, err := entry.Info(); err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			bytes += stat.Blocks * sectorBytes / max(int64(stat.Nlink), 1)
		}
		return ctx.Err()
	})
	return bytes
}
