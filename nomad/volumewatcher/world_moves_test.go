package volumewatcher

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	movedUnderWriter milestone = "a move whose last round read through the mounts of a writer that it had stopped"
	movedIdle        milestone = "a move of a volume that nobody used"
	movedByDrain     milestone = "a move that a drain began"
	senderReplaced   milestone = "a move that was done after its sender had been replaced"
	moveOutrun       milestone = "a move that its writer outran"
	failedAfterStop  milestone = "a move that ended early after it had stopped its users"
)

var moveMilestones = []milestone{movedUnderWriter, movedIdle, movedByDrain, senderReplaced, moveOutrun, failedAfterStop}

// moving is what the world remembers of moves.
type moving struct {
	// moves is true in a history that has any.
	moves bool
	// copied holds, by a new disk's ID, the disk that it was last copied from, and how much had been written to that when the round began.
	copied map[string]diskVersion
	// roundTakes is the least that a round takes.
	roundTakes time.Duration
}

type diskVersion struct {
	disk   string
	writes int
}

func withMoves(w *world) {
	w.moves, w.hasRestic, w.copied, w.written = true, true, map[string]diskVersion{}, writeCounts{}
}

func (w *world) moveOrder(volume string, change func(*scheduler.MoveRequest)) (*state.StartMove, error) {
	w.restores++
	request := scheduler.MoveRequest{
		Key: structs.ReplacementKey{Namespace: structs.DefaultNamespace, ID: fmt.Sprintf("%08d", w.restores)}, Volume: state.MovingVolume{ID: volume, Secrets: secrets},
		Limits: structs.MoveLimits{MaxDowntime: structs.DefaultMaxDowntime}, Keep: keepReplaced,
	}
	change(&request)
	return scheduler.PlanMove(w.store.Snapshot(), request, w.now)
}

// randomMove starts one, and often has something go wrong at one of its steps.
func (w *world) randomMove() {
	if w.upgrade(); w.store.Snapshot().Format() < state.Format {
		return
	}
	_ = w.commit(classOrder("slow", "50"))
	w.roundTakes = pick(w, 0, 0, 1500*time.Millisecond)
	if w.folders != nil && w.chance(0.4) {
		drained := pick(w, w.nodes...).id
		_ = w.commit(&state.SetDrain{Node: drained, Drain: &structs.Drain{Deadline: pick(w, 0, time.Second, 3*time.Second)}})
		w.after(w.within(20*time.Second), func() { _ = w.commit(&state.SetDrain{Node: drained, MarkEligible: true}) })
		return
	}
	order, err := w.moveOrder(pick(w, "v1", "v1", "v2", "j1[0]"), func(r *scheduler.MoveRequest) {
		if r.Volume.Class = pick(w, "fast", "slow"); w.folders != nil || w.chance(0.3) {
			r.Node = pick(w, w.nodes...).id
		}
		if w.folders != nil && w.chance(0.7) {
			r.Volume.Class = ""
		}
		r.Limits.MaxDowntime = pick(w, time.Second, time.Minute, time.Minute)
	})
	if err != nil || w.commit(order) != nil {
		return
	}
	phase := pick(w, structs.ReplaceCreating, structs.ReplaceFilling, structs.ReplaceFilling, structs.ReplaceStopping, structs.ReplaceFinishing, structs.ReplaceSwapping)
	w.passUntil(15*time.Second, func() bool {
		r := w.store.Snapshot().Replacement(order.Key)
		return r == nil || r.Phase == phase || r.Ended()
	})
	w.pass(w.within(pick(w, time.Millisecond, 300*time.Millisecond)))
	switch w.rng.IntN(12) {
	case 0, 1, 2, 3:
		w.randomFault()
	case 4:
		w.backups = append(w.backups, w.persist(w.store))
	case 5:
		_ = w.commit(&state.CancelReplacement{Key: order.Key})
	case 6:
		_ = w.commit(w.runOrder(w.randomJob("j1")))
	case 7:
		_ = w.commit(pick[state.Command](w, w.stopOrder("j1", false), &state.DeleteVolume{Volume: volumeKey(order.Volumes[0].ID), Deferred: true}))
	case 8:
		_ = w.commit(&state.SetDrain{Node: pick(w, w.nodes...).id, Drain: &structs.Drain{Deadline: pick(w, -1, time.Second, time.Hour)}})
	}
}

// allowOutrunMoves is a user who makes the choice that they wait for.
func (w *world) allowOutrunMoves() {
	snap := w.store.Snapshot()
	for _, r := range snap.OpenReplacements() {
		if snap.NextStep(r, w.now).Outrun {
			w.reach(moveOutrun)
			_ = w.commit(&state.LimitMove{Key: r.Key, Limits: structs.MoveLimits{MaxDowntime: time.Hour}})
		}
	}
}

// planDrains has the real planner move what is on the disks of draining nodes. It reports whether it has a move to commit.
func (w *world) planDrains() bool {
	if !w.moves || w.folders == nil {
		return false
	}
	for node := range w.store.Snapshot().DrainingNodes() {
		var seed [32]byte
		copy(seed[:], fmt.Sprint(w.rng.Uint64()))
		move, wake := scheduler.PlanDrain(w.store.Snapshot(), node, keepReplaced, w.now, seed)
		if move != nil {
			w.commitPlanned(move)
			return true
		}
		if !wake.IsZero() {
			w.after(wake.Sub(w.now), w.replan)
		}
	}
	return false
}

