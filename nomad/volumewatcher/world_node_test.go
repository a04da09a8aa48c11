package volumewatcher

import (
	"slices"
	"strconv"
	"time"

	"github.com/pannier-io/pannier/client/callgate"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// node is a machine. Its agent runs the client's real mount policy and call gate, and acts on whatever it last heard, however old.
type node struct {
	w *world
	// name is the machine's, by which the provider knows it. A clone shares its id and its info, the name in its agent's file.
	name, info string
	id         structs.NodeID
	formerIDs  []structs.NodeID
	controller bool

	on, cutOff, pluginDown bool
	unmountFails           bool
	boots, runs            int
	gate                   *callgate.Gate
	kernel                 kernel
	file                   nodeFile
	// agent is nil while none runs. starts counts them.
	agent  *agent
	starts int
	// wiped is true until an agent has started with the new ID.
	wiped bool
	// forgot is true once its file has been lost.
	forgot     bool
	registered bool
	// refused is true while the servers take another machine for the node's.
	refused bool
	// epoch is that of its last registration.
	epoch uint64
	// staleLeader, if set, is a deposed leader that the node still reaches while it is cut off from the rest.
	staleLeader *leader
	// acked is when the last acknowledged heartbeat was sent, and heard the last that a true leader acknowledged.
	acked, heard time.Time
	// renewed is the moment from which its leases run. Its clock has run at the rate since it booted.
	renewed, booted time.Time
	rate            float64
	stillReaches    side

	allocs []*nodeAlloc
	// ended keeps a restored backup from starting an allocation again.
	ended map[structs.AllocID]workload.ClientStatus
}

func (w *world) addNode(name string) *node {
	n := &node{w: w, name: name, info: name, id: structs.NodeID(name), rate: 1, file: newNodeFile(), ended: map[structs.AllocID]workload.ClientStatus{}}
	n.kernel = kernel{n: n, folders: map[string]bool{}}
	w.nodes = append(w.nodes, n)
	return n
}

func (w *world) node(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return n.name == name })]
}

// agentOf returns the machine that speaks for the node, or nil.
func (w *world) agentOf(id structs.NodeID) *node {
	i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.id == id && n.speaks() })
	if i < 0 {
		return nil
	}
	return w.nodes[i]
}

func (n *node) boot() string { return n.name + strconv.Itoa(n.boots) }

func (n *node) machine() structs.Machine {
	return structs.Machine{Run: n.name + strconv.Itoa(n.starts), Boot: n.boot()}
}

// speaks reports whether the servers take the node's calls from this agent.
func (n *node) speaks() bool {
	row := n.w.store.Snapshot().Node(n.id)
	return !n.refused && (row == nil || row.RunBy(n.machine().Run))
}

func (n *node) reachable() bool { return n.agent != nil && !n.cutOff }
func (n *node) run() string     { return strconv.Itoa(n.runs) }

func (n *node) powerOn() {
	if n.on {
		return
	}
	n.w.note("node %s is powered on", n.name)
	n.on, n.pluginDown = true, false
	n.boots, n.booted = n.boots+1, n.w.now
	if n.w.random && n.w.witnesses {
		n.rate = 0.98 + 0.04*n.w.rng.Float64()
	}
	n.startAgent()
	n.tick(n.boots)
}

func (n *node) powerOff() {
	n.w.note("node %s is powered off", n.name)
	n.killAgent()
	n.abortCalls()
	n.on, n.kernel.mounts = false, nil
	if n.w.chance(0.5) {
		clear(n.file.copies) // they are not synced
	}
	for _, a := range n.allocs {
		a.running, a.mounts = false, nil
	}
}

func (n *node) startPlugin() {
	n.pluginDown = false
	n.newRun()
	if n.agent != nil {
		n.agent.mounts.PluginHealthy(plugin)
	}
}

// newRun follows the start of the plugin or the agent: calls that were meant for the last one are refused.
func (n *node) newRun() {
	n.runs++
	n.registered, n.gate = false, callgate.New(n.run())
}

