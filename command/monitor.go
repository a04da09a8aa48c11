package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/command/api"
	"github.com/pannier-io/pannier/structs"
)

// exitUnplaced is Nomad's status for a job that could not all be placed.
const exitUnplaced = 2

// allocLog prints a line whenever an allocation has moved on.
type allocLog struct {
	*progress
	showID func(string) string
	// since is the Raft index from which changes are news.
	since uint64
	said  map[string]string
}

func (c *call) startAllocLog(status string, since uint64, verbose bool) *allocLog {
	return &allocLog{c.startProgress(status), idFormat(verbose), since, map[string]string{}}
}

func (l *allocLog) see(allocs []*api.AllocStub) {
	slices.SortFunc(allocs, func(a, b *api.AllocStub) int {
		return cmp.Or(cmp.Compare(a.ModifyIndex, b.ModifyIndex), cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Name, b.Name))
	})
	for _, a := range allocs {
		if news := allocNews(a); a.ModifyIndex >= l.since && l.said[a.ID] != news {
			l.said[a.ID] = news
			l.log("Allocation %s (%s) on node %s: %s", l.showID(a.ID), a.Name, a.NodeName, news)
		}
	}
}

func ended(a *api.AllocStub) bool { return structs.ClientStatus(a.ClientStatus).Terminal() }

func stopped(a *api.AllocStub) bool { return a.DesiredStatus != "run" }

func failed(a *api.AllocStub) bool { return a.ClientStatus == string(structs.AllocFailed) }

func allocNews(a *api.AllocStub) string {
	switch trouble := taskTrouble(a); {
	case failed(a):
		return strings.TrimSuffix("failed: "+cmp.Or(trouble, a.ClientDescription), ": ")
	case stopped(a) && !ended(a):
		return "stopping"
	case stopped(a) && a.ClientStatus == string(structs.AllocComplete):
		return "stopped"
	case trouble != "" && !ended(a):
		return a.ClientStatus + ": " + trouble
	case a.ClientStatus == string(structs.AllocPending):
		return "placed"
	}
	return a.ClientStatus
}

// taskTrouble gives the last events of a task that has failed, or waits to be started again.
func taskTrouble(a *api.AllocStub) string {
	for name, task := range sorted(a.TaskStates) {
		if task.Failed || task.Restarts > 0 && task.State == string(structs.TaskPending) {
			var messages []string
			for _, event := range task.Events[max(0, len(task.Events)-2):] {
				messages = append(messages, cmp.Or(event.DisplayMessage, event.Type))
			}
			return fmt.Sprintf("task %s: %s", name, strings.Join(messages, "; "))
		}
	}
	return ""
}

// jobMonitor follows one version of a job until its tasks run.
type jobMonitor struct {
	c        *call
	log      *allocLog
	id       string
	patience time.Duration
	version  *uint64
	// blockedSince is zero while everything has a node.
	blockedSince time.Time
}

func (c *call) followJob(id string, since uint64, patience time.Duration, verbose bool) error {
	m := &jobMonitor{c: c, id: id, patience: patience, log: c.startAllocLog("Waiting for job "+id, since, verbose)}
	defer m.log.stop()
	return c.watch(m.log.progress, m.look)
}

func (m *jobMonitor) look(q api.Query) (api.Meta, bool, error) {
	progress, meta, err := m.c.api.JobProgress(m.c.ctx, m.id, q)
	if err != nil {
		return meta, false, err
	}
	if m.version == nil {
		m.version = &progress.Version
		m.log.log("Job %q is at version %d", m.id, progress.Version)
	}
	allocs, _, err := m.c.api.JobAllocs(m.c.ctx, m.id, api.Query{})
	if err != nil {
		return meta, false, err
	}
	m.log.see(allocs)
	if err := m.failure(progress, allocs); err != nil {
		return meta, false, err
	}
	if progress.State == api.ProgressDone {
		m.log.log("Job %q is up: %s", m.id, groupCounts(progress.Groups))
		return meta, true, nil
	}
	m.log.set(waitingLine(progress))
	return meta, false, m.checkPlacement(progress)
}

func (m *jobMonitor) failure(progress *api.JobProgress, allocs []*api.AllocStub) error {
	if progress.Version != *m.version {
		return fmt.Errorf("job %q was changed or stopped meanwhile: it is now at version %d", m.id, progress.Version)
	}
	for _, a := range allocs {
		if failed(a) && a.CreateIndex >= m.log.since {
			return fmt.Errorf("allocation %s %s\nFor its output, run: %s alloc logs -stderr %s",
				named(a.Name, a.ID), allocNews(a), program, shortID(a.ID))
		}
	}
	if progress.State == api.ProgressFailed {
		return fmt.Errorf("job %q gets no further: %s\nFor more, run: %s", m.id, progress.Description, m.c.suggest("job status", m.id))
	}
	return nil
}

// checkPlacement gives what blocks a job, such as a plugin that is just starting, a while to pass.
func (m *jobMonitor) checkPlacement(progress *api.JobProgress) error {
	evals, _, err := m.c.api.JobEvals(m.c.ctx, m.id, api.Query{})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(evals, func(e *api.Eval) bool { return e.Status == string(structs.EvalBlocked) }) {
		m.blockedSince = time.Time{}
		return nil
	}
	if m.blockedSince = cmp.Or(m.blockedSince, time.Now()); time.Since(m.blockedSince) < m.patience {
		return nil
	}
	return exitError{fmt.Errorf("job %q cannot all be placed:\n%s\nIt stays registered, and starts as soon as it can",
		m.id, strings.Join(waitLines(progress.Waits), "\n")), exitUnplaced}
}

func waitLines(waits []*api.Wait) (lines []string) {
	for _, wait := range waits {
		reason := wait.Reason
		if wait.Step != nil {
			reason = "volume " + wait.Step.VolumeID + ": " + stepLine(wait.Step)
		}
		if wait.AllocID != "" {
			reason = "allocation " + shortID(wait.AllocID) + ": " + reason
		}
		lines = append(lines, escape(reason))
	}
	return lines
}

func waitingLine(progress *api.JobProgress) string {
	lines := waitLines(progress.Waits)
	switch len(lines) {
	case 0:
		return "Waiting: " + groupCounts(progress.Groups)
	case 1:
		return "Waiting: " + lines[0]
	}
	return fmt.Sprintf("Waiting: %s (and %d more)", lines[0], len(lines)-1)
}

func groupCounts(groups []api.GroupProgress) string {
	var words []string
	for _, g := range groups {
		word := fmt.Sprintf("group %s has %d of %d running", g.Name, g.Running, g.Desired)
		if g.Complete > 0 {
			word += fmt.Sprintf(" and %d complete", g.Complete)
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}
