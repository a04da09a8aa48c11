package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// stateBackups has one row at most.
var stateBackups = &table[structs.StateBackups]{
	id: stateBackupTable, name: "state-backups", since: 2,
	key:   func(*structs.StateBackups) key { return keyOf("cluster") },
	stamp: func(s, _ *structs.StateBackups, c *Changes) { s.Schedule.ModifyIndex = c.Index },
	log:   func(c *Changes) *[]Change[structs.StateBackups] { return &c.StateBackups },
}

// StateBackups returns the backups of the cluster's own state, or nil if they are off.
func (s *Snapshot) StateBackups() *structs.StateBackups {
	return stateBackups.get(s, stateBackups.key(nil))
}

// CheckStateRepository refuses a repository for the cluster's state that a namespace could open.
func (s *Snapshot) CheckStateRepository(own *structs.StateBackups) error {
	for r := range repositories.all(s) {
		if what := own.Meets(r); what != "" {
			return errs.Errorf(errs.Conflict, "repository %q of namespace %q has the same %s, and the cluster's state holds every team's secrets: "+
				"give it a url and a password of its own", r.Name, r.Namespace, what)
		}
	}
	return nil
}

// checkApartFromState refuses a namespace the repository of the cluster's state. A tenant is not told whether it has guessed the password.
func (s *Snapshot) checkApartFromState(r *structs.Repository, caller structs.Caller) error {
	if what := s.StateBackups().Meets(r); what == "place" || what != "" && !caller.Tenant {
		return errs.Errorf(errs.Conflict, "repository %q has the same %s as that of the cluster's state, which no namespace may share", r.Name, what)
	}
	return nil
}

// SetStateBackups turns the backups of the cluster's state on, or changes them. Of To it takes the repository, the schedule's
// expression and zone, and the retention. With none it turns them off.
type SetStateBackups struct{ To *structs.StateBackups }

func (c *SetStateBackups) apply(tx *txn) error {
	old := tx.StateBackups()
	if c.To == nil {
		if old != nil {
			stateBackups.remove(tx, old)
		}
		return nil
	}
	r := c.To.Repository
	if err := cmp.Or(structs.ValidateStateRepository(r), structs.Required(structs.ValidateID, "the repository's ID", r.ID), tx.CheckStateRepository(c.To)); err != nil {
		return err
	}
	stateBackups.put(tx, c.To.Following(old, tx.now))
	return nil
}

// AskStateBackup has one taken as soon as none is under way. Those who ask before it starts share it.
type AskStateBackup struct{ ID string }

func (c *AskStateBackup) apply(tx *txn) error {
	old := tx.StateBackups()
	if old == nil {
		return errs.Errorf(errs.Conflict, "the cluster's state has no repository: give it one with `pannier operator backup enable FILE`")
	}
	next := *old
	next.Asked = cmp.Or(old.Asked, c.ID)
	stateBackups.put(tx, &next)
	return nil
}

// AdvanceStateBackups is AdvanceSchedule for the cluster's state.
type AdvanceStateBackups struct {
	Index uint64
	Next  time.Time
	// Start, if set, is the ID of a backup to begin. Late is true if more than one run has come due since the last.
	Start string
	Late  bool
}

func (c *AdvanceStateBackups) apply(tx *txn) error {
	old := tx.StateBackups()
	if old == nil || old.Schedule.ModifyIndex != c.Index || c.Start != "" && old.Running() != nil {
		return errs.Errorf(errs.Stale, "the backups of the cluster's state have moved on")
	}
	next, was := new(*old), &old.Schedule
	switch running := old.Running(); {
	case c.Start != "":
		if next = old.Started(c.Start, c.Start != old.Asked, tx.now); !c.Next.Equal(was.Next) {
			next.Schedule.Failures = 0 // it is no retry
		}
		if c.Late {
			next.Schedule.Missed = cmp.Or(was.Missed, lateStart(was.Next, tx.now))
		}
	case running != nil && !was.Overrun && !tx.now.Before(c.Next):
		if next.Schedule.Overrun = true; running.Scheduled {
			next.Schedule.Missed = heldUp(c.Next)
		}
	}
	next.Schedule.Next = c.Next
	stateBackups.put(tx, next)
	return nil
}

func lateStart(due, now time.Time) string {
	return fmt.Sprintf("the backup that was due at %s began only at %s", stamp(due), stamp(now))
}

func heldUp(due time.Time) string {
	return fmt.Sprintf("the backup that was due at %s waits for the one before it", stamp(due))
}

// EndStateBackup records the outcome of the backup that is under way. It is good unless it has a Failure.
type EndStateBackup struct {
	ID      string
	At      time.Time
	Bytes   int64
	Failure string
}

func (c *EndStateBackup) apply(tx *txn) error {
	old := tx.StateBackups()
	if running := old.Running(); running == nil || running.ID != c.ID {
		return errs.Errorf(errs.Stale, "backup %.140q of the cluster's state is not under way", c.ID)
	}
	stateBackups.put(tx, old.Ended(c.At, c.Bytes, c.Failure, tx.now))
	return nil
}

// EndStateRetention records that retention has been applied after a good backup, or why that failed. It is tried again after the next.
type EndStateRetention struct {
	// Cleared are the leftovers that have gone.
	Cleared []string
	Failure string
}

func (c *EndStateRetention) apply(tx *txn) error {
	old := tx.StateBackups()
	if old == nil {
		return nil
	}
	next := *old
	next.Schedule.Review, next.RetentionError = false, c.Failure
	next.Leftovers = slices.DeleteFunc(slices.Clone(old.Leftovers), func(id string) bool { return slices.Contains(c.Cleared, id) })
	stateBackups.put(tx, &next)
	return nil
}

// restoreStateBackups prefers the present setting to the backup's, which may name a repository that has since been given up.
func (tx *txn) restoreStateBackups(present *structs.StateBackups) {
	if s := cmp.Or(present, tx.StateBackups()); s != nil {
		stateBackups.put(tx, s.Restored(tx.now))
	}
}
