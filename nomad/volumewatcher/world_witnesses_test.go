package volumewatcher

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	probeTime = 2 * time.Second
	// failoverAfter is downAfter for a node with witnesses that a new leader has not heard.
	failoverAfter = 2 * downAfter
)

// withWitnesses gives the nodes the feature, and adds those named.
func withWitnesses(more ...string) func(*world) {
	return func(w *world) {
		w.witnesses, w.blocked = true, map[[2]*node]bool{}
		for _, name := range more {
			w.addNode(name)
		}
	}
}

// side is whom a node still reaches while it is cut off from the servers.
type side int

const (
	nobody side = iota
	everyNode
	othersCutOff
)

// witnessFile is what an agent has stored of its part.
type witnessFile struct {
	boot, key string
	holder    witness.Holder
	duties    witness.Record
}

// witnessing is an agent's part, by the real rules.
type witnessing struct {
	key       string
	holder    witness.Holder
	witness   *witness.Witness
	orders    *witness.Orders
	leasesCut bool
}

// clock is the machine's boot clock, which runs at a rate of its own.
func (n *node) clock() time.Duration {
	return time.Duration(float64(n.w.now.Sub(n.booted))*n.rate) + time.Second
}

func (n *node) timeOf(clock time.Duration) time.Time {
	return n.booted.Add(time.Duration(float64(clock-time.Second) / n.rate))
}

func (a *agent) startWitnessing() {
	n, saved := a.n, &a.n.file.witnesses
	if saved.boot != n.boot() {
		*saved = witnessFile{boot: n.boot(), key: n.machine().Run}
	}
	a.witnessing = witnessing{key: saved.key, holder: saved.holder, witness: witness.Start(saved.duties, n.clock())}
}

func (a *agent) saveWitnessing() {
	h, duties, file := a.holder, a.witness.Record, &a.n.file.witnesses
	a.queue(func(*policy.Saved) {
		file.holder, file.duties = witness.Holder{Stamp: h.Stamp, Witnesses: h.Witnesses, Peers: h.Peers}, duties
	})
}

func (a *agent) syncFile() { a.n.file.flush(func(queuedWrite) bool { return true }) }

func (a *agent) followOrders(work *state.Snapshot, full bool) {
	row := work.Node(a.n.id)
	if !a.n.w.witnesses || row == nil {
		return
	}
	if orders := work.WitnessOrders(row); full || a.orders == nil || !orders.Same(a.orders) {
		a.orders = orders
		a.holder.Follow(orders)
		a.witness.Follow(orders)
		a.saveWitnessing()
	}
}

// connects reports whether one machine can open a connection to the other.
func (w *world) connects(from, to *node) bool {
	sideOf := func(n *node) side {
		if !n.cutOff {
			return everyNode
		}
		return n.stillReaches
	}
	return to.on && !w.blocked[[2]*node{from, to}] && sideOf(from) == sideOf(to) && sideOf(from) != nobody
}

// agentAt returns the agent that answers a call from the node, or nil.
func (n *node) agentAt(peer structs.Peer) *agent {
	if peer.Address == "" {
		return nil
	}
	if other := n.w.node(peer.Address); other.agent != nil && other.agent.key == peer.Key && n.w.connects(n, other) {
		return other.agent
	}
	return nil
}

// soon runs f now, as most messages need no event of their own, or else late or never.
func (w *world) soon(f func()) {
	if !w.chance(w.faultRate) {
		f()
	} else if w.chance(0.7) {
		w.after(w.within(3*time.Second), f)
	}
}

// callWitnesses is the holder's work of one second.
func (n *node) callWitnesses() {
	w, a, id := n.w, n.agent, n.id
	if a == nil || !w.witnesses {
		return
	}
	for _, member := range witness.Serving(&a.holder.Witnesses) {
		peer, sent := a.holder.Peers[member], n.clock()
		w.soon(func() {
			other := n.agentAt(peer)
			if other == nil || !other.witness.Grant(id, a.key, other.n.clock()) {
				return
			}
			w.soon(func() {
				if a.holder.Granted(member, sent); n.agent == a && a.holder.Renewed() > 0 {
					n.renewFrom(n.timeOf(a.holder.Renewed()))
				}
			})
		})
		other := n.agentAt(peer)
		if reached := other != nil && other.witness.Duty(id) != nil && w.connects(other.n, n); reached || n.reachable() && w.chance(0.1) {
			a.holder.Tried(member, reached)
		}
	}
	a.reportWitnesses()
	if o := a.orders; o != nil && o.Absent != "" && a.leasesCut && n.reachable() && n.speaks() {
		w.soon(func() { _ = w.commit(&state.EndAbsence{Node: id, Absent: o.Absent}) }) // it is repeated at the next tick
	}
}

