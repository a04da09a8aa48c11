package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// NodeWithFolder returns the one node that has the folder, or nil.
func (s *Snapshot) NodeWithFolder(folder structs.FolderID) *structs.Node {
	return nodes.first(s, "folder", keyOf(string(folder)))
}

// FolderVolumes lists the volumes that are in a node's folder, or are being made there.
func (s *Snapshot) FolderVolumes(folder structs.FolderID) iter.Seq[*structs.Volume] {
	return volumes.list(s, "folder", keyOf(string(folder)))
}

// FolderSnapshots lists the snapshots in a node's folder, without the groups that they are members of.
func (s *Snapshot) FolderSnapshots(folder structs.FolderID) iter.Seq[*structs.Snapshot] {
	return snapshots.list(s, "folder", keyOf(string(folder)))
}

// OnlyCopies lists the volumes whose data is on the node's disk alone.
func (s *Snapshot) OnlyCopies(node *structs.Node) iter.Seq[*structs.Volume] {
	return filter(s.FolderVolumes(node.OwnDisk().Folder), func(v *structs.Volume) bool { return v.MayExist() && !v.Swapped().Spare })
}

// HasOnlyCopies reports whether there are any.
func (s *Snapshot) HasOnlyCopies(node *structs.Node) bool { return firstOf(s.OnlyCopies(node)) != nil }

// HasVolumes reports whether the node's disk has any, even those that moves have left behind.
func (s *Snapshot) HasVolumes(node *structs.Node) bool {
	return firstOf(filter(s.FolderVolumes(node.OwnDisk().Folder), (*structs.Volume).MayExist)) != nil
}

// Heir returns the node that would have this one's folder after a purge, or nil.
func (s *Snapshot) Heir(node *structs.Node) *structs.Node {
	return nodes.first(s, "disputed", keyOf(string(node.OwnDisk().Folder)))
}

// RoomLeft returns what the node can still promise to volumes. It is negative if its disk has filled with other things.
func (s *Snapshot) RoomLeft(node *structs.Node) int64 {
	left := node.OwnDisk().Room
	for v := range s.FolderVolumes(node.OwnDisk().Folder) {
		left -= v.Promised()
	}
	return left
}

// FolderOfVolume is Volume.Folder, but "" if another plugin has the ID.
func (s *Snapshot) FolderOfVolume(v *structs.Volume) structs.FolderID {
	if folder := v.Folder(); folder != "" && s.Plugin(v.Plugin).OnNodeDisks() {
		return folder
	}
	return ""
}

// FolderOfSnapshot finds the folder of a group too.
func (s *Snapshot) FolderOfSnapshot(snapshot *structs.Snapshot) structs.FolderID {
	return s.withData(snapshot)[0].Folder()
}

// FolderController returns the only controller that can answer for the folder, or nil.
func (s *Snapshot) FolderController(folder structs.FolderID) *structs.PluginInstance {
	node := s.NodeWithFolder(folder)
	if node == nil {
		return nil
	}
	return s.Instance(structs.DiskPlugin, structs.PluginController, node.ID)
}

// FolderTrouble completes "it is on …" for what is in a folder that cannot be reached now, or returns "".
func (s *Snapshot) FolderTrouble(folder structs.FolderID) string {
	node, controller := s.NodeWithFolder(folder), s.FolderController(folder)
	if node == nil {
		return fmt.Sprintf("a disk that no node has (folder %s)", folder)
	}
	disk := fmt.Sprintf("the disk of node %s (%s)", node.ID.Short(), node.Info.Name)
	switch heir := s.Heir(node); {
	case node.Status != structs.NodeReady && heir != nil:
		return fmt.Sprintf("%s, which is down (node %s has that folder or a copy of it, and takes over after `node purge`)", disk, heir.ID.Short())
	case node.Status != structs.NodeReady:
		return disk + ", which is down"
	case controller == nil:
		return disk + ", whose agent has no disk block"
	case !controller.Healthy:
		return disk + ", which cannot serve its folder: see `plugin status disk`"
	}
	return ""
}

// DiskIDTaken reports whether another plugin had the ID before any node offered its disk. It keeps it.
func (s *Snapshot) DiskIDTaken(now time.Time) bool {
	if p := s.Plugin(structs.DiskPlugin); p != nil {
		return !p.NodeDisks
	}
	owner := s.PluginOwner(structs.DiskPlugin, now)
	return owner != nil && len(owner.Namespaces) > 0
}

// checkNotDiskID keeps jobs from the ID. Only an operator may use it, and only while no node does.
func (s *Snapshot) checkNotDiskID(id structs.PluginID, caller structs.Caller, now time.Time) error {
	if id == structs.DiskPlugin && (s.Plugin(id).OnNodeDisks() || caller.Tenant && !s.DiskIDTaken(now)) {
		return errs.Errorf(errs.Conflict, "plugin ID %q is for the nodes' own disks: choose another", id)
	}
	return nil
}

