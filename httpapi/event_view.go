package httpapi

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A notice is an event whose payload is worked out only if somebody wants it.
type notice struct {
	api.Event
	allowed bool
	payload func() api.EventPayload
}

// notices describes an entry. Each object is as the entry left it; what is
// derived from other rows, such as a volume's claims, comes from snap.
func (c *call) notices(changes *state.Changes, snap *state.Snapshot) []notice {
	return slices.Concat(
		each(changes.Nodes, func(change state.Change[structs.Node]) notice { return c.nodeNotice(snap, change) }),
		c.pluginNotices(changes, snap),
		each(changes.Jobs, func(change state.Change[workload.Job]) notice { return c.jobNotice(snap, change) }),
		each(kept(changes.Evals), c.evalNotice),
		each(kept(changes.Allocs), c.allocNotice),
		c.volumeNotices(changes, snap),
	)
}

// kept leaves out removals, which for these rows are only garbage collection.
func kept[Row any](changes []state.Change[Row]) []state.Change[Row] {
	return slices.DeleteFunc(slices.Clone(changes), func(change state.Change[Row]) bool { return change.After == nil })
}

func (c *call) nodeNotice(snap *state.Snapshot, change state.Change[structs.Node]) notice {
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
	return notice{
		Event: api.Event{Topic: api.TopicNode, Type: kind, Key: string(node.ID)}, allowed: c.rights.Has(acl.Node, acl.Read),
		payload: func() api.EventPayload { return api.EventPayload{Node: c.nodeView(snap, node)} },
	}
}

func (c *call) pluginNotices(changes *state.Changes, snap *state.Snapshot) (notices []notice) {
	seen := map[structs.PluginID]bool{}
	add := func(plugin *structs.Plugin, kind string) {
		if plugin != nil && !seen[plugin.ID] {
			seen[plugin.ID] = true
			notices = append(notices, notice{
				Event: api.Event{Topic: api.TopicPlugin, Type: kind, Key: string(plugin.ID)}, allowed: c.rights.Has(acl.Plugin, acl.List),
				payload: func() api.EventPayload { return api.EventPayload{Plugin: pluginStub(snap, plugin)} },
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
	return notices
}

func (c *call) jobNotice(snap *state.Snapshot, change state.Change[workload.Job]) notice {
	job, kind := change.Row(), "JobRegistered"
	if change.After == nil || job.Stop {
		kind = "JobDeregistered"
	}
	return notice{
		Event: api.Event{Topic: api.TopicJob, Type: kind, Key: job.ID, Namespace: job.Namespace}, allowed: c.readsJobs(job.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Job: jobView(snap, job)} },
	}
}

func (c *call) evalNotice(change state.Change[workload.Evaluation]) notice {
	eval := change.After
	return notice{
		Event:   api.Event{Topic: api.TopicEvaluation, Type: "EvaluationUpdated", Key: string(eval.ID), Namespace: eval.Namespace, FilterKeys: []string{eval.JobID}},
		allowed: c.readsJobs(eval.Namespace),
		payload: func() api.EventPayload { return api.EventPayload{Evaluation: evalView(eval)} },
	}
}

func (c *call) allocNotice(change state.Change[workload.Allocation]) notice {
	alloc, kind := change.After, "AllocationUpdated"
	if change.Before == nil {
		kind = "PlanResult"
	}
	return notice{
		Event:   api.Event{Topic: api.TopicAllocation, Type: kind, Key: string(alloc.ID), Namespace: alloc.Namespace, FilterKeys: []string{alloc.JobID}},
		allowed: c.readsJobs(alloc.Namespace),
		payload: func() api.EventPayload {
			view := allocView(alloc)
			view.Job = nil
			return api.EventPayload{Allocation: view}
		},
	}
}

// volumeNotices makes one for each volume that the entry touched in any way.
func (c *call) volumeNotices(changes *state.Changes, snap *state.Snapshot) (notices []notice) {
	views, seen := c.volumeViews(snap), map[structs.VolumeKey]bool{}
	add := func(key structs.VolumeKey, v *structs.Volume, kind string) {
		if v == nil || seen[key] {
			return
		}
		seen[key] = true
		notices = append(notices, notice{
			Event:   api.Event{Topic: api.TopicVolume, Type: kind, Key: key.ID, Namespace: key.Namespace, FilterKeys: []string{key.ID, v.Spec.Name, string(v.Plugin)}},
			allowed: c.readsVolumes(key.Namespace),
			payload: func() api.EventPayload {
				return api.EventPayload{Volume: views.full(v, c.readsJobs(key.Namespace)), History: historyIn(changes, key)}
			},
		})
	}
	for _, change := range slices.Backward(changes.Volumes) {
		add(change.Row().Key(), change.After, "CSIVolumeRegistered")
		add(change.Row().Key(), change.Before, "CSIVolumeDeregistered")
	}
	for _, key := range slices.Concat(
		each(changes.Claims, func(c state.Change[structs.Claim]) structs.VolumeKey { return c.Row().Volume }),
		each(changes.Attachments, func(c state.Change[structs.Attachment]) structs.VolumeKey { return c.Row().Volume }),
	) {
		add(key, snap.Volume(key), "CSIVolumeClaim")
	}
	for _, line := range changes.Events {
		add(line.Volume, snap.Volume(line.Volume), "CSIVolumeEvent")
	}
	return notices
}

func historyIn(changes *state.Changes, key structs.VolumeKey) (history []api.VolumeEvent) {
	for _, line := range changes.Events {
		if line.Volume == key {
			history = append(history, volumeEventView(line.Event))
		}
	}
	return history
}
