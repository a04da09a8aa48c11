package state

import "github.com/pannier-io/pannier/structs"

// releaseClaims follows the end of an allocation, whatever ended it.
func (tx *txn) releaseClaims(id structs.AllocID, tasksExited bool) {
	for claim := range tx.AllocClaims(id) {
		next := claim.Release(tasksExited, tx.now)
		if next == nil {
			tx.removeClaim(claim)
			continue
		}
		if tx.putClaim(next) && next.State != claim.State {
			tx.recordClaim(claim, structs.VolumeEvent{Kind: structs.EventReleaseWanted})
		}
	}
}

// SkipUnmount is the node-unpublish checkpoint of a claim whose node need not,
// or cannot, confirm it. The ground is checked again here.
type SkipUnmount struct {
	Claim structs.ClaimKey
	Rules structs.FenceRules
}

func (c *SkipUnmount) apply(tx *txn) error {
	claim := tx.Claim(c.Claim)
	if claim == nil {
		return nil
	}
	if err := tx.checkWait(claim.Volume, tx.UnmountWait(claim)); err != nil {
		return err
	}
	a := tx.Attachment(claim.Volume, claim.Node)
	next, err := claim.SkipUnmount(tx.FenceOf(claim, a, c.Rules), tx.now)
	if err != nil || !tx.putClaim(next) {
		return err
	}
	event := structs.VolumeEvent{Kind: structs.EventUnmounted, Detail: "it was never mounted"}
	if next.Forced != "" {
		event = structs.VolumeEvent{Kind: structs.EventForced, Detail: string(next.Forced)}
		if a != nil {
			tx.putAttachment(a.Fence())
		}
	}
	tx.recordClaim(claim, event)
	return nil
}

// PassController is the controller-unpublish checkpoint of a claim that owes no
// detach. For the others, the outcome of the detach is that checkpoint.
type PassController struct{ Claim structs.ClaimKey }

func (c *PassController) apply(tx *txn) error {
	claim := tx.Claim(c.Claim)
	if claim == nil {
		return nil
	}
	return tx.passController(claim)
}

func (tx *txn) passController(claim *structs.Claim) error {
	next, err := claim.PassController(tx.Attachment(claim.Volume, claim.Node), tx.now)
	if err == nil {
		tx.putClaim(next)
	}
	return err
}

// FreeClaim is the last checkpoint. It removes the claim, which admits those that waited for it.
type FreeClaim struct{ Claim structs.ClaimKey }

func (c *FreeClaim) apply(tx *txn) error {
	claim := tx.Claim(c.Claim)
	if claim == nil {
		return nil
	}
	if err := claim.Free(); err != nil {
		return err
	}
	tx.recordClaim(claim, structs.VolumeEvent{Kind: structs.EventFreed})
	tx.removeClaim(claim)
	return nil
}
