package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxBackupsOnNode bounds the memory and the disk time that backups take from a node's tasks.
const maxBackupsOnNode = 4

// ReportCopier is a node's word on one of its copiers. It may be repeated.
type ReportCopier struct {
	Node  structs.NodeID
	Alloc structs.AllocID
	// Run names the copier's process. It is empty for a failure from before there was one.
	Run string
	// Phase is the one that it has reached. CopierRunning asks for its turn, and is refused with errs.Busy until that comes.
	Phase structs.CopierPhase
	// RepositoryID is set once it has opened the repository.
	RepositoryID string
	// Round is the last that a receiver has finished, or nil.
	Round   *structs.RoundReport
	Result  structs.CopyResult
	Failure *errs.Error
}

// IsNews reports whether the report says more than the rows do. A move has no repository.
func (c *ReportCopier) IsNews(copier *structs.Copier, r *structs.Repository) bool {
	unnoted := r != nil && c.RepositoryID != "" && (r.ID != c.RepositoryID || r.OnOneNode() && r.Node != c.Node)
	return c.Phase > copier.Phase || c.Run != copier.Run || unnoted || c.endsRound(copier)
}

func (c *ReportCopier) endsRound(copier *structs.Copier) bool {
	return c.Round != nil && c.Round.Number > 0 && c.Round.Number == copier.OpenRound()
}

func (c *ReportCopier) apply(tx *txn) error {
	copier := tx.CopierOf(c.Alloc)
	if copier == nil || copier.Node != c.Node {
		return errs.Errorf(errs.NotFound, "node %s has no copier %.140q", c.Node.Short(), c.Alloc)
	}
	if copier.Ended() {
		return nil
	}
	k, r := copier.Order.Key, tx.Repository(copier.Order.RepositoryKey())
	if copier.Run != "" && copier.Run != c.Run {
		// A second process would find the volumes half full, or read a writer that is no longer paused.
		tx.failCopier(k, errs.Failed(errs.ReasonCopierLost, "the copier was cut short, as when node %s restarts", c.Node.Short()))
		return nil
	}
	if r != nil && c.RepositoryID != "" && copier.Phase > structs.CopierWaiting {
		if err := (&NoteRepository{Repository: r.Key(), URL: r.URL, ID: c.RepositoryID, Node: c.Node}).apply(tx); err != nil {
			tx.failCopier(k, err)
			return nil
		}
	}
	next := *copier
	if c.endsRound(copier) {
		next.Rounds = slices.Clone(copier.Rounds)
		round := &next.Rounds[c.Round.Number-1]
		round.Done, round.Took, round.Bytes = true, c.Round.Took, c.Round.Bytes
		next.RoundEnded = tx.now
	}
	switch next.Phase = c.Phase; {
	case c.Phase == structs.CopierFailed && copier.Order.Kind == structs.CopyForget && r.ID == "":
		next.Phase, next.EndedAt = structs.CopierDone, tx.now // nothing is written to a repository before its ID is known
	case c.Phase == structs.CopierFailed:
		next.Failure, next.EndedAt = cmp.Or(c.Failure, errs.AsError(errs.Errorf(errs.Final, "the copier failed"))), tx.now
	case c.Phase == structs.CopierRunning && copier.Phase == structs.CopierWaiting && c.Run != "":
		if err := tx.checkHelpersFilled(copier); err != nil {
			tx.failCopier(k, err)
			return nil
		}
		if why := tx.turnWaitsFor(copier, tx.now); why != "" {
			return errs.Errorf(errs.Busy, "%s", why)
		}
		if next.Run = c.Run; r != nil {
			repositories.put(tx, r.WithUser(copier.Alloc, copier.Order.Kind, tx.now))
		}
	case c.Phase == copier.Phase && c.endsRound(copier):
	case c.Phase <= copier.Phase:
		return nil
	case c.Phase != copier.Order.PhaseAfter(copier.Phase) || c.Phase.IsOwners() || copier.Run == "" || copier.Order.Kind.Moves():
		return errs.Errorf(errs.Invalid, "copier %q cannot go from phase %d to %d", k.Name, copier.Phase, c.Phase)
	case c.Phase == structs.CopierDone:
		next.Result, next.EndedAt = c.Result, tx.now
	}
	// One that has ended exits by itself, and its job goes with that.
	tx.putCopier(&next)
	return nil
}

// checkHelpersFilled keeps an empty disk from being saved as a snapshot's data.
func (s *Snapshot) checkHelpersFilled(c *structs.Copier) error {
	for i, wanted := range c.Order.Volumes {
		if v := s.Volume(c.Mounted(i)); v != nil && v.Owner == c.Alloc && v.SourceIgnored {
			return errs.Failed(errs.ReasonUnreadable, "plugin %q did not confirm that it filled a disk from the snapshot of volume %q", v.Plugin, wanted.Name)
		}
	}
	return nil
}

