package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

var jobStatus = &spec{
	name:     "job status",
	args:     "[JOB]",
	summary:  "List jobs, or show one and what it waits for",
	examples: []string{"job status", "job status db"},
	setup: func(f *flags) action {
		f.forNomad("all-allocs")
		out, query, verbose := f.output(), f.filter(), f.verbose()
		short := f.Bool("short", false, "Show only the job's own fields.")
		evals := f.Bool("evals", false, "Also show its evaluations.")
		return func(c *call, args []string) error {
			if len(args) == 0 {
				return c.listJobs(*query, out)
			}
			return c.showJob(args[0], out, *short, *verbose, *evals)
		}
	},
}

func (c *call) listJobs(q api.Query, out *output) error {
	jobs, err := all(c, c.api.Jobs, q)
	if err != nil {
		return err
	}
	return out.print(c, jobs, func() { c.printJobs(jobs) })
}

func (c *call) printJobs(jobs []*api.JobStub) {
	t := newTable("ID", "Namespace", "Type", "Priority", "Status", "Submit Date", "Healthy", "Why")
	for _, j := range jobs {
		t.add(j.ID, j.Namespace, j.Type, str(j.Priority), jobState(j.Status, j.Stop), formatTime(time.Unix(0, j.SubmitTime)), fmt.Sprintf("%d/%d", j.Healthy, j.Wanted), j.Why)
	}
	c.table(c.withNamespaces(t), "No running jobs")
}

func jobState(status string, stop bool) string {
	if stop {
		return status + " (stopped)"
	}
	return status
}

// jobReport has the keys of Nomad's, and more.
type jobReport struct {
	Job         *api.Job
	Summary     *api.JobSummary
	Progress    *api.JobProgress
	Allocations []*api.AllocStub
	Evaluations []*api.Eval
}

func (c *call) readJobReport(id string) (r jobReport, err error) {
	if r.Job, _, err = c.api.Job(c.ctx, id, api.Query{}); err != nil {
		return r, err
	}
	if r.Summary, _, err = c.api.JobSummary(c.ctx, id, api.Query{}); err != nil {
		return r, err
	}
	if r.Progress, _, err = c.api.JobProgress(c.ctx, id, api.Query{}); err != nil {
		return r, err
	}
	if r.Allocations, _, err = c.api.JobAllocs(c.ctx, id, api.Query{}); err != nil {
		return r, err
	}
	r.Evaluations, _, err = c.api.JobEvals(c.ctx, id, api.Query{})
	return r, err
}

func (c *call) showJob(prefix string, out *output, short, verbose, evals bool) error {
	c, id, err := c.findJob(prefix)
	if err != nil {
		return err
	}
	r, err := c.readJobReport(id)
	if err != nil {
		return err
	}
	var unlisted error
	err = out.print(c, []jobReport{r}, func() {
		c.fields(jobFields(r.Job))
		if short {
			return
		}
		if isParent(r.Job) {
			unlisted = c.printLaunches(r.Job, r.Progress)
			c.printBackupSchedules(r.Progress.Backups)
			return
		}
		summary := newTable("Task Group", "Queued", "Starting", "Running", "Failed", "Complete", "Lost", "Unknown")
		for name, g := range sorted(r.Summary.Summary) {
			summary.add(name, str(g.Queued), str(g.Starting), str(g.Running), str(g.Failed), str(g.Complete), str(g.Lost), str(g.Unknown))
		}
		c.section("Summary", summary)
		c.printJobProgress(r.Progress)
		c.section("Deployments", deploymentTable(r.Progress.Deployments, verbose))
		c.printBackupSchedules(r.Progress.Backups)
		if evals || verbose {
			c.section("Evaluations", evalTable(r.Evaluations, verbose))
		}
		c.heading("Allocations")
		c.table(allocTable(r.Allocations, verbose), "No allocations placed")
	})
	return cmp.Or(err, unlisted)
}

func jobFields(job *api.Job) *table {
	return &table{
		{"ID", deref(job.ID)},
		{"Name", deref(job.Name)},
		{"Submit Date", formatTime(time.Unix(0, deref(job.SubmitTime)))},
		{"Type", deref(job.Type)},
		{"Priority", str(deref(job.Priority))},
		{"Datacenters", strings.Join(job.Datacenters, ",")},
		{"Namespace", deref(job.Namespace)},
		{"Node Pool", deref(job.NodePool)},
		{"Version", str(deref(job.Version))},
		{"Status", jobState(deref(job.Status), deref(job.Stop))},
	}
}

func (c *call) printJobProgress(progress *api.JobProgress) {
	if progress.State == api.ProgressDone && len(progress.Waits) == 0 {
		return
	}
	c.heading("Progress of version %d: %s", progress.Version, progress.State)
	if progress.Description != "" {
		c.say("%s", progress.Description)
	}
	t := newTable("Task Group", "Desired", "Placed", "Running", "Healthy", "Outdated")
	for _, g := range progress.Groups {
		t.add(g.Name, str(g.Desired), str(g.Placed), str(g.Running), str(g.Healthy), str(g.Outdated))
	}
	c.table(t, "")
	var steps []*api.PendingStep
	if len(progress.Waits) > 0 {
		c.heading("Waiting For")
	}
	for i, line := range waitLines(progress.Waits) {
		c.say("- %s", line)
		if step := progress.Waits[i].Step; step != nil {
			steps = append(steps, step)
		}
	}
	c.printSteps(steps, time.Now())
}

// allocTable lists the newest first.
func allocTable(allocs []*api.AllocStub, verbose bool) *table {
	showID := idFormat(verbose)
	t := newTable("ID", "Node ID", "Node Name", "Name", "Version", "Desired", "Status", "Created", "Modified")
	for _, a := range slices.SortedFunc(slices.Values(allocs), func(a, b *api.AllocStub) int {
		return cmp.Or(cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(a.Name, b.Name))
	}) {
		t.add(showID(a.ID), showID(a.NodeID), a.NodeName, a.Name, str(a.JobVersion), a.DesiredStatus, a.ClientStatus,
			ago(time.Unix(0, a.CreateTime)), ago(time.Unix(0, a.ModifyTime)))
	}
	return t
}
