package scheduler

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// maxPlaces bounds the topologies in which a volume is tried.
	maxPlaces = 16
	// fullFor is how long a topology with no room is taken to stay so, once all are.
	fullFor = time.Minute
)

func (s *search) resolveScratch(use *volumeUse) bool {
	source := structs.VolumeKey{Namespace: s.job.Namespace, ID: use.request.Source}
	s.await(topic{volume: source})
	if s.snap.Source(source) != nil {
		s.obstacle("CSI volume %s exists, but an ephemeral volume must be new: name another source", source.ID)
		return false
	}
	return s.resolveClass(use)
}

// resolveClass looks up the class of a volume that is yet to be made or bound.
func (s *search) resolveClass(use *volumeUse) bool {
	s.await(topic{any: anyOffer})
	name, class := use.request.Provision.Class, s.snap.ProvisionClass(use.request.Provision)
	switch {
	case class == nil && name == "":
		s.obstacle("CSI volume %s names no class, and no volume class is the default, nor does a node offer its disk", use.name())
		s.await(topic{plugin: structs.DiskPlugin})
	case class == nil:
		s.obstacle("missing volume class %s", name)
	case class.Terminating:
		s.obstacle("volume class %s is being deleted", class.Name)
	default:
		use.class, use.plugin, use.topologies = class, class.Settings.Plugin, class.Settings.Topology.Required
		return s.followEarlierDisk(use)
	}
	return false
}

// supplyVolume binds or orders a lasting volume that the slot lacks, and reports
// whether it lacks any. It sees to one at a time, so that each is made where the
// earlier ones can be reached. The allocation is placed once they are all ready.
func (s *search) supplyVolume() bool {
	i := slices.IndexFunc(s.volumes, func(use volumeUse) bool { return use.class != nil && !use.request.Ephemeral() })
	if i < 0 {
		return false
	}
	use := &s.volumes[i]
	switch held := s.snap.HeldOffer(use.key.Namespace, use.class.Name); {
	case held != nil:
		s.await(topic{volume: held.Key()})
		s.obstacle("CSI volume %s may have been bound to a pooled volume since the restored backup was taken: see 'volume explain %s'", use.key.ID, held.Spec.ID)
	case s.touched[use.key]:
		s.obstacle("%s", beingCreated(use.key.ID, nil))
		s.ordered = true
	case s.bind(use):
		// The next pass places it, so there is nothing to report yet.
		s.continueLater()
		s.ordered = true
	case !s.checkCreation(*use):
	case use.failing != nil:
		s.recreate(use)
	default:
		s.create(use)
	}
	return true
}

// checkCreation reports whether the class's plugin could make the volume now.
func (s *search) checkCreation(use volumeUse) bool {
	if !s.needController(use.plugin) {
		return false
	}
	_, err := s.snap.Plugin(use.plugin).Allows(nil, &structs.Volume{Origin: use.class, Creation: &structs.Creation{}})
	if err != nil {
		s.obstacle("CSI volume %s cannot be made from class %s: %v", use.name(), use.class.Name, err)
	}
	return err == nil
}

// rankForClass returns the nodes that fit in the class's preferred topologies or, if none does, in any.
func (s *search) rankForClass(use *volumeUse) []*candidate {
	if preferred := use.class.Settings.Topology.Preferred; len(preferred) > 0 && use.earlier == "" {
		if best := s.rankForNewVolume(use, s.within(use, preferred)); len(best) > 0 {
			return best
		}
	}
	return s.rankForNewVolume(use, s.rank)
}

func (s *search) create(use *volumeUse) {
	best := s.rankForClass(use)
	if len(best) == 0 {
		return
	}
	s.obstacle("%s", beingCreated(use.key.ID, nil))
	s.ordered = true
	s.reserve(best[0])
	s.promiseRoom(best[0].node)
	s.notePlace(use, best[0].node)
	i := len(s.plan.Provision)
	s.order(*use, nil, "")
	s.orders = append(s.orders, func() { s.plan.Provision[i].Places = s.places(*use, best[0]) })
}

// beingCreated words the wait for a volume, which is nil if it is only planned.
func beingCreated(source string, v *structs.Volume) string {
	words := "CSI volume " + source + " is being created"
	if v != nil && v.Creation.Progress.Failure != nil {
		// The error itself may differ at each try, and would rewrite the evaluation as often.
		words += ", and a try has failed: see 'volume explain " + v.Spec.ID + "'"
	}
	return words
}

