package structs

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs/calendar"
)

// BackupSlot is the place of one allocation in a group, which its replacements take over.
type BackupSlot struct {
	Namespace, Job, Group string
	Index                 int
}

func (s BackupSlot) String() string { return fmt.Sprintf("%s.%s[%d]", s.Job, s.Group, s.Index) }

// BackupSchedule is how far a slot has come in the schedule of its group. It exists while the job is not stopped.
type BackupSchedule struct {
	Slot BackupSlot
	// Sources name the slot's volumes. They and the next four follow the job.
	Sources                            []string
	Cron, Verify, TimeZone, Repository string

	// Next is when a backup is due, and NextVerify a verification. If Next is zero, the leader has yet to work out both, from Since on.
	Since, Next, NextVerify time.Time
	// Running is the ID of its backup that is under way. Overrun is true once that is known to have outlasted Next.
	Running string
	Overrun bool
	// Failures counts those of the last run and its retries. RetryAt is zero unless there will be another.
	Failures int
	RetryAt  time.Time
	// Review is true if it has had a good backup since retention was last applied.
	Review bool

	// Missed is why a backup that was due is not there. VerifyError is why the last verification failed.
	Missed, VerifyError string
	LastGood            string
	LastGoodAt          time.Time

	CreatedAt   time.Time
	ModifyIndex uint64
}

// Wake returns when the leader has something to do for the schedule, and false if time alone brings nothing.
func (s *BackupSchedule) Wake() (at time.Time, ok bool) {
	if s.Next.IsZero() || s.Review {
		return time.Unix(0, 0), true
	}
	times := []time.Time{s.NextVerify, s.RetryAt}
	if !s.Overrun {
		times = append(times, s.Next)
	}
	for _, t := range times {
		if !t.IsZero() && (at.IsZero() || t.Before(at)) {
			at = t
		}
	}
	return at, !at.IsZero()
}

// Zone falls back on UTC for a zone that only the server that took the schedule knew: a backup at the wrong hour is better than none.
// Servers may differ in that, so no command calls it, or what follows from it.
func (s *BackupSchedule) Zone() *time.Location {
	if zone, err := calendar.Zone(s.TimeZone); err == nil {
		return zone
	}
	return time.UTC
}

// NextOf returns the zero time for an empty expression. Any other was checked when it was submitted.
func (s *BackupSchedule) NextOf(cron string, after time.Time) time.Time {
	if cron == "" {
		return time.Time{}
	}
	schedule, err := calendar.Parse(cron, s.Zone())
	if err != nil {
		return calendar.Never
	}
	return schedule.Next(after)
}

// Due returns what Next is to be, and whether a backup starts now. However many runs have come due,
// it starts one, which is then late, and none while another is under way.
func (s *BackupSchedule) Due(now time.Time) (next time.Time, start, late bool) {
	switch {
	case s.Next.IsZero():
		return s.NextOf(s.Cron, s.Since), false, false
	case s.Running != "":
		return s.Next, false, false
	case !now.Before(s.Next):
		return s.NextOf(s.Cron, now), true, !now.Before(s.NextOf(s.Cron, s.Next))
	}
	return s.Next, !s.RetryAt.IsZero() && !now.Before(s.RetryAt), false
}

// leaderClockSlack is how far the clocks of two leaders may differ without either being wrong.
const leaderClockSlack = time.Hour

// Astray reports whether a leader with a clock far ahead has put the next run off.
func (s *BackupSchedule) Astray(now time.Time) bool {
	return s.Next.After(s.NextOf(s.Cron, now.Add(leaderClockSlack)))
}

// Age returns for how long the slot has had no good backup.
func (s *BackupSchedule) Age(now time.Time) time.Duration {
	return max(now.Sub(cmp.Or(s.LastGoodAt, s.CreatedAt)), 0)
}

// retryWaits follow the failures of one run.
var retryWaits = [...]time.Duration{time.Minute, 5 * time.Minute, 30 * time.Minute, 3 * time.Hour}

// After returns the schedule once a backup of its slot has ended. One that was taken by hand counts if it is good, and in the same place.
func (s *BackupSchedule) After(b *Backup, now time.Time) *BackupSchedule {
	next, own := *s, s.Running == b.Key.ID
	if own {
		next.Running, next.Overrun = "", false
	}
	switch {
	case b.Phase == BackupGood && b.Repository == s.Repository:
		next.Missed, next.Failures, next.RetryAt, next.Review = "", 0, time.Time{}, s.Review || b.Scheduled
		if b.Manifest.At.After(s.LastGoodAt) {
			next.LastGood, next.LastGoodAt = b.Key.ID, b.Manifest.At
		}
	case !own:
		return s
	case b.Phase == BackupDeleting:
		next.Missed = fmt.Sprintf("backup %s was cancelled", b.Key.Short())
	case b.Phase == BackupFailed:
		next.Missed = fmt.Sprintf("backup %s failed: %s", b.Key.Short(), b.Error)
		if next.Failures++; next.Failures <= len(retryWaits) {
			next.RetryAt = now.Add(retryWaits[next.Failures-1])
		}
	}
	return &next
}

// Afresh returns the schedule as one that owes no run from before now.
func (s *BackupSchedule) Afresh(now time.Time) *BackupSchedule {
	next := *s
	next.Since, next.Next, next.NextVerify, next.Overrun, next.Review = now, time.Time{}, time.Time{}, false, false
	return &next
}
