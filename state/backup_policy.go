package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// commandPatience is a little more than a node gives each command of `before` and `after`.
	commandPatience = 6 * time.Minute
	// nodePatience is how long a node that is not down may fail to answer.
	nodePatience = 2 * time.Minute
	// pluginPatience is how long a snapshot waits for a plugin that has no healthy controller.
	pluginPatience = 10 * time.Minute
	// snapshotPatience is how long a provider may take over a snapshot.
	snapshotPatience = 24 * time.Hour
	// snapshotRefusals is how often a provider may refuse a snapshot that stays on record.
	snapshotRefusals = 8
)

// BackupStep is what a backup does next. The leader takes it, the state checks it, and `backup status` words it.
type BackupStep struct {
	// To is the phase to enter now, and Error why if that is structs.BackupFailed. Tidy is true if something can be removed now.
	// Either takes an AdvanceBackup.
	To    structs.BackupPhase
	Error string
	Tidy  bool
	// Pause and Resume are the calls to make, all at once. Their outcome takes an EndBackupCall.
	Pause, Resume []structs.BackupPause
	// WaitsFor completes the sentence "It waits for …". Until is zero unless time alone changes the step.
	WaitsFor string
	Until    time.Time

	// begun is the backup as it leaves structs.BackupWaiting.
	begun *structs.Backup
}

// Due reports whether the step is an entry that can be committed now.
func (s BackupStep) Due() bool { return s.To != "" || s.Tidy }

func failBackup(format string, args ...any) BackupStep {
	return BackupStep{To: structs.BackupFailed, Error: fmt.Sprintf(format, args...)}
}

func awaitUntil(deadline, now time.Time, what string) BackupStep {
	if now.Before(deadline) {
		return BackupStep{WaitsFor: what, Until: deadline}
	}
	return failBackup("it waited too long for %s", what)
}

// NextBackupStep is the whole policy of a backup. One that is not Unfinished gets the zero step.
func (s *Snapshot) NextBackupStep(b *structs.Backup, now time.Time) BackupStep {
	if b.Ended() {
		return s.tidyStep(b, now)
	}
	if why := s.backupTrouble(b); why != "" {
		return failBackup("%s", why)
	}
	switch b.Phase {
	case structs.BackupWaiting:
		return s.planBackup(b, now)
	case structs.BackupPreparing:
		if b.Method == structs.ByTwoPasses {
			return s.afterCopier(b, structs.CopierAwaitsPause, structs.BackupPausing)
		}
		return s.afterSnapshots(b, now, structs.BackupPausing)
	case structs.BackupPausing:
		if len(b.Pauses) == 0 {
			return BackupStep{To: structs.BackupCutting}
		}
		return callStep(BackupStep{Pause: b.Pauses}, b, now, "to pause")
	case structs.BackupCutting:
		return s.cutStep(b, now)
	case structs.BackupResuming:
		if len(b.Pauses) == 0 {
			return BackupStep{To: structs.BackupSettling}
		}
		return callStep(BackupStep{Resume: b.Pauses}, b, now, "to confirm its pause")
	case structs.BackupSettling:
		if b.Repository == "" {
			return s.afterSnapshots(b, now, structs.BackupGood)
		}
		return s.afterSnapshots(b, now, structs.BackupCopying)
	}
	return s.afterCopier(b, structs.CopierDone, structs.BackupGood)
}

// backupTrouble returns why a backup that is under way cannot become good, or "".
func (s *Snapshot) backupTrouble(b *structs.Backup) string {
	if b.Spoiled != "" {
		return b.Spoiled
	}
	if err := s.needRepositoryOf(b); err != nil {
		return err.Error()
	}
	for _, pause := range b.Pauses {
		alloc := s.Alloc(pause.Alloc)
		if !s.nodeIsUp(pause.Node) || alloc != nil && alloc.Status == workload.AllocLost {
			return fmt.Sprintf("node %s, which runs allocation %s, is down", pause.Node.Short(), pause.Alloc.Short())
		}
		if b.InstantOpen() && (alloc == nil || !alloc.Live()) {
			return fmt.Sprintf("allocation %s was stopped, or has ended", pause.Alloc.Short())
		}
	}
	for _, part := range b.Parts {
		switch v := s.Volume(b.Volume(part)); {
		case !b.InstantOpen():
		case v == nil || v.Deletion != nil:
			return fmt.Sprintf("volume %q was deleted or deregistered", part.Volume)
		case v.Plugin != part.Plugin || v.ExternalID != part.ExternalID:
			return fmt.Sprintf("volume %q was given another disk", part.Volume)
		}
	}
	if !b.Copier {
		return ""
	}
	switch copier := s.Copier(b.CopierKey()); {
	case copier == nil:
		return "its copier was removed"
	case copier.Phase == structs.CopierFailed:
		return copier.Failure.Message
	}
	return ""
}