// borrow takes a sender's loan, as the hook does.
func (a *nodeAlloc) borrow() {
	if a.shares != "" && a.ended == "" {
		a.loan = a.n.agent.mounts.Borrow(a.shares)
	}
}

// awaitLoan reports whether a sender's writer has its volumes mounted, which the sender then has too.
func (a *nodeAlloc) awaitLoan(ctx context.Context) bool {
	if a.loan == nil {
		return true
	}
	paths, err := a.loan.Mounted(ctx, func(string) {})
	a.borrowed = map[string]*mount{}
	for volume, path := range paths {
		a.borrowed[volume] = a.n.kernel.at(path)
	}
	return err == nil
}

// watchLoan ends a sender one of whose mounts has died.
func (a *nodeAlloc) watchLoan() {
	if agent, loan := a.n.agent, a.loan; loan != nil {
		ctx, cancel := context.WithCancel(agent.ctx)
		a.stopWatchingLoan = cancel
		agent.Go(func() {
			if loan.AwaitDeath(ctx) == nil {
				a.n.end(a, workload.AllocFailed, 0)
			}
		})
	}
}

// diskOf returns the disk that a running copier has for the volume, or "" if its mount does not work.
func (a *nodeAlloc) diskOf(volume string) string {
	m := a.borrowed[volume]
	if i := slices.IndexFunc(a.mounts, func(m *mount) bool { return m.claims[0].Volume.ID == volume }); i >= 0 {
		m = a.mounts[i]
	}
	if !a.running || m == nil || m.deviceGone {
		return ""
	}
	return m.disk
}

// A receiving is the round that a receiver is at. It copies whatever it is told to, and leaves it to the state that nothing writes during the last.
type receiving struct {
	told      state.MoveOrder
	from      map[string]diskVersion
	began     time.Time
	failingAt time.Time
	done      *structs.RoundReport
}

// receive begins or ends a round, and returns how long that takes.
func (c *copierTask) receive() time.Duration {
	w, r := c.a.n.w, &c.round
	if r.told.Round == 0 || r.done != nil && r.done.Number == r.told.Round || c.failed != nil {
		return 0
	}
	versions := c.reachSender()
	switch {
	case versions == nil && r.failingAt.IsZero():
		r.from, r.failingAt = nil, w.now
	case versions == nil && w.now.Sub(r.failingAt) > 10*time.Second:
		c.failed = errs.Failed("", "the link between the nodes has failed")
	case versions == nil:
	case r.from == nil:
		r.from, r.began, r.failingAt = versions, w.now, time.Time{}
		return w.roundTakes + w.lag()
	case w.chance(w.faultRate / 4):
		c.failed = errs.Failed(errs.ReasonVolumeFull, "the new disk is full")
	default:
		for disk, version := range r.from {
			if w.swappedIn[disk] {
				w.fail("copier %s has written to %s, which is a volume's disk by now", c.a.id.Short(), disk)
			}
			w.copied[disk], w.filled[disk] = version, r.told.Last
		}
		r.from, r.done = nil, &structs.RoundReport{Number: r.told.Round, Took: w.now.Sub(r.began)}
	}
	return 0
}

// reachSender returns, by the IDs of the new disks, what their sources hold now. It is nil if the link is down.
func (c *copierTask) reachSender() map[string]diskVersion {
	w, told := c.a.n.w, c.round.told
	i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.id == told.Node.ID && n.reachable() && n.alloc(told.Partner) != nil })
	if i < 0 || !c.a.n.reachable() {
		return nil
	}
	sender, written, versions := w.nodes[i].alloc(told.Partner), w.countWrites(), map[string]diskVersion{}
	for _, v := range c.known.Order.Volumes {
		from, to := sender.diskOf(v.Name), c.a.diskOf(v.Volume)
		if from == "" || to == "" {
			return nil
		}
		versions[to] = diskVersion{from, written[from]}
	}
	return versions
}

func (c *copierTask) hearMoveOrder() {
	told := c.a.n.w.store.Snapshot().MoveOrderOf(c.known)
	if told.Round != c.round.told.Round {
		c.round.from, c.round.failingAt = nil, time.Time{}
	}
	c.round.told = told
}

// checkMoved runs as a move swaps: each new disk has all that was ever written to the old one.
func (w *world) checkMoved(snap *state.Snapshot, r *structs.Replacement) {
	written := w.countWrites()
	for _, part := range r.Parts {
		old, v := snap.Volume(r.Volume(part.Aside)), snap.Volume(r.Volume(part.Target))
		if has, wanted := w.copied[v.ExternalID], (diskVersion{old.ExternalID, written[old.ExternalID]}); has != wanted {
			w.fail("%s was moved to %s, which has %+v and not %+v", v.Key(), v.ExternalID, has, wanted)
		}
	}
	for m, reached := range map[milestone]bool{
		movedUnderWriter: !r.Move.StoppedAt.IsZero(), movedIdle: r.Move.StoppedAt.IsZero(), movedByDrain: r.Move.Drain != "", senderReplaced: r.Move.Senders > 1,
	} {
		if reached {
			w.reach(m)
		}
	}
}
