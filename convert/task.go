package convert

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (b block) task(given *api.Task, group *workload.Group, from scope) *workload.Task {
	task := withDefaults[api.Task, workload.Task]()
	task.Restart = group.Restart
	b.read(given, task)
	task.Config = b.config(given.Config)
	resources := valueOf(given.Resources)
	if b.taskPorts(resources.Networks, task, group); task.Resources.Cores != 0 && valueOf(resources.CPU) == 0 {
		task.Resources.CPU = 0
	}
	task.Vault = b.vault(given.Vault, from.vault)
	b.identities(given, task)
	finishServices(given.Services, task.Services, from.jobName, group.Name, task.Name)
	eachSecret(given, b.refuseHidden)
	b.checkStart(task, group)
	return task
}

func apiTask(task *workload.Task) *api.Task {
	shown := show[api.Task](task)
	shown.Config = apiConfig(task.Config)
	showIdentities(task, shown)
	for _, template := range shown.Templates {
		template.ChangeMode, template.Splay = new(cmp.Or(*template.ChangeMode, string(workload.ChangeRestart))), cmp.Or(template.Splay, new(workload.DefaultSplay))
	}
	return shown
}

func (b block) config(given map[string]any) json.RawMessage {
	config, err := json.Marshal(asBlocks(given))
	b.check(errs.InBlock("config", err))
	return config
}

func apiConfig(stored json.RawMessage) (config map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber()
	_ = decoder.Decode(&config) // Job wrote it from such a map.
	return config
}

// asBlocks spells every object in a config as a block. Nomad's CLI does so and
// a job file may, and the spelling alone must not restart a task.
func asBlocks(object map[string]any) map[string]any {
	blocks := make(map[string]any, len(object))
	for key, value := range object {
		if inner, ok := value.(map[string]any); ok {
			value = []any{inner}
		}
		if list, ok := value.([]any); ok && len(list) > 0 {
			value = each(list, func(item any) any {
				if inner, ok := item.(map[string]any); ok {
					return asBlocks(inner)
				}
				return item
			})
		}
		blocks[key] = value
	}
	return blocks
}
