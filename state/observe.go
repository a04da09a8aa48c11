package state

import (
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
)

// Observe records how a volume at its provider differs from what is expected.
// A wanted attachment that is missing is made again. An unknown one is only reported.
type Observe struct {
	Volume      structs.VolumeKey
	Observation structs.Observation
	// Missing are the nodes that the volume was not attached to.
	Missing []structs.NodeID
	// Before is an index from before the provider was asked. Later changes outrank its answer.
	Before uint64
}

func (c *Observe) apply(tx *txn) error {
	v := tx.Volume(c.Volume)
	if v == nil {
		return nil
	}
	drift := func(node structs.NodeID, detail string) {
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventDrift, Node: node, Detail: detail})
	}
	for _, node := range c.Missing {
		if a := tx.Attachment(c.Volume, node); a != nil && a.State == structs.Attached && a.ModifyIndex <= c.Before {
			tx.putAttachment(a.MarkUncertain(tx.now))
			drift(node, "the provider no longer has it attached here")
		}
	}
	seen := c.Observation
	if len(seen.UnknownNodes) > 0 && !slices.Equal(seen.UnknownNodes, v.Observed.UnknownNodes) {
		drift("", "something else attached it to "+strings.Join(seen.UnknownNodes, ", "))
	}
	if seen.Condition.Abnormal && seen.Condition != v.Observed.Condition {
		drift("", "the provider reports: "+seen.Condition.Message)
	}
	tx.suspectListed(v, seen.UnknownNodes)
	if !seen.Equal(v.Observed) {
		next := *v
		next.Observed = seen
		tx.putVolume(&next)
	}
	return nil
}
