package overviewapi

import (
	"testing"
	"time"

	"github.com/shoenig/test"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
)

func TestOnlyARecentSoundBackupElsewhereIsSafe(t *testing.T) {
	now := time.Unix(1e9, 0)
	backup := func(age time.Duration, repository, unsound string) *structs.Backup {
		return &structs.Backup{Phase: structs.BackupGood, Repository: repository, VerifyError: unsound, Manifest: structs.Manifest{At: now.Add(-age)}}
	}
	weekly, missed := []*structs.BackupSchedule{{Repository: "offsite"}}, []*structs.BackupSchedule{{Missed: "the repository is full"}}
	test.Eq(t, "", backupRisk(nil, backup(time.Hour, "offsite", ""), now))
	test.Eq(t, "", backupRisk(weekly, backup(72*time.Hour, "offsite", ""), now))
	for words, risk := range map[string]string{
		"no backup":              backupRisk(nil, nil, now),
		"yet to be taken":        backupRisk(weekly, nil, now),
		"over a day old":         backupRisk(nil, backup(25*time.Hour, "offsite", ""), now),
		"no schedule makes":      backupRisk([]*structs.BackupSchedule{{}}, backup(25*time.Hour, "offsite", ""), now),
		"the repository is full": backupRisk(missed, backup(time.Hour, "offsite", ""), now),
		"a damaged pack":         backupRisk(nil, backup(time.Hour, "offsite", "a damaged pack"), now),
		"is a snapshot":          backupRisk(nil, backup(time.Hour, "", ""), now),
	} {
		test.StrContains(t, risk, words)
	}
}

func TestWhateverWouldWaitOnADeadNodeIsARisk(t *testing.T) {
	for outcome, risky := range map[forecast.Outcome]bool{
		forecast.Operator: true, forecast.NotReplaced: true, forecast.Depends: true, forecast.Lease: false, forecast.FoundDead: false, forecast.Stays: false,
	} {
		test.Eq(t, risky, fenceRisk([]forecast.Forecast{{Verdict: forecast.Verdict{Outcome: outcome}}}) != "", test.Sprint(outcome))
	}
}

func TestAVolumeThatGrowsMayBeFuller(t *testing.T) {
	test.Eq(t, "", roomRisk(structs.VolumeUsage{UsedBytes: 79, TotalBytes: 100}, false))
	test.Eq(t, "it is 80% full", roomRisk(structs.VolumeUsage{UsedBytes: 80, TotalBytes: 100}, false))
	test.Eq(t, "", roomRisk(structs.VolumeUsage{UsedBytes: 94, TotalBytes: 100}, true))
	test.Eq(t, "it is 95% full", roomRisk(structs.VolumeUsage{UsedBytes: 95, TotalBytes: 100}, true))
	test.Eq(t, "90% of its inodes are used", roomRisk(structs.VolumeUsage{UsedInodes: 9, TotalInodes: 10}, true))
}
