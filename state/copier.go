package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func atWork(c *structs.Copier) bool { return !c.Ended() }

var copiers = &table[structs.Copier]{
	id: copierTable, name: "copiers", since: 2,
	key: func(c *structs.Copier) key { return copierKey(c.Order.Key) },
	indexes: map[string]index[structs.Copier]{
		"alloc":      func(c *structs.Copier) key { return keyOf(string(c.Alloc)) },
		"repository": when(atWork, func(c *structs.Copier) key { return repositoryKey(c.Order.RepositoryKey()) }),
		// A sender is left out, as it outlasts the allocation.
		"shares": when(func(c *structs.Copier) bool { return atWork(c) && c.Order.Shares != "" && !c.Order.Kind.Moves() },
			func(c *structs.Copier) key { return keyOf(string(c.Order.Shares)) }),
		"waiting": when(func(c *structs.Copier) bool { return c.Phase == structs.CopierWaiting }, func(*structs.Copier) key { return keyOf("") }),
	},
	multiIndexes: map[string]multiIndex[structs.Copier]{
		"volume": func(c *structs.Copier) (keys []key) {
			for _, v := range c.Order.Volumes {
				if atWork(c) {
					keys = append(keys, keyOf(c.Order.Key.Namespace, v.Volume))
				}
			}
			return keys
		},
	},
	stamp: func(copier, old *structs.Copier, c *Changes) {
		if copier.ModifyIndex = c.Index; old == nil {
			copier.CreateIndex, copier.CreatedAt = c.Index, c.At
		}
	},
	log: func(c *Changes) *[]Change[structs.Copier] { return &c.Copiers },
}

func copierKey(k structs.CopierKey) key { return keyOf(k.Namespace, k.Name) }

// Copier returns one copier.
func (s *Snapshot) Copier(k structs.CopierKey) *structs.Copier { return copiers.get(s, copierKey(k)) }

// CopierOf returns the copier that the allocation is, or will be.
func (s *Snapshot) CopierOf(alloc structs.AllocID) *structs.Copier {
	return copiers.first(s, "alloc", keyOf(string(alloc)))
}

// CopiersUsing lists the copiers at work that mount the volume, share its mount, or read a snapshot of it.
func (s *Snapshot) CopiersUsing(k structs.VolumeKey) iter.Seq[*structs.Copier] {
	return copiers.list(s, "volume", volumeKey(k))
}

// WaitingCopiers lists those that are yet to begin.
func (s *Snapshot) WaitingCopiers() iter.Seq[*structs.Copier] {
	return copiers.list(s, "waiting", keyOf(""))
}

func (s *Snapshot) repositoryCopiers(k structs.RepositoryKey) iter.Seq[*structs.Copier] {
	return copiers.list(s, "repository", repositoryKey(k))
}

// CopierLeftovers reports whether a helper volume of the copier, which may have been removed, is yet to go.
func (s *Snapshot) CopierLeftovers(k structs.CopierKey) bool {
	helpers := s.Volumes(Page{Namespace: k.Namespace, Prefix: k.HelperPrefix()})
	return firstOf(filter(helpers, func(v *structs.Volume) bool { return v.Owner != "" })) != nil
}

// putCopier is the one way to write a copier.
func (tx *txn) putCopier(c *structs.Copier) { copiers.put(tx, c) }

// AdvanceCopier gives a copier its owner's word.
type AdvanceCopier struct {
	Copier structs.CopierKey
	To     structs.CopierPhase
}

func (c *AdvanceCopier) apply(tx *txn) error { return tx.advanceCopier(c.Copier, c.To) }

func (tx *txn) advanceCopier(k structs.CopierKey, to structs.CopierPhase) error {
	c := tx.Copier(k)
	switch {
	case !to.IsOwners():
		return errs.Errorf(errs.Invalid, "only its node can take a copier to phase %d", to)
	case c == nil || c.Phase == structs.CopierFailed || c.Phase < to-1:
		return errs.Errorf(errs.Stale, "copier %.140q does not wait for that", k.Name)
	case c.Phase < to:
		next := *c
		next.Phase = to
		tx.putCopier(&next)
	}
	return nil
}

// RemoveCopier stops a copier, if it is at work, and forgets it.
type RemoveCopier struct{ Copier structs.CopierKey }

func (c *RemoveCopier) apply(tx *txn) error { tx.removeCopier(c.Copier); return nil }

func (tx *txn) removeCopier(k structs.CopierKey) {
	if c := tx.Copier(k); c != nil {
		copiers.remove(tx, c)
		if !c.Ended() {
			tx.dismiss(c, "it is no longer needed")
		}
	}
}

// FailCopier stops a copier, and leaves its row for its owner to find.
type FailCopier struct {
	Copier  structs.CopierKey
	Failure errs.Error
	// Index, if set, is the row's ModifyIndex when this was decided.
	Index uint64
}

