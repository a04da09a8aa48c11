package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/lease"
	"github.com/pannier-io/pannier/client/runner"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// allocations is the set of the node's runners, kept in step with the servers' list.
type allocations struct {
	ctx       context.Context
	host      *runner.Host
	leases    *lease.Keeper
	maxAllocs int
	runs      sync.WaitGroup
	garbage   watch.Notifier

	mu  sync.Mutex
	all map[structs.AllocID]*allocation
	// closed is true once the node takes no more.
	closed bool
}

type allocation struct {
	*runner.Runner
	// unlisted is true once the servers are known to be done with it.
	unlisted bool
	// returned is closed once Run has.
	returned chan struct{}
	// folder is read-locked while its data is taken, and locked while it is removed.
	folder sync.RWMutex
}

func newAllocations(ctx context.Context, host *runner.Host, leases *lease.Keeper, maxAllocs int) *allocations {
	return &allocations{ctx: ctx, host: host, leases: leases, maxAllocs: maxAllocs, garbage: watch.NewNotifier(), all: map[structs.AllocID]*allocation{}}
}

func (s *allocations) start(runners []*runner.Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range runners {
		s.all[r.Alloc().ID] = &allocation{Runner: r}
	}
	s.runLocked(runners)
}

func (s *allocations) runLocked(runners []*runner.Runner) {
	for _, r := range runners {
		var predecessors []*runner.Runner
		for _, other := range s.all {
			if other.EndedAt().IsZero() && r.Follows(other.Runner) {
				predecessors = append(predecessors, other.Runner)
			}
		}
		entry := s.all[r.Alloc().ID]
		entry.returned = make(chan struct{})
		s.runs.Go(func() {
			r.Run(s.ctx, predecessors)
			close(entry.returned)
			s.garbage.Notify()
		})
	}
}

// apply returns false if a leased allocation needs to be listed again.
func (s *allocations) apply(reply *wire.SyncReply) (confirmed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range reply.RemovedAllocs {
		s.unlistLocked(id)
	}
	listed := make(map[structs.AllocID]bool, len(reply.Allocs))
	var added []*runner.Runner
	confirmed = true
	for _, alloc := range reply.Allocs {
		listed[alloc.ID] = true
		known := s.all[alloc.ID]
		alloc.Job = jobOf(alloc, reply.Jobs, known)
		var standby *runner.Runner
		if known != nil && known.Alloc().Standby && !alloc.Standby && !s.closed {
			known.StandDown()
			if <-known.returned; known.EndedAt().IsZero() {
				standby, known = known.Runner, nil
			}
		}
		switch {
		case known != nil:
			known.unlisted = false
			known.Update(alloc)
			if reply.Full {
				known.Repeat()
			}
		case s.closed:
			continue
		case alloc.Job == nil:
			s.host.Report(workload.AllocUpdate{ID: alloc.ID, Status: workload.AllocFailed, Description: "The node was not sent the allocation's job"}, true)
			continue
		default:
			if known = (&allocation{Runner: runner.New(s.host, alloc)}); standby != nil {
				known.TakeOver(standby)
			}
			s.all[alloc.ID], added = known, append(added, known.Runner)
		}
		confirmed = s.leases.Confirm(alloc.ID) && confirmed
	}
	if reply.Full {
		for _, r := range s.host.Orphans.RebuildFromCopies() {
			s.all[r.Alloc().ID], added = &allocation{Runner: r}, append(added, r)
		}
		for id := range s.all {
			if !listed[id] {
				s.unlistLocked(id)
			}
		}
		s.host.Orphans.GiveUp()
	}
	s.runLocked(added)
	return confirmed
}

// jobOf returns the version that the allocation runs, or else the one that it ran, or nil.
func jobOf(alloc *workload.Allocation, jobs []*workload.Job, known *allocation) *workload.Job {
	for _, job := range jobs {
		if job.Key() == alloc.JobKey() && job.ModifyIndex == alloc.JobIndex && job.Group(alloc.GroupName) != nil {
			return job
		}
	}
	if known != nil {
		return known.Alloc().Job
	}
	return nil
}

func (s *allocations) unlistLocked(id structs.AllocID) {
	if known := s.all[id]; known != nil {
		known.unlisted = true
		known.Abandon()
		s.garbage.Notify()
	}
}

func (s *allocations) find(id structs.AllocID) *allocation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.all[id]
}

// besides returns the IDs of all the others.
func (s *allocations) besides(these []*allocation) (ids []structs.AllocID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, known := range s.all {
		if !slices.Contains(these, known) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *allocations) abandonAll(ctx context.Context) error {
	all := s.close()
	for _, known := range all {
		known.Abandon()
	}
	for _, known := range all {
		watch.Until(ctx, known.Ended(), watch.Never)
	}
	return ctx.Err()
}

// collect removes the allocations that ended longest ago, while too many have ended. spare takes out those that have to stay.
func (s *allocations) collect(ctx context.Context, spare func(context.Context, []*allocation) []*allocation) {
	const pace = time.Second // keeps the work away from the handover that caused it
	complained := map[*allocation]bool{}
	for watch.Until(ctx, s.garbage, watch.Never); ctx.Err() == nil; watch.Until(ctx, s.garbage, watch.Never) {
		watch.Sleep(ctx, pace)
		candidates, excess := s.collectable()
		if excess <= 0 {
			continue
		}
		count := len(candidates)
		candidates = spare(ctx, candidates)
		excess -= count - len(candidates)
		for _, old := range candidates {
			if excess <= 0 || ctx.Err() != nil {
				break
			}
			if !old.folder.TryLock() {
				continue
			}
			err := old.Remove(ctx)
			if old.folder.Unlock(); err != nil {
				if !complained[old] {
					s.host.Logger.Warn("cannot remove an old allocation", "alloc", old.Alloc().ID.Short(), "error", err)
				}
				complained[old] = true
				continue
			}
			s.mu.Lock()
			delete(s.all, old.Alloc().ID)
			s.mu.Unlock()
			delete(complained, old)
			excess--
		}
	}
}

// collectable leaves out what the servers still list, which would come back as new and run again.
func (s *allocations) collectable() (oldestFirst []*allocation, excess int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.all {
		select {
		case <-known.returned:
			if known.unlisted && !known.EndedAt().IsZero() {
				oldestFirst = append(oldestFirst, known)
			}
		default:
		}
	}
	slices.SortFunc(oldestFirst, func(a, b *allocation) int { return a.EndedAt().Compare(b.EndedAt()) })
	return oldestFirst, len(oldestFirst) - s.maxAllocs
}
