package convert

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

// This file decides the fate of everything that api.Job can say and structs.Job
// cannot. Nomad's tools spell out defaults, so a default never counts as a use.

const (
	noVault  = "give the task its secrets by env or template"
	noSpread = "use a distinct_hosts or distinct_property constraint"
)

func (b block) reviewJob(job *api.Job) {
	b.refuseIf(valueOf(job.Type) == "sysbatch", `type "sysbatch"`, "use batch or system")
	b.refuseIf(job.Periodic != nil, "periodic", "run a batch job from cron or a systemd timer")
	b.refuseIf(job.ParameterizedJob != nil, "parameterized", "run the job with -var")
	b.refuseIf(job.Multiregion != nil, "multiregion", "")
	b.refuseIf(job.Vault != nil, "vault", noVault)
	b.warnIf(valueOf(job.AllAtOnce), "all_at_once", "")
	b.warnIf(len(job.Spreads) > 0, "spread", noSpread)
	b.warnIf(job.UI != nil, "ui", "")
	b.reviewUpdate(valueOf(job.Update))
}

func (b block) reviewUpdate(update api.UpdateStrategy) {
	b.refuseIf(valueOf(update.Canary) != 0, "update.canary", "remove it, and allocations are replaced max_parallel at a time")
	b.refuseIf(valueOf(update.HealthCheck) == "manual", `update.health_check "manual"`, `use "task_states"`)
	b.warnIf(valueOf(update.AutoRevert), "update.auto_revert", "an update stops at the first unhealthy allocation")
	b.warnIf(valueOf(update.AutoPromote), "update.auto_promote", "")
	b.warnIf(departs(update.ProgressDeadline, nomadProgressDeadline), "update.progress_deadline", "healthy_deadline bounds each step")
	b.warnIf(departs(update.Stagger, nomadStagger), "update.stagger", "min_healthy_time sets the pace")
}

// departs reports whether a setting is given, and is neither zero nor Nomad's default.
func departs[T comparable](given *T, usual T) bool { return cmp.Or(valueOf(given), usual) != usual }

func (b block) reviewGroup(group *api.TaskGroup) {
	b.refuseIf(group.Vault != nil, "vault", noVault)
	b.refuseIf(valueOf(group.MaxRunDuration) != 0, "max_run_duration", "")
	b.warnIf(len(group.Spreads) > 0, "spread", noSpread)
	b.warnIf(group.Scaling != nil, "scaling", "change count and run the job again")
	b.warnIf(group.Consul != nil, "consul", "")
	b.reviewServices(group.Services)
	b.reviewUpdate(valueOf(group.Update))

	disk := valueOf(group.EphemeralDisk)
	const freshDisk = "each allocation starts with an empty folder; keep data on a volume"
	b.warnIf(valueOf(disk.Sticky), "ephemeral_disk.sticky", freshDisk)
	b.warnIf(valueOf(disk.Migrate), "ephemeral_disk.migrate", freshDisk)

	disconnect := valueOf(group.Disconnect)
	const alwaysReplaced = "allocations on a down node are lost and replaced"
	b.refuseIf(!valueOr(disconnect.Replace, true), "disconnect.replace = false", alwaysReplaced)
	b.refuseIf(valueOf(group.PreventRescheduleOnLost), "prevent_reschedule_on_lost", alwaysReplaced)
	b.warnIf(valueOf(disconnect.LostAfter) != 0, "disconnect.lost_after", alwaysReplaced)
	b.warnIf(valueOf(group.MaxClientDisconnect) != 0, "max_client_disconnect", alwaysReplaced)
	b.warnIf(departs(disconnect.Reconcile, "best_score") && *disconnect.Reconcile != "keep_replacement", "disconnect.reconcile", "the replacement is kept")
}

func (b block) reviewServices(services []*api.Service) {
	for _, given := range services {
		service := valueOf(given)
		b.in("service", service.Name).refuseIf(service.Connect != nil, "connect", "")
		b.warnIf(service.Connect == nil, "service "+conf.Quote(service.Name), "nothing is registered, and its checks do not run")
	}
}

