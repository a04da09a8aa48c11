package nodeapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// nodeDisk returns nil for a node, which may be nil, that has no folder.
func nodeDisk(c *rest.Call, snap *state.Snapshot, node *structs.Node) *api.NodeDisk {
	disk := node.OwnDisk()
	if disk.Folder == "" {
		return nil
	}
	view := &api.NodeDisk{Folder: string(disk.Folder), RoomBytes: disk.Room, PromisedBytes: disk.Room - snap.RoomLeft(node)}
	waitsFor := func(*structs.Volume) string { return "" }
	if node.Drain != nil && !node.Drain.Shutdown {
		waitsFor = scheduler.DrainWaits(snap, node, c.Server.Cluster().Now())
	}
	for v := range snap.FolderVolumes(disk.Folder) {
		spare := v.Swapped().Spare
		switch {
		case !v.MayExist(), spare && !c.ReadsVolumes(v.Spec.Namespace):
		case !c.ReadsVolumes(v.Spec.Namespace):
			view.OtherVolumes++
		default:
			shown := api.NodeDiskVolume{Namespace: v.Spec.Namespace, ID: v.Spec.ID, SizeBytes: v.Size(), Spare: spare}
			if !spare {
				shown.DrainWaitsFor = waitsFor(v)
			}
			if backup := snap.LastRepositoryBackup(v.Key()); backup != nil {
				shown.LastBackup = backup.Manifest.At
			}
			view.Volumes = append(view.Volumes, shown)
		}
	}
	for range snap.FolderSnapshots(disk.Folder) {
		view.Snapshots++
	}
	if heir := snap.Heir(node); heir != nil {
		view.Heir = string(heir.ID)
	}
	return view
}

func stickyAllocs(c *rest.Call, snap *state.Snapshot, node structs.NodeID) (names []string) {
	for alloc := range snap.StickyAllocs(node) {
		if c.ReadsJobs(alloc.Namespace) {
			names = append(names, alloc.Name())
		}
	}
	return names
}
