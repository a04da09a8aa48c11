package convert

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// scope is what tasks need to know of the blocks around them, and what is not stored in their group.
type scope struct {
	jobName string
	vault   *workload.Vault
}

// group takes the defaults, and what the job hands down, as the group to start from.
func (b block) group(given *api.TaskGroup, group workload.Group, from scope) *workload.Group {
	b.read(given, &group)
	limitAttempts(given.ReschedulePolicy, &group.Reschedule)
	readDisconnect(given, &group)
	finishServices(given.Services, group.Services, from.jobName, group.Name, "")
	eachCheckSecret(given.Services, b.refuseHidden)
	from.vault = b.vault(given.Vault, from.vault)
	b.in("network").groupNetwork(given.Networks, &group)
	b.in("scaling").scaling(given, &group)
	for _, name := range slices.Sorted(maps.Keys(given.Volumes)) {
		group.Volumes = append(group.Volumes, b.inLabelled("volume", name).volume(name, valueOf(given.Volumes[name])))
	}
	for _, pointer := range given.Tasks {
		task := valueOf(pointer)
		group.Tasks = append(group.Tasks, b.inLabelled("task", task.Name).task(&task, &group, from))
	}
	b.in("network").warnOfRawTasks(&group)
	for _, policy := range []*workload.RollPolicy{&group.Update, &group.Migrate} {
		if policy.HealthCheck == usualHealthCheck(&group) || policy.HealthCheck == workload.ByChecks {
			policy.HealthCheck = ""
		}
	}
	return &group
}

// usualHealthCheck is what a policy that names none amounts to.
func usualHealthCheck(group *workload.Group) workload.HealthCheck {
	if group.HasChecks() {
		return workload.ByChecks
	}
	return workload.ByTaskStates
}

// readDisconnect takes the older spellings, and the keys that are stored so that zero is their default.
func readDisconnect(given *api.TaskGroup, group *workload.Group) {
	disconnect := valueOf(given.Disconnect)
	group.StopOnClientAfter = cmp.Or(group.StopOnClientAfter, valueOf(given.StopAfterClientDisconnect))
	group.LostAfter = cmp.Or(group.LostAfter, valueOf(given.MaxClientDisconnect))
	group.NoReplacement = !valueOr(disconnect.Replace, true) || valueOf(given.PreventRescheduleOnLost)
	if choice := workload.Reconcile(valueOf(disconnect.Reconcile)); choice != workload.BestScore {
		group.Reconcile = choice
	}
}

func apiGroup(job *workload.Job, group *workload.Group) *api.TaskGroup {
	shown := show[api.TaskGroup](group)
	if group.NoReplacement || group.Reconcile != "" {
		shown.Disconnect = show[api.DisconnectStrategy](group)
		shown.Disconnect.Replace, shown.Disconnect.Reconcile = new(!group.NoReplacement), new(string(cmp.Or(group.Reconcile, workload.BestScore)))
	}
	shown.Update.ProgressDeadline = new(group.Update.ProgressLimit())
	usual := usualHealthCheck(group)
	shown.Update.HealthCheck, shown.Migrate.HealthCheck = new(string(cmp.Or(group.Update.HealthCheck, usual))), new(string(cmp.Or(group.Migrate.HealthCheck, usual)))
	shown.Tasks, shown.Scaling = each(group.Tasks, apiTask), APIScalingPolicy(job, group)
	showNetworks(group, shown)
	shown.Volumes = map[string]*api.VolumeRequest{}
	for _, request := range group.Volumes {
		shown.Volumes[request.Name] = show[api.VolumeRequest](request)
	}
	return shown
}

func (b block) volume(name string, given api.VolumeRequest) *workload.VolumeRequest {
	request := withDefaults[api.VolumeRequest, workload.VolumeRequest]()
	b.read(&given, request)
	request.Name = name
	request.Capability = capability(&api.CSIVolumeCapability{AccessMode: given.AccessMode, AttachmentMode: given.AttachmentMode})
	b.check(checkNotRedacted(request.MountOptions.Flags))
	if valueOr(valueOf(given.Provision).SizeBytes, 1) <= 0 {
		b.in("provision").check(errs.InvalidKey("size", "size must be above zero"))
	}
	if request.Ephemeral() {
		request.Source = cmp.Or(request.Source, name)
	}
	return request
}
