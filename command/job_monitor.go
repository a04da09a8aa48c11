package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// exitUnplaced is Nomad's status for a job that could not all be placed.
	exitUnplaced = 2
	// steadyFor keeps a task that exits at once from counting as started.
	steadyFor = time.Second
)

// jobMonitor follows one version of a job until its tasks run.
type jobMonitor struct {
	c       *call
	log     *allocLog
	id      string
	timeout time.Duration
	version *uint64
	// blockedSince is zero while everything has a node, and runningSince while something does not run.
	blockedSince, runningSince time.Time
}

func (c *call) followJob(id string, since uint64, timeout time.Duration, verbose bool) error {
	m := &jobMonitor{c: c, id: id, timeout: timeout, log: c.startAllocLog("Waiting for job "+id, since, verbose)}
	defer m.log.stop()
	return c.watch(m.log.progress, m.look)
}

func (m *jobMonitor) look(q api.Query) (api.Meta, bool, error) {
	progress, meta, err := m.c.api.JobProgress(m.c.ctx, m.id, q)
	if err != nil {
		return meta, false, err
	}
	if m.version == nil {
		// A deployment may have failed, and been rolled back, before the first look.
		m.version = &progress.Version
		for _, d := range progress.Deployments {
			if d.JobModifyIndex == m.log.since {
				m.version = &d.JobVersion
			}
		}
		m.log.log("Job %q is at version %d", m.id, *m.version)
	}
	allocs, _, err := m.c.api.JobAllocs(m.c.ctx, m.id, api.Query{})
	if err != nil {
		return meta, false, err
	}
	m.log.see(allocs)
	if err := m.failure(progress, allocs); err != nil {
		return meta, false, err
	}
	if progress.State != api.ProgressDone {
		m.runningSince = time.Time{}
		m.log.set(waitingLine(progress))
		return meta, false, m.checkPlacement(progress)
	}
	if deploymentActive(m.deployment(progress)) {
		m.log.set("Waiting: the tasks run, and have yet to be found healthy")
		return meta, false, nil
	}
	if !m.steady(allocs) {
		return meta, false, nil
	}
	m.log.log("Job %q is up: %s", m.id, groupCounts(progress.Groups))
	return meta, true, nil
}

// deployment returns that of the version that is watched, or nil.
func (m *jobMonitor) deployment(progress *api.JobProgress) *api.Deployment {
	if i := slices.IndexFunc(progress.Deployments, func(d *api.Deployment) bool { return d.JobVersion == *m.version }); i >= 0 {
		return progress.Deployments[i]
	}
	return nil
}

// steady is for what no deployment judges. An update's last member gets the same health check as the others did; a first start gets a moment.
func (m *jobMonitor) steady(allocs []*api.AllocStub) bool {
	m.runningSince = cmp.Or(m.runningSince, time.Now())
	var healthUnknown, update bool
	for _, a := range allocs {
		healthUnknown = healthUnknown || m.isNew(a) && !ended(a) && !stopped(a) && deref(a.DeploymentStatus).Healthy == nil
		update = update || !workload.JobType(a.JobType).Finishes() && a.JobVersion < *m.version && stopped(a) && a.ModifyIndex > m.log.since
	}
	if healthUnknown && update {
		m.log.set("Waiting: the tasks run, and must stay up for the update's min_healthy_time")
		return false
	}
	m.log.set("")
	return !healthUnknown || time.Since(m.runningSince) >= steadyFor
}

func unhealthy(a *api.AllocStub) bool {
	verdict := deref(a.DeploymentStatus).Healthy
	return verdict != nil && !*verdict
}

func (m *jobMonitor) isNew(a *api.AllocStub) bool { return a.CreateIndex >= m.log.since }

func (m *jobMonitor) failure(progress *api.JobProgress, allocs []*api.AllocStub) error {
	d := m.deployment(progress)
	if d != nil && d.Status == string(workload.DeploymentFailed) && d.ModifyIndex >= m.log.since {
		return fmt.Errorf("the deployment of version %d of job %q is over. %s\nFor more, run: %s", d.JobVersion, m.id, d.StatusDescription, m.c.suggest("job status", m.id))
	}
	if progress.Version != *m.version {
		return fmt.Errorf("job %q was changed or stopped meanwhile: it is now at version %d", m.id, progress.Version)
	}
	if deploymentActive(d) && d.JobVersion > 0 {
		for _, group := range d.TaskGroups {
			if group.AutoRevert {
				return nil // its verdict says what became of the job
			}
		}
	}
	for _, a := range allocs {
		if m.isNew(a) && (failed(a) || !stopped(a) && unhealthy(a)) {
			return fmt.Errorf("allocation %s did not become healthy (%s)\nFor more, run: %s alloc status %s",
				named(a.Name, a.ID), allocSummary(a), program, shortID(a.ID))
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
	if !slices.ContainsFunc(evals, func(e *api.Eval) bool { return e.Status == string(workload.EvalBlocked) }) {
		m.blockedSince = time.Time{}
		return nil
	}
	// When it is first seen, progress was read too early to hold the reasons.
	if m.blockedSince.IsZero() {
		m.blockedSince = time.Now()
		return nil
	}
	if time.Since(m.blockedSince) < m.timeout {
		return nil
	}
	return exitError{fmt.Errorf("job %q cannot all be placed:\n%s\nIt stays registered, and starts as soon as it can",
		m.id, strings.Join(waitLines(progress.Waits), "\n")), exitUnplaced}
}

func waitLines(waits []*api.Wait) (lines []string) {
	for _, wait := range waits {
		lines = append(lines, escape(wait.Reason))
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
		if g.Outdated > 0 {
			word += fmt.Sprintf(" the new version, with %d still on an older one", g.Outdated)
		}
		if g.Complete > 0 {
			word += fmt.Sprintf(" and %d complete", g.Complete)
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}
