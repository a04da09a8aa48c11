package convert

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// APIJob returns a job as replies show it, with every default spelt out, since
// Nomad's tools follow pointers unchecked. The caller sets Status, which depends
// on the job's allocations.
func APIJob(job *workload.Job) *api.Job {
	var submitted int64
	if !job.SubmittedAt.IsZero() {
		submitted = job.SubmittedAt.UnixNano()
	}
	return &api.Job{
		ID:          new(job.ID),
		Name:        new(job.Name),
		Region:      new(job.Region),
		Namespace:   new(job.Namespace),
		Type:        new(string(job.Type)),
		Priority:    new(job.Priority),
		AllAtOnce:   new(false),
		NodePool:    new(job.NodePool),
		Datacenters: job.Datacenters,
		Constraints: each(job.Constraints, apiConstraint),
		Affinities:  each(job.Affinities, apiAffinity),
		TaskGroups:  each(job.Groups, apiGroup),
		Meta:        job.Meta,

		Stop:              new(job.Stop),
		ParentID:          new(""),
		Status:            new(""),
		StatusDescription: new(""),
		Stable:            new(false),
		Version:           new(job.Version),
		SubmitTime:        &submitted,
		CreateIndex:       new(job.CreateIndex),
		ModifyIndex:       new(job.ModifyIndex),
		JobModifyIndex:    new(job.ModifyIndex),
	}
}

func apiGroup(group *workload.Group) *api.TaskGroup {
	shown := &api.TaskGroup{
		Name:             new(group.Name),
		Count:            new(group.Count),
		Constraints:      each(group.Constraints, apiConstraint),
		Affinities:       each(group.Affinities, apiAffinity),
		Tasks:            each(group.Tasks, apiTask),
		Volumes:          map[string]*api.VolumeRequest{},
		Networks:         apiNetworks(group.Ports),
		RestartPolicy:    apiRestart(group.Restart),
		ReschedulePolicy: apiReschedule(group.Reschedule),
		Update:           apiUpdate(group.Update),
		Migrate:          apiMigrate(group.Migrate),
		EphemeralDisk:    &api.EphemeralDisk{SizeMB: new(int(group.DiskMB)), Sticky: new(false), Migrate: new(false)},
		ShutdownDelay:    new(group.ShutdownDelay),
		Meta:             group.Meta,
	}
	if group.StopOnClientAfter > 0 {
		shown.Disconnect = &api.DisconnectStrategy{
			StopOnClientAfter: new(group.StopOnClientAfter),
			LostAfter:         new(time.Duration(0)),
			Replace:           new(true),
			Reconcile:         new("keep_replacement"),
		}
	}
	for _, request := range group.Volumes {
		shown.Volumes[request.Name] = apiVolumeRequest(request)
	}
	return shown
}

func apiNetworks(ports []workload.Port) []*api.NetworkResource {
	if len(ports) == 0 {
		return nil
	}
	network := &api.NetworkResource{Mode: "host"}
	for _, port := range ports {
		list := &network.DynamicPorts
		if port.Static != 0 {
			list = &network.ReservedPorts
		}
		*list = append(*list, api.Port{Label: port.Label, Value: port.Static, To: port.To, HostNetwork: port.HostNetwork})
	}
	return []*api.NetworkResource{network}
}

func apiVolumeRequest(request *workload.VolumeRequest) *api.VolumeRequest {
	shown := &api.VolumeRequest{
		Name:           request.Name,
		Type:           string(request.Type),
		Source:         request.Source,
		ReadOnly:       request.ReadOnly,
		PerAlloc:       request.PerAlloc,
		AccessMode:     string(request.Capability.AccessMode),
		AttachmentMode: string(request.Capability.AttachmentMode),
		MountOptions:   apiMountOptions(request.MountOptions),
		Owner:          request.Owner,
		Group:          request.Group,
		Mode:           request.Mode,
	}
	if p := request.Provision; p != nil {
		shown.Provision = &api.VolumeProvision{Class: p.Class, Ephemeral: p.Ephemeral}
		if p.Size != 0 {
			shown.Provision.SizeBytes = new(p.Size)
		}
	}
	return shown
}

func apiTask(task *workload.Task) *api.Task {
	shown := &api.Task{
		Name:        task.Name,
		Driver:      task.Driver,
		User:        task.User,
		Config:      apiConfig(task.Config),
		Env:         task.Env,
		Meta:        task.Meta,
		Constraints: each(task.Constraints, apiConstraint),
		Affinities:  each(task.Affinities, apiAffinity),
		Resources: &api.Resources{
			CPU:         new(int(task.Resources.CPU)),
			MemoryMB:    new(int(task.Resources.MemoryMB)),
			MemoryMaxMB: new(int(task.Resources.MemoryMaxMB)),
			Cores:       new(0),
			DiskMB:      new(0),
		},
		RestartPolicy: apiRestart(task.Restart),
		LogConfig:     &api.LogConfig{MaxFiles: new(task.Logs.MaxFiles), MaxFileSizeMB: new(task.Logs.MaxFileSizeMB), Disabled: new(task.Logs.Disabled)},
		Templates:     each(task.Templates, apiTemplate),
		VolumeMounts:  each(task.Mounts, apiVolumeMount),
		Leader:        task.Leader,
		KillSignal:    task.KillSignal,
		KillTimeout:   new(task.KillTimeout),
		ShutdownDelay: task.ShutdownDelay,
	}
	if task.Hook != "" {
		shown.Lifecycle = &api.TaskLifecycle{Hook: string(task.Hook), Sidecar: task.Sidecar}
	}
	if p := task.Plugin; p != nil {
		shown.CSIPluginConfig = &api.TaskCSIPluginConfig{
			ID: string(p.ID), Type: string(p.Type), MountDir: p.MountDir,
			StagePublishBaseDir: p.StagePublishBaseDir, HealthTimeout: p.HealthTimeout,
		}
	}
	return shown
}

func apiConfig(stored json.RawMessage) (config map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	_ = decoder.Decode(&config) // Job wrote it from such a map.
	return config
}

func apiTemplate(t workload.Template) *api.Template {
	return &api.Template{
		EmbeddedTmpl: &t.Text, DestPath: &t.Destination, LeftDelim: &t.LeftDelim, RightDelim: &t.RightDelim,
		Perms: &t.Perms, UID: t.UID, GID: t.GID, Envvars: &t.Env,
		SourcePath: new(""), ChangeMode: new("noop"), ChangeSignal: new(""),
	}
}

func apiVolumeMount(m workload.VolumeMount) *api.VolumeMount {
	return &api.VolumeMount{
		Volume: &m.Volume, Destination: &m.Destination, SubPath: &m.SubPath, ReadOnly: &m.ReadOnly,
		PropagationMode: new(string(m.Propagation)), SELinuxLabel: &m.SELinuxLabel,
	}
}

func apiConstraint(c workload.Constraint) *api.Constraint {
	return &api.Constraint{LTarget: c.Attribute, Operand: string(c.Operator), RTarget: c.Value}
}

func apiAffinity(a workload.Affinity) *api.Affinity {
	c := a.Constraint
	return &api.Affinity{LTarget: c.Attribute, Operand: string(c.Operator), RTarget: c.Value, Weight: new(int8(a.Weight))}
}