func (n *node) killPlugin() {
	n.w.note("the plugin on node %s dies", n.id)
	n.pluginDown, n.registered = true, false
	n.abortCalls()
}

func (n *node) abortCalls() {
	n.w.provider.abort(n)
	n.kernel.abort()
}

func (n *node) tick(boot int) {
	if !n.on || n.boots != boot {
		return
	}
	n.heartbeat()
	n.callWitnesses()
	n.sync()
	n.act()
	n.w.after(time.Second, func() { n.tick(boot) })
}

func (n *node) heartbeat() {
	w := n.w
	switch {
	case n.agent != nil && n.registered && n.cutOff && n.staleLeader != nil:
		if n.staleLeader.confirmed() {
			n.renewLeases()
		}
		return
	case !n.reachable() || w.leader == nil:
		return
	}
	var err error
	switch row := w.store.Snapshot().Node(n.id); {
	case row == nil || !n.registered || row.OwesReport() || w.store.Snapshot().DisputeEnded(row) || row.Machine.Run != n.machine().Run && w.store.Snapshot().Format() > 1:
		err = w.commit(n.registration())
		n.epoch = w.store.Snapshot().Epoch()
	case !w.leader.confirmed():
		return
	case row.Status == structs.NodeDown:
		err = w.commit(&state.MarkNodeReady{Node: n.id})
	}
	if n.refused = errs.ReasonOf(err) == errs.ReasonOtherMachine; n.refused {
		n.registered, n.agent.work = false, nil
		for _, id := range n.agent.mounts.Users() {
			if a := n.alloc(id); a != nil {
				n.end(a, workload.AllocLost, killTimeout)
			}
		}
		return
	}
	if err != nil {
		w.fail("heartbeat: %v", err)
	}
	w.leader.heard[n.id], n.registered = w.now, true
	if !w.chance(w.faultRate) { // or the reply is lost
		n.heard = w.now
		n.renewLeases()
		n.agent.cutLeases()
	}
}

func (n *node) renewLeases() {
	n.acked = n.w.now
	n.renewFrom(n.acked)
}

func (n *node) renewFrom(sent time.Time) {
	if sent.After(n.renewed.Add(time.Microsecond)) {
		n.renewed = sent
		n.w.after(n.leaseEnd().Sub(n.w.now), n.expireLeases)
	}
}

func (n *node) leaseEnd() time.Time { return n.renewed.Add(time.Duration(float64(lease) / n.rate)) }

func (n *node) registration() *state.RegisterNode {
	p, mounts := n.w.provider, n.agent.mounts
	info := &structs.NodePluginInfo{ExternalNodeID: n.name, NeedsController: true, Expand: p.growsOnNode}
	if p.controller.Topology {
		info.Topology = structs.Topology{"zone": n.info}
	}
	instance := structs.PluginInstance{Plugin: plugin, Provider: p.name(), Run: n.run(), Healthy: !n.pluginDown, Exited: n.pluginDown}
	onNode, controller := instance, instance
	onNode.Role, onNode.NodeInfo = structs.PluginNode, info
	controller.Role, controller.Controller = structs.PluginController, &p.controller
	r := &state.RegisterNode{Node: n.id, Plugins: []*structs.PluginInstance{&onNode}, Info: structs.NodeInfo{
		Name: n.info, Address: n.name, Datacenter: "dc1", Pool: "default",
		Total:   structs.NodeResources{CPU: 1 << 20, MemoryMB: 1 << 20, DiskMB: 1 << 20},
		Drivers: map[string]structs.DriverInfo{workload.DriverExec: {Detected: true, Healthy: true}},
	}}
	if n.w.addRestic(&r.Info); n.w.updates {
		r.Info.Features = append(r.Info.Features, structs.FeatureStandby)
	}
	r.Machine, r.Refused, r.Uses = n.machine(), n.refused, n.w.store.Snapshot().AwaitedUses(n.id, mounts.Uses())
	r.Mounts, r.MountsIncomplete = mounts.List(), mounts.Recovering()
	if n.w.witnesses {
		r.Info.Peer, r.Info.Features = structs.Peer{Address: n.name, Key: n.agent.key}, append(r.Info.Features, structs.FeatureWitnesses)
	}
	if n.controller {
		r.Plugins = append(r.Plugins, &controller)
	}
	n.offerDisk(r)
	return r
}

