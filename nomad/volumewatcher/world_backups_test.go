package volumewatcher

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	backupSpoiled    milestone = "a backup that a new writer spoiled"
	backupGaveWay    milestone = "a backup that gave an idle volume up to a job"
	backupOfWriters  milestone = "a good backup of a volume with several writers"
	backupFellBack   milestone = "a backup that fell back on single snapshots"
	backupPauseBroke milestone = "a backup whose pause did not outlast its cut"
	backupExpired    milestone = "a backup that retention removed"
	backupHeld       milestone = "a backup under way in a restored backup of the state"
)

func methodMilestone(m structs.BackupMethod) milestone { return milestone("a good backup by " + m) }

var backupMilestones = []milestone{
	backupSpoiled, backupGaveWay, backupOfWriters, backupFellBack, backupPauseBroke, backupExpired, backupHeld,
	methodMilestone(structs.ByGroupSnapshot), methodMilestone(structs.BySnapshots), methodMilestone(structs.ByTwoPasses), methodMilestone(structs.ByOnePass),
}

// backingUp is what the world knows of the backups of volumes.
type backingUp struct {
	// takesBackups is true in a world whose leaders see to them.
	takesBackups               bool
	updates                    bool
	refusesGroups, beforeFails bool
	written                    writeCounts
	// cuts holds the instant of each snapshot, by its name. taken holds the last row of each backup, by its ID.
	cuts  map[string]instant
	taken map[string]*structs.Backup
	// dropped holds the IDs of those that a user has deleted, or a retention, since the state was last restored.
	dropped map[string]bool
	ids     int
}

func takesBackups(w *world) {
	w.backingUp = backingUp{takesBackups: true, written: writeCounts{}, cuts: map[string]instant{}, taken: map[string]*structs.Backup{}, dropped: map[string]bool{}}
	w.hasRestic, w.published = true, map[string]bool{}
}

func (w *world) newBackupID() string {
	w.ids++
	return fmt.Sprintf("%08d", w.ids)
}

// leadBackups stands in for the loops of package backups, which take their decisions from the same functions.
func (l *leader) leadBackups(ctx context.Context) {
	w, working := l.w, map[structs.BackupKey]bool{}
	w.spawn(func() {
		for ctx.Err() == nil {
			snap := l.Snapshot()
			for b := range snap.UnfinishedBackups() {
				if !working[b.Key] {
					working[b.Key] = true
					w.spawn(func() { l.takeBackup(ctx, b.Key); delete(working, b.Key) })
				}
			}
			l.awaitEntry(ctx, snap, time.Time{}, nil)
		}
	})
	w.spawn(func() {
		for ctx.Err() == nil {
			snap := l.Snapshot()
			due, wake := backups.Due(snap, w.now, w.newBackupID)
			for _, command := range append(due, stuckCopiers(snap, w.now)...) {
				_, _ = l.Commit(ctx, command) // the next look sees what came of it
			}
			if soon := w.now.Add(5 * time.Second); wake.IsZero() || wake.After(soon) {
				wake = soon
			}
			l.awaitEntry(ctx, snap, wake, nil)
		}
	})
}

func (l *leader) awaitEntry(ctx context.Context, since *state.Snapshot, until time.Time, done func() bool) {
	w, entries := l.w, len(l.w.log)
	if l.Snapshot().Index() != since.Index() {
		return
	}
	if !until.IsZero() {
		w.after(until.Sub(w.now), func() {})
	}
	w.block(func() bool {
		return len(w.log) != entries || !until.IsZero() && !w.now.Before(until) || done != nil && done() || ctx.Err() != nil
	})
}

func (l *leader) backupStep(key structs.BackupKey) (snap *state.Snapshot, b *structs.Backup, step state.BackupStep) {
	snap = l.Snapshot()
	if b = snap.Backup(key); b != nil {
		step = snap.NextBackupStep(b, l.w.now)
	}
	return snap, b, step
}

func (l *leader) takeBackup(ctx context.Context, key structs.BackupKey) {
	for ctx.Err() == nil {
		snap, b, step := l.backupStep(key)
		switch calls := backups.Calls(snap, b, step); {
		case b == nil || !b.Unfinished():
			return
		case len(calls) > 0:
			if answers := l.callWriters(ctx, b, step, calls); answers != nil {
				l.w.raceBackup(ctx, l, b)
				_, _ = l.Commit(ctx, backups.Outcome(b, step, answers))
			}
		case step.Due():
			l.w.raceBackup(ctx, l, b)
			_, _ = l.Commit(ctx, &state.AdvanceBackup{Backup: key})
		case step.WaitsFor == "":
			l.w.fail("backup %s is %s, and does not say what it waits for", key.ID, b.Phase)
		default:
			l.awaitEntry(ctx, snap, step.Until, nil)
		}
	}
}

