package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/callgate"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// slowestStop is how long after its lease's deadline a task may still write: the kill timeout, then a sync.
const slowestStop = killTimeout + 1500*time.Millisecond

// node is a client that keeps its duties, and no more: it acts on whatever it last heard, however old.
type node struct {
	w          *world
	id         structs.NodeID
	controller bool

	on, cutOff, pluginDown bool
	unmountFails           bool
	boots, runs            int
	gate                   *callgate.Gate
	registered             bool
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
	ended  structs.ClientStatus
	mounts []*structs.Claim
}

func (w *world) node(name string) *node {
	return w.nodes[slices.IndexFunc(w.nodes, func(n *node) bool { return string(n.id) == name })]
}

func (n *node) reachable() bool { return n.on && !n.cutOff }
func (n *node) run() string     { return fmt.Sprint(n.runs) }

func (n *node) powerOn() {
	if n.on {
		return
	}
	n.w.note("node %s is powered on", n.id)
	n.on = true
	n.boots++
	n.startPlugin()
	n.tick(n.boots)
}

func (n *node) powerOff() {
	n.w.note("node %s is powered off", n.id)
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
	case row == nil || !n.registered || row.Unreported:
		err = w.commit(n.registration())
	case row.Status == structs.NodeDown:
		err = w.commit(&state.MarkNodeReady{Node: n.id})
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
	info := &structs.NodePluginInfo{ExternalNodeID: string(n.id), NeedsController: true, Expand: p.growsOnNode}
	if p.controller.Topology {
		info.Topology = structs.Topology{"zone": string(n.id)}
	}
	instance := structs.PluginInstance{Plugin: plugin, Run: n.run(), Healthy: !n.pluginDown, Exited: n.pluginDown}
	onNode, controller := instance, instance
	onNode.Role, onNode.NodeInfo = structs.PluginNode, info
	controller.Role, controller.Controller = structs.PluginController, &p.controller
	r := &state.RegisterNode{Node: n.id, Plugins: []*structs.PluginInstance{&onNode}, Info: structs.NodeInfo{
		Name: string(n.id), Datacenter: "dc1", Pool: "default",
		Total:   structs.NodeResources{CPU: 1 << 20, MemoryMB: 1 << 20, DiskMB: 1 << 20},
		Drivers: map[string]structs.DriverInfo{structs.DriverExec: {Detected: true, Healthy: true}},
	}}
	if n.controller {
		r.Plugins = append(r.Plugins, &controller)
	}
	for _, a := range n.allocs {
		for _, c := range a.mounts {
			r.Mounts = append(r.Mounts, structs.MountReport{Claim: c.Key(), Plugin: plugin, ExternalID: c.ExternalID, ExternalNodeID: c.ExternalNodeID, Access: c.Access})
		}
	}
	return r
}

// expireLeases is the supervisors' part. Each task writes for as long as it possibly may.
func (n *node) expireLeases() {
	for _, a := range n.allocs {
		if a.leased && a.ended == "" {
			n.end(a, structs.AllocLost, slowestStop)
		}
	}
}

func (n *node) end(a *nodeAlloc, status structs.ClientStatus, takes time.Duration) {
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
	w, boot := n.w, n.boots
	if n.syncing || !n.reachable() || w.leader == nil || n.work != nil && n.work.Index() == w.store.Snapshot().Index() {
		return
	}
	n.syncing = true
	work := w.store.Snapshot()
	w.after(10*time.Millisecond+w.lag(), func() {
		if n.syncing = false; n.reachable() && n.boots == boot {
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
	n.allocs = append(n.allocs, &nodeAlloc{id: id})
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
		switch {
		case row == nil || !row.Live():
			n.end(a, structs.AllocComplete, n.w.within(killTimeout/10))
		case !a.stopping && !a.running:
			n.start(a, claims)
		}
		n.unmount(a)
		a.tell(report, row, claims, n.w.now)
		return a.ended != "" && len(a.mounts)+len(claims) == 0 && (row == nil || row.Status.Terminal())
	})
	n.send(report)
}

func (n *node) start(a *nodeAlloc, claims []*structs.Claim) {
	w := n.w
	for _, claim := range claims {
		d := w.provider.disks[claim.ExternalID]
		if !claim.Ready || n.pluginDown || d == nil || w.provider.controller.Attach && !d.attached[string(n.id)] {
			return
		}
		if !a.mounted(claim.Key()) {
			w.note("%s is mounted on %s for %s", claim.Volume.ID, n.id, a.id.Short())
			a.mounts, w.touched = append(a.mounts, claim), true
		}
	}
	if !a.leased || w.now.Sub(n.acked) < lease {
		w.note("task %s starts on %s", a.id.Short(), n.id)
		a.running, w.touched = true, true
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

func (a *nodeAlloc) tell(report *state.Report, row *structs.Allocation, claims []*structs.Claim, now time.Time) {
	status := a.ended
	if a.running {
		status = structs.AllocRunning
	}
	if row != nil && status != "" && row.Status != status && !row.Status.Terminal() {
		report.Allocs = append(report.Allocs, structs.AllocUpdate{ID: a.id, Status: status})
	}
	for _, claim := range claims {
		r := structs.ClaimReport{Claim: claim.Key(), Step: structs.StepNodeUnpublish}
		switch mounted := a.mounted(claim.Key()); {
		case claim.State == structs.ClaimTaken && mounted && !claim.Mounted:
			r.Step = structs.StepNodePublish
		case claim.State != structs.ClaimUnpublishing || a.ended == "" || mounted && claim.Failure != nil:
			continue
		case mounted:
			r.Failure = structs.Failed(nil, structs.Errorf(structs.ErrFinal, "device is busy"), now, 0)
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
	w.after(w.lag(), func() {
		_ = w.commit(report) // repeated at the next tick if it did not get through
		w.after(30*time.Millisecond, func() { n.reporting = false; n.act() })
	})
	if w.chance(w.chaos) {
		w.after(w.within(20*time.Second), func() { _ = w.commit(report) })
	}
}

// serve passes a controller call through the real gate. The call goes on whatever becomes of its caller.
func (n *node) serve(call *structs.ControllerCall, reply func(*structs.ControllerResult, error)) {
	gate := n.gate
	if n.pluginDown {
		reply(nil, structs.Errorf(structs.ErrUnavailable, "the plugin is not running"))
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
	return structs.Errorf(structs.ErrUnavailable, "not mounted")
}