// DisputeEnded reports whether the node could now have the folder that it was refused. It then has to register again.
func (s *Snapshot) DisputeEnded(node *structs.Node) bool {
	folder := node.OwnDisk().Disputed
	return folder != "" && s.NodeWithFolder(folder) == nil
}

// takeDisk notes the node's folder in its new row, and returns those of its disk's instances that count.
func (c *RegisterNode) takeDisk(tx *txn, node *structs.Node) []*structs.PluginInstance {
	disk := node.OwnDisk()
	if len(c.Disk) == 0 || tx.DiskIDTaken(tx.now) || tx.Plugin(structs.DiskPlugin) == nil && slices.ContainsFunc(c.Plugins, hasDiskID) {
		if disk.Disputed != "" {
			node.Disk = &structs.NodeDisk{Folder: disk.Folder, Room: disk.Room}
		}
		return nil
	}
	if tx.Plugin(structs.DiskPlugin) == nil {
		plugins.put(tx, &structs.Plugin{ID: structs.DiskPlugin, NodeDisks: true})
		tx.putPluginOwner(&structs.PluginOwner{Plugin: structs.DiskPlugin, Trusted: true})
	}
	var offered structs.FolderID
	for _, instance := range c.Disk {
		instance.Plugin, instance.Alloc, instance.Namespace, instance.Refused = structs.DiskPlugin, "", "", false
		if info := instance.NodeInfo; instance.Healthy && info != nil {
			offered = structs.FolderID(info.Topology[structs.FolderSegment])
			info.Topology = structs.Topology{structs.FolderSegment: string(offered), structs.NodeSegment: node.Info.Name}
		}
	}
	other := tx.NodeWithFolder(offered)
	if other != nil && other.ID != node.ID {
		disk.Disputed = offered
	} else if disk.Disputed = ""; offered != "" {
		disk.Folder, disk.Room = offered, c.DiskRoom
	}
	for _, instance := range c.Disk {
		// No call may reach a folder that is not known to be the node's.
		if instance.Healthy = instance.Healthy && offered != "" && disk.Disputed == ""; disk.Disputed != "" {
			instance.NodeInfo = nil
			instance.Description = fmt.Sprintf("refused: node %s (%s) has its folder, %s. If that node was this machine, purge it. "+
				"If this is a copy, give it an empty folder", other.ID.Short(), other.Info.Name, offered)
		}
	}
	node.Disk = &disk
	return c.Disk
}

func hasDiskID(i *structs.PluginInstance) bool { return i.Plugin == structs.DiskPlugin }

// EarlierFolder returns the folder in which a disk that lost its record would be found again under the name, if a node has that folder.
func (s *Snapshot) EarlierFolder(k structs.VolumeKey, name string) structs.FolderID {
	var folder structs.FolderID
	if former := s.FormerDisk(k); former != nil && former.Plugin == structs.DiskPlugin {
		folder = structs.FolderOf(former.ExternalID)
	}
	for row := range s.rememberedByName(structs.DiskPlugin, structs.ObjectDisk, name) {
		if other := structs.FolderOf(row.ExternalID); s.NodeWithFolder(other) != nil {
			folder = cmp.Or(folder, other)
		}
	}
	if s.NodeWithFolder(folder) == nil {
		return ""
	}
	return folder
}