// offers lists the pooled volumes that are large enough and have the capability, smallest first.
func (s *search) offers(use volumeUse) iter.Seq[*structs.Volume] {
	return func(yield func(*structs.Volume) bool) {
		if s.mayHaveDisk(use) {
			return
		}
		for v := range s.snap.PooledVolumes(use.key.Namespace, use.class.Name) {
			suits := v.Size() >= use.request.Provision.Size && v.Supports(use.request.Capability)
			if suits && !s.touched[v.Key()] && !names(s.job, v.Spec.ID) && !yield(v) {
				return
			}
		}
	}
}

// mayHaveDisk reports whether there is a sign that the source has a disk already, which no pooled volume may stand in for.
func (s *search) mayHaveDisk(use volumeUse) bool {
	former := s.snap.FormerDisk(use.key)
	return former != nil && former.ExternalID != "" || use.failing != nil && use.failing.NameRefused()
}

// names reports whether the job asks for the volume by its ID, or would with a higher count.
func names(job *workload.Job, id string) bool {
	return slices.ContainsFunc(job.Groups, func(g *workload.Group) bool {
		return slices.ContainsFunc(g.Volumes, func(r *workload.VolumeRequest) bool {
			return r.Type == workload.VolumeCSI && (id == r.SourceFor(0, "") || r.PerAlloc && strings.HasPrefix(id, r.Source+"["))
		})
	})
}

func (s *search) mayBind(use volumeUse) bool {
	if !use.request.Ephemeral() {
		for range s.offers(use) {
			return true
		}
	}
	return false
}

// bind takes the smallest pooled volume that suits and can be reached.
func (s *search) bind(use *volumeUse) bool {
	var unreachable [][]structs.Topology
	for v := range s.offers(*use) {
		if slices.ContainsFunc(unreachable, func(other []structs.Topology) bool { return slices.EqualFunc(other, v.Topologies, maps.Equal) }) {
			continue
		}
		if best := s.within(use, v.Topologies)(sampleSize); len(best) > 0 {
			s.plan.Bind = append(s.plan.Bind, state.Binding{Volume: v.Key(), Source: use.key.ID})
			s.touched[v.Key()], s.touched[use.key] = true, true
			s.reserve(best[0])
			return true
		}
		unreachable = append(unreachable, v.Topologies)
	}
	use.unpooled = true
	return false
}

// within returns a rank that judges the nodes as if the volume were in those topologies.
func (s *search) within(use *volumeUse, topologies []structs.Topology) func(limit int) []*candidate {
	return func(limit int) []*candidate {
		required := use.topologies
		defer func() { use.topologies = required }()
		use.topologies = topologies
		return s.rankQuietly(limit)
	}
}

// placeOf returns the node's topology, if the plugin can make a volume in one.
func (s *search) placeOf(use volumeUse, node structs.NodeID) structs.Topology {
	if !s.snap.Plugin(use.plugin).Controller.Topology {
		return nil
	}
	if s.onNodeDisks(use) {
		return s.snap.Node(node).OwnDisk().Folder.Places()[0]
	}
	return s.nodePlugin(use, node).Topology
}

// places returns the topologies to try: that of the slot's own node, then those that the job's other slots leave.
func (s *search) places(use volumeUse, own *candidate) []structs.Topology {
	places := addPlace(nil, s.placeOf(use, own.node.ID))
	if places == nil || s.onNodeDisks(use) { // room is promised on one disk alone
		return places
	}
	s.counts.add(s.group.Name, own.node.ID, -1)
	defer s.counts.add(s.group.Name, own.node.ID, 1)
	for _, c := range s.rankForNewVolume(&use, s.rankQuietly) {
		places = addPlace(places, s.placeOf(use, c.node.ID))
	}
	return places
}

func addPlace(places []structs.Topology, place structs.Topology) []structs.Topology {
	if len(place) == 0 || len(places) >= maxPlaces || slices.ContainsFunc(places, func(p structs.Topology) bool { return maps.Equal(p, place) }) {
		return places
	}
	return append(places, place)
}

func (s *search) order(use volumeUse, places []structs.Topology, owner structs.AllocID) {
	s.touched[use.key] = true
	var settings structs.VolumeSettings
	if use.class.Name == "" {
		settings = use.class.Settings
	}
	s.plan.Provision = append(s.plan.Provision, structs.VolumeOrder{
		Spec: structs.VolumeSpec{
			Namespace: use.key.Namespace, ID: use.key.ID, Class: use.class.Name, Settings: settings,
			// Format 1 has no cluster ID, and a name must not meet another cluster's.
			Name:        structs.ProviderName(cmp.Or(s.snap.ClusterID(), s.newID()), use.key, 0),
			CapacityMin: use.request.Provision.Size, Capabilities: []structs.Capability{use.request.Capability},
		},
		Places: places, Owner: owner,
	})
}

