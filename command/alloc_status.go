package command

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var allocStatus = &spec{
	name:     "alloc status",
	aliases:  []string{"alloc-status"},
	args:     "[ALLOC]",
	summary:  "List allocations, or show one with its tasks and volumes",
	examples: []string{"alloc status 9d3e71b5"},
	setup: func(f *flags) action {
		out, query, verbose := f.output(), f.filter(), f.verbose()
		short := f.Bool("short", false, "Leave out the tasks' events.")
		return func(c *call, args []string) error {
			if len(args) > 0 {
				return c.showAlloc(args[0], out, *short, *verbose)
			}
			allocs, err := all(c, c.api.Allocs, *query)
			if err != nil {
				return err
			}
			return out.print(c, allocs, func() { c.table(allocTable(allocs, *verbose), "No allocations") })
		}
	},
}

func (c *call) showAlloc(prefix string, out *output, short, verbose bool) error {
	c, a, err := c.findAlloc(prefix)
	if err != nil {
		return err
	}
	return out.print(c, a, func() {
		c.fields(allocFields(a, idFormat(verbose)))
		ports := newTable("Label", "Address", "Mapped To")
		for _, port := range deref(a.AllocatedResources).Shared.Ports {
			ports.add(port.Label, net.JoinHostPort(port.HostIP, str(port.Value)), str(cmp.Or(max(port.To, 0), port.Value)))
		}
		c.section("Allocation Addresses", ports)
		volumes := newTable("ID", "Access Mode", "Access", "Claim")
		var keys []structs.VolumeKey
		for _, claim := range a.Claims {
			keys = append(keys, structs.VolumeKey{Namespace: claim.Namespace, ID: claim.VolumeID})
			volumes.add(claim.VolumeID, claim.AccessMode, claimAccess(claim), claimState(claim))
		}
		c.section("CSI Volumes", volumes)
		if c.printSteps(a.Steps, time.Now()); !short {
			c.printVolumeUsage(keys)
			c.printTaskUsage(a)
		}
		for name, task := range sorted(a.TaskStates) {
			c.printTask(name, task, a.TaskResources[name], short)
		}
	})
}

func allocFields(a *api.Alloc, showID func(string) string) *table {
	t := &table{
		{"ID", a.ID},
		{"Eval ID", showID(a.EvalID)},
		{"Name", a.Name},
		{"Namespace", a.Namespace},
		{"Node ID", showID(a.NodeID)},
		{"Node Name", a.NodeName},
		{"Job ID", a.JobID},
		{"Job Version", str(a.JobVersion)},
		{"Client Status", a.ClientStatus},
	}
	t.addIf("Client Description", a.ClientDescription)
	t.add("Desired Status", a.DesiredStatus)
	t.addIf("Desired Description", a.DesiredDescription)
	t.add("Created", ago(time.Unix(0, a.CreateTime)))
	t.add("Modified", ago(time.Unix(0, a.ModifyTime)))
	if a.DeploymentStatus != nil && a.DeploymentStatus.Healthy != nil {
		t.add("Healthy", str(*a.DeploymentStatus.Healthy))
	}
	t.addIf("Replaces", showID(a.PreviousAllocation))
	t.addIf("Replacement Alloc ID", showID(a.NextAllocation))
	return t
}

func (c *call) printTask(name string, task *api.TaskState, resources *api.Resources, short bool) {
	c.heading("Task %q is %q", name, task.State)
	var t table
	if resources != nil {
		t.add("Resources", fmt.Sprintf("%d MHz, %d MiB", deref(resources.CPU), deref(resources.MemoryMB)))
	}
	t.add("Started At", formatTime(task.StartedAt))
	t.addIf("Finished At", formatTime(task.FinishedAt))
	t.add("Total Restarts", str(task.Restarts))
	t.addIf("Last Restart", formatTime(task.LastRestart))
	c.fields(&t)
	if short {
		return
	}
	events := newTable("Time", "Type", "Description")
	for _, event := range slices.Backward(task.Events) {
		events.add(formatTime(time.Unix(0, event.Time)), event.Type, blank(event.DisplayMessage))
	}
	c.section("Recent Events", events)
}
