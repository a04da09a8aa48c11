package convert

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const defaultHostNetwork = "default"

// Job returns the valid job that the user means, with its warnings. The error
// has a line for each block that is refused. The caller fills in the region and
// namespace of the request first, where the job names none.
func Job(given *api.Job) (*workload.Job, []string, error) {
	if given == nil {
		return nil, nil, invalid("Job is required")
	}
	top := block{findings: &findings{}}
	job := top.job(given)
	if len(top.errors) > 0 {
		return nil, top.warnings, errors.Join(top.errors...)
	}
	if err := job.Validate(); err != nil {
		return nil, top.warnings, err
	}
	return job, top.warnings, nil
}

func (b block) job(given *api.Job) *workload.Job {
	b.reviewJob(given)
	job := &workload.Job{
		ID:          cmp.Or(valueOf(given.ID), valueOf(given.Name)),
		Name:        cmp.Or(valueOf(given.Name), valueOf(given.ID)),
		Namespace:   cmp.Or(valueOf(given.Namespace), structs.DefaultNamespace),
		Region:      cmp.Or(valueOf(given.Region), "global"),
		Type:        cmp.Or(workload.JobType(valueOf(given.Type)), workload.JobService),
		Priority:    cmp.Or(valueOf(given.Priority), 50),
		NodePool:    cmp.Or(valueOf(given.NodePool), "default"),
		Datacenters: given.Datacenters,
		Constraints: each(given.Constraints, constraint),
		Affinities:  each(given.Affinities, affinity),
		Meta:        nilIfEmpty(given.Meta),
		Stop:        valueOf(given.Stop),
	}
	if len(job.Datacenters) == 0 {
		job.Datacenters = []string{"*"}
	}
	inherited := defaultPolicies(job.Type).with(given.Reschedule, given.Update, given.Migrate)
	for _, pointer := range given.TaskGroups {
		source := valueOf(pointer)
		at := b.in("group", valueOf(source.Name))
		group := at.group(&source, inherited)
		if job.Type == workload.JobSystem {
			at.warnIf(group.Reschedule.Unlimited || group.Reschedule.Attempts > 0, "reschedule", "a system job's allocations stay on their nodes")
			group.Reschedule = workload.ReschedulePolicy{}
		}
		job.Groups = append(job.Groups, group)
	}
	return job
}

func (b block) group(given *api.TaskGroup, inherited policies) *workload.Group {
	b.reviewGroup(given)
	own := inherited.with(given.ReschedulePolicy, given.Update, given.Migrate)
	group := &workload.Group{
		Name:              valueOf(given.Name),
		Count:             valueOr(given.Count, 1),
		Constraints:       each(given.Constraints, constraint),
		Affinities:        each(given.Affinities, affinity),
		Meta:              nilIfEmpty(given.Meta),
		Ports:             b.ports(given.Networks),
		DiskMB:            int64(valueOr(valueOf(given.EphemeralDisk).SizeMB, 300)),
		ShutdownDelay:     valueOf(given.ShutdownDelay),
		Restart:           withRestart(own.restart, valueOf(given.RestartPolicy)),
		Reschedule:        own.reschedule,
		Update:            own.update,
		Migrate:           own.migrate,
		StopOnClientAfter: cmp.Or(valueOf(valueOf(given.Disconnect).StopOnClientAfter), valueOf(given.StopAfterClientDisconnect)),
	}
	for _, name := range slices.Sorted(maps.Keys(given.Volumes)) {
		group.Volumes = append(group.Volumes, b.in("volume", name).volume(name, valueOf(given.Volumes[name])))
	}
	for _, pointer := range given.Tasks {
		task := valueOf(pointer)
		at := b.in("task", task.Name)
		converted := at.task(&task, group.Restart)
		at.reviewStart(converted, group.Ports)
		group.Tasks = append(group.Tasks, converted)
	}
	return group
}

func (b block) ports(networks []*api.NetworkResource) []workload.Port {
	var ports []workload.Port
	for _, pointer := range networks {
		network := valueOf(pointer)
		b.reviewNetwork(network)
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			ports = append(ports, workload.Port{Label: port.Label, Static: port.Value, To: port.To, HostNetwork: defaultHostNetwork})
		}
	}
	return ports
}

func (b block) volume(name string, given api.VolumeRequest) *workload.VolumeRequest {
	b.refuseIf(given.Sticky, "sticky", "use a CSI volume with per_alloc, or a constraint on the node")
	options, err := mountOptions(given.MountOptions)
	if err != nil {
		b.errorf("mount_options.mount_flags", "%v", err)
	}
	request := &workload.VolumeRequest{
		Name:         name,
		Type:         cmp.Or(workload.VolumeType(given.Type), workload.VolumeHost),
		Source:       given.Source,
		PerAlloc:     given.PerAlloc,
		ReadOnly:     given.ReadOnly,
		Capability:   capability(&api.CSIVolumeCapability{AccessMode: given.AccessMode, AttachmentMode: given.AttachmentMode}),
		MountOptions: options,
		Owner:        given.Owner,
		Group:        given.Group,
		Mode:         given.Mode,
	}
	if p := given.Provision; p != nil {
		if valueOr(p.SizeBytes, 1) <= 0 {
			b.errorf("provision.size", "provision.size must be above zero")
		}
		request.Provision = &workload.Provision{Class: p.Class, Size: valueOf(p.SizeBytes), Ephemeral: p.Ephemeral}
		if p.Ephemeral {
			request.Source = cmp.Or(request.Source, name)
		}
	}
	return request
}

func constraint(pointer *api.Constraint) workload.Constraint {
	given := valueOf(pointer)
	return workload.Constraint{Attribute: given.LTarget, Operator: workload.Operator(cmp.Or(given.Operand, "=")), Value: given.RTarget}
}

func affinity(pointer *api.Affinity) workload.Affinity {
	given := valueOf(pointer)
	return workload.Affinity{
		Constraint: constraint(&api.Constraint{LTarget: given.LTarget, Operand: given.Operand, RTarget: given.RTarget}),
		Weight:     int(valueOr(given.Weight, 50)),
	}
}