// callWriters returns nil if the step has changed before all have answered.
func (l *leader) callWriters(ctx context.Context, b *structs.Backup, step state.BackupStep, calls []backups.Call) (answers []backups.Answer) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := false
	for _, call := range calls {
		l.w.spawn(func() {
			for ctx.Err() == nil {
				if answer, settled := call.Make(ctx, l); settled {
					answers, failed = append(answers, answer), failed || answer.Failure != "" && call.Pause != nil
					return
				}
				l.sleep(ctx, l.w.now.Add(300*time.Millisecond), nil)
			}
		})
	}
	for done := func() bool { return failed || len(answers) == len(calls) }; !done(); {
		snap, now, next := l.backupStep(b.Key)
		if ctx.Err() != nil || now != b || !slices.Equal(next.Pause, step.Pause) || !slices.Equal(next.Resume, step.Resume) {
			return nil
		}
		l.awaitEntry(ctx, snap, step.Until, done)
	}
	return slices.Clone(answers)
}

// raceBackup stalls a leader between a decision and its entry, often while a writer comes and perhaps goes again.
func (w *world) raceBackup(ctx context.Context, l *leader, b *structs.Backup) {
	if !w.random || b.Ended() || !w.chance(w.faultRate/2) {
		return
	}
	if w.chance(0.5) {
		mode := pick(w, structs.SingleNodeWriter, structs.MultiNodeMultiWriter)
		_ = w.commit(w.runOrder(service("j2", "", uses(pick(w, b.Parts...).Source, mode))))
		w.after(w.within(2*time.Second), func() { _ = w.commit(w.stopOrder("j2", false)) })
	}
	l.sleep(ctx, w.now.Add(w.within(3*time.Second)), nil)
}

func backupPolicy(schedule, repository string) *workload.BackupPolicy {
	return &workload.BackupPolicy{Schedule: schedule, Repository: repository, MaxPause: 2 * time.Second, Keep: &calendar.Keep{Last: 2}}
}

// randomBackupBlock also gives many groups two volumes, or several writers of one.
func (w *world) randomBackupBlock(group *workload.Group) {
	if !w.takesBackups || w.store.Snapshot().Format() < state.Format {
		return
	}
	switch w.rng.IntN(4) {
	case 0:
		group.Count, group.Volumes = 1, []*workload.VolumeRequest{uses("v1", structs.SingleNodeWriter), uses("v2", structs.SingleNodeWriter)}
	case 1:
		group.Count, group.Volumes = 2, []*workload.VolumeRequest{uses("v1", structs.MultiNodeMultiWriter), uses("v2", structs.MultiNodeMultiWriter)}
	}
	group.Backup = backupPolicy(pick(w, "", "*/20 * * * * * *", "*/10 * * * * * *"), pick(w, "", "", vault, vault, vault))
	if group.Backup.Keep.Last = pick(w, 1, 1, 2); w.chance(0.3) {
		group.Backup.Before = []workload.TaskCommand{{Command: "checkpoint"}}
	}
}

// randomBackup starts or deletes one, and often has something go wrong in its course.
func (w *world) randomBackup() {
	if w.upgrade(); w.store.Snapshot().Format() < state.Format {
		return
	}
	_, _ = w.commit(repositoryOrder(vault)), w.commit(createOrder("v2"))
	snap := w.store.Snapshot()
	if all := slices.Collect(snap.Backups(state.Page{})); len(all) > 0 && w.chance(0.2) {
		if b := pick(w, all...); len(b.Snapshots) > 0 && snap.VolumeSnapshot(b.Snapshots[0].Key) != nil && w.chance(0.4) {
			_ = w.commit(deleteOrder(b.Snapshots[0].Key.Name))
		} else {
			_ = w.commit(&state.DeleteBackup{Backup: b.Key})
		}
		return
	}
	request := pick(w, backups.Request{Job: "j1"}, backups.Request{Volumes: []string{"v1", "v2"}}, backups.Request{Volumes: []string{"v2"}})
	request.Namespace, request.Repository, request.MaxPause = structs.DefaultNamespace, pick(w, "", vault, vault), pick(w, 0, 0, 100*time.Millisecond)
	orders, err := backups.Orders(snap, request, w.newBackupID)
	if err != nil || w.commit(&state.StartBackups{Orders: orders}) != nil {
		return
	}
	w.pass(w.within(pick(w, 50*time.Millisecond, 500*time.Millisecond, 2*time.Second)))
	switch w.rng.IntN(10) {
	case 0, 1:
		w.randomFault()
	case 2:
		w.backups = append(w.backups, w.persist(w.store))
	case 3:
		_ = w.commit(&state.DeleteBackup{Backup: orders[0].Key})
	case 4:
		_ = w.commit(w.runOrder(w.randomJob(pick(w, "j1", "j2"))))
	}
}