// reportWitnesses may be lost, or be delivered a second time much later.
func (a *agent) reportWitnesses() {
	n, w, owed := a.n, a.n.w, a.holder.Report()
	if owed == nil || !n.reachable() || a.holder.Witnesses.Unknown && !a.leasesCut {
		return
	}
	a.syncFile()
	report := &state.ReportWitnesses{Node: n.id, Run: n.machine().Run, Report: *owed}
	w.soon(func() { _ = w.commit(report) }) // it is repeated at the next tick
	if w.chance(w.faultRate) {
		w.after(w.within(20*time.Second), func() { _ = w.commit(report) })
	}
}

// stopAgent is a clean stop.
func (n *node) stopAgent(downFor time.Duration) {
	w := n.w
	if n.reachable() && w.store.Snapshot().Format() > 1 && w.commit(&state.BeginAbsence{Node: n.id, Run: n.machine().Run}) == nil {
		for _, a := range n.allocs {
			if a.leased && a.running {
				a.extended = w.now.Add(structs.MaxAbsence + lease)
				w.after(structs.MaxAbsence+lease, n.expireLeases)
			}
		}
	}
	n.crashAgent(downFor)
}

// cutLeases follows an agent's first acknowledged heartbeat, at once or a few later.
func (a *agent) cutLeases() {
	if w := a.n.w; w.witnesses && !a.leasesCut && !w.chance(2*w.faultRate) {
		a.leasesCut = true
		for _, alloc := range a.n.allocs {
			alloc.extended = time.Time{}
		}
	}
}

// chooseWitnesses looks again whenever the state has changed.
func (l *leader) chooseWitnesses() {
	w, snap := l.w, l.w.store.Snapshot()
	if l.chosenAt == len(w.log) {
		return
	}
	l.chosenAt = len(w.log)
	for row := range snap.Nodes(state.Page{}) {
		if row.CanWitness() && (row.Witnessed() || snap.NeedsWitnesses(row.ID)) {
			if choice, _ := snap.BetterWitnesses(row); choice != nil {
				_ = w.commit(choice) // a refusal adds to the log, too
			}
		}
	}
}

func (l *leader) heardFrom(row *structs.Node) time.Time {
	if heard := l.heard[row.ID]; !heard.IsZero() {
		return heard
	}
	return l.since
}

// inquire takes the next step about a silent node, unless the last is still under way.
func (l *leader) inquire(row *structs.Node) {
	w, id := l.w, row.ID
	if w.now.Before(l.busyUntil[id]) || w.now.Sub(l.heardFrom(row)) < downAfter/2 {
		return
	}
	c := w.store.Snapshot().CaseOf(row, w.settings)
	c.Now, c.Heard, c.Timeout, c.Recent = w.now, l.heardFrom(row), downAfter, downAfter/2
	if step := c.Next(); step.Action != witness.Ask {
		l.conclude(c, step, nil)
		return
	}
	var answers []witness.Testimony
	takes := 100 * time.Millisecond
	if c.Question().Probe {
		takes += probeTime
	}
	if w.chance(w.faultRate) {
		takes += w.within(2 * time.Second)
	}
	for _, voter := range row.Witnesses.Voters {
		w.soon(func() {
			if n := w.agentOf(voter); n != nil && n.reachable() {
				answer := n.agent.testify(c.Question())
				w.soon(func() { answers = append(answers, answer) })
			}
		})
	}
	l.busyUntil[id] = w.now.Add(takes + time.Millisecond)
	w.after(takes, func() {
		if w.leader == l {
			l.conclude(c, c.After(answers), answers)
		}
	})
}

