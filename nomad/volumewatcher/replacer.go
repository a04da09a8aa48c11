package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// replacer commits the steps of replacements, and the end of the time for which old disks are kept.
// It calls no plugin: the volumes' own workers make, attach and delete the disks.
type replacer struct {
	*Watcher
	term    *term
	changed chan struct{}
	// idle is true while no replacement is under way. Watcher.mu guards it.
	idle bool
}

// notifyReplacer is called with w.mu held.
func (w *Watcher) notifyReplacer(c *state.Changes) {
	kept := func(change state.Change[structs.Volume]) bool { return !change.Row().Swapped().KeepUntil.IsZero() }
	if r := w.term.replacer; r != nil && !r.idle || len(c.Replacements) > 0 || slices.ContainsFunc(c.Volumes, kept) {
		w.wakeReplacer()
	}
}

func (w *Watcher) wakeReplacer() {
	if w.term.replacer == nil {
		w.term.replacer = &replacer{Watcher: w, term: w.term, changed: make(chan struct{}, 1)}
		w.spawn(&w.term.running, w.term.replacer.run)
	}
	w.term.replacer.idle = false
	select {
	case w.term.replacer.changed <- struct{}{}:
	default:
	}
}

func (r *replacer) run() {
	ctx := r.term.ctx
	var refused *structs.Failure
	for ctx.Err() == nil {
		select {
		case <-r.changed:
		default:
		}
		snap := r.cluster.Snapshot()
		due, wake := dueReplacements(snap, r.cluster.Now())
		if len(due) == 0 {
			if r.rest(len(snap.OpenReplacements()) == 0, wake.IsZero()) {
				return
			}
			r.sleep(ctx, wake, r.changed)
			continue
		}
		var failed error
		for _, command := range due {
			if _, err := r.cluster.Commit(ctx, command); err != nil {
				failed = err
			}
		}
		if failed == nil || ctx.Err() != nil {
			refused = nil
			continue
		}
		refused = structs.Failed(refused, failed, r.cluster.Now(), r.jitter())
		if refused.Attempts > 1 || refused.Err.Class != errs.Stale {
			r.logger.Warn("could not commit a step of a replacement", "error", failed)
			r.sleep(ctx, refused.NextTry, nil)
		}
	}
}

// rest reports whether the replacer has ended, which it does with nothing to wait for, unless an entry has come since it looked.
func (r *replacer) rest(noneOpen, noneKept bool) (ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.idle = noneOpen && len(r.changed) == 0; r.idle && noneKept {
		r.term.replacer = nil
	}
	return r.term.replacer == nil
}

// dueReplacements returns the entries that are due, and when time alone makes another so, or zero.
func dueReplacements(snap *state.Snapshot, now time.Time) (due []state.Command, wake time.Time) {
	if v := snap.NextToExpire(); v != nil {
		if wake = v.Swap.KeepUntil; !now.Before(wake) {
			due = append(due, &state.ExpireVolume{Volume: v.Key()})
		}
	}
	for _, r := range snap.OpenReplacements() {
		switch step := snap.NextStep(r, now); {
		case step.To != "":
			due = append(due, advance(snap, r, step.To, now))
		case !step.Until.IsZero() && (wake.IsZero() || step.Until.Before(wake)):
			wake = step.Until
		}
	}
	return due, wake
}

// advance lets a move stop its users only if they have somewhere to start again, which the state cannot judge.
func advance(snap *state.Snapshot, r *structs.Replacement, to structs.ReplacementPhase, now time.Time) state.Command {
	if r.Move == nil {
		return &state.AdvanceReplacement{Key: r.Key, From: r.Phase}
	}
	if to == structs.ReplaceStopping {
		if why := scheduler.MoveObstacle(snap, r, now); why != "" {
			return &state.CancelReplacement{Key: r.Key, Error: why}
		}
	}
	return &state.AdvanceReplacement{Key: r.Key, From: r.Phase, To: to}
}

// replaceDisk is the step of a volume that has a part in a replacement. The replacer takes it, and not the volume's worker.
func (v *view) replaceDisk() step {
	s := step{kind: structs.StepReplaceDisk, progress: structs.Progress{Since: v.volume.CreatedAt}}
	r := v.snap.ReplacementOf(v.volume)
	if r == nil {
		return s.held(holdVacant)
	}
	s.progress.Since = r.Since
	return s.held(holdReplacement)
}

func (v *view) replacementWait(volume *structs.Volume) string {
	r := v.snap.ReplacementOf(volume)
	text := fmt.Sprintf("%s of backup %s, which is %s", r.Describe(), r.Backup, r.Phase)
	if r.Move != nil {
		text = fmt.Sprintf("%s to node %s, which is %s", r.Describe(), r.Move.Node.Short(), r.Phase)
	}
	if step := v.snap.NextStep(r, v.now); step.WaitsFor != "" {
		text += " and waits for " + step.WaitsFor
	}
	return text
}

func (v *view) replacementRemedies() []structs.Remedy {
	if r := v.snap.ReplacementOf(v.volume); r != nil && r.Move != nil {
		return v.moveRemedies(r)
	} else if r != nil {
		return []structs.Remedy{{Advice: "To give it up, and keep the disks as they are:", Command: v.inNamespace("backup restore -cancel", r.Key.ID)}}
	}
	return []structs.Remedy{
		structs.RemedyToFillIn("Restore it again", v.inNamespace("backup restore", "ID")),
		{Advice: "Or free its ID, so that a job that provisions it starts on an empty disk.", Command: v.command("volume confirm")},
	}
}

func (v *view) moveRemedies(r *structs.Replacement) (remedies []structs.Remedy) {
	move := func(flags string) string { return v.inNamespace("volume move "+flags, r.Parts[0].Target) }
	if v.snap.NextStep(r, v.now).Outrun {
		enough := (2 * v.snap.Copier(r.CopierKey()).ExpectedDowntime()).Truncate(time.Second) + time.Second
		remedies = append(remedies, structs.Remedy{Advice: "Allow a longer downtime.", Command: move("-max-downtime " + enough.String())})
		if r.Move.Limits.Bandwidth > 0 {
			remedies = append(remedies, structs.Remedy{Advice: "Or lift the bandwidth limit.", Command: move("-bandwidth 0")})
		}
		remedies = append(remedies, structs.Remedy{Advice: "Or try again when less is being written.", Command: move("-max-downtime " + r.Move.Limits.MaxDowntime.String())})
	}
	return append(remedies, structs.Remedy{Advice: "To give it up, and keep the disks as they are:", Command: move("-cancel")})
}

// retention says what becomes of a disk that a swap has set aside, or returns "".
func (v *view) retention() string {
	switch swap := v.volume.Swapped(); {
	case swap.From == "":
		return ""
	case swap.KeepUntil.IsZero():
		return fmt.Sprintf(" It was the disk of volume %q, and is kept until someone deletes it.", swap.From)
	default:
		return fmt.Sprintf(" It was the disk of volume %q, and is deleted at %s, unless `%s` keeps it.",
			swap.From, swap.KeepUntil.UTC().Format(time.DateTime+" MST"), v.command("volume delete -when-unused -undo"))
	}
}
