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
		if config.HasEndpoint() && config.NetworkMode == "" && group.Network.IsOwn() {
			b.in("config").check(errs.InvalidKey("mac_address", "mac_address cannot be set in a network that the group's tasks share"))
		}
		for _, label := range config.Ports {
			if !strings.Contains(label, "${") && !group.HasPort(task, label) {
				b.in("config").check(errs.InvalidKey("ports", "ports: the group's network has no port %s", errs.Quote(label)))
			}
		}
	}
	for i, t := range task.Templates {
		at := b.inNamed(errs.Key{Name: "template", Nth: i + 1}, t.Destination)
		if t.Env && !strings.Contains(t.Text, t.LeftDelim) {
			_, err := tmpl.ParseEnv(t.Text)
			at.check(errs.AtKey("data", err))
		}
	}
}
