//go:build linux

package harness

import (
	"time"

	"github.com/pannier-io/pannier/api"
)

// The access and attachment modes.
const (
	SingleReader      = "single-node-reader-only"
	SingleWriter      = "single-node-writer"
	MultiReader       = "multi-node-reader-only"
	MultiSingleWriter = "multi-node-single-writer"
	MultiWriter       = "multi-node-multi-writer"
	FileSystem        = "file-system"
	BlockDevice       = "block-device"
)

// Secret is in every Spec. Each call that takes secrets must carry it, and no log may.
const Secret = "swordfish-4f1c"

const pluginJobPrefix = "plugin-"

// Spec describes a directory volume, which the provider knows by the same name.
// With no access mode it is for a single writer.
func Spec(id string, accessModes ...string) *api.VolumeSpec {
	spec := &api.VolumeSpec{ID: id, Name: id, PluginID: PluginID, RequestedCapacityMin: 8 << 20, Secrets: map[string]string{"password": Secret}}
	if len(accessModes) == 0 {
		accessModes = []string{SingleWriter}
	}
	for _, mode := range accessModes {
		spec.RequestedCapabilities = append(spec.RequestedCapabilities, &api.CSIVolumeCapability{AccessMode: mode, AttachmentMode: FileSystem})
	}
	return spec
}

// A Job has one group with one task, and no waits in its policies.
type Job struct {
	*api.Job
	Group *api.TaskGroup
	Task  *api.Task
}

// Service runs the worker with these arguments under the exec driver.
func Service(id string, args ...string) Job {
	task := &api.Task{
		Name: "task", Driver: "exec",
		Config:    map[string]any{"command": "/bin/worker", "args": args},
		Env:       map[string]string{"NODE": "${node.unique.name}"},
		Resources: &api.Resources{CPU: new(100), MemoryMB: new(64)},
	}
	group := &api.TaskGroup{
		Name: new("group"), Count: new(1), Tasks: []*api.Task{task}, Volumes: map[string]*api.VolumeRequest{},
		Update:           &api.UpdateStrategy{MinHealthyTime: new(time.Duration(0))},
		Migrate:          &api.MigrateStrategy{MinHealthyTime: new(time.Duration(0))},
		RestartPolicy:    &api.RestartPolicy{Attempts: new(0), Mode: new("fail")},
		ReschedulePolicy: &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(true), Delay: new(5 * time.Second), DelayFunction: new("constant")},
	}
	return Job{&api.Job{ID: &id, Type: new("service"), TaskGroups: []*api.TaskGroup{group}}, group, task}
}

// Batch runs the worker once.
func Batch(id string, args ...string) Job {
	job := Service(id, args...).As("batch")
	job.Group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	return job
}

// Writer keeps a journal on the volume, which it mounts at /data.
func Writer(id, volume string) Job {
	return Service(id, "write", "/data/journal").Mount("data", volume, SingleWriter)
}

// As changes the job's type, and drops the policies that only services have.
func (j Job) As(kind string) Job {
	j.Type, j.Group.Update, j.Group.Migrate, j.Group.ReschedulePolicy = &kind, nil, nil, nil
	return j
}

// Mount adds a volume block, or replaces it, and mounts it at /block.
func (j Job) Mount(block, volume, accessMode string) Job {
	if j.Group.Volumes[block] == nil {
		j.Task.VolumeMounts = append(j.Task.VolumeMounts, &api.VolumeMount{Volume: &block, Destination: new("/" + block)})
	}
	j.Group.Volumes[block] = &api.VolumeRequest{
		Name: block, Type: "csi", Source: volume, AccessMode: accessMode, AttachmentMode: FileSystem,
		ReadOnly: accessMode == SingleReader || accessMode == MultiReader,
	}
	return j
}

// On confines the job to one node.
func (j Job) On(node string) Job {
	j.Constraints = []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "=", RTarget: node}}
	return j
}

// PluginJob runs the provider's plugin as a system job, of type controller, node or monolith.
func (w *World) PluginJob(kind string) Job {
	job := Service(pluginJobPrefix+kind, "relay", w.Provider.Socket("${node.unique.name}")).As("system")
	job.Task.Driver, job.Task.Config["command"] = "raw_exec", Worker()
	job.Task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: PluginID, Type: kind}
	job.Group.RestartPolicy = &api.RestartPolicy{Attempts: new(100), Delay: new(100 * time.Millisecond), Mode: new("delay")}
	return job
}
