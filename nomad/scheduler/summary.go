package scheduler

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/workload"
)

// JobStatus is how a job is doing as a whole.
type JobStatus string

// The statuses of a job. A dead one runs nothing, and will not unless it is submitted again.
const (
	JobPending JobStatus = "pending"
	JobRunning JobStatus = "running"
	JobDead    JobStatus = "dead"
)

// maxWaiting bounds the sentences of a summary.
const maxWaiting = 100

// Summary is how a job is doing. It is worked out when it is read, and never stored.
type Summary struct {
	Status   JobStatus
	Groups   map[string]GroupSummary
	Children Children
	// Settled is true once all that the job wants runs its present version, or has completed.
	Settled bool
	// Halted says why the job will get no further unless something is mended, or is empty.
	Halted string
	// Waiting says, in sentences, what the job waits for.
	Waiting []string
	// Ailing is about the first allocation that has its slot, and does not serve.
	Ailing string
}

// Why says in one sentence why the job is not as it should be, or returns "".
func (s Summary) Why() string {
	return cmp.Or(s.Halted, s.Ailing, cmp.Or(s.Waiting...))
}

// GroupSummary counts a group's allocations.
type GroupSummary struct {
	// Queued have no node yet. The next six count allocations by status, until they are collected.
	Queued, Starting, Running, Failed, Complete, Lost, Unknown int
	// Desired is how many the job wants. Updated of those have its present version, and the last two judge these.
	Desired, Updated, Healthy, Unhealthy int
	// Serving are those of any version that run now and pass their checks, or have done their work.
	Serving int
}

type summarizer struct {
	Summary
	snap      *state.Snapshot
	job       *workload.Job
	jobAllocs *jobAllocs
	// more is true if an allocation is yet to be placed.
	more bool
}

// Summarize says how a job is doing.
func Summarize(snap *state.Snapshot, job *workload.Job) Summary {
	s := &summarizer{Summary: Summary{Groups: map[string]GroupSummary{}, Settled: true}, snap: snap, job: job, jobAllocs: newJobAllocs(snap, job.Key())}
	c := &compiler{job: job}
	for _, group := range job.Groups {
		s.Groups[group.Name] = GroupSummary{}
		if job.WantsAllocs() && group.Count > 0 {
			s.countSlots(c, group)
		}
	}
	active := s.countAllocs()
	s.readEvals()
	s.readDeployment()
	s.Children = CountChildren(snap, job)
	switch {
	case active || job.IsParent() && !job.Stop:
		s.Status = JobRunning
	case s.more || !job.Stop && (job.Type == workload.JobSystem || job.Type == workload.JobSysbatch && len(s.jobAllocs.all) == 0):
		s.Status = JobPending
	default:
		s.Status = JobDead
	}
	return s.Summary
}

func (s *summarizer) wait(format string, args ...any) {
	if len(s.Waiting) < maxWaiting {
		s.Waiting = append(s.Waiting, fmt.Sprintf(format, args...))
	}
}

func (s *summarizer) countAllocs() (active bool) {
	for alloc := range s.snap.JobAllocs(s.job.Key()) {
		active = active || !alloc.Status.Terminal()
		awaited := alloc.Status == workload.AllocUnknown && !s.job.Stop
		if !alloc.Status.Terminal() && !awaited && !s.jobAllocs.isCurrent(s.job, alloc) {
			s.Settled = s.Settled && alloc.Stopped && !s.job.Stop
		}
		counts, ok := s.Groups[alloc.GroupName]
		if !ok {
			continue
		}
		switch alloc.Status {
		case workload.AllocPending:
			counts.Starting++
		case workload.AllocRunning:
			counts.Running++
		case workload.AllocFailed:
			counts.Failed++
		case workload.AllocComplete:
			counts.Complete++
		case workload.AllocLost:
			counts.Lost++
		case workload.AllocUnknown:
			counts.Unknown++
		}
		s.Groups[alloc.GroupName] = counts
	}
	return active
}

// slots lists the slots that a group is to fill.
func slots(snap *state.Snapshot, c *compiler, group *workload.Group, r *jobAllocs) (all []slot) {
	if !c.job.Type.OnEveryNode() {
		for index := range group.Count {
			all = append(all, slot{group: group.Name, index: index})
		}
		return all
	}
	rules, over := newRules(c, group), r.launchIsOver(c.job)
	for node := range snap.Nodes(state.Page{}) {
		at := slot{group: group.Name, node: node.ID}
		if wanted, _ := rules.slotOn(snap, node, r.latest[at]); wanted && group.Count > 0 && (r.latest[at] != nil || !over) {
			all = append(all, at)
		}
	}
	return all
}

func (s *summarizer) countSlots(c *compiler, group *workload.Group) {
	var counts GroupSummary
	for _, at := range slots(s.snap, c, group, s.jobAllocs) {
		last := s.jobAllocs.latest[at]
		if last != nil && last.Live() && last.Status == workload.AllocUnknown {
			// A system job is settled without the nodes that are down.
			if s.explainUnknown(last); s.job.Type.OnEveryNode() {
				continue
			}
		}
		counts.Desired++
		if last == nil || !last.Live() {
			s.countEmptySlot(&counts, last)
			s.explainCreations(group, at.index)
		} else {
			s.countMember(&counts, last)
		}
	}
	s.Groups[group.Name] = counts
}

func (s *summarizer) countEmptySlot(counts *GroupSummary, last *workload.Allocation) {
	switch v := replacementOf(s.job, last); {
	case v.closed && last.Status == workload.AllocComplete && s.job.Type.Finishes():
		counts.Updated++
		counts.Serving++
		return
	case v.closed:
		counts.Unhealthy++
		s.Halted = fmt.Sprintf("%s has ended (%s), and its reschedule block allows no more attempts; run the job again to retry", describe(last), last.Status)
	case !v.due.IsZero():
		counts.Unhealthy++
		s.more = true
		s.Halted = describeFailure(last)
		s.wait("%s has ended (%s), and is replaced at %s", describe(last), last.Status, v.due.UTC().Format(time.RFC3339))
	default:
		counts.Queued++
		s.more = true
	}
	s.Settled = false
}

func (s *summarizer) countMember(counts *GroupSummary, alloc *workload.Allocation) {
	if alloc.Status == workload.AllocPending {
		s.explainPending(alloc)
	}
	switch {
	case alloc.Status != workload.AllocRunning:
	case !serving(alloc):
		s.Ailing = cmp.Or(s.Ailing, describe(alloc)+" is restarting"+lastWord(alloc))
	case alloc.Health == workload.Unhealthy || alloc.Group().HasChecks() && (alloc.PassingSince.IsZero() && alloc.Health == "" || s.snap.FailsCheck(alloc.ID)):
		s.Ailing = cmp.Or(s.Ailing, describe(alloc)+" does not pass its checks")
	default:
		counts.Serving++
	}
	if !current(s.job, alloc) {
		// A system allocation is left as it is on a node that takes no new work.
		if !s.job.Type.OnEveryNode() || takesSystemWork(s.snap, s.job.Group(alloc.GroupName), s.snap.Node(alloc.Node)) {
			s.Settled = false
		}
		return
	}
	counts.Updated++
	s.Settled = s.Settled && alloc.Status == workload.AllocRunning
	switch alloc.Health {
	case workload.Healthy:
		counts.Healthy++
	case workload.Unhealthy:
		counts.Unhealthy++
		s.Halted = describeLateness(alloc)
	}
}

func describe(alloc *workload.Allocation) string {
	return fmt.Sprintf("allocation %s (%s)", alloc.ID.Short(), alloc.Name())
}
