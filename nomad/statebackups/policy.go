package statebackups

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// due returns the entry that the schedule needs now. If there is none, it says when time alone brings one, or returns zero.
func due(row *structs.StateBackups, now time.Time, newID func() string) (c *state.AdvanceStateBackups, wake time.Time) {
	if row == nil {
		return nil, wake
	}
	s := row.Schedule
	s.Review = false // that is the worker's
	c = &state.AdvanceStateBackups{Index: s.ModifyIndex, Next: s.Next}
	switch at, wakes := s.Wake(); {
	case s.Astray(now):
		c.Next = s.NextOf(s.Cron, now)
	case row.Asked != "" && s.Running == "":
		c.Start = row.Asked
	case wakes && !now.Before(at):
		var start bool
		if c.Next, start, c.Late = s.Due(now); start {
			c.Start = newID()
		}
	default:
		return nil, at
	}
	return c, wake
}

// expired returns the IDs that retention gives up. It judges only what this cluster's schedule has taken since the last
// restore, and nothing unless the last good backup is in the repository.
func expired(snap *state.Snapshot, held []statebackup.Backup) (ids []string) {
	row := snap.StateBackups()
	lastGood := func(b statebackup.Backup) bool { return b.ID == row.Schedule.LastGood }
	if !slices.ContainsFunc(held, lastGood) {
		return nil
	}
	own := slices.DeleteFunc(slices.Clone(held), func(b statebackup.Backup) bool {
		unproven := slices.Contains(row.Leftovers, b.ID) || b.ID == row.Schedule.Running
		return unproven || !b.Scheduled || b.Cluster != snap.ClusterID() || b.Epoch != snap.Epoch()
	})
	var times []time.Time
	for _, b := range own {
		times = append(times, b.At)
	}
	for i, stays := range row.Keep.Kept(times, row.Schedule.Zone()) {
		if !stays && !lastGood(own[i]) {
			ids = append(ids, own[i].ID)
		}
	}
	return append(ids, row.Leftovers...)
}
