package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxRefusals bounds the nodes whose faults a refusal names.
const maxRefusals = 3

// MoveRequest asks for a volume to be moved. With no Node, Class or Plugin it goes to the disk of any other node.
type MoveRequest struct {
	Key structs.ReplacementKey
	// Volume has no capability or mount options yet.
	Volume state.MovingVolume
	Node   structs.NodeID
	// Only leaves those of its allocation's other volumes where they are that can stay.
	Only   bool
	Limits structs.MoveLimits
	Keep   time.Duration
	Caller structs.Caller
}

// PlanMove finds the volumes that have to go together, and a node on which their users can run.
func PlanMove(snap *state.Snapshot, request MoveRequest, now time.Time) (*state.StartMove, error) {
	return newRound(snap, now, [32]byte{}).planMove(request)
}

// A mover plans one move.
type mover struct {
	*round
	MoveRequest
	volume *structs.Volume
	// user has the volume, or last had it, and may be nil. companions are its other lasting volumes.
	user       *workload.Allocation
	companions []*structs.Volume
}

func (r *round) planMove(request MoveRequest) (*state.StartMove, error) {
	v := r.snap.Source(structs.VolumeKey{Namespace: request.Key.Namespace, ID: request.Volume.ID})
	if v == nil {
		return nil, errs.Errorf(errs.NotFound, "volume not found: %.140q", request.Volume.ID)
	}
	m := &mover{round: r, MoveRequest: request, volume: v, user: r.userOf(v)}
	m.companions = m.findCompanions()
	switch {
	case m.changesKind():
	case m.Node == "" && r.snap.FolderOfVolume(v) == "":
		return nil, errs.Errorf(errs.Invalid, "volume %q would stay as it is: name a node, or another class or plugin", v.Spec.ID)
	case m.Node == "" && m.Volume.Class+string(m.Volume.Plugin) != "":
		return nil, errs.Errorf(errs.Invalid, "volume %q is of that class and plugin already", v.Spec.ID)
	}
	return m.chooseNode()
}

func (m *mover) changesKind() bool {
	return cmp.Or(m.Volume.Class, m.volume.Class) != m.volume.Class || cmp.Or(m.Volume.Plugin, m.volume.Plugin) != m.volume.Plugin
}

// userOf returns an allocation that has the volume or, failing that, the last that had it and is still on record.
func (r *round) userOf(v *structs.Volume) *workload.Allocation {
	for claim := range r.snap.Claims(v.Key()) {
		if alloc := r.snap.Alloc(claim.Alloc); alloc != nil && alloc.Live() && !alloc.Job.IsCopier() {
			return alloc
		}
	}
	for _, id := range r.takers(v) {
		if alloc := r.snap.Alloc(id); alloc != nil && !alloc.Job.IsCopier() {
			return alloc
		}
	}
	return nil
}

// takers returns the allocations that the volume's history names, the latest first.
func (r *round) takers(v *structs.Volume) (ids []structs.AllocID) {
	for _, event := range slices.Backward(r.snap.History(v.Key()).Events.All()) {
		if event.Kind == structs.EventTaken {
			ids = append(ids, event.Alloc)
		}
	}
	return ids
}

// blockOf returns the block by which the allocation, which may be nil, mounts the volume, or nil.
func (r *round) blockOf(alloc *workload.Allocation, v *structs.Volume) *workload.VolumeRequest {
	if alloc == nil {
		return nil
	}
	for _, block := range alloc.Volumes() {
		if r.volumeOf(alloc, block) == v {
			return block
		}
	}
	return nil
}

// volumeOf returns nil for a block that names no lasting volume.
func (r *round) volumeOf(alloc *workload.Allocation, block *workload.VolumeRequest) *structs.Volume {
	if block.Type != workload.VolumeCSI || block.Ephemeral() {
		return nil
	}
	return r.snap.Source(structs.VolumeKey{Namespace: alloc.Namespace, ID: block.SourceFor(alloc.Index, alloc.ID)})
}

func (m *mover) findCompanions() (found []*structs.Volume) {
	if m.user != nil {
		for _, block := range m.user.Volumes() {
			if v := m.volumeOf(m.user, block); v != nil && v != m.volume && v.Deletion == nil {
				found = append(found, v)
			}
		}
		return found
	}
	// A job that has been collected may come back, and then needs its volumes on one node.
	takers := m.takers(m.volume)
	for v := range m.snap.FolderVolumes(m.snap.FolderOfVolume(m.volume)) {
		shared := v != m.volume && slices.ContainsFunc(m.takers(v), func(id structs.AllocID) bool { return slices.Contains(takers, id) })
		if shared && v.Phase() == structs.VolumeReady && v.Owner == "" && v.Swapped().From == "" && m.userOf(v) == nil {
			found = append(found, v)
		}
	}
	return found
}

