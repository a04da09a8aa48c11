package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
)

// These are Nomad's.
const (
	exitPlanChanges = 1
	exitPlanFailed  = 255
)

var jobPlan = &spec{
	name:    "job plan",
	aliases: []string{"plan"},
	args:    "FILE",
	summary: "Show what running a job would change, and change nothing",
	about: `It shows what differs from the job as it is, which tasks would stop, and which volumes would be made, grown, moved, snapshotted, left behind or deleted.

		The exit status is 0 if no allocation would be made or stopped, 1 if some would, and 255 after an error.`,
	examples: []string{"job plan db.nomad.hcl"},
	setup: func(f *flags) action {
		f.forNomad("policy-override")
		file := f.jobFile()
		diff := f.Bool("diff", true, "Show what differs.")
		verbose := f.Bool("verbose", false, "Also show the keys of groups and tasks that are added or removed.")
		return func(c *call, args []string) error {
			job, _, err := file.read(c, args[0])
			var plan *api.JobPlan
			if err == nil {
				plan, err = c.api.In(*job.Namespace).PlanJob(c.ctx, job, *diff)
			}
			if err == nil {
				c.warn(plan.Warnings)
				c.printPlan(plan, args[0], *verbose)
			}
			if err != nil {
				return exitError{err, exitPlanFailed}
			}
			for _, g := range plan.Annotations.DesiredTGUpdates {
				if g.Place+g.Stop+g.DestructiveUpdate+g.Canary > 0 {
					return exitStatus(exitPlanChanges)
				}
			}
			return nil
		}
	},
}

func (c *call) printPlan(plan *api.JobPlan, file string, verbose bool) {
	if plan.Diff != nil {
		c.printDiff(plan.Diff, verbose)
	}
	stops := newTable("Allocation", "Name", "Node", "Tasks", "Then")
	for _, stop := range plan.Stops {
		stops.add(shortID(stop.AllocID), stop.Name, stop.NodeName, strings.Join(stop.Tasks, ","), map[bool]string{true: "replaced", false: "gone"}[stop.Replaced])
	}
	c.section("Tasks That Stop", stops)
	volumes := newTable("Volume", "Is", "Detail")
	for _, v := range plan.Volumes {
		volumes.add(v.ID, v.Change, v.Detail)
	}
	c.section("Volumes", volumes)
	c.section("Failed Placements", placementFailures(plan.FailedTGAllocs))
	if c.heading("Job Modify Index: %d", plan.JobModifyIndex); !plan.NextPeriodicLaunch.IsZero() {
		c.say("Next launch: %s", formatTime(plan.NextPeriodicLaunch))
	}
	c.say("To submit it only if the job has not changed since, run: %s job run -check-index %d %s", program, plan.JobModifyIndex, file)
}

var diffMarks = map[api.DiffType]string{api.DiffAdded: "+ ", api.DiffDeleted: "- ", api.DiffEdited: "+/- "}

func (c *call) printDiff(diff *api.JobDiff, verbose bool) {
	part := func(d api.ObjectDiff, indent, title string, notes []string) {
		if c.say("%s%s%s%s", indent, diffMarks[d.Type], title, inBrackets(notes)); d.Type == api.DiffEdited || verbose {
			c.printChanges(&d, indent+"  ")
		}
	}
	part(diff.ObjectDiff, "", fmt.Sprintf("Job: %q", diff.ID), nil)
	for _, group := range diff.TaskGroups {
		var updates []string
		for kind, count := range sorted(group.Updates) {
			updates = append(updates, fmt.Sprint(count, " ", kind))
		}
		part(group.ObjectDiff, "", fmt.Sprintf("Task Group: %q", group.Name), updates)
		for _, task := range slices.DeleteFunc(slices.Clone(group.Tasks), func(t *api.TaskDiff) bool { return t.Type == api.DiffNone }) {
			part(task.ObjectDiff, "  ", fmt.Sprintf("Task: %q", task.Name), task.Annotations)
		}
	}
}

func (c *call) printChanges(d *api.ObjectDiff, indent string) {
	for _, field := range d.Fields {
		value := fmt.Sprintf("%q => %q", field.Old, field.New)
		if field.Type != api.DiffEdited {
			value = fmt.Sprintf("%q", field.Old+field.New)
		}
		c.say("%s%s%s: %s%s", indent, diffMarks[field.Type], field.Name, value, inBrackets(field.Annotations))
	}
	for _, object := range d.Objects {
		c.say("%s%s%s {", indent, diffMarks[object.Type], object.Name)
		c.printChanges(object, indent+"  ")
		c.say("%s}", indent)
	}
}

func inBrackets(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, ", ") + ")"
}
