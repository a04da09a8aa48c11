// Package payload is the hook that writes a dispatch's payload for the tasks that ask for it.
package payload

import (
	"context"
	"path"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
)

// Hook returns the hook.
func Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(task hook.Task) (steps hook.TaskSteps) {
			launch, config := alloc.Current().Job.Launch, task.Config()
			if launch != nil && len(launch.Payload) > 0 && config.DispatchPayload != nil {
				steps.Prepare = func(context.Context, *hook.Plan) error {
					return alloc.Dir().Write(config.Name, allocdir.Readable(path.Join("local", config.DispatchPayload.File), string(launch.Payload)))
				}
			}
			return steps
		}}
	}}
}