func (w *world) noteCut(name string) {
	if w.takesBackups {
		w.cuts[name] = instant{w.countWrites(), w.countWrites()}
	}
}

// checkOneInstant runs as a backup is published or called good. passed is the last pass over the volumes themselves, if it made one.
func (w *world) checkOneInstant(id string, passed instant) {
	b := w.taken[id]
	var counts []writeCounts
	for _, part := range b.Parts {
		cut, found := w.cuts[part.Snapshot.Name]
		if part.Snapshot.Name == "" {
			cut, found = passed, passed.from != nil
		}
		if !found {
			w.fail("backup %s has no data of %s", id, part.Volume)
		}
		counts = append(counts, cut.from, cut.to)
	}
	for _, part := range b.Parts {
		differs := func(c writeCounts) bool { return c[part.ExternalID] != counts[0][part.ExternalID] }
		// The provider cuts a group in one go.
		if b.Method != structs.ByGroupSnapshot && slices.ContainsFunc(counts, differs) {
			w.fail("backup %s is not of one instant: %s was written to in between", id, part.Volume)
		}
	}
}

// checkUnwanted runs as a backup's data is removed.
func (w *world) checkUnwanted(id string) {
	b, restored := w.store.Snapshot().Backup(structs.BackupKey{Namespace: structs.DefaultNamespace, ID: id}), w.store.Snapshot().Epoch() > 0
	if b != nil && b.Phase == structs.BackupGood && !restored {
		w.fail("the data of backup %s was removed, and it is good", id)
	}
}

// checkBackups judges one entry's part in backups.
func (w *world) checkBackups(cmd state.Command, c *state.Changes) {
	if !w.takesBackups {
		return
	}
	snap := w.store.Snapshot()
	_, asked := cmd.(*state.DeleteBackup)
	for _, change := range c.Backups {
		before, b := change.Before, change.Row()
		w.taken[b.Key.ID], w.dropped[b.Key.ID] = b, w.dropped[b.Key.ID] || asked
		switch wasGood := before != nil && before.Phase == structs.BackupGood; {
		case before == nil && b.Scheduled:
			w.checkNoOverlap(snap, b)
		case before == nil:
		case wasGood && (change.After == nil || b.Phase != structs.BackupGood) && !asked && len(c.Repositories) == 0:
			w.checkExpired(snap, before)
		case b.Phase == structs.BackupGood && !wasGood:
			w.checkGood(b)
		case b.Try > before.Try:
			w.reach(backupFellBack)
		case b.Phase == structs.BackupFailed && before.Phase == structs.BackupResuming && len(b.Pauses) == 0:
			w.reach(backupPauseBroke)
		case b.Spoiled != before.Spoiled && b.Method == structs.ByOnePass:
			w.reach(backupGaveWay)
		case b.Spoiled != before.Spoiled:
			w.reach(backupSpoiled)
		}
		if before != nil && len(before.Pauses) > 1 && b.Phase == structs.BackupSettling {
			w.reach(backupOfWriters)
		}
		if before != nil && before.Held && !w.dropped[b.Key.ID] && (b.Forgetter != "" || slices.ContainsFunc(c.Snapshots, isDoomed)) {
			w.fail("something of backup %s is deleted on the word of a restored state", b.Key.ID)
		}
	}
}

func isDoomed(c state.Change[structs.Snapshot]) bool {
	return c.After != nil && c.After.Step() != "" && !c.After.Held
}

func (w *world) checkNoOverlap(snap *state.Snapshot, started *structs.Backup) {
	for b := range snap.UnfinishedBackups() {
		if b.Key != started.Key && b.Scheduled && !b.Ended() && b.Slot() == started.Slot() {
			w.fail("backup %s of %s was started while %s was under way", started.Key.ID, b.Slot(), b.Key.ID)
		}
	}
}

