package witness

import (
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// record is the replicated state after one entry.
type record struct {
	stamp Stamp
	row   *structs.Node
	peers map[structs.NodeID]structs.Peer
}

// leader is the servers. Its commands check what those of package state do.
type leader struct {
	record
	past []record

	term      int
	leadsFrom time.Duration
	clock     clock
	// heard is the last heartbeat of the holder, or else elected.
	elected, heard time.Time
	inquiring      bool
}

func (w *world) leads() bool { return w.now >= w.leadsFrom }

func (w *world) time() time.Time { return time.Unix(0, 0).Add(w.clock.at(w.now)) }

// elect leaves the cluster without a leader for a while.
func (w *world) elect(takes time.Duration, next clock) {
	w.term++
	w.leadsFrom, w.clock, w.inquiring = w.now+takes, next, false
	w.elected = time.Unix(0, 0).Add(w.clock.at(w.leadsFrom))
	w.heard = w.elected
}

func (w *world) commit(change func(row *structs.Node)) {
	if w.leads() {
		row := *w.row
		w.past = append(w.past, w.record)
		w.stamp.Index++
		w.row = &row
		change(&row)
	}
}

func (r record) orders(id structs.NodeID) *Orders {
	o, row := &Orders{Stamp: r.stamp}, r.row.Witnesses
	switch serving := Serving(row); {
	case id == r.row.ID:
		o.Witnesses, o.Peers = row, make(map[structs.NodeID]structs.Peer, len(serving))
		for _, member := range serving {
			o.Peers[member] = r.peers[member]
		}
		if r.row.Absence != nil {
			o.Absent = r.row.Absence.Run
		}
	case slices.Contains(serving, id):
		o.Duties = []Duty{{Holder: r.row.ID, Peer: r.peers[r.row.ID], Revocation: row.Revocation, Revoked: row.Revoked}}
	}
	return o
}

func (w *world) register(m *machine, run string) {
	w.commit(func(row *structs.Node) {
		if known := w.peers[m.id]; known != m.peer {
			w.peers = maps.Collect(maps.All(w.peers))
			w.peers[m.id] = m.peer
			if known.Address != m.peer.Address && slices.Contains(row.Witnesses.Members(), m.id) && w.mistake != clonesNotNoticed {
				row.Witnesses = Displace(row.Witnesses, m.id)
			}
		}
		if m == w.holder {
			row.Machine.Run = run
		}
	})
}

func (w *world) acknowledge() {
	if w.heard = w.time(); w.row.Status == structs.NodeDown {
		w.commit(func(row *structs.Node) {
			row.Status, row.LastHeard, row.Witnesses = structs.NodeReady, time.Time{}, Revive(row.Witnesses)
		})
	}
}

func (w *world) chooseWitnesses() {
	ids := slices.Clone(nodeIDs[1:])
	w.rng.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	w.want(ids[:pick(w, 0, 1, 1, 2, 3, 3, 3, 4)])
}

func (w *world) want(ids []structs.NodeID) {
	if w.row.Status == structs.NodeReady {
		w.commit(func(row *structs.Node) { row.Witnesses = Want(row.Witnesses, ids, w.stamp.Index) })
	}
}

func (w *world) report(run string, r Report) {
	if w.row.Status == structs.NodeReady && w.row.Witnesses != nil && w.row.Machine.Run == run && r.Epoch == w.stamp.Epoch {
		w.commit(func(row *structs.Node) { row.Witnesses = Reported(row.Witnesses, r, w.stamp.Index, w.time()) })
	}
}

// restore goes back to any earlier state, in a new epoch.
func (w *world) restore() {
	epoch := w.stamp.Epoch + 1
	w.elect(0, w.newClock())
	w.record = pick(w, w.past...)
	w.commit(func(row *structs.Node) {
		if w.stamp.Epoch = epoch; w.mistake != restoreKeepsRow {
			row.Witnesses = Restored(w.stamp.Index)
		}
	})
}

func (w *world) markDown() {
	if w.row.Status == structs.NodeReady && !w.row.Away() {
		w.commit(func(row *structs.Node) {
			row.Status, row.StatusSince, row.LastHeard = structs.NodeDown, w.time(), w.heard
		})
	}
}

func (w *world) giveUp() {
	if w.markDown(); w.row.Spared() {
		w.commit(func(row *structs.Node) { row.Witnesses = Revoke(row.Witnesses, w.stamp.Index) })
	}
}

// inquire follows a silent holder, until Case lets it rest.
func (w *world) inquire() {
	if w.leads() && !w.inquiring && w.time().Sub(w.heard) > leaseLength/2 {
		w.inquiring = true
		w.round(w.term)
	}
}

func (w *world) round(term int) {
	if term != w.term {
		return
	}
	c := Case{Stamp: w.stamp, Now: w.time(), Heard: w.heard, Timeout: 2 * heartbeatTTL, Recent: heartbeatTTL, Lease: leaseLength, MaxWait: maxWait}
	if c.Now.Sub(c.Heard) > c.Timeout {
		w.markDown()
	}
	c.Node = w.row
	if step := c.Next(); step.Action != Ask {
		w.conclude(c, step, nil)
		return
	}
	var answers []Testimony
	question := c.Question()
	for _, id := range w.row.Witnesses.Voters {
		if m := w.machineAt(w.peers[id]); m != nil {
			w.send(servers, m, func() { m.testify(question, func(t Testimony) { answers = append(answers, t) }) })
		}
	}
	takes := time.Millisecond
	if len(answers) < len(w.row.Witnesses.Voters) && !c.Enough(answers) {
		takes = 2 * time.Second
	}
	w.after(takes, func() {
		if term == w.term {
			w.conclude(c, c.After(answers), answers)
		}
	})
}

func (w *world) conclude(c Case, step Step, answers []Testimony) {
	switch row := w.row.Witnesses; {
	case step.Action == Rest:
		w.inquiring = false
		return
	case step.Action == GiveUp && w.heard.Equal(c.Heard):
		w.giveUp()
	case step.Action == Judge && w.row.Witnessed() && row.Revoked && row.Revocation == c.Node.Witnesses.Revocation:
		if next := Hear(row, answers, func() bool { return false }, w.time()); next != row {
			w.commit(func(row *structs.Node) { row.Witnesses = next })
			w.awaitFence()
		}
		// Probes are not played, and would be asked for in each round.
		step.Pause = max(step.Pause, time.Second)
	}
	term := w.term
	w.after(step.Pause+time.Millisecond, func() { w.round(term) })
}
