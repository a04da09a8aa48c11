package command

import (
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// claimState words a claim's state, and the finer steps within "taken".
func claimState(claim *api.Claim) string {
	state := claim.State
	switch {
	case claim.Forced != "":
		state += ", forced (" + claim.Forced + ")"
	case claim.State != structs.ClaimTaken.String():
	case claim.Mounted:
		state += ", mounted"
	default:
		state += ", not mounted yet"
	}
	return state
}

func claimAccess(claim *api.Claim) string {
	if claim.ReadOnly {
		return "read"
	}
	return "write"
}

// printClaims lists who holds a volume, who waits for it and where it is attached.
func (c *call) printClaims(claims []*api.Claim, attachments []*api.Attachment, now time.Time) {
	holders := newTable("Allocation", "Node", "Access", "Claim", "For", "Lease")
	waiters := newTable("Allocation", "Node", "Access", "For")
	for _, claim := range claims {
		who, where, age := named(claim.AllocName, claim.AllocID), named(claim.NodeName, claim.NodeID), formatSpan(now.Sub(claim.Since))
		lease := ""
		if claim.Lease > 0 {
			lease = formatSpan(claim.Lease)
		}
		if claim.State == structs.ClaimWaiting.String() {
			waiters.add(who, where, claimAccess(claim), age)
		} else {
			holders.add(who, where, claimAccess(claim), claimState(claim), age, lease)
		}
	}
	c.section("Holders", holders)
	c.section("Waiters", waiters)
	c.section("Attachments", attachmentTable(attachments))
}

func attachmentTable(attachments []*api.Attachment) *table {
	t := newTable("Volume", "Node", "Provider's Node ID", "State")
	for _, a := range attachments {
		t.add(a.VolumeID, named(a.NodeName, a.NodeID), a.ExternalNodeID, a.State)
	}
	return t
}
