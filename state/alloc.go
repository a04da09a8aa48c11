package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var allocs = &table[workload.Allocation]{
	id: allocTable, name: "allocs",
	key: func(a *workload.Allocation) key { return keyOf(string(a.ID)) },
	indexes: map[string]index[workload.Allocation]{
		"job": func(a *workload.Allocation) key {
			if a.Status.Terminal() && a.Next != "" {
				return keyOf(a.Namespace, a.JobID, "past")
			}
			return keyOf(a.Namespace, a.JobID, "present")
		},
		"node": func(a *workload.Allocation) key {
			if a.Status.Terminal() {
				return keyOf(string(a.Node), "ended")
			}
			return keyOf(string(a.Node), "active")
		},
		"namespace": func(a *workload.Allocation) key { return keyOf(a.Namespace) },
		"eval":      func(a *workload.Allocation) key { return keyOf(string(a.Eval)) },
		"disk": when(func(a *workload.Allocation) bool { return a.DiskFrom != nil && a.Next == "" },
			func(a *workload.Allocation) key { return keyOf(string(a.DiskFrom.Node)) }),
	},
	multiIndexes: map[string]multiIndex[workload.Allocation]{"plugin": runningPluginKeys},
	stamp: func(a, old *workload.Allocation, c *Changes) {
		if a.ModifyIndex, a.ModifiedAt = c.Index, c.At; old == nil || old.Standby && !a.Standby {
			a.CreateIndex, a.CreatedAt = c.Index, c.At
		}
	},
	log: func(c *Changes) *[]Change[workload.Allocation] { return &c.Allocs },
}

// Alloc returns one allocation.
func (s *Snapshot) Alloc(id structs.AllocID) *workload.Allocation {
	return allocs.get(s, keyOf(string(id)))
}

// Allocs lists allocations by ID.
func (s *Snapshot) Allocs(p Page) iter.Seq[*workload.Allocation] {
	return s.FindAllocs(AllocQuery{}, p)
}

// JobAllocs lists a job's allocations by ID, including those of a purged job of the same ID.
func (s *Snapshot) JobAllocs(k structs.JobKey) iter.Seq[*workload.Allocation] {
	return slices.Values(slices.SortedFunc(allocs.list(s, "job", jobKey(k)), func(a, b *workload.Allocation) int { return cmp.Compare(a.ID, b.ID) }))
}

// PresentAllocs is JobAllocs without those that have both ended and been replaced, which cost it nothing.
func (s *Snapshot) PresentAllocs(k structs.JobKey) iter.Seq[*workload.Allocation] {
	return allocs.list(s, "job", keyOf(k.Namespace, k.ID, "present"))
}

// NodeAllocs lists those of a node's allocations whose status is not final.
func (s *Snapshot) NodeAllocs(id structs.NodeID) iter.Seq[*workload.Allocation] {
	return allocs.list(s, "node", keyOf(string(id), "active"))
}

// AllNodeAllocs lists a node's allocations, ended ones too.
func (s *Snapshot) AllNodeAllocs(id structs.NodeID) iter.Seq[*workload.Allocation] {
	return allocs.list(s, "node", keyOf(string(id)))
}

// putAlloc is the one way to write an allocation, so that no ending can skip the release of its claims.
func (tx *txn) putAlloc(alloc *workload.Allocation) {
	allocs.put(tx, alloc)
	if !alloc.Live() {
		tx.releaseClaims(alloc.ID, alloc.Status == workload.AllocComplete || alloc.Status == workload.AllocFailed)
	}
	tx.followServices(alloc)
	tx.followAlloc(alloc)
}

func (tx *txn) stopAlloc(alloc *workload.Allocation, reason string, migrating bool) {
	if alloc.Stopped {
		return
	}
	next := *alloc
	next.Stopped, next.StopReason, next.Migrating = true, reason, migrating
	if tx.putAlloc(&next); tx.waitsOnDownNode(alloc) {
		tx.loseAlloc(&next)
	}
}

func (tx *txn) loseAlloc(alloc *workload.Allocation) {
	next := *alloc
	next.Status, next.Description, next.EndedAt = workload.AllocLost, "its node is down", tx.now
	next.Disconnected = false
	if tx.putAlloc(&next); alloc.Disconnected {
		tx.settleDisconnected(alloc.Node)
	}
}

// updateAlloc takes a node's word, unless the allocation's status is final already.
func (tx *txn) updateAlloc(alloc *workload.Allocation, update workload.AllocUpdate) {
	if alloc.Status.Terminal() {
		return
	}
	next := *alloc
	next.Tasks, next.Prepared = update.Tasks, alloc.Standby && update.Prepared
	// A report is no heartbeat, and may be a late one.
	if update.Status.Terminal() || !tx.waitsOnDownNode(alloc) {
		next.Status, next.Description, next.Disconnected = update.Status, update.Description, false
	}
	switch {
	case update.Status.Terminal():
		next.EndedAt = tx.now
	case update.Status != workload.AllocRunning || restarting(alloc.Group(), update.Tasks):
		next.RunningSince = time.Time{}
	case alloc.RunningSince.IsZero() || restarts(update.Tasks) != restarts(alloc.Tasks):
		next.RunningSince = tx.now
	}
	// A restored backup may be from before it took its disk over.
	for _, task := range update.Tasks {
		if !task.StartedAt.IsZero() {
			next.DiskFrom = nil
		}
	}
	// A service completes only when it is stopped. That was no failure, and must not wait out a delay or use up an attempt.
	if update.Status == workload.AllocComplete && !alloc.Stopped && !alloc.Job.Type.Finishes() && alloc.CreateIndex < tx.header.RestoreIndex {
		next.Stopped, next.StopReason, next.Migrating = true, "it was stopped after the restored backup was taken", true
	}
	if tx.putAlloc(&next); alloc.Disconnected {
		tx.settleDisconnected(alloc.Node)
	}
}

// restarting reports whether a task that is meant to last is waiting to be started.
func restarting(group *workload.Group, tasks map[string]workload.TaskState) bool {
	return slices.ContainsFunc(group.Tasks, func(task *workload.Task) bool {
		return (task.Hook == "" || task.Sidecar) && tasks[task.Name].Phase == workload.TaskPending
	})
}

func restarts(tasks map[string]workload.TaskState) (total uint64) {
	for _, task := range tasks {
		total += task.Restarts
	}
	return total
}

// StopAlloc asks the scheduler to stop one allocation, and to place its replacement in the same entry.
type StopAlloc struct {
	Alloc structs.AllocID
	Eval  *workload.Evaluation
}

func (c *StopAlloc) apply(tx *txn) error {
	alloc := tx.Alloc(c.Alloc)
	if alloc == nil {
		return errs.Errorf(errs.NotFound, "alloc not found: %.140q", c.Alloc)
	}
	tx.changeAlloc(c.Alloc, func(a *workload.Allocation) { a.MoveWanted = true })
	evals.put(tx, c.Eval)
	return nil
}