func callDeadline(b *structs.Backup) time.Time {
	commands := 0
	for _, pause := range b.Pauses {
		commands = max(commands, pause.Commands)
	}
	return b.Since.Add(nodePatience + time.Duration(commands)*commandPatience)
}

func callStep(call BackupStep, b *structs.Backup, now time.Time, toDo string) BackupStep {
	who := fmt.Sprintf("each of %d allocations", len(b.Pauses))
	if len(b.Pauses) == 1 {
		who = "allocation " + b.Pauses[0].Alloc.Short()
	}
	step := awaitUntil(callDeadline(b), now, who+" "+toDo)
	if step.To == "" {
		step.Pause, step.Resume = call.Pause, call.Resume
	}
	return step
}

// cutStep waits for every cut, but not beyond the time at which a node has surely ended its pause.
func (s *Snapshot) cutStep(b *structs.Backup, now time.Time) BackupStep {
	step := s.afterSnapshots(b, now, structs.BackupResuming)
	if b.Copier {
		step = s.afterCopier(b, structs.CopierAwaitsWord, structs.BackupResuming)
	}
	if step.To != "" {
		return step
	}
	for _, pause := range b.Pauses {
		switch end := b.Since.Add(pause.Limit); {
		case !now.Before(end):
			return failBackup("the pause reached max_pause (%s) while it waited for %s", pause.Limit, step.WaitsFor)
		case step.Until.IsZero() || end.Before(step.Until):
			step.Until = end
		}
	}
	return step
}

func (s *Snapshot) afterCopier(b *structs.Backup, reached structs.CopierPhase, to structs.BackupPhase) BackupStep {
	switch copier := s.Copier(b.CopierKey()); {
	case copier.Phase >= reached:
		return BackupStep{To: to}
	case copier.Phase == structs.CopierWaiting:
		return BackupStep{WaitsFor: "its copier to start: " + s.CopierWaitsFor(copier)}
	case copier.Phase == structs.CopierSecondPass:
		return BackupStep{WaitsFor: "the second pass over the data"}
	}
	return BackupStep{WaitsFor: "the data to be copied"}
}

// snapshotOf returns the row of one of a backup's snapshots, or nil if that is gone.
func (s *Snapshot) snapshotOf(own structs.BackupSnapshot) *structs.Snapshot {
	if snapshot := s.VolumeSnapshot(own.Key); snapshot != nil && snapshot.CreateIndex == own.Index {
		return snapshot
	}
	return nil
}

// groupRefused reports whether the plugin took no group snapshot, so that single ones are next.
func (s *Snapshot) groupRefused(b *structs.Backup) bool {
	return b.Method == structs.ByGroupSnapshot && s.snapshotOf(b.Snapshots[0]) == nil
}

// afterSnapshots waits for the phase's snapshots: for drafts to be ready, for the others to be cut, and later for those to be
// ready. It looks at them all, so that one that is slow does not hide another's failure.
func (s *Snapshot) afterSnapshots(b *structs.Backup, now time.Time, to structs.BackupPhase) BackupStep {
	step, cutting := BackupStep{To: to}, b.Phase == structs.BackupCutting
	if cutting && s.groupRefused(b) {
		return step
	}
	for _, own := range b.Snapshots {
		snapshot := s.snapshotOf(own)
		switch gone := snapshot == nil || snapshot.Phase == structs.SnapshotDeleting; {
		case own.Draft && (gone || b.Phase != structs.BackupPreparing): // without its draft, a snapshot only takes longer
		case snapshot == nil && b.Refusal != "":
			return failBackup("plugin %q refused a snapshot: %s", own.Key.Plugin, b.Refusal)
		case gone:
			return failBackup("snapshot %q was deleted", own.Key.Name)
		case snapshot.Phase == structs.SnapshotReady || cutting && s.isCut(snapshot):
		default:
			if step = s.awaitSnapshot(snapshot, b.Since, now); step.To != "" {
				return step
			}
		}
	}
	return step
}