// sync fetches the node's work. A new leader sends all of it, and then what changes.
func (n *node) sync() {
	w, a, l := n.w, n.agent, n.w.leader
	if !n.reachable() || a.syncing || l == nil || !n.registered && a.work == nil {
		return
	}
	work := w.store.Snapshot()
	if a.work != nil && a.leader == l && a.work.Index() == work.Index() || !n.speaks() {
		return
	}
	a.syncing = true
	w.after(10*time.Millisecond+w.lag(), func() {
		if a.syncing = false; n.agent == a && n.reachable() && !n.refused && work.Epoch() == w.store.Snapshot().Epoch() {
			reply := a.receive(work, a.work == nil || a.leader != l)
			a.followOrders(work, reply.Full)
			a.work, a.leader = work, l
			n.takeAllocs()
			a.mounts.Update(reply)
			n.act()
			n.sync()
		}
	})
}

// receive returns the claims as the leader sends them.
func (a *agent) receive(work *state.Snapshot, full bool) *wire.SyncReply {
	reply, listed := &wire.SyncReply{Full: full}, []*structs.Claim(nil)
	for claim := range work.NodeClaims(a.n.id) {
		if claim.State > structs.ClaimUnpublishing {
			continue
		}
		if listed = append(listed, claim); full || !slices.Contains(a.listed, claim) {
			reply.Claims = append(reply.Claims, &wire.ClaimOrder{Claim: claim})
		}
		if claim.Ready {
			a.granted[claim.Key()] = claim
		}
	}
	for _, old := range a.listed {
		if !full && !slices.ContainsFunc(listed, func(c *structs.Claim) bool { return c.Key() == old.Key() }) {
			reply.RemovedClaims = append(reply.RemovedClaims, old.Key())
		}
	}
	a.listed = listed
	return reply
}

// send reports what the servers lack. The report may be lost, or be delivered a second time much later.
func (n *node) send() {
	w, a := n.w, n.agent
	if !n.reachable() || a.reporting || a.work == nil {
		return
	}
	report := &state.Report{Node: n.id, Allocs: n.allocUpdates(), Claims: slices.Clone(a.outbox)}
	if len(report.Allocs)+len(report.Claims) == 0 || w.chance(w.faultRate/2) {
		return
	}
	a.reporting = true
	run := n.machine().Run
	deliver := func() bool {
		row := w.store.Snapshot().Node(report.Node)
		return row != nil && row.RunBy(run) && w.commit(report) == nil
	}
	w.after(w.lag(), func() {
		if !deliver() {
			a.reporting = false // it is repeated at the next tick
			return
		}
		a.outbox = slices.DeleteFunc(a.outbox, func(r structs.ClaimReport) bool { return slices.Contains(report.Claims, r) })
		w.after(30*time.Millisecond, func() { a.reporting = false; n.send() })
	})
	if w.chance(w.faultRate) {
		w.after(w.within(20*time.Second), func() { deliver() })
	}
}

// serve passes a controller call through the real gate. The call goes on whatever becomes of its caller, or of the agent.
func (n *node) serve(call *structs.ControllerCall, reply func(*structs.ControllerResult, error)) {
	gate, a := n.gate, n.agent
	if n.pluginDown {
		reply(nil, errPluginDown)
		return
	}
	if err := gate.Enter(call); err != nil {
		reply(nil, err)
		return
	}
	n.w.provider.handle(n, call, func(result *structs.ControllerResult, err error) {
		if gate.Leave(call); n.agent == a {
			reply(result, err)
		}
	})
}

func (n *node) expand(call *structs.NodeExpandCall, reply func(*structs.ControllerResult, error)) {
	a := n.agent
	a.Go(func() {
		if err := a.mounts.Expand(a.ctx, call); n.agent == a {
			reply(nil, err)
		}
	})
}
