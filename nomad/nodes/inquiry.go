package nodes

import (
	"context"
	"sync"
	"time"

	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
)

// A witness has answerTime to answer, and probeTime if it is to make a probe.
const (
	answerTime = 2 * time.Second
	probeTime  = 4 * time.Second
)

// inquiries has a goroutine for each silent node that there is something to find out about. witness.Case decides what it does.
type inquiries struct {
	term *tracker

	mu sync.Mutex
	// woken has a channel for each goroutine.
	woken map[structs.NodeID]chan struct{}
}

// open has the node looked at afresh. It never blocks.
func (is *inquiries) open(id structs.NodeID) {
	is.mu.Lock()
	defer is.mu.Unlock()
	if woken := is.woken[id]; woken != nil {
		notify.One(woken)
		return
	}
	woken := make(chan struct{}, 1)
	is.woken[id] = woken
	is.term.Go(func() { is.run(id, woken) })
}

func (is *inquiries) notify(snap *state.Snapshot, changes *state.Changes) {
	for _, c := range changes.Nodes {
		if before, node := c.Before, c.After; before != nil && node != nil && node.Witnessed() &&
			node.Status == structs.NodeDown && (before.Status != node.Status || before.OutOfService != node.OutOfService) {
			is.open(node.ID)
		}
	}
	// A claim may be released long after its node went down.
	for _, c := range changes.Claims {
		if c.Before == nil || c.After == nil || c.After.State != structs.ClaimUnpublishing || c.Before.State == c.After.State {
			continue
		}
		if node := snap.Node(c.After.Node); node != nil && node.Status == structs.NodeDown && node.Witnessed() {
			is.open(node.ID)
		}
	}
}

func (is *inquiries) run(id structs.NodeID, woken chan struct{}) {
	for ctx := is.term.Context(); ctx.Err() == nil; {
		step, err := is.round(ctx, id)
		if err != nil && errs.ClassOf(err) != errs.Stale && ctx.Err() == nil {
			is.term.config.Logger.Warn("cannot record what is known of a silent node", "node", id, "error", err)
		}
		switch {
		case err != nil:
			step.Pause = expiryRetry
		case step.Action == witness.Rest && is.retire(id):
			return
		}
		select {
		case <-time.After(step.Pause):
		case <-woken:
		case <-ctx.Done():
		}
	}
}

// retire reports false if the node has to be looked at again.
func (is *inquiries) retire(id structs.NodeID) bool {
	is.mu.Lock()
	defer is.mu.Unlock()
	select {
	case <-is.woken[id]:
		return false
	default:
		delete(is.woken, id)
		return true
	}
}

// round takes one step, and returns how long to wait before the next.
func (is *inquiries) round(ctx context.Context, id structs.NodeID) (witness.Step, error) {
	t := is.term
	c, silent := is.caseOf(id)
	if !silent {
		return witness.Step{}, nil
	}
	step := c.Next()
	var answers []witness.Testimony
	if step.Action == witness.Ask {
		answers = is.ask(ctx, c)
		step = c.After(answers)
	}
	switch step.Action {
	case witness.GiveUp:
		return step, is.giveUp(ctx, c)
	case witness.Judge:
		record := &state.RecordTestimony{Node: id, Revocation: c.Node.Witnesses.Revocation, Answers: answers}
		if c.Question().Probe && len(answers) > 0 {
			record.Unheard = t.heartbeats.unheard()
		}
		verdict := record.Verdict(t.Snapshot(), t.Now())
		if verdict == nil {
			break
		}
		_, err := t.Commit(ctx, record)
		if step.Pause = 0; err == nil && verdict.FoundDead.After(c.Node.Witnesses.FoundDead) {
			t.metrics.foundDead.Inc()
			t.config.Logger.Warn("node was found dead by its witnesses", "node", id)
		}
		return step, err
	}
	return step, nil
}

func (is *inquiries) caseOf(id structs.NodeID) (c witness.Case, silent bool) {
	t := is.term
	heard, suspected := t.heartbeats.suspicion(id)
	snap := t.Snapshot()
	node := snap.Node(id)
	switch {
	case node == nil || node.Status != structs.NodeDown && !suspected:
		return c, false
	case node.Status == structs.NodeDown:
		if heard = node.LastHeard; heard.Before(t.Start()) || node.StatusSince.Before(t.Start()) {
			heard = t.Start()
		}
	}
	c = snap.CaseOf(node, t.config.Storage)
	c.Now, c.Heard, c.Timeout, c.Recent = t.Now(), heard, t.heartbeats.timeout(), t.config.MinHeartbeatTTL
	return c, true
}

// ask returns the answers that the voters give in time.
func (is *inquiries) ask(ctx context.Context, c witness.Case) (answers []witness.Testimony) {
	t, question, limit := is.term, c.Question(), answerTime
	if question.Probe {
		limit = probeTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	voters := c.Node.Witnesses.Voters
	replies := make(chan *witness.Testimony, len(voters))
	for _, id := range voters {
		calls.Go(func() {
			testimony, err := t.router.Testify(ctx, id, &question)
			if err == nil {
				testimony.Witness = id
			}
			replies <- testimony
		})
	}
	counted := time.Now()
	for range voters {
		testimony := <-replies
		// Only one that refuses is known to have granted nothing since its answer.
		waited := time.Since(counted)
		counted = counted.Add(waited)
		for i := range answers {
			if answers[i].Refusing {
				answers[i].Quiet += waited
			}
		}
		if testimony != nil {
			if answers = append(answers, *testimony); c.Enough(answers) {
				break
			}
		}
	}
	return answers
}

func (is *inquiries) giveUp(ctx context.Context, c witness.Case) error {
	t, id := is.term, c.Node.ID
	if c.Node.Status != structs.NodeDown {
		if err := t.heartbeats.markDownEarly(id, c.Heard); err != nil || !c.Node.Witnessed() {
			return err
		}
	}
	if _, err := t.Commit(ctx, &state.RevokeLeases{Node: id}); err != nil {
		return err
	}
	t.metrics.revoked.Inc()
	t.config.Logger.Warn("gave up on a silent node, and revoked its leases", "node", id)
	return nil
}
