// Package devices is the hook that gives a task the devices that the scheduler has assigned to it.
package devices

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Access is how a task reaches one device.
type Access struct {
	// Paths are device files, which are shown to the task where the node has them. Several devices may share one.
	Paths []string
	// Variable, if set, lists the IDs of all the task's devices that name it.
	Variable string
}

// Hook takes the node's devices by their IDs.
func Hook(offered map[string]Access) hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(task hook.Task) hook.TaskSteps {
			ids := alloc.Current().DevicesOf(task.Config().Name)
			if len(ids) == 0 {
				return hook.TaskSteps{}
			}
			addVariables := func(facts *taskenv.Facts) { facts.Assigned = variables(offered, ids) }
			return hook.TaskSteps{Recall: addVariables, Prepare: func(_ context.Context, plan *hook.Plan) error {
				addVariables(&plan.Facts)
				return mount(plan, offered, ids)
			}}
		}}
	}}
}

func variables(offered map[string]Access, ids []string) map[string]string {
	lists := map[string]string{}
	for _, id := range ids {
		if name := offered[id].Variable; name != "" {
			lists[name] = strings.TrimPrefix(lists[name]+","+id, ",")
		}
	}
	return lists
}

func mount(plan *hook.Plan, offered map[string]Access, ids []string) error {
	for _, id := range ids {
		access, ok := offered[id]
		if !ok {
			return errs.Errorf(errs.Invalid, "device %q is no longer in the agent's file", id)
		}
		for _, path := range access.Paths {
			if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeDevice == 0 {
				return errs.Errorf(errs.Unavailable, "device %q: %s is missing, or is no device file", id, path)
			}
			// A task that is not isolated sees the node's own.
			if m := (drivers.Mount{Source: path, Target: path, Assigned: true}); plan.Facts.Task.Driver != workload.DriverRawExec && !slices.Contains(plan.Spec.Mounts, m) {
				plan.Spec.Mounts = append(plan.Spec.Mounts, m)
			}
		}
	}
	return nil
}
