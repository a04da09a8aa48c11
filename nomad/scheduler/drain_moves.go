package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// maxDrainMoves bounds the moves that one drain has under way, which share the node's disk and link.
	maxDrainMoves = 4
	// A drain tries a failed move again after firstMoveRetry, which doubles up to lastMoveRetry.
	firstMoveRetry, lastMoveRetry = 10 * time.Second, 10 * time.Minute
)

// A diskDrain moves the volumes off a draining node's own disk.
type diskDrain struct {
	*round
	*outcome
	node *structs.Node
	// moving counts the drain's moves that are under way.
	moving int
}

func (r *round) newDiskDrain(node *structs.Node, out *outcome) *diskDrain {
	d := &diskDrain{round: r, outcome: out, node: node}
	for _, move := range r.snap.OpenReplacements() {
		if move.Move != nil && move.Move.Drain == node.ID {
			d.moving++
		}
	}
	return d
}

// PlanDrain returns the next move of a node's drain, or nil, and the time at which that may change by itself, or zero. The seed is as for Plan.
func PlanDrain(snap *state.Snapshot, node *structs.Node, keep time.Duration, now time.Time, seed [32]byte) (*state.StartMove, time.Time) {
	var out outcome
	cmd := newRound(snap, now, seed).newDiskDrain(node, &out).next(keep)
	return cmd, out.wake
}

// DrainWaits returns a function that says what keeps a volume on the disk of a draining node.
func DrainWaits(snap *state.Snapshot, node *structs.Node, now time.Time) func(*structs.Volume) string {
	d := newRound(snap, now, [32]byte{}).newDiskDrain(node, &outcome{})
	return func(v *structs.Volume) string {
		_, why := d.plan(v, 0)
		return cmp.Or(why, "its move is about to begin")
	}
}

// next returns nil if no move can begin now. Volumes that a job waits for or uses go first.
func (d *diskDrain) next(keep time.Duration) *state.StartMove {
	if !keepsVolumes(d.snap, d.node) {
		return nil
	}
	for _, t := range []topic{{any: anyRoom}, {any: anyNode}, {any: anyOffer}, {plugin: structs.DiskPlugin}} {
		d.await(t)
	}
	var wanted, idle []*structs.Volume
	for v := range d.snap.OnlyCopies(d.node) {
		if d.await(topic{volume: v.Key()}); d.snap.IsWanted(v) {
			wanted = append(wanted, v)
		} else {
			idle = append(idle, v)
		}
	}
	for _, v := range slices.Concat(wanted, idle) {
		cmd, _ := d.plan(v, keep)
		switch {
		case cmd == nil:
		case d.movePlanned:
			d.wakeAt(d.now) // this one has to allow for that
			return nil
		default:
			d.movePlanned = true
			return cmd
		}
	}
	return nil
}

// plan returns the volume's move, or why there is none now.
func (d *diskDrain) plan(v *structs.Volume, keep time.Duration) (*state.StartMove, string) {
	if r := d.snap.ReplacementOf(v); r != nil {
		return nil, fmt.Sprintf("%s is %s", r.Describe(), r.Phase)
	}
	if v.Owner != "" || v.Deletion != nil {
		return nil, "it is yet to be deleted"
	}
	if why := cmp.Or(d.afterEarlierMoves(v), d.usersStay(v)); why != "" {
		return nil, why
	}
	if d.moving >= maxDrainMoves {
		return nil, fmt.Sprintf("it waits its turn, behind %d other moves", d.moving)
	}
	cmd, err := d.planMove(MoveRequest{
		Key: structs.ReplacementKey{Namespace: v.Spec.Namespace, ID: d.newID()}, Volume: state.MovingVolume{ID: v.Spec.ID},
		Limits: structs.MoveLimits{MaxDowntime: structs.DefaultMaxDowntime}, Keep: keep,
	})
	if err != nil {
		return nil, err.Error()
	}
	cmd.Drain = d.node.ID
	return cmd, ""
}

// afterEarlierMoves backs off after a move that has failed in this drain, and heeds a user who has cancelled one.
func (d *diskDrain) afterEarlierMoves(v *structs.Volume) string {
	var last *structs.Replacement
	wait := firstMoveRetry / 2
	for r := range d.snap.EndedReplacements(v.Spec.Namespace) {
		ofVolume := slices.ContainsFunc(r.Parts, func(part structs.ReplacementPart) bool { return part.Target == v.Spec.ID })
		if r.Move != nil && r.Move.Drain == d.node.ID && ofVolume && r.Phase != structs.ReplaceDone && !r.Since.Before(d.node.Drain.StartedAt) {
			last, wait = cmp.Or(last, r), min(2*wait, lastMoveRetry)
		}
	}
	switch {
	case last == nil:
	case last.Phase == structs.ReplaceCancelled && last.Error == "":
		return last.Describe() + " was cancelled: use `volume move`, or start the drain again"
	case d.now.Before(last.Since.Add(wait)):
		d.wakeAt(last.Since.Add(wait))
		return fmt.Sprintf("%s failed, and is tried again: %s", last.Describe(), last.Error)
	}
	return ""
}

// usersStay says why the allocations that have the volume may not be stopped for a move yet, or returns "".
func (d *diskDrain) usersStay(v *structs.Volume) string {
	for claim := range d.snap.Claims(v.Key()) {
		alloc := d.snap.Alloc(claim.Alloc)
		if alloc == nil || !alloc.Live() || alloc.Job.IsCopier() {
			continue
		}
		d.await(topic{job: alloc.JobKey()})
		d.await(topic{any: anyCopier}) // a peer's move may end, and leave its allocation as it is
		p := &planner{round: d.round, key: alloc.JobKey(), job: d.snap.Job(alloc.JobKey())}
		if alloc.Job.Type != workload.JobService || p.job == nil || p.job.Group(alloc.GroupName) == nil || !p.tiedToNode(alloc) {
			return fmt.Sprintf("allocation %s of job %q has yet to end", alloc.ID.Short(), alloc.JobID)
		}
		inTurn := p.mayMoveNow(alloc)
		if d.wakeAt(p.wake); !inTurn {
			return fmt.Sprintf("it waits its turn, by the migrate block of job %q", alloc.JobID)
		}
	}
	return ""
}

// mayMoveNow is the pace of the migrate block, in which a member counts as down from the start of its move.
func (p *planner) mayMoveNow(alloc *workload.Allocation) bool {
	group, latest, down := p.job.Group(alloc.GroupName), newJobAllocs(p.snap, p.key).latest, 0
	if group.Migrate.MaxParallel == 0 || !serving(alloc) {
		return true
	}
	for index := range group.Count {
		switch peer := latest[slot{group: group.Name, index: index}]; {
		case peer == alloc:
		case peer == nil || !peer.Live() || peer.Health != workload.Healthy || !p.steady(peer) || p.isMoving(peer):
			down++
		}
	}
	return down < group.Migrate.MaxParallel
}

func (p *planner) isMoving(alloc *workload.Allocation) bool {
	return slices.ContainsFunc(slices.Collect(p.snap.AllocClaims(alloc.ID)), func(claim *structs.Claim) bool {
		r := p.snap.ReplacementOf(p.snap.Volume(claim.Volume))
		return r != nil && r.Move != nil
	})
}
