package volumewatcher

import (
	"context"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// slowestStop is how long after its lease's deadline a task may still write: the kill timeout, then a sync.
const slowestStop = killTimeout + 1500*time.Millisecond

// nodeAlloc is an allocation with one task, which outlives the agent. It stands in for the client's runner.
type nodeAlloc struct {
	n      *node
	id     structs.AllocID
	leased bool
	blocks []*workload.VolumeRequest
	// copies is true for a copier. pauses are a job's, by their IDs.
	copies bool
	pauses map[string]*pause
	// shares is the allocation whose mounts a sender reads, and borrowed those by the volumes' IDs while it runs. The loan is the agent's.
	shares           structs.AllocID
	borrowed         map[string]*mount
	loan             *policy.Loan
	lender           *agent
	stopWatchingLoan func()

	running, stopping bool
	// extended is when its lease ends at the earliest, as an agent had leave to stop.
	extended time.Time
	// runs counts its starts. healing is true from a stop for a dead mount until the next of them.
	runs    int
	healing bool
	// mounts are those that the running task was started on.
	mounts []*mount
	// ended is the final status. Nothing of the allocation is started after it.
	ended workload.ClientStatus
	// orphan is true from the loss of the node's file until a server lists the allocation.
	orphan bool

	// The rest is the agent's. release ends its hold, stopStarting the wait for its mounts, and stopWatching that for their loss. Any may be nil.
	hold                                *policy.Hold
	user                                *policy.User
	release, stopStarting, stopWatching func()
}

// Revoked implements policy.Holder.
func (a *nodeAlloc) Revoked() { a.n.end(a, workload.AllocComplete, a.n.w.within(killTimeout/10)) }

// MountHangs implements policy.Holder.
func (a *nodeAlloc) MountHangs(string) { a.n.w.reach(hangReported) }

// exit is the end of the task's process.
func (a *nodeAlloc) exit() {
	a.write()
	if a.running, a.mounts, a.borrowed = false, nil, nil; a.user != nil {
		a.user.Exited()
	}
	if a.stopWatchingLoan != nil {
		a.stopWatchingLoan()
	}
	if a.stopWatching != nil {
		a.stopWatching()
	}
}

// alloc may return nil.
func (n *node) alloc(id structs.AllocID) *nodeAlloc {
	if i := slices.IndexFunc(n.allocs, func(a *nodeAlloc) bool { return a.id == id }); i >= 0 {
		return n.allocs[i]
	}
	return nil
}

// takeHold is for an agent that has just learnt of the allocation, or found it.
func (a *nodeAlloc) takeHold() {
	switch mounts := a.n.agent.mounts; {
	case a.ended != "":
	case a.orphan:
		a.release = mounts.HoldOrphan(a.id)
	default:
		a.hold = mounts.Hold(a.id, a.blocks, a)
		var names []string
		for _, block := range a.blocks {
			names = append(names, block.Name)
		}
		a.release, a.user = a.hold.Release, a.hold.User(names, a.running)
		if a.running {
			a.n.restartOnLoss(a)
		}
	}
	if a.n.agent != a.lender {
		a.loan, a.lender = nil, a.n.agent
		if a.borrow(); a.running {
			a.watchLoan()
		}
	}
}

// takeAllocs brings the allocations into line with the node's work.
func (n *node) takeAllocs() {
	work := n.agent.work
	for row := range work.NodeAllocs(n.id) {
		switch a, group := n.alloc(row.ID), row.Group(); {
		case row.Standby: // it holds nothing, and allocUpdates speaks for it
		case a == nil:
			a = &nodeAlloc{n: n, id: row.ID, leased: group.StopOnClientAfter > 0, blocks: row.Volumes(), stopping: n.ended[row.ID] != "", ended: n.ended[row.ID]}
			a.copies, n.allocs = row.Job.IsCopier(), append(n.allocs, a)
			if a.copies && row.Job.CopierConfig().Kind == structs.CopySend {
				a.shares = row.Job.CopierConfig().Shares
			}
			a.takeHold()
		case a.orphan && !a.stopping:
			release := a.release
			a.orphan = false
			a.takeHold()
			release()
		}
	}
	n.allocs = slices.DeleteFunc(n.allocs, func(a *nodeAlloc) bool {
		row := work.Alloc(a.id)
		gone := row == nil || row.Node != n.id // it may have run here under an earlier identity
		if gone || !row.Live() {
			n.end(a, workload.AllocComplete, n.w.within(killTimeout/10))
		}
		return a.ended != "" && (gone || row.Status.Terminal())
	})
}

// act starts the tasks that should run, and reports.
func (n *node) act() {
	if n.agent == nil || n.agent.work == nil {
		return
	}
	for _, a := range n.allocs {
		if a.hold != nil && !a.stopping && !a.running && a.stopStarting == nil {
			n.start(a)
		}
	}
	n.send()
}

// start runs the task once the policy says that its volumes are there.
func (n *node) start(a *nodeAlloc) {
	w, agent, user := n.w, n.agent, a.user
	ctx, cancel := context.WithCancel(agent.ctx)
	a.stopStarting = cancel
	agent.Go(func() {
		defer cancel()
		lent := a.awaitLoan(ctx)
		paths, err := user.Mounted(ctx, func(string) {})
		if ctx.Err() != nil {
			return
		}
		if a.stopStarting = nil; err != nil || !lent {
			a.Revoked()
			return
		}
		if a.leased && (w.now.Sub(n.acked) >= lease || !w.now.Before(n.leaseEnd())) {
			user.Exited()
			return
		}
		w.note("task %s starts on %s", a.id.Short(), n.id)
		for _, block := range a.blocks {
			a.mounts = append(a.mounts, w.checkStart(n, a, paths[block.Name]))
		}
		a.extended = time.Time{}
		a.running, a.healing, a.runs, w.touched = true, false, a.runs+1, true
		n.restartOnLoss(a)
		a.watchLoan()
		w.checkRestoredData(a)
		w.checkNotEmpty(n, a)
		a.write()
		a.startCopying()
		n.send()
	})
}

// expireLeases is the supervisors' part. Each task writes for as long as it possibly may.
func (n *node) expireLeases() {
	for _, a := range n.allocs {
		if now := n.w.now; a.leased && !now.Before(n.leaseEnd()) && !now.Before(a.extended) {
			n.end(a, workload.AllocLost, slowestStop)
		}
	}
}

func (n *node) end(a *nodeAlloc, status workload.ClientStatus, takes time.Duration) {
	if a.stopping {
		return
	}
	if a.stopping = true; a.stopStarting != nil {
		a.stopStarting()
	}
	finish := func() {
		a.exit()
		a.ended, n.ended[a.id] = status, status
		if a.release != nil {
			a.release()
		}
		if a.loan != nil && a.lender == n.agent {
			a.loan.Return()
		}
		n.w.after(0, n.send)
	}
	if !a.running {
		finish()
		return
	}
	n.w.after(takes, func() {
		n.w.note("task %s on %s has exited", a.id.Short(), n.id)
		finish()
	})
}

// allocUpdates returns what the node's work does not yet show.
func (n *node) allocUpdates() (updates []workload.AllocUpdate) {
	for row := range n.agent.work.NodeAllocs(n.id) {
		switch {
		case !row.Standby || row.Status.Terminal():
		case !row.Live():
			updates = append(updates, workload.AllocUpdate{ID: row.ID, Status: workload.AllocComplete})
		case !row.Prepared:
			updates = append(updates, workload.AllocUpdate{ID: row.ID, Status: workload.AllocPending, Prepared: true})
		}
	}
	for _, a := range n.allocs {
		status := a.ended
		if a.running {
			status = workload.AllocRunning
		}
		if status == "" {
			continue
		}
		if row := n.agent.work.Alloc(a.id); row != nil && row.Node == n.id && row.Status != status && !row.Status.Terminal() {
			updates = append(updates, workload.AllocUpdate{ID: a.id, Status: status})
		}
	}
	return updates
}
