package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// keptReplacements is how many that have ended a namespace remembers.
const keptReplacements = 64

var replacements = &table[structs.Replacement]{
	id: replacementTable, name: "replacements", since: 2,
	key: func(r *structs.Replacement) key { return keyOf(r.Key.Namespace, r.Key.ID) },
	indexes: map[string]index[structs.Replacement]{
		"open": when(
			func(r *structs.Replacement) bool { return !r.Ended() },
			func(r *structs.Replacement) key { return keyOf(r.Key.Namespace, r.Backup) }),
		"ended": when(
			(*structs.Replacement).Ended,
			func(r *structs.Replacement) key { return keyOf(r.Key.Namespace).ordered(^r.ModifyIndex) }),
	},
	stamp: func(r, old *structs.Replacement, c *Changes) {
		if r.ModifyIndex = c.Index; old == nil {
			r.CreateIndex, r.CreatedAt = c.Index, c.At
		}
	},
	log: func(c *Changes) *[]Change[structs.Replacement] { return &c.Replacements },
}

// Replacement returns one restore, verification or move.
func (s *Snapshot) Replacement(k structs.ReplacementKey) *structs.Replacement {
	return replacements.get(s, keyOf(k.Namespace, k.ID))
}

// Replacements lists the moves, or else the others, that are under way and the last that ended, by namespace and ID.
func (s *Snapshot) Replacements(p Page, moves bool) iter.Seq[*structs.Replacement] {
	return filter(replacements.byName(s, primary, key{}, p), func(r *structs.Replacement) bool { return (r.Move != nil) == moves })
}

// OpenReplacements returns those that are under way.
func (s *Snapshot) OpenReplacements() []*structs.Replacement {
	return slices.Collect(replacements.list(s, "open", key{}))
}

// EndedReplacements lists those that a namespace remembers, the latest first.
func (s *Snapshot) EndedReplacements(namespace string) iter.Seq[*structs.Replacement] {
	return replacements.list(s, "ended", keyOf(namespace))
}

// ReplacementOf returns the one under way that the volume, which may be nil, has a part in, or nil.
func (s *Snapshot) ReplacementOf(v *structs.Volume) *structs.Replacement {
	if id := v.Swapped().Replacement; id != "" {
		return s.Replacement(structs.ReplacementKey{Namespace: v.Spec.Namespace, ID: id})
	}
	return nil
}

// BackupInUse reports whether a restore or a verification is reading the backup.
func (s *Snapshot) BackupInUse(namespace, backup string) bool {
	return replacements.first(s, "open", keyOf(namespace, backup)) != nil
}

// partOf returns the volume with the ID if it is still the replacement's, and else nil.
func (s *Snapshot) partOf(r *structs.Replacement, id string) *structs.Volume {
	if v := s.Volume(r.Volume(id)); v.Swapped().Replacement == r.Key.ID {
		return v
	}
	return nil
}

// AdvanceReplacement takes the step that NextStep gives. It is refused if the replacement has left the phase, or has to wait.
type AdvanceReplacement struct {
	Key  structs.ReplacementKey
	From structs.ReplacementPhase
	// To, if set, is the only phase that it may enter.
	To structs.ReplacementPhase
}

func (c *AdvanceReplacement) apply(tx *txn) error {
	r := tx.Replacement(c.Key)
	if r == nil || r.Phase != c.From || r.Ended() {
		return errs.Errorf(errs.Stale, "replacement %s is no longer %s", c.Key.ID, c.From)
	}
	step := tx.NextStep(r, tx.now)
	if step.To == "" {
		return errs.Errorf(errs.Stale, "%s waits for %s", r.Describe(), step.WaitsFor)
	}
	if c.To != "" && c.To != step.To {
		return errs.Errorf(errs.Stale, "%s has another step to take", r.Describe())
	}
	next, err := tx.takeStep(r, step)
	if err != nil {
		next = r.In(structs.ReplaceFailed, tx.now)
		next.Error = errs.Shorten(err.Error(), errs.MaxMessage)
	}
	tx.putReplacement(next)
	return nil
}

// takeStep returns the replacement's next row, or why it has failed.
func (tx *txn) takeStep(r *structs.Replacement, step ReplacementStep) (next *structs.Replacement, err error) {
	if step.To == r.Phase {
		return tx.steerCopiers(r, step)
	}
	switch next = r.In(step.To, tx.now); step.To {
	case structs.ReplaceFilling:
		err = tx.startFilling(r)
	case structs.ReplaceStopping:
		if tx.closeTargets(r) && r.Move != nil {
			next = next.WithMove(func(m *structs.Move) { m.StoppedAt = tx.now })
		}
	case structs.ReplaceFinishing:
		tx.orderRound(r, true)
	case structs.ReplaceSwapping:
		tx.releaseCopiers(r)
	case structs.ReplaceFailed, structs.ReplaceCancelled:
		next.Error = errs.Shorten(step.Error, errs.MaxMessage)
	case structs.ReplaceDone:
		if r.Kind != structs.ReplaceVerify {
			next.Parts = tx.swap(r)
		}
	}
	return next, err
}

// CancelReplacement gives up on one that has not swapped yet. With an Error it has failed.
type CancelReplacement struct {
	Key   structs.ReplacementKey
	Error string
}

