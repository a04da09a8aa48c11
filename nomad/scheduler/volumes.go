package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A volumeUse is one CSI volume block, worked out for one slot.
type volumeUse struct {
	request *workload.VolumeRequest
	key     structs.VolumeKey
	plugin  structs.PluginID
	// topologies are where the volume is, or may be made. None is anywhere.
	topologies []structs.Topology
	// class is set if the volume is yet to be made or bound.
	class *structs.VolumeClass
	// failing is an earlier try at making it, which has made nothing so far.
	failing *structs.Volume
	// unpooled is true once no pooled volume has turned out to be within reach.
	unpooled bool
	// earlier is the folder on a node's disk that has the source's old disk, if any.
	earlier structs.FolderID
}

// A contention is a volume that another job holds, with the words for that.
type contention struct {
	volume          structs.VolumeKey
	group, obstacle string
}

func (s *search) obstacle(format string, args ...any) {
	s.rejections.obstacles = append(s.rejections.obstacles, fmt.Sprintf(format, args...))
}

// resolveVolumes judges each of the slot's volumes apart from any node, and names every one that stands in the way.
func (s *search) resolveVolumes() {
	for _, request := range s.rules.group.Volumes {
		if request.Type != workload.VolumeCSI {
			continue
		}
		use := volumeUse{request: request, key: structs.VolumeKey{Namespace: s.job.Namespace, ID: request.SourceFor(s.index, s.id)}}
		var usable bool
		if request.Ephemeral() {
			usable = s.resolveScratch(&use)
		} else {
			usable = s.resolveLasting(&use)
		}
		if usable && s.checkSteering(use) {
			s.checkController(use)
			s.volumes = append(s.volumes, use)
		}
	}
}

func (s *search) resolveLasting(use *volumeUse) bool {
	s.await(topic{volume: use.key})
	source, v := use.key.ID, s.snap.Source(use.key)
	switch {
	case v == nil && use.request.Provision == nil:
		s.obstacle("missing CSI Volume %s", source)
		return false
	case v == nil:
		return s.resolveClass(use)
	}
	next := s.snap.Destination(v)
	use.key, use.plugin, use.topologies = v.Key(), cmp.Or(next, v).Plugin, cmp.Or(next, v).Topologies
	s.await(topic{volume: use.key})
	switch {
	case v.Vacant() || next == nil || next != v && v.Creation != nil:
		s.obstacle("CSI volume %s waits for a restore: see 'volume explain %s'", source, v.Spec.ID)
	case v.IsHostVolume() && !s.job.IsCopier():
		s.obstacle("volume %s is a dynamic host volume: mount it by its name, with type = \"host\"", source)
	case !s.snap.MayClaim(s.job, v):
		s.obstacle("CSI volume %s is only a new disk for a restore, a verification or a move", source)
	case v.Hold != nil && !v.Usable():
		s.obstacle("CSI volume %s is held since a backup was restored: see 'volume explain %s'", source, v.Spec.ID)
	case v.Phase() == structs.VolumeTerminating:
		s.obstacle("CSI volume %s is being deleted", source)
	case v.Phase() == structs.VolumeCreating && use.request.Provision != nil && canReorder(v):
		use.failing = v
		return s.resolveClass(use)
	case v.Phase() == structs.VolumeCreating:
		s.obstacle("%s", beingCreated(source, v))
		s.checkFolder(source, s.snap.FolderOfVolume(v))
		use.topologies = v.CreateRequest().Topology.Required
		s.creating = append(s.creating, *use)
	case v.Owner != "" && v.Owner != s.id:
		s.obstacle("CSI volume %s is the scratch volume of another allocation", source)
	case !v.Supports(use.request.Capability):
		s.obstacle("CSI volume %s lacks the capability (%s)", source, use.request.Capability)
	case slices.ContainsFunc(s.volumes, func(other volumeUse) bool { return other.key == use.key }):
		s.obstacle("the group names CSI volume %s twice, once by the name that it is bound as", v.Spec.ID)
	default:
		s.grow(v, use.request)
		return s.checkFolder(source, s.snap.FolderOfVolume(next)) && s.checkHolders(*use)
	}
	return false
}

