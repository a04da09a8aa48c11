package eventapi

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// A lazyEvent is an event whose payload is worked out only if somebody wants it.
type lazyEvent struct {
	api.Event
	allowed bool
	payload func() api.EventPayload
}

// eventsOf describes an entry. Each object is as the entry left it; what is
// derived from other rows, such as a volume's claims, comes from snap.
func eventsOf(c *rest.Call, changes *state.Changes, snap *state.Snapshot) []lazyEvent {
	return slices.Concat(
		present.Each(changes.Nodes, func(change state.Change[structs.Node]) lazyEvent { return nodeEvent(c, snap, change) }),
		pluginEvents(c, changes, snap),
		present.Each(changes.Jobs, func(change state.Change[workload.Job]) lazyEvent { return jobEvent(c, snap, change) }),
		present.Each(kept(changes.Evals), func(change state.Change[workload.Evaluation]) lazyEvent { return evalEvent(c, change) }),
		present.Each(kept(changes.Allocs), func(change state.Change[workload.Allocation]) lazyEvent { return allocEvent(c, change) }),
		present.Each(kept(changes.Deployments), func(change state.Change[workload.Deployment]) lazyEvent { return deploymentEvent(c, change.After) }),
		present.Each(changes.Services, func(change state.Change[structs.Service]) lazyEvent { return serviceEvent(c, change) }),
		volumeEvents(c, changes, snap),
		backupEvents(c, changes, snap),
		stateBackupEvents(c, changes),
	)
}

// kept leaves out removals, which for these rows are only garbage collection.
func kept[Row any](changes []state.Change[Row]) []state.Change[Row] {
	return slices.DeleteFunc(slices.Clone(changes), func(change state.Change[Row]) bool { return change.After == nil })
}

func nodeEvent(c *rest.Call, snap *state.Snapshot, change state.Change[structs.Node]) lazyEvent {
	node, kind := change.Row(), "NodeRegistration"
	switch before := change.Before; {
	case change.After == nil:
		kind = "NodeDeregistration"
	case before == nil:
	case (before.Drain == nil) != (node.Drain == nil):
		kind = "NodeDrain"
	case before.Ineligible != node.Ineligible || before.OutOfService != node.OutOfService:
		kind = "NodeEligibility"
	}
	return lazyEvent{
		Event: api.Event{Topic: api.TopicNode, Type: kind, Key: string(node.ID)}, allowed: c.Rights.Has(acl.Node, acl.Read),
		payload: func() api.EventPayload { return api.EventPayload{Node: present.Node(c, snap, node)} },
	}
}

func pluginEvents(c *rest.Call, changes *state.Changes, snap *state.Snapshot) (events []lazyEvent) {
	seen := map[structs.PluginID]bool{}
	add := func(plugin *structs.Plugin, kind string) {
		if plugin != nil && !seen[plugin.ID] {
			seen[plugin.ID] = true
			events = append(events, lazyEvent{
				Event: api.Event{Topic: api.TopicPlugin, Type: kind, Key: string(plugin.ID)}, allowed: c.Rights.Has(acl.Plugin, acl.List),
				payload: func() api.EventPayload { return api.EventPayload{Plugin: present.PluginStub(snap, plugin)} },
			})
		}
	}
	for _, change := range slices.Backward(changes.Plugins) {
		add(change.After, "CSIPluginUpdated")
		add(change.Before, "CSIPluginRemoved")
	}
	for _, change := range changes.Instances {
		add(snap.Plugin(change.Row().Plugin), "CSIPluginUpdated")
	}
	return events
}

func jobEvent(c *rest.Call, snap *state.Snapshot, change state.Change[workload.Job]) lazyEvent {
	job, kind := change.Row(), "JobRegistered"
	if change.After == nil || job.Stop {
		kind = "JobDeregistered"
	}
	return lazyEvent{
		Event: api.Event{Topic: api.TopicJob, Type: kind, Key: job.ID, Namespace: job.Namespace}, allowed: c.ReadsJobs(job.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Job: present.Job(c, snap, job)} },
	}
}

