package convert

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (b block) task(given *api.Task, restart workload.RestartPolicy) *workload.Task {
	b.reviewTask(given)
	resources, lifecycle, logs := valueOf(given.Resources), valueOf(given.Lifecycle), valueOf(given.LogConfig)
	return &workload.Task{
		Name:        given.Name,
		Driver:      given.Driver,
		User:        given.User,
		Config:      b.config(asBlocks(given.Config)),
		Env:         nilIfEmpty(given.Env),
		Meta:        nilIfEmpty(given.Meta),
		Constraints: each(given.Constraints, constraint),
		Affinities:  each(given.Affinities, affinity),
		Resources: workload.Resources{
			CPU:         int64(cmp.Or(valueOf(resources.CPU), 100)),
			MemoryMB:    int64(valueOr(resources.MemoryMB, 300)),
			MemoryMaxMB: int64(valueOf(resources.MemoryMaxMB)),
		},
		Mounts:        each(given.VolumeMounts, volumeMount),
		Templates:     each(given.Templates, template),
		Plugin:        pluginConfig(given.CSIPluginConfig),
		Hook:          workload.Hook(lifecycle.Hook),
		Sidecar:       lifecycle.Sidecar,
		Leader:        given.Leader,
		Restart:       withRestart(restart, valueOf(given.RestartPolicy)),
		KillSignal:    given.KillSignal,
		KillTimeout:   valueOr(given.KillTimeout, 5*time.Second),
		ShutdownDelay: given.ShutdownDelay,
		Logs: workload.LogPolicy{
			MaxFiles:      valueOr(logs.MaxFiles, 10),
			MaxFileSizeMB: valueOr(logs.MaxFileSizeMB, 10),
			Disabled:      valueOf(logs.Disabled),
		},
	}
}

func (b block) config(given map[string]any) json.RawMessage {
	if len(given) == 0 {
		return json.RawMessage("{}")
	}
	config, err := json.Marshal(given)
	if err != nil {
		b.errorf("config", "config: %v", err)
	}
	return config
}

func volumeMount(pointer *api.VolumeMount) workload.VolumeMount {
	given := valueOf(pointer)
	return workload.VolumeMount{
		Volume:       valueOf(given.Volume),
		Destination:  valueOf(given.Destination),
		SubPath:      valueOf(given.SubPath),
		ReadOnly:     valueOf(given.ReadOnly),
		Propagation:  cmp.Or(workload.Propagation(valueOf(given.PropagationMode)), workload.PropagationPrivate),
		SELinuxLabel: valueOf(given.SELinuxLabel),
	}
}

func template(pointer *api.Template) workload.Template {
	given := valueOf(pointer)
	return workload.Template{
		Text:        valueOf(given.EmbeddedTmpl),
		Destination: valueOf(given.DestPath),
		LeftDelim:   cmp.Or(valueOf(given.LeftDelim), "{{"),
		RightDelim:  cmp.Or(valueOf(given.RightDelim), "}}"),
		Perms:       cmp.Or(valueOf(given.Perms), "0644"),
		UID:         ownerID(given.UID),
		GID:         ownerID(given.GID),
		Env:         valueOf(given.Envvars),
	}
}

// ownerID reads -1 as chown does: leave it alone.
func ownerID(id *int) *int {
	if valueOf(id) == -1 {
		return nil
	}
	return id
}

func pluginConfig(given *api.TaskCSIPluginConfig) *workload.PluginConfig {
	if given == nil {
		return nil
	}
	return &workload.PluginConfig{
		ID:                  structs.PluginID(given.ID),
		Type:                structs.PluginType(given.Type),
		MountDir:            cmp.Or(given.MountDir, "/csi"),
		StagePublishBaseDir: cmp.Or(given.StagePublishBaseDir, "/local/csi"),
		HealthTimeout:       cmp.Or(given.HealthTimeout, 30*time.Second),
	}
}