// checkSteering reports whether the job's mount options may go with the volume's credentials.
func (s *search) checkSteering(use volumeUse) bool {
	key, class := s.job.SteeringKey(use.request), use.class
	if key != "" && class == nil {
		class = s.snap.Volume(use.key).Origin
	}
	if key != "" && class.HasCredentials() {
		s.obstacle("CSI volume %s has the credentials of class %s, so the job's %s needs operator:write", use.name(), class.Name, key)
		return false
	}
	return true
}

// checkHolders reports whether the volume is free, or will be with no more than time.
func (s *search) checkHolders(use volumeUse) bool {
	access := use.request.Access()
	for _, claim := range s.claimsOn(use.key) {
		if !claim.Access.Excludes(access) {
			continue
		}
		if s.isBeingReplaced(claim) {
			if claim = s.foreignSharer(claim, access); claim == nil {
				continue
			}
		}
		// Claims share their volume's namespace, so the holder is in the job's own.
		s.obstacle("CSI volume %s is held by allocation %s of job %q on node %s", use.key.ID, claim.Alloc.Short(), claim.Job, claim.NodeName)
		s.contended = append(s.contended, contention{use.key, s.rules.group.Name, s.rejections.obstacles[len(s.rejections.obstacles)-1]})
		return false
	}
	return true
}

// isBeingReplaced reports whether the claim is one of the job's own that is ending, or is due to be replaced.
func (s *search) isBeingReplaced(claim *structs.Claim) bool {
	holder := s.snap.Alloc(claim.Alloc)
	if holder != nil && holder.Status == workload.AllocUnknown && !s.stopping[holder.ID] {
		return false
	}
	return holder != nil && holder.JobKey() == s.key && (s.stopping[holder.ID] || holder == s.previous || s.job.NeedsRestart(holder.Job, holder.GroupName))
}

// foreignSharer returns another job's claim that keeps the access out, from among those that own stands for, or nil.
func (s *search) foreignSharer(own *structs.Claim, access structs.Access) *structs.Claim {
	if own.Access.Excludes(own.Access) {
		return nil
	}
	for claim := range s.snap.Claims(own.Volume) {
		if claim.Job != own.Job && claim.State <= structs.ClaimTaken && claim.Access.Excludes(access) {
			return claim
		}
	}
	return nil
}

// claimsOn returns claims that stand for all who have the volume, wait for it, or are planned to.
func (r *round) claimsOn(key structs.VolumeKey) []*structs.Claim {
	if _, known := r.claims[key]; !known {
		r.claims[key] = slices.DeleteFunc(r.snap.Holders(key), func(c *structs.Claim) bool { return c.State != structs.ClaimTaken })
		for waiter := range r.snap.Waiters(key) {
			r.addClaim(waiter)
		}
	}
	return r.claims[key]
}

func (r *round) addClaim(claim *structs.Claim) {
	// An exclusive claim stands only for itself.
	claims := r.claims[claim.Volume]
	if claim.Access.Excludes(claim.Access) || !slices.ContainsFunc(claims, func(c *structs.Claim) bool { return c.Access == claim.Access }) {
		r.claims[claim.Volume] = append(claims, claim)
	}
}

func (s *search) checkController(use volumeUse) {
	s.await(topic{plugin: use.plugin})
	plugin := s.snap.Plugin(use.plugin)
	switch {
	case plugin == nil || plugin.Controller == nil && plugin.NodeInfo == nil:
		s.obstacle("CSI plugin %s is not running", use.plugin)
	case use.class != nil && !s.mayBind(use):
		s.checkCreation(use)
	case plugin.Attaches():
		s.needController(use.plugin)
	}
}

func (s *search) needController(plugin structs.PluginID) bool {
	if s.hasController(plugin) {
		return true
	}
	s.await(topic{any: anyNode})
	s.obstacle("CSI plugin %s has no healthy controller", plugin)
	return false
}

func (r *round) hasController(plugin structs.PluginID) bool {
	for range r.snap.HealthyControllers(plugin) {
		return true
	}
	return false
}