func (c *FailCopier) apply(tx *txn) error {
	if row := tx.Copier(c.Copier); row != nil && c.Index != 0 && row.ModifyIndex != c.Index {
		return errs.Errorf(errs.Stale, "copier %q has moved on", c.Copier.Name)
	}
	tx.failCopier(c.Copier, &c.Failure)
	return nil
}

func (tx *txn) failCopier(k structs.CopierKey, why error) {
	if c := tx.Copier(k); c != nil && !c.Ended() {
		next := *c
		next.Phase, next.Failure, next.EndedAt = structs.CopierFailed, errs.AsError(why), tx.now
		tx.putCopier(&next)
		tx.dismiss(c, why.Error())
	}
}

// dismiss takes away the copier's job, so that nothing is placed for it again, and ends all that it has.
func (tx *txn) dismiss(c *structs.Copier, reason string) {
	tx.removeCopierJob(c.JobKey())
	if alloc := tx.Alloc(c.Alloc); alloc != nil && alloc.Live() {
		tx.stopAlloc(alloc, reason, false)
	}
	for i := range c.Order.Volumes {
		// One that is claimed goes with its claim.
		if v := tx.Volume(c.Mounted(i)); v != nil && v.Owner == c.Alloc && firstOf(tx.Claims(v.Key())) == nil {
			tx.markDeleted(v.Key(), true, nil)
		}
	}
}

func (tx *txn) removeCopierJob(k structs.JobKey) {
	if job := tx.Job(k); job != nil {
		jobs.remove(tx, job)
	}
}

// followAlloc draws the consequences of an allocation's change for the copier that it is, or that shares its mounts.
func (tx *txn) followAlloc(alloc *workload.Allocation) {
	if structs.IsCopierJob(alloc.JobID) {
		tx.followCopierAlloc(alloc)
		return
	}
	if alloc.Live() {
		return
	}
	for _, c := range slices.Collect(copiers.list(&tx.Snapshot, "shares", keyOf(string(alloc.ID)))) {
		tx.failCopier(c.Order.Key, endOf(alloc, "allocation "+alloc.ID.Short()+", whose volumes it was reading,"))
	}
}

func (tx *txn) followCopierAlloc(alloc *workload.Allocation) {
	if alloc.Status.Terminal() {
		if r := tx.Repository(structs.RepositoryKey{Namespace: alloc.Namespace, Name: alloc.Job.CopierConfig().Repository}); r != nil {
			repositories.put(tx, r.WithoutUser(alloc.ID, alloc.Status == workload.AllocLost, tx.now))
		}
	}
	c := tx.CopierOf(alloc.ID)
	switch ending := !alloc.Live() || alloc.MoveWanted; {
	case ending && (c == nil || c.Ended()):
		tx.removeCopierJob(alloc.JobKey())
	case ending:
		tx.failCopier(c.Order.Key, endOf(alloc, "the copier, allocation "+alloc.ID.Short()+","))
	case c != nil && c.Node == "":
		next := *c
		next.Node = alloc.Node
		tx.putCopier(&next)
	}
}

// endOf words the end of an allocation that a copy needed.
func endOf(alloc *workload.Allocation, subject string) error {
	switch {
	case alloc.Status == workload.AllocLost:
		return errs.Failed(errs.ReasonCopierLost, "%s was lost, as node %s (%s) is down", subject, alloc.Node.Short(), alloc.NodeName)
	case !alloc.Status.Terminal():
		return errs.Failed(errs.ReasonCopierStopped, "%s was stopped: %s", subject, cmp.Or(alloc.StopReason, "an operator, or another user of its volume, asked for that"))
	}
	return errs.Failed(errs.ReasonCopierLost, "%s ended on node %s (%s) before the copy did: %s", subject, alloc.Node.Short(), alloc.NodeName, lastWords(alloc))
}

// lastWords returns the end of a copier's events.
func lastWords(alloc *workload.Allocation) string {
	events := alloc.Tasks[workload.DriverCopier].Events
	if n := len(events); n > 1 {
		return fmt.Sprintf("%s; %s", events[n-2].Message, events[n-1].Message)
	}
	return cmp.Or(alloc.Description, "it is "+string(alloc.Status))
}

// endCopiers follows the restore of a backup: what they have done since is not known.
func (tx *txn) endCopiers() {
	for _, c := range slices.Collect(copiers.all(&tx.Snapshot)) {
		tx.failCopier(c.Order.Key, errs.Failed(errs.ReasonCopierStopped, "the cluster's state was restored"))
	}
	for r := range repositories.all(&tx.Snapshot) {
		if next := *r; len(r.Users) > 0 {
			next.Users = nil
			repositories.put(tx, &next)
		}
	}
}
