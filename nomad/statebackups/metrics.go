package statebackups

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/structs"
)

var (
	enabledDesc  = prometheus.NewDesc("pannier_state_backup_enabled", "1 if the cluster's state is backed up on a schedule.", nil, nil)
	ageDesc      = prometheus.NewDesc("pannier_state_backup_last_good_age_seconds", "Age of the last good backup of the cluster's state.", nil, nil)
	missedDesc   = prometheus.NewDesc("pannier_state_backup_missed", "1 if the cluster's state lacks a backup that was due.", nil, nil)
	uncleanDesc  = prometheus.NewDesc("pannier_state_backup_retention_failed", "1 if old backups of the cluster's state could not be removed.", nil, nil)
	noResticDesc = prometheus.NewDesc("pannier_state_backup_restic_missing", "1 if this server would have to back the state up as leader, and has no restic.", nil, nil)
)

type metrics struct{ cluster leader.Cluster }

// Describe implements prometheus.Collector.
func (metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{enabledDesc, ageDesc, missedDesc, uncleanDesc, noResticDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m metrics) Collect(out chan<- prometheus.Metric) {
	flag := func(desc *prometheus.Desc, holds bool) {
		var value float64
		if holds {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	row := m.cluster.Snapshot().StateBackups()
	_, noRestic := restic.Find()
	flag(noResticDesc, row != nil && noRestic != nil)

	term, cancel := m.cluster.WhileLeading(context.Background())
	defer cancel()
	if term.Err() != nil {
		return
	}
	now := m.cluster.Now()
	if flag(enabledDesc, row != nil); row == nil {
		row = &structs.StateBackups{Schedule: structs.BackupSchedule{CreatedAt: now}}
	}
	flag(missedDesc, row.Schedule.Missed != "")
	flag(uncleanDesc, row.RetentionError != "")
	out <- prometheus.MustNewConstMetric(ageDesc, prometheus.GaugeValue, row.Schedule.Age(now).Seconds())
}