func (b block) reviewNetwork(network api.NetworkResource) {
	const hostOnly = "tasks use the node's network; map a container's ports with port { to }"
	b.refuseIf(departs(&network.Mode, "host"), "network.mode "+conf.Quote(network.Mode), hostOnly)
	b.refuseIf(network.CNI != nil, "network.cni", hostOnly)
	b.refuseIf(network.DNS != nil, "network.dns", "use dns_servers in a docker task's config")
	b.refuseIf(network.Hostname != "", "network.hostname", "use hostname in a docker task's config")
	b.warnIf(valueOf(network.MBits) != 0, "network.mbits", "")
	b.warnIf(network.Device+network.CIDR+network.IP != "", "a network's device, cidr or ip", "")
	for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
		at := b.under(errs.Key{Name: "network"}).in("port", port.Label)
		at.refuseIf(port.IgnoreCollision, "ignore_collision", "")
		at.warnIf(departs(&port.HostNetwork, defaultHostNetwork), "host_network", "the port is on the address of the node's network_interface")
	}
}

func (b block) reviewTask(task *api.Task) {
	b.refuseIf(task.Vault != nil, "vault", noVault)
	b.refuseIf(len(task.Secrets) > 0, "secret", noVault)
	b.refuseIf(len(task.Artifacts) > 0, "artifact", "put the files in the image, or fetch them in a prestart task")
	b.refuseIf(task.DispatchPayload != nil, "dispatch_payload", "")
	b.refuseIf(task.Schedule != nil, "schedule", "")
	b.refuseIf(task.Kind != "", "kind", "it belongs to connect")
	b.refuseIf(wantsToken(task.Identity) || slices.ContainsFunc(task.Identities, wantsToken), "identity with env or file", "tasks are given no token")
	b.warnIf(len(task.Identities) > 0, "identity", "tasks are given no token")
	b.warnIf(task.Consul != nil, "consul", "")
	b.warnIf(len(task.ScalingPolicies) > 0, "scaling", "")
	b.warnIf(len(task.Actions) > 0, "action", "")
	b.warnIf(!valueOr(valueOf(task.LogConfig).Enabled, true), "logs.enabled", "use disabled = true")
	b.reviewServices(task.Services)

	resources := valueOf(task.Resources)
	b.refuseIf(len(resources.Devices) > 0, "resources.device", "use devices in a docker task's config")
	b.refuseIf(valueOf(resources.Cores) != 0, "resources.cores", "use cpu")
	b.refuseIf(valueOf(resources.MemoryMaxMB) == -1, "resources.memory_max = -1", "give a limit")
	b.refuseIf(len(resources.Networks) > 0, "resources.network", "move the network block to the group")
	b.warnIf(resources.NUMA != nil, "resources.numa", "")
	b.warnIf(valueOf(resources.DiskMB) != 0, "resources.disk", "use the group's ephemeral_disk")
	b.warnIf(valueOf(resources.IOPS) != 0, "resources.iops", "")
	b.warnIf(valueOf(resources.SecretsMB) != 0, "resources.secrets", "")

	for i, pointer := range task.Templates {
		given := valueOf(pointer)
		b.under(errs.Key{Name: "template", Nth: i + 1}).named("template", valueOf(given.DestPath)).reviewTemplate(given)
	}
}

func wantsToken(identity *api.WorkloadIdentity) bool {
	return identity != nil && (identity.Env || identity.File)
}

func (b block) reviewTemplate(t api.Template) {
	b.refuseIf(valueOf(t.SourcePath) != "", "source", `use data = file("…")`)
	const writtenOnce = "the file is written when the task starts, and does not change"
	b.warnIf(valueOf(t.ChangeMode) == "signal" || valueOf(t.ChangeMode) == "script", "change_mode", writtenOnce)
	b.warnIf(t.Wait != nil, "wait", writtenOnce)

	if err := tmpl.Check(valueOf(t.EmbeddedTmpl), valueOf(t.LeftDelim), valueOf(t.RightDelim)); err != nil {
		b.errorf("data", "%v", err)
	}
}
