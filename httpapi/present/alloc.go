package present

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func AllocStub(a *workload.Allocation) *api.AllocStub {
	stub := &api.AllocStub{
		ID: string(a.ID), EvalID: string(a.Eval), Name: a.Name(), Namespace: a.Namespace,
		NodeID: string(a.Node), NodeName: a.NodeName,
		JobID: a.JobID, JobType: string(a.Job.Type), JobVersion: a.Job.Version, TaskGroup: a.GroupName,
		DesiredStatus: "run", DesiredDescription: a.StopReason,
		ClientStatus: string(a.Status), ClientDescription: a.Description,
		TaskStates:         eachValue(a.Tasks, taskStateView),
		PreviousAllocation: string(a.Previous), NextAllocation: string(a.Next), DeploymentID: string(a.Job.DeploymentID()), Standby: a.Standby,
		Indexes: Indexes(a.CreateIndex, a.ModifyIndex), Times: Times(a.CreatedAt, a.ModifiedAt),
	}
	if a.Stopped {
		stub.DesiredStatus = "stop"
	}
	if a.Health != "" {
		stub.DeploymentStatus = &api.AllocHealth{Healthy: new(a.Health == workload.Healthy), Canary: a.Canary}
	} else if a.Canary {
		stub.DeploymentStatus = &api.AllocHealth{Canary: true}
	}
	if len(a.Reschedules) > 0 {
		stub.RescheduleTracker = &api.RescheduleTracker{Events: Each(a.Reschedules, func(r workload.Reschedule) api.RescheduleEvent {
			return api.RescheduleEvent{RescheduleTime: nanos(r.At), PrevAllocID: string(r.Alloc), PrevNodeID: string(r.Node), Delay: r.Delay}
		})}
	}
	return stub
}

func taskStateView(t workload.TaskState) *api.TaskState {
	return &api.TaskState{
		State: string(t.Phase), Failed: t.Failed, Restarts: t.Restarts,
		LastRestart: t.LastRestart, StartedAt: t.StartedAt, FinishedAt: t.FinishedAt,
		Events: Each(t.Events, func(e workload.TaskEvent) api.TaskEvent {
			return api.TaskEvent{Type: string(e.Type), Time: nanos(e.At), DisplayMessage: e.Message, ExitCode: e.ExitCode, Signal: e.Signal}
		}),
	}
}

// Alloc fills in the older forms of resources too: Nomad's CLI panics without them.
func Alloc(c *rest.Call, a *workload.Allocation) *api.Alloc {
	group := a.Group()
	view := &api.Alloc{
		AllocStub: *AllocStub(a), Job: jobSpec(c, a.Job),
		TaskResources: map[string]*api.Resources{},
		AllocatedResources: &api.AllocatedResources{
			Tasks: map[string]api.TaskAllocation{},
			Shared: api.SharedAllocation{
				DiskMB: group.DiskMB,
				Ports:  Each(a.Ports, func(p workload.AssignedPort) api.PortMapping { return api.PortMapping(p) }),
			},
		},
		// Only the chosen node is recorded. With none, Nomad's CLI would say that no node was eligible.
		Metrics:           &api.AllocMetric{NodesEvaluated: 1},
		DesiredTransition: api.DesiredTransition{Migrate: a.Migrating},
	}
	if len(a.Ports) > 0 {
		view.AllocatedResources.Shared.Networks = []*api.NetworkResource{networkView(group, a.Ports)}
	}
	var total workload.Resources
	for _, task := range group.Tasks {
		r := task.Resources
		if node := c.Snapshot().Node(a.Node); node != nil && r.Cores > 0 {
			r.CPU = r.MHzOn(node)
		}
		total.CPU, total.MemoryMB, total.MemoryMaxMB = total.CPU+r.CPU, total.MemoryMB+r.MemoryMB, total.MemoryMaxMB+r.MemoryMaxMB
		view.TaskResources[task.Name] = olderResources(r, 0)
		view.AllocatedResources.Tasks[task.Name] = api.TaskAllocation{
			DeviceIDs: a.DevicesOf(task.Name),
			CPU:       api.CPUResources{Shares: r.CPU, ReservedCores: a.CoresOf(task)}, Memory: api.MemoryResources{MemoryMB: r.MemoryMB, MemoryMaxMB: r.MemoryMaxMB},
		}
	}
	view.Resources = olderResources(total, group.DiskMB)
	return view
}

func networkView(group *workload.Group, ports []workload.AssignedPort) *api.NetworkResource {
	network := &api.NetworkResource{Mode: string(cmp.Or(group.Network, &workload.Network{Mode: structs.NetworkHost}).Mode), IP: ports[0].HostIP}
	for _, port := range ports {
		kind, shown := &network.DynamicPorts, api.Port{Label: port.Label, Value: port.Value, To: port.To}
		if i := slices.IndexFunc(group.Ports, func(asked workload.Port) bool { return asked.Label == port.Label }); i >= 0 {
			if shown.HostNetwork = group.Ports[i].HostNetwork; group.Ports[i].Static != 0 {
				kind = &network.ReservedPorts
			}
		}
		*kind = append(*kind, shown)
	}
	return network
}

func olderResources(r workload.Resources, diskMB int64) *api.Resources {
	return &api.Resources{CPU: new(int(r.CPU)), MemoryMB: new(int(r.MemoryMB)), MemoryMaxMB: new(int(r.MemoryMaxMB)), DiskMB: new(int(diskMB))}
}

func Eval(e *workload.Evaluation) *api.Eval {
	return &api.Eval{
		ID: string(e.ID), Namespace: e.Namespace, JobID: e.JobID, Type: string(e.JobType), Priority: e.Priority,
		TriggeredBy: string(e.Trigger), Status: string(e.Status), StatusDescription: e.Description, BlockedEval: string(e.Blocked), DeploymentID: string(e.Deployment),
		FailedTGAllocs:    Unplaced(e.Unplaced),
		QueuedAllocations: eachValue(e.Unplaced, func(u *workload.Unplaced) int { return u.Count }),
		Indexes:           Indexes(e.CreateIndex, e.ModifyIndex), Times: Times(e.CreatedAt, e.ModifiedAt),
	}
}

func Unplaced(groups map[string]*workload.Unplaced) map[string]*api.AllocMetric {
	return eachValue(groups, unplacedView)
}

func unplacedView(u *workload.Unplaced) *api.AllocMetric {
	view := &api.AllocMetric{
		NodesEvaluated: u.NodesEvaluated, CoalescedFailures: max(u.Count-1, 0),
		ConstraintFiltered: u.Filtered, DimensionExhausted: u.Exhausted,
	}
	for _, nodes := range u.Filtered {
		view.NodesFiltered += nodes
	}
	for _, nodes := range u.Exhausted {
		view.NodesExhausted += nodes
	}
	// An obstacle such as a missing volume rules nodes out before any is looked at.
	view.NodesEvaluated = max(view.NodesEvaluated, view.NodesFiltered+view.NodesExhausted)
	return view
}
