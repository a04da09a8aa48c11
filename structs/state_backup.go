package structs

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	maxRecentStateBackups = 10
	maxStateLeftovers     = 100
)

// StateBackups says where and when the leader saves the cluster's own state, and how that has gone.
type StateBackups struct {
	// Repository belongs to no namespace, and no namespace may have it too. Its ID is always known.
	Repository Repository
	Keep       calendar.Keep
	// Schedule has no slot, no sources and no verification.
	Schedule BackupSchedule
	// Asked is the ID of a backup that an operator wants, and that has yet to start.
	Asked string
	// Recent are the last few, the newest first. One that is under way is the first.
	Recent []StateBackup
	// Leftovers are the IDs of failed backups, of which the repository may hold a part.
	Leftovers []string
	// RetentionError is why old backups could not be removed the last time.
	RetentionError string
}

// StateBackup is one run.
type StateBackup struct {
	ID                 string
	Scheduled          bool
	StartedAt, EndedAt time.Time
	// At is the instant of a good one.
	At    time.Time
	Bytes int64
	Error string
}

// ValidateStateRepository checks a repository that is to hold the cluster's state.
func ValidateStateRepository(r Repository) error {
	if r.Namespace != "" || r.Node != "" {
		return errs.Errorf(errs.Invalid, "the repository of the cluster's state is the servers' own, so it takes no namespace and no node")
	}
	r.Namespace = DefaultNamespace
	return r.Validate()
}

// Running returns the backup that is under way, or nil.
func (s *StateBackups) Running() *StateBackup {
	if s == nil || s.Schedule.Running == "" {
		return nil
	}
	return &s.Recent[0]
}

// Started returns the row with a backup under way.
func (s *StateBackups) Started(id string, scheduled bool, now time.Time) *StateBackups {
	next := *s
	next.Recent = slices.Concat([]StateBackup{{ID: id, Scheduled: scheduled, StartedAt: now}}, s.Recent[:min(len(s.Recent), maxRecentStateBackups-1)])
	next.Schedule.Running, next.Schedule.RetryAt = id, time.Time{}
	if id == s.Asked {
		next.Asked = ""
	}
	return &next
}

// Ended returns the row once the backup that is under way has ended. It is good if failure is empty.
func (s *StateBackups) Ended(at time.Time, bytes int64, failure string, now time.Time) *StateBackups {
	next := *s
	next.Recent = slices.Clone(s.Recent)
	run := &next.Recent[0]
	run.EndedAt, run.At, run.Bytes, run.Error = now, at, bytes, failure
	b := &Backup{Key: BackupKey{ID: run.ID}, Phase: BackupGood, Scheduled: run.Scheduled, Manifest: Manifest{At: at}, Error: failure}
	if failure != "" {
		b.Phase = BackupFailed
		next.Leftovers = slices.Concat([]string{run.ID}, s.Leftovers[:min(len(s.Leftovers), maxStateLeftovers-1)])
	}
	if next.Schedule = *s.Schedule.After(b, now); failure == "" {
		next.Schedule.LastGood, next.Schedule.LastGoodAt = run.ID, at // even if an earlier leader's clock was ahead
	}
	return &next
}

// Following returns a new setting with the progress of the old one, which may be nil. A repository that has no backup yet gets one at once.
func (s *StateBackups) Following(old *StateBackups, now time.Time) *StateBackups {
	next := StateBackups{Schedule: BackupSchedule{Since: now, CreatedAt: now}}
	if old != nil && old.Repository.ID == s.Repository.ID {
		next = *old
	}
	if next.Schedule.Cron != s.Schedule.Cron || next.Schedule.TimeZone != s.Schedule.TimeZone {
		next.Schedule = *next.Schedule.Afresh(now)
	}
	next.Repository, next.Keep, next.Schedule.Cron, next.Schedule.TimeZone = s.Repository, s.Keep, s.Schedule.Cron, s.Schedule.TimeZone
	if next.Running() == nil && (next.Schedule.LastGood == "" || next.Schedule.Missed != "") {
		next.Schedule.RetryAt = now
	}
	return &next
}

// Restored returns the row as one that owes no run and removes nothing. The backup that it has under way may be the very one that was restored.
func (s *StateBackups) Restored(now time.Time) *StateBackups {
	next := *s
	if next.Schedule = *s.Schedule.Afresh(now); s.Running() != nil {
		next.Recent = s.Recent[1:]
	}
	next.Schedule.Running, next.Schedule.RetryAt, next.Asked, next.Leftovers = "", time.Time{}, "", nil
	return &next
}

// Meets says what a namespace's repository has in common with that of the cluster's state, or returns "". Either would let its team at every secret.
func (s *StateBackups) Meets(r *Repository) string {
	place := func(r *Repository) string { return cmp.Or(r.Folder(), strings.TrimRight(r.URL, "/")) }
	switch {
	case s == nil:
	case r.ID != "" && r.ID == s.Repository.ID, place(r) == place(&s.Repository):
		return "place"
	case r.Password[PasswordKey] != "" && r.Password[PasswordKey] == s.Repository.Password[PasswordKey]:
		return "password"
	}
	return ""
}
