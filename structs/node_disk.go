package structs

import (
	"cmp"
	"regexp"
)

// DiskPlugin is the plugin ID of the nodes' own disks, unless another plugin had it first.
const DiskPlugin PluginID = "disk"

// The segments of a node's topology under DiskPlugin. A volume has only the first.
const (
	FolderSegment = "folder"
	NodeSegment   = "node"
)

// FolderID names the folder in which one node keeps its volumes. They belong to the folder and not to the
// node, so an empty folder in its place has none of them, and the node's next identity finds them all.
type FolderID string

// FolderIDLength is in hexadecimal digits.
const FolderIDLength = 16

var idInFolder = regexp.MustCompile(`^[0-9a-f]{16}-[a-z0-9-]+-[0-9a-f]{16}$`)

// FolderOf returns the folder that holds a volume or snapshot of DiskPlugin, with which its ID begins, or "".
func FolderOf(externalID string) FolderID {
	if !idInFolder.MatchString(externalID) {
		return ""
	}
	return FolderID(externalID[:FolderIDLength])
}

// Places returns the topologies of a volume in the folder.
func (f FolderID) Places() []Topology { return []Topology{{FolderSegment: string(f)}} }

// NodeDisk is what the servers know of a node's folder. It lasts while the node is down, or its plugin is.
type NodeDisk struct {
	// Folder is on this node and no other.
	Folder FolderID
	// Disputed is the folder that the node offers instead, while another node has that.
	Disputed FolderID
	// Room is what its volumes may take in all, in bytes: the free space, and what they have written.
	Room int64
}

// OwnDisk returns the zero value for a node, which may be nil, that has never offered a folder.
func (n *Node) OwnDisk() NodeDisk {
	if n == nil || n.Disk == nil {
		return NodeDisk{}
	}
	return *n.Disk
}

// Folder returns where a volume of DiskPlugin is, or is being made, or "".
func (v *Volume) Folder() FolderID {
	if v == nil || v.Plugin != DiskPlugin {
		return ""
	}
	folder := FolderOf(cmp.Or(v.ExternalID, v.Source.SnapshotID, v.Source.VolumeID))
	if folder == "" && v.Creation != nil && len(v.Creation.Places) > 0 {
		return FolderID(v.Creation.Places[0][FolderSegment])
	}
	return folder
}

// Promised returns the room that the volume takes of its folder's. A scratch copy, from which a backup is read, never fills.
func (v *Volume) Promised() int64 {
	switch {
	case v.Owner != "" && v.Source != ContentSource{}:
		return 0
	case v.Expansion != nil && v.Expansion.Progress.Unsettled():
		return max(v.Size(), v.Expansion.Sent)
	}
	return v.Size()
}

// Folder returns where a snapshot of DiskPlugin is, or "". A group has none until it is taken.
func (s *Snapshot) Folder() FolderID {
	if s.Key.Plugin != DiskPlugin {
		return ""
	}
	return FolderOf(cmp.Or(s.Provider.ExternalID, s.Provider.ExternalVolumeID))
}

// OnNodeDisks reports whether the plugin, which may be nil, is that of the nodes' own disks.
func (p *Plugin) OnNodeDisks() bool { return p != nil && p.NodeDisks }
