package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Report is a node's word on its allocations and claims. The parts that are
// late, or are not about its own work, are ignored.
type Report struct {
	Node   structs.NodeID
	Allocs []workload.AllocUpdate
	Claims []structs.ClaimReport
}

func (c *Report) apply(tx *txn) error {
	for _, update := range c.Allocs {
		if alloc := tx.Alloc(update.ID); alloc != nil && alloc.Node == c.Node {
			tx.updateAlloc(alloc, update)
		}
	}
	for _, report := range c.Claims {
		if claim := tx.Claim(report.Claim); claim != nil && claim.Node == c.Node {
			tx.applyReport(claim, report)
		}
	}
	return nil
}

func (tx *txn) applyReport(claim *structs.Claim, report structs.ClaimReport) {
	if !tx.putClaim(claim.ApplyReport(report, tx.now)) {
		return
	}
	event := structs.VolumeEvent{Kind: structs.EventMounted, Took: report.Took}
	switch {
	case report.Failure != nil:
		event = failedEvent(report.Step, report.Failure)
	case report.Step == structs.StepNodeUnpublish:
		event.Kind = structs.EventUnmounted
	}
	tx.recordClaim(claim, event)
}
