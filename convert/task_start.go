package convert

import (
	"strings"

	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// checkStart finds what would otherwise show only when the task starts, which
// in an update is after the allocation that it replaces has been stopped.
func (b block) checkStart(task *workload.Task, group *workload.Group) {
	if config, err := driverconfig.DecodeContainer(task.Driver, task.Config); err == nil {
		for _, label := range config.Ports {
			if !strings.Contains(label, "${") && !group.HasPort(task, label) {
				b.in("config").check(errs.InvalidKey("ports", "ports: the group's network has no port %s", errs.Quote(label)))
			}
		}
	}
	for i, t := range task.Templates {
		at := b.inNamed(errs.Key{Name: "template", Nth: i + 1}, t.Destination)
		at.check(errs.AtKey("data", tmpl.Check(t.Text, t.LeftDelim, t.RightDelim)))
		if t.Env && !strings.Contains(t.Text, t.LeftDelim) {
			_, err := tmpl.ParseEnv(t.Text)
			at.check(errs.AtKey("data", err))
		}
	}
}
