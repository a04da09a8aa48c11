package convert

import (
	"slices"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// reviewStart finds what would otherwise show only when the task starts, which
// in an update is after the allocation that it replaces has been stopped.
func (b block) reviewStart(task *workload.Task, ports []workload.Port) {
	if config, err := driverconfig.DecodeDocker(task.Config); err == nil && task.Driver == driverconfig.DriverDocker {
		for _, label := range config.Ports {
			if !strings.Contains(label, "${") && !slices.ContainsFunc(ports, func(p workload.Port) bool { return p.Label == label }) {
				b.errorf("config.ports", "config.ports: the group's network has no port %s", conf.Quote(label))
			}
		}
	}
	for i, t := range task.Templates {
		at := b.under(errs.Key{Name: "template", Nth: i + 1}).named("template", t.Destination)
		if t.Env && !strings.Contains(t.Text, t.LeftDelim) {
			if _, err := tmpl.ParseEnv(t.Text); err != nil {
				at.errorf("data", "%v", err)
			}
		}
	}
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
