package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// sampleSize is how many fitting nodes are compared. The best of a few, taken
// from a random start, is nearly as good as the best of all and costs the same in any cluster.
const sampleSize = 8

// A search looks for a node for one opening.
type search struct {
	*groupPlanner
	opening
	id      structs.AllocID
	volumes []volumeUse
	// disk is the ephemeral disk to take over, or nil.
	disk *workload.DiskSource
	// home is the only node that will do, as it has the slot's data, or nil.
	home *structs.Node
	// creating are those that the slot waits for.
	creating []volumeUse
	// ordered is true if the plan makes a volume that the slot lacks.
	ordered    bool
	score      func(*structs.Node) float64
	rejections rejections
}

// A candidate is a node that fits.
type candidate struct {
	node    *structs.Node
	ports   []workload.AssignedPort
	cores   []int
	devices []workload.AssignedDevice

	// These rank it, in this order.
	hasDisk      int
	failedBefore int
	displaces    int
	attached     int
	score        float64
	cutsStop     int
	peerVolumes  int
	peers        int
	placeOrder   uint32
	fullness     float64
}

func better(a, b *candidate) int {
	return cmp.Or(
		cmp.Compare(b.hasDisk, a.hasDisk),
		cmp.Compare(a.failedBefore, b.failedBefore),
		cmp.Compare(a.displaces, b.displaces),
		cmp.Compare(b.attached, a.attached),
		cmp.Compare(b.score, a.score),
		cmp.Compare(a.cutsStop, b.cutsStop),
		cmp.Compare(a.peerVolumes, b.peerVolumes),
		cmp.Compare(a.peers, b.peers),
		cmp.Compare(a.placeOrder, b.placeOrder),
		cmp.Compare(a.fullness, b.fullness),
	)
}

// place fills the opening, or records why it cannot yet.
func (g *groupPlanner) place(o opening) bool {
	// A copier is never replaced: its owner decides what follows.
	if g.full() || g.job.IsCopier() && o.previous != nil {
		return false
	}
	// Slots with no past and no volumes of their own are all alike.
	alike := o.previous == nil && o.node == "" && !slices.ContainsFunc(g.group.Volumes, func(r *workload.VolumeRequest) bool { return r.PerAlloc })
	if alike && g.noNodeFits {
		g.leaveUnplaced(&rejections{})
		return false
	}
	s := &search{groupPlanner: g, opening: o, id: g.allocID(), disk: g.job.DiskAfter(o.previous)}
	if o.prepared != nil {
		s.id = o.prepared.ID
	}
	s.resolveVolumes()
	if s.checkSticky() && len(s.rejections.obstacles) == 0 && !s.supplyVolume() {
		if best := s.rank(sampleSize); len(best) > 0 {
			s.settleOn(best[0])
			return true
		}
	}
	s.reserveForCreation()
	g.noNodeFits = g.noNodeFits || alike
	if !o.optional && (!g.preview || !s.ordered) {
		g.leaveUnplaced(&s.rejections)
	}
	return false
}

// rank returns nodes that fit, best first: up to limit, and those that it met on which readers
// would be replaced, or a kill timeout be cut that another node allows.
func (s *search) rank(limit int) []*candidate {
	s.score = s.scorer(s.rules)
	// To sort the nodes pays only if one fits. After a miss all are tried, and only those that fit are scored.
	sorted := s.rules.readEveryNode() && !s.missed
	if s.rules.readEveryNode() && s.missed {
		limit = math.MaxInt
	}
	var found []*candidate
	for node := range s.nodesToTry(sorted) {
		if c := s.try(node); c != nil {
			if found = append(found, c); c.displaces == 0 && (c.cutsStop == 0 || !s.rules.someNodeWaits(s.snap)) {
				limit--
			}
		}
		if limit == 0 {
			break
		}
	}
	if s.missed = len(found) == 0; s.missed {
		s.await(topic{any: anyNode})
		if len(s.rejections.exhausted) > 0 {
			s.await(topic{any: anyRoom})
		}
	}
	slices.SortStableFunc(found, better)
	return found
}

// nodesToTry yields the nodes that take work: first those that may still have a volume
// attached or have the ephemeral disk, then those that the job is drawn to, else from a random start.
func (s *search) nodesToTry(sorted bool) iter.Seq[*structs.Node] {
	return func(yield func(*structs.Node) bool) {
		if s.prepared != nil && s.node == "" {
			if node := s.snap.Node(s.prepared.Node); s.job.MayGoOn(node) && (s.home == nil || s.home.ID == node.ID) {
				yield(node)
			}
			return
		}
		if s.node != "" {
			if node := s.snap.Node(s.node); takesSystemWork(s.snap, s.rules.group, node) {
				yield(node)
			}
			return
		}
		if s.home != nil {
			if s.mayGoHome() {
				yield(s.home)
			}
			return
		}
		first := s.attachedNodes()
		if s.disk != nil && !slices.Contains(first, s.disk.Node) {
			first = slices.Insert(first, 0, s.disk.Node)
		}
		for _, id := range first {
			if node := s.snap.Node(id); node != nil && s.job.MayGoOn(node) && !yield(node) {
				return
			}
		}
		for node := range s.allInTurn(sorted) {
			if s.job.MayGoOn(node) && !slices.Contains(first, node.ID) && !yield(node) {
				return
			}
		}
	}
}

