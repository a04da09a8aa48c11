package backups

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
)

var (
	schedulesDesc  = prometheus.NewDesc("pannier_backup_schedules", "Allocations whose volumes are backed up on a schedule.", nil, nil)
	missedDesc     = prometheus.NewDesc("pannier_backups_missed", "Schedules that lack a backup that was due.", nil, nil)
	unverifiedDesc = prometheus.NewDesc("pannier_backup_verifications_failed", "Schedules whose last verification failed.", nil, nil)
	ageDesc        = prometheus.NewDesc("pannier_backup_last_good_age_seconds", "Age of the last good backup of the schedule that has gone longest without one.", nil, nil)
	uncleanDesc    = prometheus.NewDesc("pannier_backups_undeleted", "Backups whose snapshots, or whose data in a repository, could not be deleted.", nil, nil)
)

// metrics are the leader's alone. They are read with no token, so no label may name anything in a namespace.
type metrics struct{ cluster leader.Cluster }

// Describe implements prometheus.Collector.
func (metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{schedulesDesc, missedDesc, unverifiedDesc, ageDesc, uncleanDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m metrics) Collect(out chan<- prometheus.Metric) {
	term, cancel := m.cluster.WhileLeading(context.Background())
	defer cancel()
	if term.Err() != nil {
		return
	}
	for desc, value := range gauges(m.cluster.Snapshot(), m.cluster.Now()) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
}

func gauges(snap *state.Snapshot, now time.Time) map[*prometheus.Desc]float64 {
	values := map[*prometheus.Desc]float64{schedulesDesc: 0, missedDesc: 0, unverifiedDesc: 0, ageDesc: 0, uncleanDesc: 0}
	for s := range snap.BackupSchedules() {
		values[schedulesDesc]++
		values[ageDesc] = max(values[ageDesc], s.Age(now).Seconds())
		if s.Missed != "" {
			values[missedDesc]++
		}
		if s.VerifyError != "" {
			values[unverifiedDesc]++
		}
	}
	for range snap.UndeletedBackups() {
		values[uncleanDesc]++
	}
	return values
}
