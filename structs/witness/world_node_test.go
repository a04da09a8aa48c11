package witness

import (
	"strconv"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// machine is a node. Its clock and its key are new at each boot.
type machine struct {
	w     *world
	id    structs.NodeID
	peer  structs.Peer
	clock clock
	// agent is nil while none runs. runs counts them.
	agent *agent
	runs  int
	// replaced is true once another machine has its ID. It never reaches the servers again.
	replaced bool

	savedHolder Holder
	savedDuties Record
}

type agent struct {
	run     string
	holder  Holder
	witness *Witness
	// sent is the stamp of the last orders that it got, or zero.
	sent      Stamp
	absent    string
	leasesCut bool
}

func (w *world) addMachine(id structs.NodeID) {
	m := &machine{w: w, id: id, peer: structs.Peer{Address: strconv.Itoa(len(w.machines))}}
	w.machines = append(w.machines, m)
	m.reboot(0)
}

// clone starts a second machine with the node's ID. The first may go on granting.
func (w *world) clone(m *machine) {
	if !m.replaced {
		m.replaced = true
		w.addMachine(m.id)
	}
}

func (w *world) machineAt(peer structs.Peer) *machine {
	for _, m := range w.machines {
		if m.peer == peer {
			return m
		}
	}
	return nil
}

func (m *machine) now() time.Duration { return m.clock.at(m.w.now) }

func (m *machine) reboot(takes time.Duration) {
	if m == m.w.holder {
		m.w.deadline = 0
	}
	m.clock, m.peer.Key, m.savedHolder, m.savedDuties = m.w.newClock(), strconv.Itoa(m.runs), Holder{}, Record{}
	m.restartAgent(takes)
}

// restartAgent loses whatever has not been saved.
func (m *machine) restartAgent(takes time.Duration) {
	m.agent = nil
	m.runs++
	run := m.runs
	m.w.after(takes, func() {
		if m.runs == run {
			m.agent = &agent{run: strconv.Itoa(run), holder: m.savedHolder, witness: Start(m.savedDuties, m.now())}
		}
	})
}

func (m *machine) save() {
	h := &m.agent.holder
	m.savedHolder, m.savedDuties = Holder{Stamp: h.Stamp, Witnesses: h.Witnesses, Peers: h.Peers}, m.agent.witness.Record
}

// call has the leader serve a request of the present agent.
func (m *machine) call(serve func()) {
	a, w := m.agent, m.w
	w.send(m, servers, func() {
		if w.leads() && m.agent == a && !m.replaced {
			serve()
		}
	})
}

func (m *machine) reply(a *agent, receive func()) {
	m.w.send(servers, m, func() {
		if m.agent == a {
			receive()
		}
	})
}

// work is what an agent does in a quarter of the lease.
func (m *machine) work() {
	a, w := m.agent, m.w
	if a == nil {
		return
	}
	if a.sent != w.stamp {
		m.call(m.sync)
	}
	if a.sent != (Stamp{}) && w.chance(w.lossRate/4) {
		// A deposed leader answers.
		a.follow(pick(w, w.past...).orders(m.id))
	}
	if m == w.holder {
		m.heartbeat()
		m.askForGrants()
		m.report()
	}
}

func (m *machine) sync() {
	a, w := m.agent, m.w
	if w.peers[m.id] != m.peer || m == w.holder && w.row.Machine.Run != a.run {
		w.register(m, a.run)
	}
	orders := w.orders(m.id)
	m.reply(a, func() {
		a.sent, a.absent = orders.Stamp, orders.Absent
		if a.follow(orders); w.chance(0.7) {
			m.save()
		}
	})
}

func (a *agent) follow(o *Orders) {
	a.holder.Follow(o)
	a.witness.Follow(o)
}

func (m *machine) heartbeat() {
	a, w, sent := m.agent, m.w, m.now()
	m.call(func() {
		if w.row.Machine.Run != a.run {
			return
		}
		w.acknowledge()
		epoch := w.stamp.Epoch
		m.reply(a, func() {
			if w.mistake == countsFromReply {
				sent = m.now()
			}
			if !a.leasesCut && w.chance(0.5) {
				a.leasesCut, w.deadline = true, min(w.deadline, m.now()+leaseLength)
			}
			w.renew(sent)
			// New work comes with the orders of its epoch.
			if a.holder.Stamp.Epoch == epoch && epoch == w.stamp.Epoch {
				w.startWriter(sent)
			}
		})
	})
}

func (m *machine) askForGrants() {
	a, w, sent, key := m.agent, m.w, m.now(), m.peer.Key
	for _, id := range nodeIDs[1:] {
		peer, listed := a.holder.Peers[id]
		other := w.machineAt(peer)
		if !listed || other == nil {
			continue
		}
		w.send(m, other, func() {
			if other.agent == nil || other.peer != peer || !other.agent.witness.Grant(m.id, key, other.now()) {
				return
			}
			w.send(other, m, func() {
				if m.agent == a {
					a.holder.Granted(id, sent)
					a.holder.Tried(id, true)
					w.renew(a.holder.Renewed())
				}
			})
		})
	}
}

func (m *machine) report() {
	a, w := m.agent, m.w
	if owed := a.holder.Report(); owed != nil && (a.leasesCut || !a.holder.Witnesses.Unknown) {
		m.save()
		m.call(func() { w.report(a.run, *owed) })
	}
	if absent := a.absent; absent != "" && (a.leasesCut || w.mistake == absenceEndsAtOnce) {
		m.call(func() {
			if w.row.Absence != nil && w.row.Absence.Run == absent && w.row.Status == structs.NodeReady && !w.row.Away() {
				w.commit(func(row *structs.Node) { row.Absence = nil })
			}
		})
	}
}

// leave is a clean stop of the holder's agent.
func (w *world) leave(lasts time.Duration) {
	m, a := w.holder, w.holder.agent
	if a == nil {
		return
	}
	sent := m.now()
	m.call(func() {
		if w.row.Status == structs.NodeReady && w.row.Machine.Run == a.run {
			w.commit(func(row *structs.Node) { row.Absence = &structs.Absence{Run: a.run, Since: w.time()} })
			m.reply(a, func() { w.renew(sent + structs.MaxAbsence) })
		}
	})
	m.restartAgent(lasts)
}

func (m *machine) testify(q Question, answer func(Testimony)) {
	if m.agent == nil || m.replaced {
		return
	}
	t, _ := m.agent.witness.Testify(q, m.now())
	if t.Witness = m.id; t.Refusing && m.w.mistake != refusalNotSynced {
		m.save()
	}
	m.w.send(m, servers, func() { answer(t) })
}
