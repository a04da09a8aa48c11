package scheduler

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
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
	name, class := use.request.Provision.Class, s.snap.DefaultClass()
	if name != "" {
		class = s.snap.Class(name)
	}
	switch {
	case class == nil && name == "":
		s.obstacle("CSI volume %s names no class, and no volume class is the default", use.name())
	case class == nil:
		s.obstacle("missing volume class %s", name)
	case class.Terminating:
		s.obstacle("volume class %s is being deleted", class.Name)
	default:
		use.class, use.plugin, use.topologies = class, class.Settings.Plugin, class.Settings.Topology.Required
		return true
	}
	return false
}

// supplyVolume binds or orders a lasting volume that the seat lacks, and reports
// whether it lacks any. It sees to one at a time, so that each is made where the
// earlier ones can be reached. The allocation is placed once they are all ready.
func (s *search) supplyVolume() bool {
	i := slices.IndexFunc(s.volumes, func(use volumeUse) bool { return use.class != nil && !use.request.Ephemeral() })
	if i < 0 {
		return false
	}
	use := &s.volumes[i]
	switch {
	case s.spoken[use.key]:
		s.obstacle("%s", beingCreated(use.key.ID, nil))
	case use.failing != nil:
		s.mend(*use)
	case s.bind(use):
		// The next pass places it, so there is nothing to report yet.
		s.carryOn()
	default:
		if places, ok := s.places(*use); ok {
			s.order(*use, places, "")
			s.obstacle("%s", beingCreated(use.key.ID, nil))
		}
	}
	return true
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

// bind takes the smallest pooled volume that is large enough, has the capability and can be reached.
func (s *search) bind(use *volumeUse) bool {
	required := use.topologies
	defer func() { use.topologies, s.misfits = required, tally{} }()
	var unreachable [][]structs.Topology
	for v := range s.snap.PooledVolumes(use.key.Namespace, use.class.Name) {
		same := func(other []structs.Topology) bool { return slices.EqualFunc(other, v.Topologies, maps.Equal) }
		if v.Size() < use.request.Provision.Size || !v.Supports(use.request.Capability) || s.spoken[v.Key()] || slices.ContainsFunc(unreachable, same) {
			continue
		}
		use.topologies = v.Topologies
		best := s.rank(1)
		if len(best) == 0 {
			unreachable = append(unreachable, v.Topologies)
			continue
		}
		s.plan.Bind = append(s.plan.Bind, state.Binding{Volume: v.Key(), Source: use.key.ID})
		s.spoken[v.Key()], s.spoken[use.key] = true, true
		return true
	}
	return false
}

// places returns the topologies of the nodes that fit, best first, and whether any node does.
func (s *search) places(use volumeUse) (places []structs.Topology, ok bool) {
	best := s.rank(sampleSize)
	if len(best) == 0 {
		return nil, false
	}
	// The group's next volume should lean to another node, as its allocation will.
	s.expected[best[0].node.ID]++
	if len(s.nodePlugin(use, best[0].node.ID).Topology) == 0 {
		return nil, true
	}
	for _, c := range slices.Concat(best, s.rank(math.MaxInt)) {
		places = addPlace(places, s.nodePlugin(use, c.node.ID).Topology)
	}
	preferred := func(place structs.Topology) bool {
		return slices.ContainsFunc(use.class.Settings.Topology.Preferred, place.Within)
	}
	first := slices.DeleteFunc(slices.Clone(places), func(place structs.Topology) bool { return !preferred(place) })
	return append(first, slices.DeleteFunc(places, preferred)...), true
}

func addPlace(places []structs.Topology, place structs.Topology) []structs.Topology {
	if len(place) == 0 || len(places) >= maxPlaces || slices.ContainsFunc(places, func(p structs.Topology) bool { return maps.Equal(p, place) }) {
		return places
	}
	return append(places, place)
}

func (s *search) order(use volumeUse, places []structs.Topology, owner structs.AllocID) {
	s.spoken[use.key] = true
	s.plan.Provision = append(s.plan.Provision, structs.VolumeOrder{
		Spec: structs.VolumeSpec{
			Namespace: use.key.Namespace, ID: use.key.ID, Class: use.class.Name,
			// A provider answers a name that it knows with the disk that it has, so the name must be new.
			Name:        "pannier-" + s.newID(),
			CapacityMin: use.request.Provision.Size, Capabilities: []structs.Capability{use.request.Capability},
		},
		Places: places, Owner: owner,
	})
}

func (s *search) orderScratch(use volumeUse, alloc *structs.Allocation, place structs.Topology) {
	s.order(use, addPlace(nil, place), alloc.ID)
}

// mendable reports whether the volume is a job's order that has failed, and surely made nothing.
func mendable(v *structs.Volume) bool {
	c := v.Creation
	return c.Provisioned && v.Owner == "" && c.Progress.Failure != nil && !c.Progress.Unsettled()
}

// mend orders a failing volume afresh if the job or the class has been corrected, or there is a new place to try.
func (s *search) mend(use volumeUse) {
	v := use.failing
	places, ok := s.places(use)
	s.misfits = tally{}
	s.obstacle("%s", beingCreated(use.key.ID, v))
	s.await(topic{any: anyNode})
	known := slices.Clone(v.Creation.Places)
	for _, place := range places {
		known = addPlace(known, place)
	}
	switch {
	case !ok:
	case s.job.SubmittedAt.After(v.CreatedAt), use.class.Name == v.Origin.Name && use.class.ModifyIndex != v.Origin.ModifyIndex:
		s.order(use, places, "")
	case len(known) > len(v.Creation.Places):
		s.order(use, slices.Concat(known[len(v.Creation.Places):], v.Creation.Places), "")
	}
}

// growVolumes sees to the sizes of a running allocation's volumes.
func (g *groupPlanner) growVolumes(alloc *structs.Allocation) {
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
func (p *planner) grow(v *structs.Volume, request *structs.VolumeRequest) {
	if request.Provision == nil || v.Phase() != structs.VolumeReady || v.Size() == 0 || p.grown[v.Key()] {
		return
	}
	size := max(request.Provision.Size, v.Size())
	corrects := false
	if e := v.Expansion; e != nil && e.Progress.Failure != nil {
		corrects = e.Progress.Failure.Err.Class == structs.ErrInfeasible && size < e.Want && p.job.SubmittedAt.After(e.Progress.Since)
	}
	if corrects || size > max(v.Size(), v.WantedSize()) {
		p.plan.Expand = append(p.plan.Expand, state.ExpandVolume{Volume: v.Key(), Size: size})
		p.grown[v.Key()] = true
	}
}

// moveForRoom replaces an allocation whose scratch volume found no room in its
// topology, and reports whether it did. With nowhere else to go, it stays and the creation is retried.
func (g *groupPlanner) moveForRoom(alloc *structs.Allocation) bool {
	if alloc.Status != structs.AllocPending || g.job.Type == structs.JobSystem {
		return false
	}
	for _, request := range alloc.Group().Volumes {
		if !request.Ephemeral() {
			continue
		}
		key := structs.VolumeKey{Namespace: alloc.Namespace, ID: request.SourceFor(alloc.Index, alloc.ID)}
		v := g.snap.Volume(key)
		if v == nil || v.Phase() != structs.VolumeCreating || len(v.Creation.Places) == 0 {
			continue
		}
		g.await(topic{volume: key})
		failure := v.Creation.Progress.Failure
		if failure == nil || failure.Err.Reason != structs.ReasonNoRoom {
			continue
		}
		o := g.succession(alloc)
		o.optional, o.fullPlaces = true, v.Creation.Places
		if !g.due(failure.Since.Add(fullFor)) {
			o.fullPlaces = slices.Concat(alloc.FullPlaces, o.fullPlaces)
		}
		return g.replace(o, reasonNoRoom)
	}
	return false
}
