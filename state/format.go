package state

import (
	"fmt"
	"reflect"

	"github.com/pannier-io/pannier/structs/errs"
)

// Format is the newest format of log entries and Raft snapshots that this binary reads.
//
// What is written follows the cluster's format instead, which is part of the state. So
// does what a command does: logs are applied again at each start, and during an upgrade
// by two versions, and all must reach the same state.
const Format = 2

// Format returns the cluster's format. Every server reads it.
func (s *Snapshot) Format() int { return s.meta().format() }

// ClusterID returns what tells this cluster's disks from others' at a provider. A backup
// takes it along to new servers. It is empty in format 1.
func (s *Snapshot) ClusterID() string { return s.meta().ClusterID }

func (m *meta) format() int { return max(m.Format, 1) }

// RaiseFormat lets the cluster use a newer format. The leader writes it once every server reads that.
type RaiseFormat struct {
	Format int
	// ClusterID is taken only if the cluster has none.
	ClusterID string
}

func (c *RaiseFormat) apply(tx *txn) error {
	from := tx.header.format()
	tx.header.Format = max(tx.header.Format, c.Format)
	if from == 1 && c.Format > 1 {
		tx.markClassSecrets()
		tx.ownRunningPlugins()
		if tx.header.Index > 0 { // a new cluster has written nothing in the clear
			tx.header.Sealing = &Sealing{Unfinished: true, WasClear: true}
		}
	}
	if tx.header.ClusterID == "" {
		tx.header.ClusterID = c.ClusterID
	}
	for p := range tx.Plugins(Page{}) {
		tx.plugins.add(p.ID)
	}
	return nil
}

// NewerFormatError means that the data was written by a later version.
type NewerFormatError struct{ Format int }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("the data is in format %d, and this version of Pannier reads up to format %d: run a newer version", e.Format, Format)
}

// NeedFormat returns an errs.Conflict unless the cluster has reached the format.
func (s *Snapshot) NeedFormat(format int) error { return checkFormat(format, s.Format()) }

func checkFormat(needed, reached int) error {
	if needed <= reached {
		return nil
	}
	return &errs.Error{
		Class: errs.Conflict, Reason: errs.ReasonOldFormat,
		Message: fmt.Sprintf("this needs format %d, and the cluster is at format %d until every server is upgraded", needed, reached),
	}
}

// mustFit stops the server at a row that the cluster's format cannot hold: older servers would not have written it.
func (tx *txn) mustFit(tableSince int, row reflect.Value) {
	if format := tx.header.format(); tableSince > format || len(newerFields(row, format)) > 0 {
		tx.tooNew = true
		panic(fmt.Sprintf("this %s does not fit format %d", row.Type(), format))
	}
}
