package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/callgate"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// slowestStop is how long after its lease's deadline a task may still write: the kill timeout, then a sync.
const slowestStop = killTimeout + 1500*time.Millisecond

// node is a client that keeps its duties, and no more: it acts on whatever it last heard, however old.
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
	registered             bool
	// starts counts the agent's. refused is true while the servers take another machine for the node's.
	starts  int
	refused bool
	// epoch is that of its last registration.
	epoch uint64
	uses  []structs.DiskUse
	// ended keeps a restored backup from starting an allocation again.
	ended map[structs.AllocID]workload.ClientStatus
	// work is the state as the node last saw it, or nil since it started.
	work      *state.Snapshot
	syncing   bool
	reporting bool
	// acked is when the last acknowledged heartbeat was sent.
	acked  time.Time
	allocs []*nodeAlloc
}

// nodeAlloc is on the node's disk, but for running and what is really mounted.
type nodeAlloc struct {
	id       structs.AllocID
	leased   bool
	running  bool
	stopping bool
	// ended is the final status. Nothing of the allocation is started or mounted after it.
	ended  workload.ClientStatus
	mounts []*structs.Claim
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

func (n *node) machine() structs.Machine {
	return structs.Machine{Run: fmt.Sprint(n.name, n.starts), Boot: fmt.Sprint(n.name, n.boots)}
}

// speaks reports whether the servers take the node's calls from this agent.
func (n *node) speaks() bool {
	row := n.w.store.Snapshot().Node(n.id)
	return !n.refused && (row == nil || row.RunBy(n.machine().Run))
}

func (n *node) reachable() bool { return n.on && !n.cutOff }
func (n *node) run() string     { return fmt.Sprint(n.runs) }

func (n *node) powerOn() {
	if n.on {
		return
	}
	n.w.note("node %s is powered on", n.name)
	n.on = true
	n.boots++
	n.starts, n.refused = n.starts+1, false
	n.startPlugin()
	n.tick(n.boots)
}

func (n *node) powerOff() {
	n.w.note("node %s is powered off", n.name)
	n.on, n.work = false, nil
	n.w.provider.abort(n)
	for _, a := range n.allocs {
		a.running, a.mounts = false, nil
	}
}

func (n *node) startPlugin() {
	n.runs++
	n.pluginDown, n.registered, n.gate = false, false, callgate.New(n.run())
}

func (n *node) killPlugin() {
	n.w.note("the plugin on node %s dies", n.id)
	n.pluginDown, n.registered = true, false
	n.w.provider.abort(n)
}

func (n *node) tick(boot int) {
	if !n.on || n.boots != boot {
		return
	}
	n.heartbeat()
	n.sync()
	n.act()
	n.w.after(time.Second, func() { n.tick(boot) })
}

func (n *node) heartbeat() {
	w := n.w
	if !n.reachable() || w.leader == nil {
		return
	}
	var err error
	switch row := w.store.Snapshot().Node(n.id); {
	case row == nil || !n.registered || row.OwesReport() || row.Machine.Run != n.machine().Run && w.store.Snapshot().Format() > 1:
		err = w.commit(n.registration())
		n.epoch = w.store.Snapshot().Epoch()
	case row.Status == structs.NodeDown:
		err = w.commit(&state.MarkNodeReady{Node: n.id})
	}
	if n.refused = errs.ReasonOf(err) == errs.ReasonOtherMachine; n.refused {
		n.registered, n.work = false, nil
		for _, a := range n.allocs {
			if len(a.mounts) > 0 {
				n.end(a, workload.AllocLost, killTimeout)
			}
			n.unmount(a)
		}
		return
	}
	if err != nil {
		w.fail("heartbeat: %v", err)
	}
	sent := w.now
	w.leader.heard[n.id], n.registered = sent, true
	if w.chance(w.chaos) {
		return // the reply is lost
	}
	n.acked = sent
	w.after(lease, func() {
		if n.acked.Equal(sent) {
			n.expireLeases()
		}
	})
}

func (n *node) registration() *state.RegisterNode {
	p := n.w.provider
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
	r.Machine, r.Refused, r.Uses = n.machine(), n.refused, n.w.store.Snapshot().AwaitedUses(n.id, n.uses)
	if n.controller {
		r.Plugins = append(r.Plugins, &controller)
	}
	for _, a := range n.allocs {
		mounts := a.mounts
		if n.work != nil && a.ended == "" { // it may yet mount what it was last told to
			mounts = slices.AppendSeq(slices.Clone(mounts), n.work.AllocClaims(a.id))
		}
		for _, c := range mounts {
			if !c.Ready {
				continue
			}
			r.Mounts = append(r.Mounts, structs.MountReport{Claim: c.Key(), Plugin: plugin, ExternalID: c.ExternalID, ExternalNodeID: c.ExternalNodeID, Access: c.Access})
		}
	}
	return r
}

// expireLeases is the supervisors' part. Each task writes for as long as it possibly may.
func (n *node) expireLeases() {
	for _, a := range n.allocs {
		if a.leased && a.ended == "" {
			n.end(a, workload.AllocLost, slowestStop)
		}
	}
}

func (n *node) end(a *nodeAlloc, status workload.ClientStatus, takes time.Duration) {
	if a.stopping {
		return
	}
	a.stopping = true
	if !a.running {
		a.ended = status
		return
	}
	n.w.after(takes, func() {
		n.w.note("task %s on %s has exited", a.id.Short(), n.id)
		a.running, a.ended = false, status
		n.act()
	})
}

func (n *node) sync() {
	w, start := n.w, n.starts
	if n.syncing || !n.reachable() || !n.registered && n.work == nil || !n.speaks() || w.leader == nil || n.work != nil && n.work.Index() == w.store.Snapshot().Index() {
		return
	}
	n.syncing = true
	work := w.store.Snapshot()
	w.after(10*time.Millisecond+w.lag(), func() {
		if n.syncing = false; n.reachable() && n.starts == start && !n.refused && work.Epoch() == w.store.Snapshot().Epoch() {
			n.work = work
			n.act()
			n.sync()
		}
	})
}

func (n *node) alloc(id structs.AllocID) *nodeAlloc {
	if i := slices.IndexFunc(n.allocs, func(a *nodeAlloc) bool { return a.id == id }); i >= 0 {
		return n.allocs[i]
	}
	n.allocs = append(n.allocs, &nodeAlloc{id: id, stopping: n.ended[id] != "", ended: n.ended[id]})
	return n.allocs[len(n.allocs)-1]
}

// act brings the node into line with its work, and says what the state does not yet show.
func (n *node) act() {
	if !n.on || n.work == nil {
		return
	}
	for row := range n.work.NodeAllocs(n.id) {
		n.alloc(row.ID).leased = row.Group().StopOnClientAfter > 0
	}
	for claim := range n.work.NodeClaims(n.id) {
		n.alloc(claim.Alloc)
	}
	report := &state.Report{Node: n.id}
	n.allocs = slices.DeleteFunc(n.allocs, func(a *nodeAlloc) bool {
		row := n.work.Alloc(a.id)
		claims := slices.Collect(n.work.AllocClaims(a.id))
		if row != nil && row.Node != n.id { // it ran here under an earlier identity
			row = nil
		}
		claims = slices.DeleteFunc(claims, func(c *structs.Claim) bool { return c.Node != n.id })
		switch {
		case row == nil || !row.Live() || slices.ContainsFunc(claims, func(c *structs.Claim) bool { return c.State > structs.ClaimTaken }):
			n.end(a, workload.AllocComplete, n.w.within(killTimeout/10))
		case !a.stopping && !a.running:
			n.start(a, claims)
		}
		n.unmount(a)
		a.tell(report, row, claims, n.w.now)
		if n.ended == nil {
			n.ended = map[structs.AllocID]workload.ClientStatus{}
		}
		n.ended[a.id] = a.ended
		return a.ended != "" && len(a.mounts)+len(claims) == 0 && (row == nil || row.Status.Terminal())
	})
	n.send(report)
}

func (n *node) start(a *nodeAlloc, claims []*structs.Claim) {
	w := n.w
	for _, claim := range claims {
		d := w.provider.disks[claim.ExternalID]
		if !claim.Ready || n.pluginDown || d == nil || w.provider.controller.Attach && !d.attached[n.name] {
			return
		}
		if !a.mounted(claim.Key()) {
			w.note("%s is mounted on %s for %s", claim.Volume.ID, n.id, a.id.Short())
			a.mounts, w.touched = append(a.mounts, claim), true
			n.remember(claim)
		}
	}
	if !a.leased || w.now.Sub(n.acked) < lease {
		w.note("task %s starts on %s", a.id.Short(), n.id)
		a.running, w.touched = true, true
		w.checkNotEmpty(n, a)
	}
}

func (a *nodeAlloc) mounted(key structs.ClaimKey) bool {
	return slices.ContainsFunc(a.mounts, func(c *structs.Claim) bool { return c.Key() == key })
}

func (n *node) unmount(a *nodeAlloc) {
	if a.ended != "" && len(a.mounts) > 0 && !n.unmountFails && !n.pluginDown {
		n.w.note("the volumes of %s are unmounted on %s", a.id.Short(), n.id)
		a.mounts = nil
	}
}

func (a *nodeAlloc) tell(report *state.Report, row *workload.Allocation, claims []*structs.Claim, now time.Time) {
	status := a.ended
	if a.running {
		status = workload.AllocRunning
	}
	if row != nil && status != "" && row.Status != status && !row.Status.Terminal() {
		report.Allocs = append(report.Allocs, workload.AllocUpdate{ID: a.id, Status: status})
	}
	for _, claim := range claims {
		r := structs.ClaimReport{Claim: claim.Key(), Step: structs.StepNodeUnpublish}
		switch mounted := a.mounted(claim.Key()); {
		case claim.State == structs.ClaimTaken && mounted && !claim.Mounted:
			r.Step = structs.StepNodePublish
		case claim.State != structs.ClaimUnpublishing || a.ended == "" || mounted && claim.Failure != nil:
			continue
		case mounted:
			r.Failure = structs.Failed(nil, errs.Errorf(errs.Final, "device is busy"), now, 0)
		}
		report.Claims = append(report.Claims, r)
	}
}

// send may lose the report, or deliver it a second time much later.
func (n *node) send(report *state.Report) {
	w := n.w
	if n.reporting || !n.reachable() || len(report.Allocs)+len(report.Claims) == 0 || w.chance(w.chaos/2) {
		return
	}
	n.reporting = true
	run := n.machine().Run
	deliver := func() {
		if row := w.store.Snapshot().Node(report.Node); row != nil && row.RunBy(run) {
			_ = w.commit(report) // repeated at the next tick if it did not get through
		}
	}
	w.after(w.lag(), func() {
		deliver()
		w.after(30*time.Millisecond, func() { n.reporting = false; n.act() })
	})
	if w.chance(w.chaos) {
		w.after(w.within(20*time.Second), deliver)
	}
}

// serve passes a controller call through the real gate. The call goes on whatever becomes of its caller.
func (n *node) serve(call *structs.ControllerCall, reply func(*structs.ControllerResult, error)) {
	gate := n.gate
	if n.pluginDown {
		reply(nil, errs.Errorf(errs.Unavailable, "the plugin is not running"))
		return
	}
	if err := gate.Enter(call); err != nil {
		reply(nil, err)
		return
	}
	n.w.provider.handle(n, call, func(result *structs.ControllerResult, err error) {
		gate.Leave(call)
		reply(result, err)
	})
}

func (n *node) expand(call *structs.NodeExpandCall) error {
	p := n.w.provider
	if t := p.troubleFor(structs.StepNodeExpand); t.err != nil {
		return t.err
	}
	for _, mount := range n.alloc(call.Claim.Alloc).mounts {
		if mount.Key() == call.Claim {
			p.calls = append(p.calls, fmt.Sprint("node-expand ", mount.Volume.ID, " ", n.id))
			p.disks[mount.ExternalID].usable = p.disks[mount.ExternalID].size
			return nil
		}
	}
	return errs.Errorf(errs.Unavailable, "not mounted")
}