// canReorder reports whether the volume is a job's order that has failed, and surely made nothing.
func canReorder(v *structs.Volume) bool {
	c := v.Creation
	return c.Provisioned && v.Owner == "" && c.Progress.Failure != nil && !c.Progress.Unsettled()
}

// recreate orders a failing volume afresh if the job or the class has been corrected, or there is a new place to try.
func (s *search) recreate(use *volumeUse) {
	v := use.failing
	s.obstacle("%s", beingCreated(use.key.ID, v))
	s.await(topic{any: anyNode})
	corrected := s.job.SubmittedAt.After(v.CreatedAt) || classCorrected(v, use.request, use.class)
	best := s.rankForSamePlace(use)
	stays := len(best) > 0
	if !stays && !corrected && len(v.Creation.Places) > 0 {
		best = s.rankForNewVolume(use, s.within(use, v.Creation.Places))
	}
	if len(best) == 0 {
		best = s.rankForClass(use)
	}
	if len(best) == 0 {
		return
	}
	s.reserve(best[0])
	s.promiseRoom(best[0].node)
	if s.notePlace(use, best[0].node); stays && !corrected {
		return
	}
	s.orders = append(s.orders, func() {
		places, known := s.places(*use, best[0]), slices.Clone(v.Creation.Places)
		for _, place := range places {
			known = addPlace(known, place)
		}
		switch {
		case s.touched[use.key]:
		case corrected:
			s.order(*use, places, "")
		case len(known) > len(v.Creation.Places):
			s.order(*use, slices.Concat(known[len(v.Creation.Places):], v.Creation.Places), "")
		}
	})
}

// rankForSamePlace ranks the nodes where a failing volume was last asked for, unless the place is what it failed on.
func (s *search) rankForSamePlace(use *volumeUse) []*candidate {
	v := use.failing
	reason := v.Creation.Progress.Failure.Err.Reason
	if len(v.Creation.Places) == 0 || reason == errs.ReasonNoRoom || reason == errs.ReasonNameTaken ||
		v.Plugin != use.plugin || !v.Settings().Topology.Equal(use.class.Settings.Topology) {
		return nil
	}
	return s.within(use, v.CreateRequest().Topology.Required)(sampleSize)
}

// classCorrected reports whether the request's class has been edited since the volume was ordered, or is a new default.
func classCorrected(v *structs.Volume, request *workload.VolumeRequest, class *structs.VolumeClass) bool {
	if v.Origin == nil {
		return class.Name != ""
	}
	if class.Name == v.Origin.Name {
		return class.ModifyIndex != v.Origin.ModifyIndex
	}
	return request.Provision.Class == "" && class.ModifyIndex > v.Origin.ModifyIndex
}

// growVolumes sees to the sizes of a running allocation's volumes.
func (g *groupPlanner) growVolumes(alloc *workload.Allocation) {
	for _, request := range g.group.Volumes {
		if request.Provision == nil || request.Ephemeral() {
			continue
		}
		if v := g.snap.Source(structs.VolumeKey{Namespace: alloc.Namespace, ID: request.SourceFor(alloc.Index, alloc.ID)}); v != nil {
			g.grow(v, request)
		}
	}
}

// grow expands a volume that is smaller than its provision block says. A job
// submitted since an expansion proved infeasible may also ask for less than that.
func (p *planner) grow(v *structs.Volume, request *workload.VolumeRequest) {
	if request.Provision == nil || v.Phase() != structs.VolumeReady || v.Size() == 0 || p.grown[v.Key()] {
		return
	}
	size := max(request.Provision.Size, v.Size())
	corrects := false
	if e := v.Expansion; e != nil && e.Progress.Failure != nil {
		corrects = e.Progress.Failure.Err.Class == errs.Infeasible && size < e.Want && p.job.SubmittedAt.After(e.Progress.Since)
	}
	switch {
	case !corrects && size <= max(v.Size(), v.WantedSize()):
	case len(p.plan.Expand) == maxPlacements:
		p.continueLater()
	default:
		p.plan.Expand = append(p.plan.Expand, state.ExpandVolume{Volume: v.Key(), Size: size})
		p.grown[v.Key()] = true
	}
}
