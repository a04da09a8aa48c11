package overviewapi

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
)

const (
	// maxChecked bounds the work of one request.
	maxChecked = 5000
	// recentBackup is how old the last backup of a volume with no schedule may be.
	recentBackup = 24 * time.Hour
	// A volume has little room from so many percent, or if it grows by itself from the second.
	littleRoom, littleRoomToGrow = 80, 95
)

func getSafety(c *rest.Call, snap *state.Snapshot) (any, error) {
	view := &api.Safety{Counts: map[api.RiskKind]int{api.RiskBackup: 0, api.RiskFence: 0, api.RiskRoom: 0}, Risks: []api.Risk{}}
	forecaster, now := c.Server.Volumes.Forecaster(snap, c.Server.Nodes.Timeout()), time.Now()
	for _, use := range []state.Use{state.Claimed, state.Unclaimed} {
		for v := range snap.FindVolumes(state.VolumeQuery{Phase: structs.VolumeReady, Use: use}, state.Page{Namespace: c.ListedNamespace(), Visible: c.ReadsVolumes}) {
			if view.Incomplete = view.Checked == maxChecked; view.Incomplete {
				return view, nil
			} else if !c.Asks(v.Spec.Namespace) || !c.ReadsVolumes(v.Spec.Namespace) {
				continue
			}
			view.Checked++
			note := func(kind api.RiskKind, reason string) {
				if reason == "" {
					return
				}
				if view.Counts[kind]++; view.Counts[kind] <= maxProblems {
					view.Risks = append(view.Risks, api.Risk{Kind: kind, Namespace: v.Spec.Namespace, VolumeID: v.Spec.ID, Reason: reason})
				}
			}
			if keepsData(v) {
				note(api.RiskBackup, backupRisk(snap.VolumeBackupSchedules(v), cmp.Or(snap.LastRepositoryBackup(v.Key()), snap.LastGoodBackup(v.Key())), now))
			}
			if usage, known := c.Server.Nodes.Usage(v.Key()); use == state.Claimed {
				note(api.RiskFence, fenceRisk(forecaster.Volume(v.Key())))
				if known {
					note(api.RiskRoom, roomRisk(usage, snap.GrowRule(v) != nil && v.GrowRecord().Stopped == ""))
				}
			}
		}
	}
	return view, nil
}

// keepsData is false for a scratch volume, an unused one of a pool, and a disk that a swap is filling or has set aside.
func keepsData(v *structs.Volume) bool {
	return v.Owner == "" && !v.Offered && v.Swapped().From == "" && v.Swapped().Role != structs.RoleFresh
}

func backupRisk(schedules []*structs.BackupSchedule, last *structs.Backup, now time.Time) string {
	for _, s := range schedules {
		if s.Missed != "" {
			return "a scheduled backup is missing: " + s.Missed
		} else if s.VerifyError != "" {
			return "its last verification failed: " + s.VerifyError
		}
	}
	switch {
	case last == nil && len(schedules) > 0:
		return "its first scheduled backup is yet to be taken"
	case last == nil:
		return "it has no backup"
	case last.VerifyError != "":
		return "its last backup failed its verification: " + last.VerifyError
	case last.KeepsSnapshots():
		return "its last backup is a snapshot, which would be lost with the storage that it is on"
	case now.Sub(last.Manifest.At) > recentBackup && !slices.ContainsFunc(schedules, func(s *structs.BackupSchedule) bool { return s.Repository != "" }):
		return "its last backup to a repository is over a day old, and no schedule makes another"
	}
	return ""
}

// fenceRisk is empty for a volume on a node's own disk, which no fence could free.
func fenceRisk(forecasts []forecast.Forecast) string {
	for _, f := range forecasts {
		switch {
		case f.Shared:
		case f.Outcome == forecast.Operator:
			return fmt.Sprintf("if node %s dies, it waits there for an operator", f.NodeName)
		case f.Outcome == forecast.NotReplaced:
			return fmt.Sprintf("if node %s dies, it waits there, as its job allows no replacement", f.NodeName)
		case f.Outcome == forecast.Depends:
			return fmt.Sprintf("if node %s dies, it may wait there for an operator: too little is known of its plugin", f.NodeName)
		}
	}
	return ""
}

func roomRisk(u structs.VolumeUsage, grows bool) string {
	limit := int64(littleRoom)
	if grows {
		limit = littleRoomToGrow
	}
	switch {
	case u.TotalBytes > 0 && percent(u.UsedBytes, u.TotalBytes) >= limit:
		return fmt.Sprintf("it is %d%% full", percent(u.UsedBytes, u.TotalBytes))
	case u.TotalInodes > 0 && percent(u.UsedInodes, u.TotalInodes) >= littleRoom:
		return fmt.Sprintf("%d%% of its inodes are used", percent(u.UsedInodes, u.TotalInodes))
	}
	return ""
}

func percent(part, whole int64) int64 { return int64(100 * float64(part) / float64(whole)) }