// turnWaitsFor says who has to finish before the copier may begin, or returns "". Since no two that restic's
// locks would keep apart ever work together, a lock of one copier that stands in another's way is a dead one's.
func (s *Snapshot) turnWaitsFor(c *structs.Copier, now time.Time) string {
	if c.Order.Kind.Moves() {
		return ""
	}
	if user := s.Repository(c.Order.RepositoryKey()).Blocker(c.Order.Kind, now); user != nil {
		return fmt.Sprintf("repository %q is in use by allocation %s (%s)", c.Order.Repository, user.Alloc.Short(), user.Kind)
	}
	if c.Order.Kind != structs.CopyBackup {
		return ""
	}
	running := 0
	for alloc := range s.NodeAllocs(c.Node) {
		if !structs.IsCopierJob(alloc.JobID) {
			continue
		}
		if other := s.CopierOf(alloc.ID); other != nil && other.Order.Kind == structs.CopyBackup && other.Run != "" && !other.Ended() {
			running++
		}
	}
	if running >= maxBackupsOnNode {
		return fmt.Sprintf("node %s is taking %d backups already", c.Node.Short(), running)
	}
	return ""
}

const (
	// copierPatience is how long a copier waits for a node and its mounts, or for a provider that fails.
	copierPatience = 10 * time.Minute
	// creationPatience is for a provider that may still be filling a volume.
	creationPatience = 12 * time.Hour
)

// CopierWaitsFor says why a copier has not begun.
func (s *Snapshot) CopierWaitsFor(c *structs.Copier) string {
	why, _ := s.CopierPatience(c)
	return why
}

// CopierPatience says why a copier has not begun, and when it is given up. That is never, the zero time, if it only waits for its turn.
func (s *Snapshot) CopierPatience(c *structs.Copier) (why string, until time.Time) {
	if c.Phase != structs.CopierWaiting {
		return "", time.Time{}
	}
	since := c.CreatedAt
	for i := range c.Order.Volumes {
		v := s.Volume(c.Mounted(i))
		switch {
		case v == nil || v.Deletion != nil && c.Node == "":
			return fmt.Sprintf("volume %q has been deleted", c.Mounted(i).ID), c.CreatedAt
		case v.Creation != nil:
			if waits, limit := creationWait(v, c.CreatedAt); why == "" || limit.Before(until) {
				why, until = waits, limit
			}
		case v.ModifiedAt.After(since):
			since = v.ModifiedAt
		}
	}
	switch alloc := s.Alloc(c.Alloc); {
	case why != "":
		return why, until
	case alloc == nil:
		return s.unplacedBecause(c.JobKey()), since.Add(copierPatience)
	case alloc.Status == workload.AllocPending:
		return fmt.Sprintf("allocation %s is yet to start: %s", alloc.ID.Short(), lastEvent(alloc)), alloc.CreatedAt.Add(copierPatience)
	}
	return cmp.Or(s.turnWaitsFor(c, since), "it is starting"), time.Time{}
}

func creationWait(v *structs.Volume, since time.Time) (why string, until time.Time) {
	failure := v.Creation.Progress.Failure
	if failure == nil {
		return fmt.Sprintf("volume %q is being made", v.Spec.ID), since.Add(creationPatience)
	}
	why = fmt.Sprintf("volume %q cannot be made: %s", v.Spec.ID, failure.Err.Message)
	switch failure.Err.Class {
	case errs.Infeasible:
		return why, since
	case errs.Uncertain, errs.Busy:
		return why, since.Add(creationPatience)
	}
	return why, failure.Since.Add(copierPatience)
}

func lastEvent(alloc *workload.Allocation) string {
	if events := alloc.Tasks[workload.DriverCopier].Events; len(events) > 0 {
		return events[len(events)-1].Message
	}
	return "its node has not answered"
}

func (s *Snapshot) unplacedBecause(job structs.JobKey) string {
	var reasons []string
	for eval := range s.OpenEvals(job) {
		for _, unplaced := range eval.Unplaced {
			reasons = slices.AppendSeq(slices.AppendSeq(reasons, maps.Keys(unplaced.Filtered)), maps.Keys(unplaced.Exhausted))
		}
	}
	if len(reasons) == 0 {
		return "it has no node yet"
	}
	slices.Sort(reasons)
	return "no node can take it: " + strings.Join(reasons[:min(len(reasons), maxNamed)], "; or ")
}
