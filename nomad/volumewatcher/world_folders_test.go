package volumewatcher

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// folders turns the provider into the nodes' own disks: all that it makes is in the folder of the node that was asked.
type folders struct {
	room int64
	of   map[string]structs.FolderID // by machine
	// open is that of the call that is being carried out.
	open structs.FolderID
}

func withOwnDisks(room int64) func(*world) {
	return func(w *world) {
		w.folders = &folders{room: room, of: map[string]structs.FolderID{}}
		w.provider.controller.Topology, w.provider.detachIsNoFence = true, true
		for _, n := range w.nodes {
			n.controller, w.folders.of[n.name] = true, folderNamed(n.name)
		}
	}
}

func folderNamed(digit string) structs.FolderID {
	return structs.FolderID(strings.Repeat(digit, structs.FolderIDLength))
}

// offerDisk moves the node's instances to where those of its own disk are listed.
func (n *node) offerDisk(r *state.RegisterNode) {
	if f := n.w.folders; f != nil {
		r.Plugins[0].NodeInfo.Topology = f.of[n.name].Places()[0]
		r.Plugins, r.Disk, r.DiskRoom = nil, r.Plugins, f.room
	}
}

func (p *provider) newID(kind string) string {
	if f := p.w.folders; f != nil {
		return fmt.Sprintf("%s-%s-%016x", f.open, kind, p.made)
	}
	return fmt.Sprint(kind, "-", p.made)
}

// enterFolder checks that a call names nothing of another node's. A real folder would answer that it is gone, or make it anew.
func (w *world) enterFolder(n *node, call *structs.ControllerCall) {
	if w.folders == nil {
		return
	}
	w.folders.open = w.folders.of[n.name]
	var ids []string
	switch {
	case call.Create != nil:
		if ids = []string{call.Create.Source.SnapshotID, call.Create.Source.VolumeID}; w.provider.named(call.Create.Name) != nil {
			ids = append(ids, w.provider.named(call.Create.Name).id)
		}
		if !w.folders.open.Places()[0].Reaches(call.Create.Topology.Required) {
			w.fail("node %s was asked to make %s for %v", n.name, call.Volume, call.Create.Topology.Required)
		}
	case call.Attach != nil:
		if ids = []string{call.Attach.ExternalID}; call.Attach.ExternalNodeID != n.name {
			w.fail("node %s was asked to attach %s to %s", n.name, call.Volume, call.Attach.ExternalNodeID)
		}
	case call.Detach != nil:
		ids = []string{call.Detach.ExternalID}
	case call.Delete != nil:
		ids = []string{call.Delete.ExternalID}
	case call.Expand != nil:
		ids = []string{call.Expand.ExternalID}
	case call.Modify != nil:
		ids = []string{call.Modify.ExternalID}
	case call.Snapshot != nil:
		ids = []string{call.Snapshot.ExternalVolumeID}
	case call.DeleteSnapshot != nil:
		ids = []string{call.DeleteSnapshot.ExternalID}
	case call.GroupSnapshot != nil:
		ids = call.GroupSnapshot.ExternalVolumeIDs
	case call.DeleteGroupSnapshot != nil:
		ids = []string{call.DeleteGroupSnapshot.ExternalID}
	}
	if slices.ContainsFunc(ids, func(id string) bool { return id != "" && structs.FolderOf(id) != w.folders.open }) {
		w.fail("a call about %q reached node %s, which has folder %s", ids, n.name, w.folders.open)
	}
}

// checkFolders holds the promises about the nodes' disks after an entry.
func (w *world) checkFolders(cmd state.Command, c *state.Changes) {
	if w.folders == nil {
		return
	}
	w.checkSticky(c)
	snap := w.store.Snapshot()
	for _, change := range c.Volumes {
		if node := snap.NodeWithFolder(change.After.Folder()); node != nil && change.Before == nil && snap.RoomLeft(node) < 0 {
			w.fail("node %s has promised %d bytes more than it has", node.ID, -snap.RoomLeft(node))
		}
	}
	for _, change := range c.Nodes {
		_, collected := cmd.(*state.Collect)
		for _, d := range w.provider.disks {
			if collected && change.After == nil && structs.FolderOf(d.id) == change.Before.OwnDisk().Folder && !d.givenUp {
				w.fail("node %s was collected with %s on its disk", change.Before.ID, d.name)
			}
		}
	}
}