func (c *CancelReplacement) apply(tx *txn) error {
	switch r := tx.Replacement(c.Key); {
	case r == nil:
		return errs.Errorf(errs.NotFound, "no restore or move has the ID %.140q", c.Key.ID)
	case r.Phase == structs.ReplaceDone:
		return errs.Errorf(errs.Conflict, "%s is done, and can no longer be cancelled", r.Describe())
	case !r.Ended() && c.Error != "":
		failed := r.In(structs.ReplaceFailed, tx.now)
		failed.Error = errs.Shorten(c.Error, errs.MaxMessage)
		tx.putReplacement(failed)
	case !r.Ended():
		tx.putReplacement(r.In(structs.ReplaceCancelled, tx.now))
	}
	return nil
}

// putReplacement is the one way to change a replacement, so that no ending can skip its clean-up.
func (tx *txn) putReplacement(r *structs.Replacement) {
	if replacements.put(tx, r); !r.Ended() {
		return
	}
	tx.removeCopier(r.CopierKey())
	tx.removeCopier(r.SenderKey())
	for _, part := range r.Parts {
		if fresh := tx.partOf(r, part.Fresh); fresh != nil {
			tx.putVolume(fresh.WithSwap(func(s *structs.Swap) { s.Replacement = "" }))
			tx.markDeleted(fresh.Key(), true, nil)
		}
		if target := tx.partOf(r, part.Target); target != nil {
			tx.releaseTarget(r, target)
		}
	}
	if b := tx.backupIn(r.Key.Namespace, r.Repository, r.Backup); b != nil && r.Kind == structs.ReplaceVerify && r.Phase != structs.ReplaceCancelled {
		tx.noteVerification(b.Key, r.Error)
	}
	tx.endRevert(r)
	tx.forgetReplacements(r.Key.Namespace, keptReplacements)
}

// releaseTarget leaves the volume as it was before a replacement that has not swapped.
func (tx *txn) releaseTarget(r *structs.Replacement, v *structs.Volume) {
	switch {
	case !v.Vacant():
		v = v.Reopened()
		tx.putVolume(v)
		tx.reopen(v)
	case tx.requestFor(v.Key()) != nil:
		tx.putVolume(v.WithSwap(func(s *structs.Swap) { *s = structs.Swap{Role: structs.RoleVacant} }))
	default:
		tx.removeVolume(v)
	}
	detail := r.Describe() + " " + string(r.Phase)
	if r.Error != "" {
		detail += ": " + r.Error
	}
	tx.record(v.Key(), structs.VolumeEvent{Kind: structs.EventFailed, Step: structs.StepReplaceDisk, Detail: detail})
}

// IsWanted reports whether the volume has a claim, or a job that is not stopped asks for it.
func (s *Snapshot) IsWanted(v *structs.Volume) bool {
	return s.History(v.Key()).Claimed() || s.requestFor(v.SourceKey()) != nil
}

// requestFor returns the block in which a job that is not stopped asks for the volume, or nil.
func (s *Snapshot) requestFor(k structs.VolumeKey) *workload.VolumeRequest {
	source := k.ID
	if i := strings.LastIndexByte(source, '['); i >= 0 {
		source = source[:i]
	}
	for _, name := range []string{k.ID, source} {
		for job := range jobs.list(s, "source", keyOf(k.Namespace, name)) {
			if request := requestFor(job, k.ID); request != nil {
				return request
			}
		}
	}
	return nil
}

// sourceKeys lists a job that is not stopped under the source of each of its CSI volumes.
func sourceKeys(job *workload.Job) (keys []key) {
	var sources queue[string]
	for _, group := range job.Groups {
		for _, r := range group.Volumes {
			if r.Type == workload.VolumeCSI && !job.Stop && !job.IsCopier() {
				sources.add(r.Source)
			}
		}
	}
	for _, source := range sources.items {
		keys = append(keys, keyOf(job.Namespace, source))
	}
	return keys
}

// requestFor returns the block in which the job, which may be nil, asks for the volume or would with a higher count, or nil.
func requestFor(job *workload.Job, id string) *workload.VolumeRequest {
	if job == nil {
		return nil
	}
	for _, group := range job.Groups {
		if group == nil {
			continue // a manifest may say anything
		}
		for _, r := range group.Volumes {
			if r != nil && r.Type == workload.VolumeCSI && (r.Source == id || r.PerAlloc && strings.HasPrefix(id, r.Source+"[")) {
				return r
			}
		}
	}
	return nil
}

// forgetReplacements removes all but the namespace's latest that have ended.
func (tx *txn) forgetReplacements(namespace string, keep int) {
	ended := slices.Collect(tx.EndedReplacements(namespace))
	for _, r := range ended[min(keep, len(ended)):] {
		replacements.remove(tx, r)
	}
}

// abandonReplacements ends those of a restored backup. Their new disks may have been swapped in since,
// so none is filled again, and each is left to an operator like any volume whose deletion the backup holds.
func (tx *txn) abandonReplacements() {
	for _, r := range tx.OpenReplacements() {
		for _, part := range r.Parts {
			fresh, target := tx.partOf(r, part.Fresh), tx.partOf(r, part.Target)
			if fresh != nil {
				if fresh = fresh.Restored(tx.now); part.Target != "" {
					fresh = fresh.WithSwap(func(s *structs.Swap) { s.Role = "" })
				}
				tx.putVolume(fresh)
			}
			if target.Vacant() {
				// A job that has its data there by now may be submitted again.
				tx.putVolume(target.WithSwap(func(s *structs.Swap) { *s = structs.Swap{Role: structs.RoleVacant} }))
			}
		}
		failed := r.In(structs.ReplaceCancelled, tx.now)
		failed.Error = "the cluster's state was restored"
		tx.putReplacement(failed)
	}
}
