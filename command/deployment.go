package command

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

var deploymentList = &spec{
	name:     "deployment list",
	summary:  "List deployments",
	examples: []string{"deployment list"},
	setup: func(f *flags) action {
		out, query, verbose := f.output(), f.filter(), f.verbose()
		return func(c *call, _ []string) error {
			deployments, err := all(c, c.api.Deployments, *query)
			if err != nil {
				return err
			}
			slices.SortFunc(deployments, func(a, b *api.Deployment) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
			return out.print(c, deployments, func() { c.table(deploymentTable(deployments, *verbose), "No deployments") })
		}
	},
}

func deploymentTable(deployments []*api.Deployment, verbose bool) *table {
	t := newTable("ID", "Job ID", "Job Version", "Status", "Healthy", "Description")
	for _, d := range deployments {
		var healthy, desired int
		for _, g := range d.TaskGroups {
			healthy, desired = healthy+g.HealthyAllocs, desired+g.DesiredTotal
		}
		t.add(idFormat(verbose)(d.ID), d.JobID, str(d.JobVersion), d.Status, fmt.Sprintf("%d/%d", healthy, desired), d.StatusDescription)
	}
	return t
}

func (c *call) findDeployment(prefix string) (*call, *api.Deployment, error) {
	m, err := resolve(c, "deployment", prefix, c.api.In(api.AllNamespaces).Deployments, func(d *api.Deployment) match { return match{d.ID, d.Namespace, d.JobID} })
	if err != nil {
		return nil, nil, err
	}
	c = c.in(m.namespace)
	d, _, err := c.api.Deployment(c.ctx, m.id, api.Query{})
	return c, d, err
}

var deploymentStatus = &spec{
	name:     "deployment status",
	args:     "DEPLOYMENT",
	summary:  "Show how far a deployment has come",
	examples: []string{"deployment status -monitor 4c1f0b7e"},
	setup: func(f *flags) action {
		out, verbose := f.output(), f.verbose()
		monitor := f.Bool("monitor", false, `Watch it to its end, and exit as "job run" does.`)
		return func(c *call, args []string) error {
			c, d, err := c.findDeployment(args[0])
			switch {
			case err != nil:
				return err
			case *monitor && deploymentActive(d):
				return c.followJob(d.JobID, d.JobModifyIndex, placementTimeout, *verbose)
			}
			if err := out.print(c, d, func() { c.printDeployment(d, *verbose) }); err != nil || !*monitor || d.Status == string(workload.DeploymentSuccessful) {
				return err
			}
			return exitStatus(1)
		}
	},
}

func deploymentActive(d *api.Deployment) bool {
	return d != nil && (&workload.Deployment{Status: workload.DeploymentStatus(d.Status)}).Active()
}

func (c *call) printDeployment(d *api.Deployment, verbose bool) {
	c.fields(&table{{"ID", idFormat(verbose)(d.ID)}, {"Job ID", d.JobID}, {"Job Version", str(d.JobVersion)}, {"Status", d.Status}, {"Description", d.StatusDescription}})
	t := newTable("Task Group", "Auto Revert", "Promoted", "Desired", "Canaries", "Placed", "Healthy", "Unhealthy", "Progress Deadline")
	for name, g := range sorted(d.TaskGroups) {
		t.add(name, str(g.AutoRevert), str(g.Promoted), str(g.DesiredTotal), str(g.DesiredCanaries), str(g.PlacedAllocs), str(g.HealthyAllocs), str(g.UnhealthyAllocs),
			formatTime(g.RequireProgressBy))
	}
	c.section("Deployed", t)
}

// steering is the setup of a command that changes a deployment. It goes on to watch one that then goes on.
func steering(f *flags, route, done string, watches bool, request func() api.DeploymentRequest) action {
	detach, verbose := f.detach(), f.verbose()
	return func(c *call, args []string) error {
		c, d, err := c.findDeployment(args[0])
		if err != nil {
			return err
		}
		r := request()
		r.DeploymentID = d.ID
		reply, err := c.api.SteerDeployment(c.ctx, route, r)
		if err != nil {
			return err
		}
		if c.say("Deployment %q %s", shortID(d.ID), done); reply.RevertedJobVersion != nil {
			c.say("Job %q goes back to version %d", d.JobID, *reply.RevertedJobVersion)
		}
		if *detach || !watches && reply.RevertedJobVersion == nil {
			return nil
		}
		return c.followJob(d.JobID, reply.DeploymentModifyIndex, placementTimeout, *verbose)
	}
}

var deploymentPromote = &spec{
	name:     "deployment promote",
	args:     "DEPLOYMENT",
	summary:  "Let healthy canaries take over, and the update go on",
	examples: []string{"deployment promote 4c1f0b7e"},
	setup: func(f *flags) action {
		groups := f.list("group", "Promote only the group `NAME`.")
		return steering(f, "promote", "is promoted", true, func() api.DeploymentRequest { return api.DeploymentRequest{All: len(*groups) == 0, Groups: *groups} })
	},
}

var deploymentFail = &spec{
	name:     "deployment fail",
	args:     "DEPLOYMENT",
	summary:  "Give a deployment up",
	about:    "With auto_revert the job goes back to its last stable version, and with revert_data to its data too, unless the new version has been healthy on that.",
	examples: []string{"deployment fail 4c1f0b7e"},
	setup: func(f *flags) action {
		return steering(f, "fail", "has failed", false, func() api.DeploymentRequest { return api.DeploymentRequest{} })
	},
}

var deploymentPause = &spec{
	name:     "deployment pause",
	args:     "DEPLOYMENT",
	summary:  "Have a deployment replace no more allocations",
	examples: []string{"deployment pause 4c1f0b7e"},
	setup: func(f *flags) action {
		return steering(f, "pause", "is paused", false, func() api.DeploymentRequest { return api.DeploymentRequest{Pause: true} })
	},
}

var deploymentResume = &spec{
	name:     "deployment resume",
	args:     "DEPLOYMENT",
	summary:  "Let a paused deployment go on",
	examples: []string{"deployment resume 4c1f0b7e"},
	setup: func(f *flags) action {
		return steering(f, "pause", "goes on", true, func() api.DeploymentRequest { return api.DeploymentRequest{} })
	},
}

var deploymentJudge = &spec{
	name:     "deployment judge",
	args:     "ALLOC",
	summary:  `Say that an allocation is healthy, as health_check = "manual" waits for`,
	examples: []string{"deployment judge 9d3e71b5", "deployment judge -unhealthy 9d3e71b5"},
	setup: func(f *flags) action {
		unhealthy := f.Bool("unhealthy", false, "Say that it is not, which fails its deployment.")
		return func(c *call, args []string) error {
			c, alloc, err := c.findAlloc(args[0])
			if err != nil {
				return err
			}
			request, verdict := api.DeploymentRequest{DeploymentID: cmp.Or(alloc.DeploymentID, "none"), HealthyAllocationIDs: []string{alloc.ID}}, workload.Healthy
			if *unhealthy {
				request.HealthyAllocationIDs, request.UnhealthyAllocationIDs, verdict = nil, request.HealthyAllocationIDs, workload.Unhealthy
			}
			if _, err = c.api.SteerDeployment(c.ctx, "allocation-health", request); err == nil {
				c.say("Allocation %q is %s", shortID(alloc.ID), verdict)
			}
			return err
		}
	},
}