// allInTurn yields every node. Unless it sorts them by score, it reads no more of them than are used.
func (s *search) allInTurn(sorted bool) iter.Seq[*structs.Node] {
	// Both kinds of ID are random UUIDs.
	start := string(s.id)
	rotated := func(yield func(*structs.Node) bool) {
		for node := range s.snap.Nodes(state.Page{FromID: start}) {
			if !yield(node) {
				return
			}
		}
		for node := range s.snap.Nodes(state.Page{}) {
			if string(node.ID) >= start || !yield(node) {
				return
			}
		}
	}
	if !sorted {
		return rotated
	}
	scores := map[*structs.Node]float64{}
	for node := range rotated {
		scores[node] = s.score(node)
	}
	return slices.Values(slices.SortedStableFunc(rotated, func(a, b *structs.Node) int { return cmp.Compare(scores[b], scores[a]) }))
}

// try returns the node as a candidate, or notes why it does not fit.
func (s *search) try(node *structs.Node) *candidate {
	s.rejections.evaluated++
	if reason := s.unsuited(node); reason != "" {
		s.rejections.filter(reason)
		return nil
	}
	c, l := &candidate{node: node}, s.loadWithReservations(node)
	var lacks string
	if c.fullness, lacks = l.fit(s.rules.group, s.previous); lacks == "" || s.job.IsCopier() {
		c.ports, lacks = l.assignPorts(s.rules.group, s.previous, s.random.IntN(math.MaxUint16))
	}
	if lacks == "" {
		lacks = cmp.Or(l.takenHostVolume(s.rules.group, s.index, s.previous), s.overAttachLimit(l), s.lacksDiskRoom(node))
	}
	if lacks == "" && !s.hasRoomFor(s.job, node) {
		lacks = lacksRoomForJob
	}
	if lacks != "" {
		s.rejections.exhaust(lacks)
		return nil
	}
	c.cores, _ = l.assignCores(s.rules.group, s.previous) // it fits
	c.devices, _ = l.assignDevices(s.rules.group, s.previous)
	c.score, c.peers = s.score(node), s.counts.onNode(s.rules.group.Name, node.ID)
	c.attached, c.displaces = s.stillAttached(node.ID), s.displacedReaders(node.ID)
	if s.job.IsCopier() && node.Ineligible {
		c.displaces++ // it will do if no other does
	}
	if s.previous != nil && s.previous.Status == workload.AllocFailed && s.previous.Node == node.ID {
		c.failedBefore = 1
	}
	if s.disk != nil && s.disk.Node == node.ID {
		c.hasDisk = 1
	}
	if node.Info.CutsKillTimeout(s.rules.group.LongestKillTimeout()) {
		c.cutsStop = 1
	}
	return c
}

// unsuited says why the node could not run the allocation even if it were empty, or "".
func (s *search) unsuited(node *structs.Node) string {
	if reason := cmp.Or(s.rules.excludes(node), s.copierExcluded(node)); reason != "" {
		return reason
	}
	if reason := s.rules.missingFeature(s.snap, node, s.index); reason != "" {
		return reason
	}
	if reason := s.rules.brokenDistinct(s.counts, node); reason != "" {
		return reason
	}
	for _, plugin := range s.rules.group.Plugins() {
		for _, role := range roles(plugin) {
			if instance := s.snap.Instance(plugin.ID, role, node.ID); instance != nil && instance.Alloc == "" {
				s.await(topic{plugin: plugin.ID})
				return "CSI plugin " + string(plugin.ID) + " is set in the node's agent file"
			}
		}
	}
	return s.unreachable(node)
}

func (s *search) settleOn(c *candidate) {
	alloc := &workload.Allocation{
		ID: s.id, Namespace: s.job.Namespace, JobID: s.job.ID, GroupName: s.rules.group.Name, Index: s.index,
		Node: c.node.ID, NodeName: c.node.Info.Name, Job: s.job, JobIndex: s.job.ModifyIndex, Ports: c.ports, Cores: c.cores, Devices: c.devices,
		Reschedules: s.reschedules, FullPlaces: s.fullPlaces, Status: workload.AllocPending,
		Canary: s.canary, Standby: s.standby && c.node.Has(structs.FeatureStandby),
	}
	if s.previous != nil {
		alloc.Previous = s.previous.ID
	}
	s.noteJob(s.job, c.node)
	s.pay(alloc)
	if s.plan.Place = append(s.plan.Place, alloc); alloc.Standby {
		return
	} else if !alloc.Canary {
		s.placed[s.slot] = alloc
	}
	l := s.load(c.node)
	l.add(alloc)
	s.counts.add(alloc.GroupName, alloc.Node, 1)
	s.promiseRoom(c.node)
	s.claimVolumes(alloc, l)
}
