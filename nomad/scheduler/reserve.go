package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A volume that is made or bound ties its slot to a topology for good. So the
// slots whose volumes exist choose their nodes first, and those that wait for
// one keep a node from the rest of their job for the length of a pass.

// A supply says how far a slot's lasting volumes have come.
type supply int

const (
	supplied supply = iota
	underWay
	lacking
)

// An unsupplied slot is an empty one that waits for a volume to be made or bound.
type unsupplied struct {
	group *groupPlanner
	opening
	supply supply
}

// A reservation is the allocation that a search will come to once its volumes are ready.
type reservation struct {
	alloc   *workload.Allocation
	volumes []volumeUse
}

func (g *groupPlanner) supplyOf(o opening) (worst supply) {
	for _, request := range g.group.Volumes {
		if request.Provision == nil || request.Ephemeral() {
			continue
		}
		switch v := g.snap.Source(structs.VolumeKey{Namespace: g.job.Namespace, ID: request.SourceFor(o.index, "")}); {
		case v != nil && v.Phase() == structs.VolumeCreating && !canReorder(v):
			return underWay
		case v == nil || v.Phase() == structs.VolumeCreating:
			worst = lacking
		}
	}
	return worst
}

// fill places an empty slot, or leaves it for supplySlots.
func (g *groupPlanner) fill(o opening) {
	if supply := g.supplyOf(o); supply != supplied {
		g.unsupplied = append(g.unsupplied, unsupplied{g, o, supply})
		return
	}
	g.place(o)
}

// supplySlots sees to the volumes that the job's empty slots wait for.
func (p *planner) supplySlots() {
	slices.SortStableFunc(p.unsupplied, func(a, b unsupplied) int { return cmp.Compare(a.supply, b.supply) })
	for _, slot := range p.unsupplied {
		slot.group.place(slot.opening)
	}
	for _, finish := range p.orders {
		finish()
	}
}

// reserveForCreation keeps a node where the slot's volumes are being made, if another slot has yet to choose.
func (s *search) reserveForCreation() {
	if len(s.creating) == 0 || len(s.unsupplied) == 0 || s.unsupplied[len(s.unsupplied)-1].supply != lacking {
		return
	}
	s.volumes = append(s.volumes, s.creating...)
	if best := s.rankQuietly(sampleSize); len(best) > 0 {
		s.reserve(best[0])
	}
}

// rankQuietly is rank with no word of the nodes that do not fit.
func (s *search) rankQuietly(limit int) []*candidate {
	told := s.rejections
	defer func() { s.rejections = told }()
	s.rejections = rejections{}
	return s.rank(limit)
}

func (s *search) reserve(c *candidate) {
	alloc := &workload.Allocation{ID: s.id, Job: s.job, GroupName: s.group.Name, Index: s.index, Ports: c.ports, Cores: c.cores, Devices: c.devices}
	s.counts.add(alloc.GroupName, c.node.ID, 1)
	// A replacement needs no share but its predecessor's.
	if s.load(c.node).inherited(s.previous) == "" {
		s.reserved[c.node.ID] = append(s.reserved[c.node.ID], reservation{alloc, s.volumes})
	}
}

// loadWithReservations returns a node's load as this job sees it. Other jobs are not held up by what is only expected.
func (s *search) loadWithReservations(node *structs.Node) *load {
	shared := s.load(node)
	if len(s.reserved[node.ID]) == 0 {
		return shared
	}
	l := *shared
	l.ports, l.plugins, l.volumes = maps.Clone(l.ports), slices.Clone(l.plugins), maps.Clone(l.volumes)
	l.writers, l.cores, l.withDevices = slices.Clone(l.writers), maps.Clone(l.cores), slices.Clone(l.withDevices)
	for plugin, attached := range l.volumes {
		l.volumes[plugin] = maps.Clone(attached)
	}
	for _, r := range s.reserved[node.ID] {
		l.add(r.alloc)
		for _, use := range r.volumes {
			if s.nodePlugin(use, node.ID).MaxVolumes > 0 {
				s.attached(&l, use.plugin)[use.key] = true
			}
		}
	}
	return &l
}