// unreachable says why the node cannot mount one of the volumes, or "".
func (s *search) unreachable(node *structs.Node) string {
	for _, use := range s.volumes {
		instance := s.snap.Instance(use.plugin, structs.PluginNode, node.ID)
		switch {
		case instance == nil:
			return fmt.Sprintf("CSI plugin %s is missing from the node", use.plugin)
		case !instance.Healthy:
			return fmt.Sprintf("CSI plugin %s is unhealthy on the node", use.plugin)
		case !instance.NodeInfo.Topology.Reaches(use.topologies):
			return fmt.Sprintf("CSI volume %s cannot be reached from the node's topology", use.name())
		case use.request.Ephemeral() && slices.ContainsFunc(s.fullPlaces, instance.NodeInfo.Topology.Within):
			return fmt.Sprintf("the provider has no room for CSI volume %s in the node's topology", use.name())
		}
	}
	return ""
}

// name is the same from pass to pass, which the ID of a scratch volume is not.
func (use volumeUse) name() string {
	if use.request.Ephemeral() {
		return use.request.Source
	}
	return use.key.ID
}

// nodePlugin returns what a node that passed unreachable says of the volume's plugin.
func (r *round) nodePlugin(use volumeUse, node structs.NodeID) *structs.NodePluginInfo {
	return r.snap.Instance(use.plugin, structs.PluginNode, node).NodeInfo
}

// overAttachLimit names a plugin whose limit the volumes would pass on the node, or returns "".
func (s *search) overAttachLimit(l *load) string {
	for _, use := range s.volumes {
		limit := s.nodePlugin(use, l.node.ID).MaxVolumes
		if limit <= 0 {
			continue
		}
		attached, added := s.attached(l, use.plugin), 0
		for _, other := range s.volumes {
			if other.plugin == use.plugin && !attached[other.key] {
				added++
			}
		}
		if added > 0 && int64(len(attached)+added) > limit {
			return fmt.Sprintf("CSI plugin %s has reached its limit of volumes on the node", use.plugin)
		}
	}
	return ""
}

// attachedNodes returns the nodes that may spare the provider a detach and an attach.
func (s *search) attachedNodes() (nodes []structs.NodeID) {
	for _, use := range s.volumes {
		if s.previous != nil && s.snap.Attachment(use.key, s.previous.Node) != nil {
			nodes = append(nodes, s.previous.Node)
		}
		if !use.request.Capability.AccessMode.SingleNode() {
			continue
		}
		for attachment := range s.snap.Attachments(use.key) {
			nodes = append(nodes, attachment.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// stillAttached counts the volumes that need not move if the node is chosen. One
// that the job's allocations share draws none but its own predecessor's heir,
// or they would all gather on one node.
func (s *search) stillAttached(node structs.NodeID) (count int) {
	for _, use := range s.volumes {
		drawn := use.request.Capability.AccessMode.SingleNode() || s.previous != nil && s.previous.Node == node
		if drawn && s.snap.Attachment(use.key, node) != nil {
			count++
		}
	}
	return count
}

// displacedReaders counts the volumes whose readers on the node would be replaced, so that they can be attached for writing.
func (s *search) displacedReaders(node structs.NodeID) (count int) {
	for _, use := range s.volumes {
		if !use.request.Access().ReadOnly && s.snap.DisplacesReaders(use.key, node) {
			count++
		}
	}
	return count
}

// claimVolumes makes the rest of the round allow for the allocation's claims, and orders its scratch volumes.
func (s *search) claimVolumes(alloc *workload.Allocation, l *load) {
	for _, use := range s.volumes {
		info := s.nodePlugin(use, alloc.Node)
		if info.MaxVolumes > 0 {
			s.attached(l, use.plugin)[use.key] = true
		}
		if use.request.Ephemeral() {
			s.order(use, addPlace(nil, s.placeOf(use, alloc.Node)), alloc.ID)
			continue
		}
		s.addClaim(&structs.Claim{Volume: use.key, Alloc: alloc.ID, Job: alloc.JobID, NodeName: alloc.NodeName, Access: use.request.Access()})
		s.touched[use.key] = true
	}
}