// placeInFolder settles where a new row of DiskPlugin is, and checks that there is room. before is the order that it replaces, or nil.
func (s *Snapshot) placeInFolder(before, v *structs.Volume) error {
	folder, copied := v.Folder(), v.Source != structs.ContentSource{}
	switch {
	case v.Creation == nil && folder == "":
		return errs.Errorf(errs.Invalid, "external_id %.140q is not that of a volume on a node's disk", v.ExternalID)
	case v.Creation == nil:
		v.Topologies = folder.Places()
		return nil
	case copied && folder == "":
		return errs.Errorf(errs.Invalid, "%.140q is no snapshot or volume on a node's disk", cmp.Or(v.Spec.SnapshotID, v.Spec.CloneID))
	case !copied && v.Spec.SnapshotID+v.Spec.CloneID != "":
		return nil // only a preview lacks the source
	}
	left := func(node *structs.Node) int64 {
		if before.Folder() == node.OwnDisk().Folder {
			return s.RoomLeft(node) + before.Promised()
		}
		return s.RoomLeft(node)
	}
	node, class := s.roomiest(v, left), errs.Conflict
	if v.Creation.Provisioned {
		class = errs.Stale
	}
	if folder = cmp.Or(folder, s.EarlierFolder(v.Key(), v.DiskName())); folder != "" {
		if trouble := s.FolderTrouble(folder); trouble != "" {
			return errs.Errorf(class, "volume %q has to be made on %s", v.Spec.ID, trouble)
		}
		node = s.NodeWithFolder(folder)
	}
	switch size := max(v.Promised(), s.sourceSize(v)); {
	case node == nil:
		return errs.Errorf(class, "volume %q cannot be made: no eligible node has a healthy disk in the required topology", v.Spec.ID)
	case !v.Creation.Provisioned && !s.diskReaches(node, v.Settings().Topology.Required):
		return errs.Errorf(class, "volume %q has to be made on node %s, which is outside the required topology", v.Spec.ID, node.Info.Name)
	case v.IsHostVolume() && s.HostNameTaken(node, v.Spec.Host.Name):
		return errs.Errorf(class, "node %s has a host volume named %q already", node.Info.Name, v.Spec.Host.Name)
	case size > left(node) && s.EarlierFolder(v.Key(), v.DiskName()) == "":
		return errs.Errorf(class, "volume %q needs %s, and the disk of node %s has only %s left to promise",
			v.Spec.ID, structs.FormatSize(size), node.Info.Name, structs.FormatSize(max(left(node), 0)))
	}
	v.Creation.Places = node.OwnDisk().Folder.Places()
	return nil
}

func (s *Snapshot) sourceSize(v *structs.Volume) int64 {
	if source := s.VolumeByExternalID(v.Plugin, v.Source.VolumeID); source != nil {
		return source.Size()
	}
	if source := s.SnapshotByExternalID(v.Plugin, v.Source.SnapshotID); source != nil {
		return source.Provider.Size
	}
	return 0
}

func (s *Snapshot) diskReaches(node *structs.Node, topologies []structs.Topology) bool {
	instance := s.Instance(structs.DiskPlugin, structs.PluginNode, node.ID)
	return s.InstanceHealthy(instance) && instance.NodeInfo.Topology.Reaches(topologies)
}

// roomiest chooses the node of a volume that names no folder: a preferred one with room, else the one with the most.
func (s *Snapshot) roomiest(v *structs.Volume, left func(*structs.Node) int64) (best *structs.Node) {
	if v.Folder() != "" {
		return nil
	}
	wanted := v.Settings().Topology
	for _, topologies := range [][]structs.Topology{wanted.Preferred, wanted.Required} {
		var most int64
		best = nil
		for node := range nodes.list(s, "folder", key{}) {
			if !node.Schedulable() || !s.diskReaches(node, wanted.Required) || !s.diskReaches(node, topologies) {
				continue
			}
			if room := left(node); best == nil || room > most {
				best, most = node, room
			}
		}
		if best != nil && most >= v.Promised() {
			break
		}
	}
	return best
}

// CheckRoomToExpand returns an errs.Conflict if the volume's node cannot promise the size that it is to have.
func (s *Snapshot) CheckRoomToExpand(v *structs.Volume) error {
	node := s.NodeWithFolder(s.FolderOfVolume(v))
	if node == nil || v.Expansion == nil || v.Expansion.Progress.Unsettled() {
		return nil
	}
	if more, left := v.Expansion.Want-v.Promised(), s.RoomLeft(node); more > 0 && more > left {
		return errs.Errorf(errs.Conflict, "it needs %s more, and node %s has only %s left to promise", structs.FormatSize(more), node.Info.Name, structs.FormatSize(max(left, 0)))
	}
	return nil
}

// diskLacks says why those of the new volumes that are for a node's disk cannot be made on this one, or returns "".
func (s *Snapshot) diskLacks(node *structs.Node, fresh []*structs.Volume) string {
	var size int64
	for _, v := range fresh {
		if !s.Plugin(v.Plugin).OnNodeDisks() {
			continue
		}
		if from := structs.FolderOf(v.Source.SnapshotID); from != "" && from != node.OwnDisk().Folder {
			return "the snapshot is on " + cmp.Or(s.FolderTrouble(from), "another node's disk")
		}
		size += v.Promised()
	}
	if size > 0 && size > s.RoomLeft(node) {
		return "its disk has no room for " + structs.FormatSize(size)
	}
	return ""
}

// checkFolderOfCall refuses a call to any node but the one that has its folder. An order may have moved since the call was decided on.
func (s *Snapshot) checkFolderOfCall(c *BeginCall) error {
	folder := s.FolderOfVolume(s.Volume(c.Call.Volume))
	if folder == "" || c.Call.Snapshot != (structs.SnapshotKey{}) || s.Node(c.Instance).OwnDisk().Folder == folder {
		return nil
	}
	return errs.Errorf(errs.Stale, "volume %s is not on the disk of node %s", c.Call.Volume, c.Instance.Short())
}