func (s *Snapshot) isCut(snapshot *structs.Snapshot) bool {
	return !slices.ContainsFunc(s.withData(snapshot), func(one *structs.Snapshot) bool { return one.Provider.ExternalID == "" })
}

func (s *Snapshot) awaitSnapshot(snapshot *structs.Snapshot, since, now time.Time) BackupStep {
	what := fmt.Sprintf("plugin %q to take a snapshot of volume %q", snapshot.Key.Plugin, snapshot.Volume.ID)
	if snapshot.IsGroup() {
		what = fmt.Sprintf("plugin %q to take a group snapshot", snapshot.Key.Plugin)
	}
	switch f := snapshot.Progress.Failure; {
	case firstOf(s.HealthyControllers(snapshot.Key.Plugin)) == nil:
		return awaitUntil(since.Add(pluginPatience), now, what+", for which it has no healthy controller")
	case f == nil:
	case f.Answered() && f.Attempts >= snapshotRefusals && (snapshot.Provider.ExternalID == "" || f.NextTry.Sub(f.Since) > pluginPatience):
		return failBackup("plugin %q refused a snapshot: %s", snapshot.Key.Plugin, f.Err.Message)
	default:
		what += "; the last try failed: " + f.Err.Message
	}
	return awaitUntil(since.Add(snapshotPatience), now, what)
}

// tidyStep undoes what an ended backup has made. The pauses end beside the rest. Helper volumes go before
// their snapshots, which some providers cannot delete until then.
func (s *Snapshot) tidyStep(b *structs.Backup, now time.Time) (step BackupStep) {
	switch snapshots := b.Unwanted(); {
	case b.Copier && s.CopierLeftovers(b.CopierKey()):
		step.WaitsFor = "its helper volumes to be deleted"
	case b.Copier:
		step.Tidy = true
	case len(snapshots) > 0:
		step = s.deletionStep(b, snapshots, now)
	}
	if step.Tidy || len(b.Pauses) == 0 {
		return step
	}
	step.WaitsFor, step.Until = "its pause to end", time.Time{}
	for _, pause := range b.Pauses {
		if s.pauseIsOver(b, pause, now) {
			return BackupStep{Tidy: true}
		}
		if end := callDeadline(b).Add(pause.Limit); step.Until.IsZero() || end.Before(step.Until) {
			step.Until = end
		}
		if s.nodeIsUp(pause.Node) {
			step.Resume = append(step.Resume, pause)
		}
	}
	return step
}

// pauseIsOver reports whether the node has ended the pause of an ended backup by itself.
func (s *Snapshot) pauseIsOver(b *structs.Backup, pause structs.BackupPause, now time.Time) bool {
	alloc := s.Alloc(pause.Alloc)
	return alloc == nil || alloc.Status.Terminal() || !now.Before(callDeadline(b).Add(pause.Limit))
}

func (s *Snapshot) deletionStep(b *structs.Backup, unwanted []structs.BackupSnapshot, now time.Time) (step BackupStep) {
	for _, own := range unwanted {
		snapshot := s.snapshotOf(own)
		if snapshot == nil || s.mayMark(b, snapshot, now) {
			return BackupStep{Tidy: true}
		}
		step.WaitsFor = fmt.Sprintf("plugin %q to delete snapshot %q", own.Key.Plugin, own.Key.Name)
		if snapshot.Held {
			step.WaitsFor = "`backup delete`, or `volume confirm` of its volumes, as the cluster's state was restored"
		}
	}
	if f := b.Cleanup; f != nil && now.Before(f.NextTry) {
		step.Until = f.NextTry
	}
	return step
}

// mayMark reports whether the snapshot's deletion is to be asked for now. A refused one leaves it ready, and is asked for again.
func (s *Snapshot) mayMark(b *structs.Backup, snapshot *structs.Snapshot, now time.Time) bool {
	if snapshot.Phase == structs.SnapshotDeleting && (!snapshot.Held || b.Held) || b.Cleanup != nil && now.Before(b.Cleanup.NextTry) {
		return false
	}
	return !slices.ContainsFunc(s.withData(snapshot), func(one *structs.Snapshot) bool { return s.checkNotBeingCopied(one) != nil })
}
