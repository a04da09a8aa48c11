package nodes

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// choiceDelay keeps a choice out of the way of the handover that caused it.
	choiceDelay = 100 * time.Millisecond
	// keepWitnesses is how long a node keeps witnesses that it has no use for, as its next writer will want them.
	keepWitnesses = time.Hour
	// choicesTogether is how many choices share a write of the log.
	choicesTogether = 64
	// maxReported is far more witnesses than a node has.
	maxReported = 32
)

// chooser gives witnesses to the nodes that need them. It looks only at those that an entry has touched.
type chooser struct {
	term  *tracker
	woken chan struct{}

	mu  sync.Mutex
	due map[structs.NodeID]bool
	// joined is true if a node may have become fit to be a witness.
	joined bool

	// The rest is run's own. short are the nodes that could do with another witness, and idle says since when a node has needed none.
	short map[structs.NodeID]bool
	idle  map[structs.NodeID]time.Time
}

func newChooser(t *tracker) *chooser {
	return &chooser{term: t, woken: make(chan struct{}, 1), due: map[structs.NodeID]bool{}, short: map[structs.NodeID]bool{}, idle: map[structs.NodeID]time.Time{}}
}

// notify runs for every entry, so its cost is that of the entry.
func (ch *chooser) notify(snap *state.Snapshot, changes *state.Changes) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for _, c := range changes.Claims {
		if was, is := c.Before != nil && c.Before.NeedsWitnesses(), c.After != nil && c.After.NeedsWitnesses(); was != is {
			ch.due[c.Row().Node] = true
		}
	}
	for _, c := range changes.Allocs {
		if alloc := c.After; alloc != nil && (c.Before == nil || alloc.Status.Terminal()) && alloc.Group().StopOnClientAfter > 0 {
			ch.due[alloc.Node] = true
		}
	}
	for _, c := range changes.Nodes {
		before, after := c.Before, c.After
		if before == nil || after == nil || before.CanWitness() != after.CanWitness() || before.Drained() != after.Drained() || before.Away() != after.Away() {
			ch.due[c.Row().ID], ch.joined = true, true
			for holder := range snap.NodesWitnessedBy(c.Row().ID) {
				ch.due[holder.ID] = true
			}
		} else if before.Witnesses != after.Witnesses || before.Status != after.Status {
			ch.due[after.ID] = true
		}
	}
	if len(ch.due) > 0 {
		notify.One(ch.woken)
	}
}

func (ch *chooser) run() {
	ctx := ch.term.Context()
	sleep := func(d time.Duration) bool {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err() == nil
	}
	if !sleep(choiceDelay) {
		return
	}
	due := map[structs.NodeID]bool{}
	for node := range ch.term.Snapshot().Nodes(state.Page{}) {
		due[node.ID] = true
	}
	sweep := time.NewTicker(keepWitnesses / 4)
	defer sweep.Stop()
	for {
		var retry <-chan time.Time
		if due = ch.review(ctx, due); len(due) > 0 {
			retry = time.After(expiryRetry)
		}
		select {
		case <-ch.woken:
		case <-retry:
		case <-sweep.C:
			for id := range ch.idle {
				due[id] = true
			}
		case <-ctx.Done():
		}
		if !sleep(choiceDelay) {
			return
		}
		ch.mu.Lock()
		if maps.Copy(due, ch.due); ch.joined {
			maps.Copy(due, ch.short)
		}
		clear(ch.due)
		ch.joined = false
		ch.mu.Unlock()
	}
}

// review returns the nodes whose choice could not be committed.
func (ch *chooser) review(ctx context.Context, due map[structs.NodeID]bool) (failed map[structs.NodeID]bool) {
	failed = map[structs.NodeID]bool{}
	for batch := range slices.Chunk(slices.Collect(maps.Keys(due)), choicesTogether) {
		snap, failures := ch.term.Snapshot(), make([]error, len(batch))
		var commits sync.WaitGroup
		for i, id := range batch {
			if choice := ch.choose(snap, id); choice != nil {
				commits.Go(func() { _, failures[i] = ch.term.Commit(ctx, choice) })
			}
		}
		commits.Wait()
		for i, err := range failures {
			if err != nil {
				failed[batch[i]] = true
			}
		}
	}
	return failed
}

// choose returns nil if the node is to stay as it is. Only in format 2 does a node have features.
func (ch *chooser) choose(snap *state.Snapshot, id structs.NodeID) *state.ChooseWitnesses {
	node, idleSince := snap.Node(id), ch.idle[id]
	delete(ch.short, id)
	delete(ch.idle, id)
	if node == nil || node.Status == structs.NodeDown || !node.Has(structs.FeatureWitnesses) {
		return nil
	}
	if !snap.NeedsWitnesses(id) {
		if node.Witnesses == nil || node.Witnesses.Unknown {
			return nil
		}
		if idleSince.IsZero() {
			idleSince = time.Now()
		}
		if ch.idle[id] = idleSince; time.Since(idleSince) >= keepWitnesses {
			if len(node.Witnesses.Wanted) == 0 && node.Witnesses.Joint {
				return nil
			}
			return &state.ChooseWitnesses{Node: id}
		}
	}
	choice, short := snap.BetterWitnesses(node)
	if short {
		ch.short[id] = true
	}
	return choice
}

// handleWitnesses serves the nodes' calls about their witnesses, and about their agents' absence.
func (s *Service) handleWitnesses() {
	routing.NodeCall[wire.WitnessReport, wire.Empty]{
		Method: wire.ReportWitnesses, Identity: func(r *wire.WitnessReport) wire.Identity { return r.Identity },
		Serve: tracked(s, func(t *tracker, ctx context.Context, r *wire.WitnessReport) (*wire.Empty, error) {
			if len(r.Report.Reached)+len(r.Report.Unreached) > maxReported {
				return nil, errs.Errorf(errs.Invalid, "the node lists more witnesses than any has")
			}
			return t.commitFor(ctx, r.Identity, &state.ReportWitnesses{Node: r.Identity.Node, Run: r.Identity.Run, Report: r.Report})
		}),
	}.Handle(s.router)
	identity := func(r *wire.AbsenceRequest) wire.Identity { return r.Identity }
	routing.NodeCall[wire.AbsenceRequest, wire.Empty]{
		Method: wire.BeginAbsence, Identity: identity,
		Serve: tracked(s, func(t *tracker, ctx context.Context, r *wire.AbsenceRequest) (*wire.Empty, error) {
			return t.commitFor(ctx, r.Identity, &state.BeginAbsence{Node: r.Identity.Node, Run: r.Identity.Run})
		}),
	}.Handle(s.router)
	routing.NodeCall[wire.AbsenceRequest, wire.Empty]{
		Method: wire.EndAbsence, Identity: identity,
		Serve: tracked(s, func(t *tracker, ctx context.Context, r *wire.AbsenceRequest) (*wire.Empty, error) {
			return t.commitFor(ctx, r.Identity, &state.EndAbsence{Node: r.Identity.Node, Absent: r.Absent})
		}),
	}.Handle(s.router)
}

func (t *tracker) commitFor(ctx context.Context, identity wire.Identity, cmd state.Command) (*wire.Empty, error) {
	_, err := t.authenticate(identity)
	if err == nil {
		_, err = t.Commit(ctx, cmd)
	}
	return nil, err
}
