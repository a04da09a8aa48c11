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

// advance is the policy of a schedule.
func advance(snap *state.Snapshot, s *structs.BackupSchedule, now time.Time, newID func() string) *state.AdvanceSchedule {
	c := &state.AdvanceSchedule{Slot: s.Slot, Index: s.ModifyIndex, NextVerify: s.NextVerify}
	job := snap.Job(structs.JobKey{Namespace: s.Slot.Namespace, ID: s.Slot.Job})
	group := job.Group(s.Slot.Group)
	var start bool
	if c.Next, start, c.Late = s.Due(now); start {
		c.Start = slotOrder(snap, job, group, s.Slot.Index, newID())
	}
	if s.Next.IsZero() {
		c.NextVerify = s.NextOf(s.Verify, s.Since)
	}
	if !s.NextVerify.IsZero() && !now.Before(s.NextVerify) {
		c.Verify, c.NextVerify = newID(), s.NextOf(s.Verify, now)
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
		for i, stays := range keep.Kept(times, s.Zone()) {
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

// Astray returns the entries that bring back schedules which a leader with a clock far ahead has put off.
func Astray(snap *state.Snapshot, now time.Time) (due []state.Command) {
	for s := range snap.BackupSchedules() {
		if s.Astray(now) {
			due = append(due, &state.AdvanceSchedule{Slot: s.Slot, Index: s.ModifyIndex, Next: s.NextOf(s.Cron, now), NextVerify: s.NextOf(s.Verify, now)})
		}
	}
	return due
}
