package scheduler

import (
	"hash/fnv"
	"math"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// unsetScore ranks a node that lacks a spread's attribute below all that have it.
const unsetScore = -2

// scorer returns how much the group wants a node, by its affinities and spreads. It holds until the counts change.
func (p *planner) scorer(r *rules) func(*structs.Node) float64 {
	var byValue []func(string) float64
	return func(node *structs.Node) float64 {
		// This waits for the first node, since none may fit.
		for _, spread := range r.spreads[len(byValue):] {
			byValue = append(byValue, spread.Scorer(p.counts.byValue(r.group.Name, spread.Attribute), r.group.Count))
		}
		total := float64(r.affinity(node))
		for i, spread := range r.spreads {
			score := float64(unsetScore)
			if value, set := workload.ResolveOn(node, spread.Attribute); set {
				score = byValue[i](value)
			}
			total += score * float64(spread.Weight)
		}
		return total
	}
}

// placeCounts counts the volumes that one volume block has for a group, by the topologies that reach them.
type placeCounts struct {
	volumes [][]structs.Topology
	// asked holds the counts so far, by the topology's text.
	asked map[string]*placeCount
}

type placeCount struct {
	place           structs.Topology
	volumes, looked int
}

func (c *placeCounts) reachedFrom(place structs.Topology) int {
	count := c.asked[place.String()]
	if count == nil {
		count = &placeCount{place: place}
		c.asked[place.String()] = count
	}
	for ; count.looked < len(c.volumes); count.looked++ {
		if slices.ContainsFunc(c.volumes[count.looked], place.Within) {
			count.volumes++
		}
	}
	return count.volumes
}

// placesOf counts volumes and not allocations, as a volume stays where it is while its slot is empty.
func (g *groupPlanner) placesOf(request *workload.VolumeRequest) *placeCounts {
	if g.volumePlaces[request] == nil {
		counts := &placeCounts{asked: map[string]*placeCount{}}
		for index := range g.group.Count {
			switch v := g.snap.Source(structs.VolumeKey{Namespace: g.job.Namespace, ID: request.SourceFor(index, "")}); {
			case v == nil || !request.PerAlloc:
			case v.Creation == nil:
				counts.volumes = append(counts.volumes, v.Topologies)
			case !canReorder(v):
				counts.volumes = append(counts.volumes, v.CreateRequest().Topology.Required)
			}
		}
		g.volumePlaces[request] = counts
	}
	return g.volumePlaces[request]
}

// notePlace counts a volume that this pass makes for the node.
func (s *search) notePlace(use *volumeUse, node *structs.Node) {
	if place := s.placeOf(*use, node.ID); len(place) > 0 {
		counts := s.placesOf(use.request)
		counts.volumes = append(counts.volumes, []structs.Topology{place})
	}
}

// rankForNewVolume compares every node, as the choice is for good. Where the job leaves it open, the topology
// with the fewest of the group's volumes comes first, and among equals always the same one for the same source.
func (s *search) rankForNewVolume(use *volumeUse, rank func(limit int) []*candidate) []*candidate {
	if !s.snap.Plugin(use.plugin).Controller.Topology {
		return rank(sampleSize)
	}
	found := rank(math.MaxInt)
	for _, c := range found {
		place := s.placeOf(*use, c.node.ID)
		hash := fnv.New32a()
		hash.Write([]byte(place.String() + "\x00" + use.key.String()))
		c.peerVolumes, c.placeOrder = s.placesOf(use.request).reachedFrom(place), hash.Sum32()
	}
	slices.SortStableFunc(found, better)
	return found
}