func evalEvent(c *rest.Call, change state.Change[workload.Evaluation]) lazyEvent {
	eval := change.After
	return lazyEvent{
		Event:   api.Event{Topic: api.TopicEvaluation, Type: "EvaluationUpdated", Key: string(eval.ID), Namespace: eval.Namespace, FilterKeys: []string{eval.JobID}},
		allowed: c.ReadsJobs(eval.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Evaluation: present.Eval(eval)} },
	}
}

func deploymentEvent(c *rest.Call, d *workload.Deployment) lazyEvent {
	return lazyEvent{
		Event:   api.Event{Topic: api.TopicDeployment, Type: "DeploymentStatusUpdate", Key: string(d.ID), Namespace: d.Namespace, FilterKeys: []string{d.JobID}},
		allowed: c.ReadsJobs(d.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Deployment: present.Deployment(d)} },
	}
}

func allocEvent(c *rest.Call, change state.Change[workload.Allocation]) lazyEvent {
	alloc, kind := change.After, "AllocationUpdated"
	if change.Before == nil {
		kind = "PlanResult"
	}
	return lazyEvent{
		Event:   api.Event{Topic: api.TopicAllocation, Type: kind, Key: string(alloc.ID), Namespace: alloc.Namespace, FilterKeys: []string{alloc.JobID}},
		allowed: c.ReadsJobs(alloc.Namespace),
		payload: func() api.EventPayload {
			view := present.Alloc(c, alloc)
			view.Job = nil
			return api.EventPayload{Allocation: view}
		},
	}
}

// serviceEvent takes an instance that fails its checks for gone, as the lists do.
func serviceEvent(c *rest.Call, change state.Change[structs.Service]) lazyEvent {
	service, kind := change.Row(), "ServiceRegistration"
	if change.After == nil || !service.GivenOut() {
		kind = "ServiceDeregistration"
	}
	return lazyEvent{
		Event: api.Event{
			Topic: api.TopicService, Type: kind, Key: service.Instance.ID, Namespace: service.Namespace, FilterKeys: []string{service.JobID, service.Instance.Name},
		},
		allowed: c.ReadsJobs(service.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Service: present.Service(service)} },
	}
}

// volumeEvents makes one for each volume that the entry touched in any way.
func volumeEvents(c *rest.Call, changes *state.Changes, snap *state.Snapshot) (events []lazyEvent) {
	views, seen := present.NewVolumes(c.Server, snap), map[structs.VolumeKey]bool{}
	add := func(key structs.VolumeKey, v *structs.Volume, kind string) {
		if v == nil || seen[key] {
			return
		}
		seen[key] = true
		events = append(events, lazyEvent{
			Event:   api.Event{Topic: api.TopicVolume, Type: kind, Key: key.ID, Namespace: key.Namespace, FilterKeys: []string{key.ID, v.Spec.Name, string(v.Plugin)}},
			allowed: c.ReadsVolumes(key.Namespace),
			payload: func() api.EventPayload {
				return api.EventPayload{Volume: views.Full(v, c.ReadsJobs(key.Namespace)), History: historyIn(changes, key)}
			},
		})
	}
	for _, change := range slices.Backward(changes.Volumes) {
		add(change.Row().Key(), change.After, "CSIVolumeRegistered")
		add(change.Row().Key(), change.Before, "CSIVolumeDeregistered")
	}
	for _, key := range slices.Concat(
		present.Each(changes.Claims, func(c state.Change[structs.Claim]) structs.VolumeKey { return c.Row().Volume }),
		present.Each(changes.Attachments, func(c state.Change[structs.Attachment]) structs.VolumeKey { return c.Row().Volume }),
	) {
		add(key, snap.Volume(key), "CSIVolumeClaim")
	}
	for _, line := range changes.Events {
		add(line.Volume, snap.Volume(line.Volume), "CSIVolumeEvent")
	}
	return events
}

func historyIn(changes *state.Changes, key structs.VolumeKey) (history []api.VolumeEvent) {
	for _, line := range changes.Events {
		if line.Volume == key {
			history = append(history, present.VolumeEvent(line.Event))
		}
	}
	return history
}