func (w *world) checkGood(b *structs.Backup) {
	w.reach(methodMilestone(b.Method))
	if b.Repository == "" {
		w.checkOneInstant(b.Key.ID, instant{})
	} else if !w.published[b.Key.ID] {
		w.fail("backup %s is good, and the repository lacks it", b.Key.ID)
	}
}

func (w *world) checkExpired(snap *state.Snapshot, b *structs.Backup) {
	if b.Update != nil {
		w.checkSuperseded(snap, b)
		return
	}
	w.reach(backupExpired)
	newer := 0
	for other := range snap.GoodBackups(b.Slot(), b.Repository) {
		if other.Scheduled && other.Manifest.At.After(b.Manifest.At) {
			newer++
		}
	}
	if !b.Scheduled || b.Held || newer < snap.Job(jobKey(b.Manifest.JobID)).Groups[0].Backup.Keep.Last {
		w.fail("retention removed backup %s, which has %d newer ones: %+v", b.Key.ID, newer, b)
	}
}

// unfinishedBackup returns what is left of one that ought to end by itself, or "".
func (w *world) unfinishedBackup() string {
	snap := w.store.Snapshot()
	for b := range snap.Backups(state.Page{}) {
		if b.Unfinished() || b.Litter && !b.Held {
			return fmt.Sprintf("backup %s is %s: %+v, %+v", b.Key.ID, b.Phase, snap.NextBackupStep(b, w.now), b.CleanupFailure())
		}
	}
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if slices.ContainsFunc(slices.Collect(maps.Values(a.pauses)), a.holds) && snap.Epoch() == 0 {
				return fmt.Sprintf("task %s is still paused", a.id.Short())
			}
		}
	}
	return ""
}

func (w *world) awaitBackups() {
	for end := w.now.Add(30 * time.Minute); w.unfinishedBackup() != ""; w.pass(5 * time.Second) {
		if w.repairRestore(); w.now.After(end) {
			w.fail("stuck: %s", w.unfinishedBackup())
		}
	}
}

// checkBackupsEnd ends the schedules, once the faults have ended. The good backups must then be all that is left, and nothing once they are deleted.
func (w *world) checkBackupsEnd() {
	if !w.takesBackups {
		return
	}
	for _, key := range w.jobs {
		if job := w.store.Snapshot().Job(key); job != nil && job.Groups[0].Backup != nil {
			plain, group := *job, *job.Groups[0]
			plain.Groups, group.Backup = []*workload.Group{&group}, nil
			_ = w.commit(w.runOrder(&plain))
		} else if job != nil && job.Groups[0].Update.RevertData {
			// An update that is under way would order more, or keep one from being deleted.
			plain := w.guardedJob("last")
			plain.Groups[0].Update = workload.RollPolicy{}
			_ = w.commit(w.runOrder(plain))
			w.pass(10 * time.Second)
		}
	}
	w.awaitBackups()
	w.checkOnlyGoodIsLeft()
	for b := range w.store.Snapshot().Backups(state.Page{}) {
		_ = w.commit(&state.DeleteBackup{Backup: b.Key})
	}
	w.awaitBackups()
	if w.checkOnlyGoodIsLeft(); len(slices.Collect(w.store.Snapshot().Backups(state.Page{}))) > 0 {
		w.fail("a deleted backup still has a row")
	}
}

func (w *world) checkOnlyGoodIsLeft() {
	snap := w.store.Snapshot()
	if snap.Epoch() > 0 {
		return // there is what was made after the state was saved
	}
	var want []string
	for b := range snap.Backups(state.Page{}) {
		if b.Phase == structs.BackupGood && b.Repository != "" {
			want = append(want, b.Key.ID)
		}
		for _, part := range b.Parts {
			if b.KeepsSnapshots() {
				want = append(want, part.Snapshot.Name)
			}
		}
		if b.KeepsSnapshots() && b.Method == structs.ByGroupSnapshot {
			want = append(want, b.InstantName())
		}
	}
	got := slices.Collect(maps.Keys(w.published))
	for name := range w.provider.snapshots {
		if strings.HasPrefix(name, "backup-") {
			got = append(got, name)
		}
	}
	for v := range snap.Volumes(state.Page{Prefix: "backup-"}) {
		got = append(got, v.Spec.ID)
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		w.fail("the good backups are %q, and there is %q", want, got)
	}
}
