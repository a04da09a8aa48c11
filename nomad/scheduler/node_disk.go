package scheduler

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (r *round) onNodeDisks(use volumeUse) bool { return r.snap.Plugin(use.plugin).OnNodeDisks() }

// checkFolder confines the search to the node that has the folder, and reports whether the job could go there now. An empty folder is anywhere.
func (s *search) checkFolder(source string, folder structs.FolderID) bool {
	if folder == "" {
		return true
	}
	node, where := s.snap.NodeWithFolder(folder), s.snap.FolderTrouble(folder)
	if s.home = node; where == "" && s.mayGoHome() {
		return true
	} else if where == "" {
		where = "the disk of " + closedNode(node)
	}
	s.await(topic{any: anyNode})
	s.await(topic{plugin: structs.DiskPlugin})
	s.obstacle("CSI volume %s is on %s", source, where)
	return false
}

// mayGoHome reports whether the only node that will do takes the allocation. One that a move has stopped in vain may return until a drain's deadline.
func (s *search) mayGoHome() bool {
	return s.job.MayGoOn(s.home) || s.previous.MayReturnTo(s.home) && (s.home.Drain == nil || !s.pastDeadline(s.home.Drain))
}

// closedNode names a node that takes no work, and says why.
func closedNode(node *structs.Node) string {
	why := "ineligible"
	switch {
	case node.Status != structs.NodeReady:
		why = "down"
	case node.OutOfService:
		why = "out of service"
	case node.ShutdownRun != "":
		why = "shutting down"
	case node.Drain != nil:
		why = "being drained"
	}
	return fmt.Sprintf("node %s (%s), which is %s", node.ID.Short(), node.Info.Name, why)
}

// followEarlierDisk has a source's volume made in the folder that has its old disk, where the same name finds that again.
func (s *search) followEarlierDisk(use *volumeUse) bool {
	if !s.onNodeDisks(*use) || use.request.Ephemeral() {
		return true
	}
	generation := 0
	if former := s.snap.FormerDisk(use.key); former != nil {
		generation = former.SpentNames
	}
	if use.earlier = s.snap.EarlierFolder(use.key, structs.ProviderName(s.snap.ClusterID(), use.key, generation)); use.earlier != "" {
		use.topologies = use.earlier.Places()
	}
	return s.checkFolder(use.key.ID, use.earlier)
}

// A roomNeed is the sum of a slot's volumes that are yet to be made on a node's disk. They are made one
// at a time, so the first must go where all of them fit.
type roomNeed struct {
	// found is for disks that are there already, and held is what failing orders have been promised there.
	fresh, found, held int64
}

func (s *search) roomNeeded(node *structs.Node) (need roomNeed) {
	for _, use := range s.volumes {
		if use.class == nil || !s.onNodeDisks(use) || !use.unpooled && s.mayBind(use) {
			continue
		}
		if use.earlier != "" {
			need.found += use.request.Provision.Size
		} else {
			need.fresh += use.request.Provision.Size
		}
		if use.failing != nil && use.failing.Folder() == node.OwnDisk().Folder {
			need.held += use.failing.Promised()
		}
	}
	return need
}

func (r *round) roomOn(node *structs.Node) int64 {
	if _, known := r.roomLeft[node.ID]; !known {
		r.roomLeft[node.ID] = r.snap.RoomLeft(node)
	}
	return r.roomLeft[node.ID]
}

// lacksDiskRoom says why the node's disk cannot take the slot's new volumes, or returns "".
func (s *search) lacksDiskRoom(node *structs.Node) string {
	if need := s.roomNeeded(node); need.fresh > 0 && need.fresh > s.roomOn(node)+need.held {
		return "the node's disk has no room for " + structs.FormatSize(need.fresh) + " of new volumes"
	}
	return ""
}

// promiseRoom makes the rest of the round allow for the slot's new volumes.
func (s *search) promiseRoom(node *structs.Node) {
	if need := s.roomNeeded(node); need.fresh+need.found > need.held {
		s.roomLeft[node.ID] = s.roomOn(node) - (need.fresh + need.found - need.held)
	}
}

// checkSticky confines the search to the node of a sticky host volume, and reports whether the job could go there now.
func (s *search) checkSticky() bool {
	node := s.snap.StickyNode(s.job, s.previous)
	if node == nil || s.node != "" {
		return true
	}
	if s.home = node; s.mayGoHome() {
		return true
	}
	s.await(topic{any: anyNode})
	s.obstacle("sticky host volume %s is on %s", s.job.StickyVolume(s.previous), closedNode(node))
	return false
}

// tiedToNode reports whether the allocation has data that is on its node alone, and that its replacement needs.
func (p *planner) tiedToNode(alloc *workload.Allocation) bool {
	return p.job.StickyVolume(alloc) != "" || slices.ContainsFunc(slices.Collect(p.snap.AllocClaims(alloc.ID)), func(claim *structs.Claim) bool {
		v := p.snap.Volume(claim.Volume)
		return p.snap.FolderOfVolume(v) != "" && v.Owner == "" && (!v.IsHostVolume() || !p.offeredElsewhere(v.Spec.Host.Name))
	})
}

// offeredElsewhere reports whether a node that takes work has a host volume of the name.
func (p *planner) offeredElsewhere(name string) bool {
	p.await(topic{any: anyNode})
	return slices.ContainsFunc(p.nodes(), func(node *structs.Node) bool { return node.Schedulable() && p.snap.HostNameTaken(node, name) })
}

// keepsVolumes reports whether a drain has to wait for the volumes on the node's disk. They are still there after a shutdown.
func keepsVolumes(snap *state.Snapshot, node *structs.Node) bool {
	return !node.Drain.Shutdown && snap.HasOnlyCopies(node)
}
