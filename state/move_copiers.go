package state

import (
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// steerCopiers takes a step within a move's filling.
func (tx *txn) steerCopiers(r *structs.Replacement, step ReplacementStep) (*structs.Replacement, error) {
	switch step.action {
	case startSender:
		// A new sender does not know what has been sent, so its first round is a long one.
		judged := len(tx.Copier(r.CopierKey()).Rounds)
		return r.WithMove(func(m *structs.Move) { m.Senders, m.Judged = m.Senders+1, judged }), tx.startCopier(step.sender)
	case endSender:
		return tx.withoutSender(r), nil
	}
	tx.orderRound(r, false)
	return r, nil
}

func (tx *txn) withoutSender(r *structs.Replacement) *structs.Replacement {
	tx.removeCopier(r.SenderKey())
	return r.WithMove(func(m *structs.Move) { m.SenderEnded = tx.now })
}

// yieldSender has a sender give up its own claims. The replacement may be nil, or no move.
func (tx *txn) yieldSender(r *structs.Replacement) {
	if r == nil || r.Phase != structs.ReplaceFilling {
		return
	}
	if sender := tx.Copier(r.SenderKey()); sender != nil && sender.Order.Shares == "" {
		tx.putReplacement(tx.withoutSender(r))
	}
}

func (tx *txn) orderRound(r *structs.Replacement, last bool) {
	receiver := *tx.Copier(r.CopierKey())
	receiver.Rounds = append(slices.Clone(receiver.Rounds), structs.Round{Sender: tx.Copier(r.SenderKey()).Alloc, Last: last})
	tx.putCopier(&receiver)
}

// roundBetween returns the receiver's open round if it is with the sender, which may be nil, or else 0. One with an earlier sender never ends.
func roundBetween(receiver, sender *structs.Copier) int {
	if n := receiver.OpenRound(); n > 0 && sender != nil && receiver.Rounds[n-1].Sender == sender.Alloc {
		return n
	}
	return 0
}

// releaseCopiers tells both ends of a move that they are done, on which they exit.
func (tx *txn) releaseCopiers(r *structs.Replacement) {
	for _, k := range []structs.CopierKey{r.CopierKey(), r.SenderKey()} {
		if c := tx.Copier(k); c != nil && !c.Ended() {
			done := *c
			done.Phase, done.EndedAt = structs.CopierDone, tx.now
			tx.putCopier(&done)
		}
	}
}

// MoveOrder is what one end of a move has to know now.
type MoveOrder struct {
	// Partner is the allocation at the other end, and Node its node. Node is nil while there is none.
	Partner structs.AllocID
	Node    *structs.Node
	// Round is the number of the one that a receiver is to do, or 0.
	Round     int
	Last      bool
	Bandwidth int64
}

// MoveOrderOf returns the zero value for a copier that is no end of a move.
func (s *Snapshot) MoveOrderOf(c *structs.Copier) (order MoveOrder) {
	r := s.Replacement(structs.ReplacementKey{Namespace: c.Order.Key.Namespace, ID: c.Order.Move})
	if r == nil {
		return order
	}
	order.Bandwidth = r.Move.Limits.Bandwidth
	if c.Order.Kind == structs.CopySend {
		if receiver := s.Copier(r.CopierKey()); receiver != nil && !receiver.Ended() {
			order.Partner, order.Node = receiver.Alloc, s.Node(r.Move.Node)
		}
		return order
	}
	sender := s.Copier(r.SenderKey())
	if n := roundBetween(c, sender); n > 0 && !sender.Ended() {
		order.Partner, order.Node, order.Round, order.Last = sender.Alloc, s.Node(sender.Node), n, c.Rounds[n-1].Last
	}
	return order
}
