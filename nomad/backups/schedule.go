package backups

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
)

const (
	// maxDue bounds the schedules that are looked at before the state is read again.
	maxDue = 256
	// Many schedules name the same minute, and frozen tasks must not queue for a plugin. So none starts a backup while maxOpening
	// are taking their instants. One that has been at that for openingTime holds up no others.
	maxOpening  = 8
	openingTime = 30 * time.Second
)

// Due returns the entries that schedules and repositories need now, and when time alone makes another due, or zero.
func Due(snap *state.Snapshot, now time.Time, newID func() string) (due []state.Command, wake time.Time) {
	forgets, wake := snap.DueForgets(now)
	for _, forget := range forgets {
		due = append(due, forget)
	}
	sooner := func(at time.Time) time.Time {
		if wake.IsZero() || at.Before(wake) {
			return at
		}
		return wake
	}
	room, again := roomToStart(snap, now)
	for s := range snap.WakingBackupSchedules() {
		if at, _ := s.Wake(); now.Before(at) {
			return due, sooner(at)
		}
		c := advance(snap, s, now, newID)
		if c.Start != nil {
			if room--; room < 0 {
				return due, sooner(again)
			}
		}
		if due = append(due, c); len(due) >= maxDue {
			break
		}
	}
	return due, wake
}

// roomToStart returns how many more backups may start now, and when time alone makes room for another.
func roomToStart(snap *state.Snapshot, now time.Time) (room int, again time.Time) {
	room, again = maxOpening, now.Add(openingTime)
	for b := range snap.OpeningBackups() {
		if now.Sub(b.CreatedAt).Abs() >= openingTime || room == 0 {
			break
		}
		room, again = room-1, b.CreatedAt.Add(openingTime)
	}
	return room, again
}

// zoneOf falls back on UTC for a zone that only the server that took the job knew: a backup at the wrong hour is better than none.
func zoneOf(s *structs.BackupSchedule) *time.Location {
	if zone, err := calendar.Zone(s.TimeZone); err == nil {
		return zone
	}
	return time.UTC
}

// next returns the zero time for an empty expression. Any other was checked when its job was submitted.
func next(s *structs.BackupSchedule, cron string, after time.Time) time.Time {
	if cron == "" {
		return time.Time{}
	}
	schedule, err := calendar.Parse(cron, zoneOf(s))
	if err != nil {
		return calendar.Never
	}
	return schedule.Next(after)
}

// advance is the policy of a schedule. However many runs have come due, it starts one, and none while another is under way.
func advance(snap *state.Snapshot, s *structs.BackupSchedule, now time.Time, newID func() string) *state.AdvanceSchedule {
	c := &state.AdvanceSchedule{Slot: s.Slot, Index: s.ModifyIndex, Next: s.Next, NextVerify: s.NextVerify}
	job := snap.Job(structs.JobKey{Namespace: s.Slot.Namespace, ID: s.Slot.Job})
	group := job.Group(s.Slot.Group)
	come := func(t time.Time) bool { return !t.IsZero() && !now.Before(t) }
	switch {
	case s.Next.IsZero():
		c.Next, c.NextVerify = next(s, s.Cron, s.Since), next(s, s.Verify, s.Since)
	case s.Running != "":
	case come(s.Next):
		c.Next, c.Late = next(s, s.Cron, now), come(next(s, s.Cron, s.Next))
		fallthrough
	case come(s.RetryAt):
		c.Start = slotOrder(snap, job, group, s.Slot.Index, newID())
	}
	if come(s.NextVerify) {
		c.Verify, c.NextVerify = newID(), next(s, s.Verify, now)
	}
	if s.Review {
		c.Expire = expired(snap, s, group.Backup.Kept())
	}
	return c
}

// expired returns the backups that retention gives up. One that failed a verification takes no other's place.
func expired(snap *state.Snapshot, s *structs.BackupSchedule, keep calendar.Keep) (ids []string) {
	all := slices.DeleteFunc(slices.Collect(snap.GoodBackups(s.Slot, s.Repository)), func(b *structs.Backup) bool { return !b.Scheduled || b.Held })
	sound := slices.DeleteFunc(slices.Clone(all), func(b *structs.Backup) bool { return b.VerifyError != "" })
	kept := map[*structs.Backup]bool{}
	for _, series := range [][]*structs.Backup{all, sound} {
		var times []time.Time
		for _, b := range series {
			times = append(times, b.Manifest.At)
		}
		for i, stays := range keep.Kept(times, zoneOf(s)) {
			kept[series[i]] = kept[series[i]] || stays
		}
	}
	for _, b := range all {
		if !kept[b] && snap.MayExpire(b) {
			ids = append(ids, b.Key.ID)
		}
	}
	return ids
}

// clockSlack is how far the clocks of two leaders may differ without either being wrong.
const clockSlack = time.Hour

// Astray returns the entries that bring back schedules which a leader with a clock far ahead has put off.
func Astray(snap *state.Snapshot, now time.Time) (due []state.Command) {
	for s := range snap.BackupSchedules() {
		if s.Next.After(next(s, s.Cron, now.Add(clockSlack))) {
			due = append(due, &state.AdvanceSchedule{Slot: s.Slot, Index: s.ModifyIndex, Next: next(s, s.Cron, now), NextVerify: next(s, s.Verify, now)})
		}
	}
	return due
}
