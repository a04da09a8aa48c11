package convert

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// finishServices names those that have been read, and hands down to their checks. task is empty for the group's own.
func finishServices(given []*api.Service, stored []workload.Service, job, group, task string) {
	base := strings.TrimSuffix(job+"-"+group+"-"+task, "-")
	names := strings.NewReplacer("${JOB}", job, "${TASKGROUP}", group, "${TASK}", task, "${BASE}", base)
	for i := range stored {
		service, source := &stored[i], valueOf(given[i])
		service.Name = names.Replace(cmp.Or(service.Name, base))
		for j := range service.Checks {
			check := &service.Checks[j]
			check.Name = cmp.Or(check.Name, fmt.Sprintf("service: %q check", service.Name))
			check.Port, check.Task, check.OnUpdate = cmp.Or(check.Port, service.Port), cmp.Or(check.Task, service.Task), cmp.Or(check.OnUpdate, service.OnUpdate)
			check.Protocol = strings.ToLower(check.Protocol)
			check.Restart = checkRestart(valueOf(source.CheckRestart), valueOf(source.Checks[j].CheckRestart))
		}
	}
}

func checkRestart(inherited, own api.CheckRestart) (policy workload.CheckRestart) {
	if own != (api.CheckRestart{}) || inherited != (api.CheckRestart{}) {
		policy.Limit, policy.IgnoreWarnings = cmp.Or(own.Limit, inherited.Limit), own.IgnoreWarnings || inherited.IgnoreWarnings
		policy.Grace = valueOr(cmp.Or(own.Grace, inherited.Grace), time.Second)
	}
	return policy
}