func (a *agent) testify(q witness.Question) witness.Testimony {
	answer, address := a.witness.Testify(q, a.n.clock())
	if answer.Witness = a.n.id; answer.Refusing {
		a.saveWitnessing()
		a.syncFile()
	}
	if address != "" {
		if answer.Outcome = witness.Silent; a.n.w.connects(a.n, a.n.w.node(address)) {
			answer.Outcome = witness.Alive
		}
	}
	return answer
}

func (l *leader) conclude(c witness.Case, step witness.Step, answers []witness.Testimony) {
	w, id := l.w, c.Node.ID
	switch snap := w.store.Snapshot(); {
	case step.Action == witness.GiveUp && l.heardFrom(c.Node).Equal(c.Heard):
		if c.Node.Status != structs.NodeDown {
			w.reach(downEarly)
			l.markDown(id, c.Heard)
		}
		_ = w.commit(&state.RevokeLeases{Node: id}) // it may have no witnesses
	case step.Action == witness.Judge:
		record := &state.RecordTestimony{Node: id, Revocation: c.Node.Witnesses.Revocation, Answers: answers}
		for row := range snap.Nodes(state.Page{}) {
			if row.Status != structs.NodeDown && w.now.Sub(l.heard[row.ID]) > downAfter/2 {
				record.Unheard++
			}
		}
		if record.Verdict(snap, w.now) != nil {
			_ = w.commit(record) // it has just been tried
		}
	case step.Action == witness.Wait && c.Node.Spared() && slices.ContainsFunc(slices.Collect(snap.NodeAllocs(id)), (*workload.Allocation).Live):
		w.reach(nodeSpared)
	}
}

// randomWitnessFault is one that only matters between nodes.
func (w *world) randomWitnessFault() {
	n, other := pick(w, w.nodes...), pick(w, w.nodes...)
	if holders := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return len(n.allocs) == 0 }); len(holders) > 0 {
		n = pick(w, holders...)
	}
	lasts := w.within(pick(w, 15*time.Second, 2*maxWait))
	switch w.rng.IntN(7) {
	case 0:
		w.blockCalls(n, other, lasts)
	case 1:
		// Each witness in turn is the one that it cannot reach.
		w.cutOff(n, lasts)
		n.stillReaches = everyNode
		for i, member := range w.nodes {
			w.unlessHealed(time.Duration(i)*lease/2, func() { w.blockCalls(n, member, w.within(2*lease)) })
		}
	case 2:
		for _, n := range []*node{n, other} {
			w.cutOff(n, lasts)
			n.stillReaches = othersCutOff
		}
	case 3:
		w.depose(min(lasts, 3*lease))
	case 4:
		n.stopAgent(lasts / 4)
		if w.chance(0.5) {
			w.unlessHealed(lasts/4+w.within(2*time.Second), func() { w.cutOff(n, lasts) })
		}
	case 5:
		// The partition comes in the middle of the change.
		if w.store.Snapshot().Format() > 1 {
			_ = w.commit(&state.ChooseWitnesses{Node: n.id, Wanted: []structs.NodeID{other.id}}) // the two may be one
			w.unlessHealed(w.within(3*time.Second), func() { w.cutOff(n, lasts) })
		}
	case 6:
		// A witness comes back from a crash, or from a reboot, just after it may have refused.
		w.cutOff(n, 2*maxWait)
		n.stillReaches = pick(w, nobody, everyNode)
		w.unlessHealed(pick(w, lease, maxWait)+downAfter+w.within(2*time.Second), func() {
			if n.stillReaches = everyNode; w.chance(0.5) {
				other.crashAgent(0)
			} else if other.on {
				other.powerOff()
				other.powerOn()
			}
		})
	}
}

func (w *world) unlessHealed(d time.Duration, fault func()) {
	w.after(d, func() {
		if w.faultRate > 0 {
			fault()
		}
	})
}

func (w *world) blockCalls(from, to *node, lasts time.Duration) {
	w.note("node %s cannot call %s", from.name, to.name)
	w.blocked[[2]*node{from, to}] = true
	w.after(lasts, func() { delete(w.blocked, [2]*node{from, to}) })
}