func (r *round) reaches(node *structs.Node, v *structs.Volume) bool {
	instance := r.snap.Instance(v.Plugin, structs.PluginNode, node.ID)
	return instance != nil && instance.NodeInfo != nil && instance.NodeInfo.Topology.Reaches(v.Topologies)
}

// commandFor lists the volumes that go if the node is chosen. A companion of the volume's own class goes
// the same way, unless it is shared. Any other goes only if the node cannot reach it, and keeps its class.
func (m *mover) commandFor(node *structs.Node) *state.StartMove {
	cmd := &state.StartMove{Key: m.Key, Node: node.ID, Limits: m.Limits, Keep: m.Keep, Caller: m.Caller}
	cmd.Volumes = append(cmd.Volumes, m.mounted(m.Volume, m.volume))
	for _, v := range m.companions {
		moving := m.mounted(state.MovingVolume{}, v)
		alike := v.Plugin == m.volume.Plugin && v.Class == m.volume.Class && moving.Capability.AccessMode.SingleNode()
		if alike && m.changesKind() && !m.Only {
			moving.Class, moving.Plugin, moving.Secrets = m.Volume.Class, m.Volume.Plugin, m.Volume.Secrets
		} else if m.reaches(node, v) {
			continue
		}
		cmd.Volumes = append(cmd.Volumes, moving)
	}
	return cmd
}

// mounted fills in how the volume is read, which is as its job would if that is known.
func (m *mover) mounted(moving state.MovingVolume, v *structs.Volume) state.MovingVolume {
	moving.ID = v.Spec.ID
	if block := m.blockOf(m.user, v); block != nil && v.Supports(block.Capability) && (v.Steered || m.user.Job.SteeringKey(block) == "") {
		moving.Capability, moving.MountOptions = block.Capability, block.MountOptions
	} else {
		moving.Capability = v.SafestCapability()
	}
	return moving
}

func (m *mover) chooseNode() (*state.StartMove, error) {
	var reasons []string
	for _, node := range m.candidates() {
		cmd := m.commandFor(node)
		plan, err := cmd.Order(m.snap, m.now)
		if err != nil && !slices.ContainsFunc(m.companions, func(v *structs.Volume) bool { return !m.reaches(node, v) }) {
			return nil, err // it is the same for every node
		}
		why := "it can reach the volume already"
		switch {
		case !m.changesKind() && m.reaches(node, m.volume):
			if m.Node == "" {
				continue
			}
		case err != nil:
			why = err.Error()
		default:
			if why = cmp.Or(m.snap.CannotReceive(node, plan), m.cannotHost(node, plan.Replacement, m.user)); why == "" {
				return cmd, nil
			}
		}
		if len(reasons) < maxRefusals {
			reasons = append(reasons, "node "+node.Info.Name+": "+why)
		}
	}
	if m.Node != "" && len(reasons) == 0 {
		return nil, errs.Errorf(errs.NotFound, "node not found: %.140q", m.Node)
	}
	return nil, errs.Errorf(errs.Conflict, "volume %q has nowhere to go: %s", m.volume.Spec.ID, cmp.Or(strings.Join(reasons, "; "), "no other node takes work"))
}

// candidates returns the nodes to try: first the user's own, then those with the most room on their disks.
func (m *mover) candidates() []*structs.Node {
	room := map[*structs.Node]int64{}
	nodes := slices.DeleteFunc(slices.Clone(m.nodes()), func(node *structs.Node) bool {
		return m.Node != "" && node.ID != m.Node || m.Node == "" && !node.Schedulable()
	})
	for _, node := range nodes {
		if room[node] = m.roomOn(node); m.user != nil && m.user.Node == node.ID {
			room[node] = 1 << 62
		}
	}
	slices.SortStableFunc(nodes, func(a, b *structs.Node) int { return cmp.Compare(room[b], room[a]) })
	return nodes
}

// MoveObstacle says why the users of a move could not start again on its node, or returns "".
func MoveObstacle(snap *state.Snapshot, move *structs.Replacement, now time.Time) string {
	r, node := newRound(snap, now, [32]byte{}), snap.Node(move.Move.Node)
	if len(r.usersOf(move)) == 0 {
		return ""
	}
	if why := r.cannotHost(node, move, nil); why != "" {
		return fmt.Sprintf("node %s can no longer take the volumes' users: %s", node.Info.Name, why)
	}
	return ""
}

func (r *round) usersOf(move *structs.Replacement) (users []*workload.Allocation) {
	for _, claim := range r.snap.MoveClaims(move) {
		if alloc := r.snap.Alloc(claim.Alloc); alloc != nil && alloc.Live() && !slices.Contains(users, alloc) {
			users = append(users, alloc)
		}
	}
	return users
}

// cannotHost says why the users of a move's volumes could not run on the node, or returns "". lastUser, which
// may be nil, stands in if there are none. Those that other moves are bringing count as being there.
func (r *round) cannotHost(node *structs.Node, move *structs.Replacement, lastUser *workload.Allocation) string {
	if !node.Schedulable() {
		return "it is ineligible"
	}
	for _, part := range move.Parts {
		if v := r.snap.Volume(move.Volume(part.Target)); v.IsHostVolume() && !workload.HostSuits(v.Spec.Host, node) {
			return "it is outside the node pool or the constraints of host volume " + v.Spec.Host.Name
		}
	}
	users := r.usersOf(move)
	if len(users) == 0 && lastUser != nil {
		users = append(users, lastUser)
	}
	if shared := r.snap.Volume(move.Volume(move.Parts[0].Target)); r.snap.FolderOfVolume(shared) == "" {
		users = users[:min(len(users), 1)] // the others may be anywhere
	}
	arrivals := r.arrivals(move)
	for _, user := range users {
		if why := r.cannotRun(node, move, user, arrivals); why != "" {
			return fmt.Sprintf("%s could not run there: %s", user.Name(), why)
		}
		arrivals = append(arrivals, arrival{user, node.ID})
	}
	return ""
}

// An arrival is an allocation that a move is going to replace on a node.
type arrival struct {
	alloc *workload.Allocation
	node  structs.NodeID
}

func (r *round) arrivals(but *structs.Replacement) (all []arrival) {
	for _, other := range r.snap.OpenReplacements() {
		if other.Move != nil && other.Key != but.Key {
			for _, user := range r.usersOf(other) {
				all = append(all, arrival{user, other.Move.Node})
			}
		}
	}
	return all
}

func (r *round) cannotRun(node *structs.Node, move *structs.Replacement, user *workload.Allocation, arrivals []arrival) string {
	job := r.snap.Job(user.JobKey())
	if job == nil || job.Group(user.GroupName) == nil {
		job = user.Job
	}
	if job.Type.OnEveryNode() && user.Live() && user.Node != node.ID {
		return "a system job's allocation keeps to its node"
	}
	// The host volumes that move will be there.
	group := *job.Group(user.GroupName)
	group.Volumes = slices.DeleteFunc(slices.Clone(group.Volumes), func(block *workload.VolumeRequest) bool {
		return slices.ContainsFunc(move.Parts, func(part structs.ReplacementPart) bool { return part.Target == user.HostVolumes[block.Name] })
	})
	rules := newRules(&compiler{job: job}, &group)
	if why := cmp.Or(rules.excludes(node), rules.missingFeature(r.snap, node, user.Index)); why != "" || !user.Live() && job.Stop {
		return why
	}
	l, counts := newLoad(r.snap, node), newAllocCounts(r.snap)
	for alloc := range r.snap.PresentAllocs(job.Key()) {
		if alloc.Live() && !alloc.Standby && alloc != user {
			counts.add(alloc.GroupName, alloc.Node, 1)
		}
	}
	for _, a := range arrivals {
		if a.node == node.ID && a.alloc.Node != node.ID {
			l.used = l.used.Plus(1, a.alloc.Group().NeedsOn(l.node))
		}
		if a.alloc.JobKey() == job.Key() {
			counts.add(a.alloc.GroupName, a.alloc.Node, -1)
			counts.add(a.alloc.GroupName, a.node, 1)
		}
	}
	_, lacks := l.fit(&group, user)
	if lacks == "" {
		_, lacks = l.assignPorts(&group, user, 0)
	}
	if lacks != "" {
		return "exhausted " + lacks
	}
	return rules.brokenDistinct(counts, node)
}
