package hook

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// ErrPlanOutdated, from a task's BeforeStart, has the run undone and prepared again at no cost.
var ErrPlanOutdated = errors.New("the task's plan is out of date")

// Plan is one run of a task in the making. The task's folders exist.
type Plan struct {
	// Facts make the environment, to which a hook adds through Defaults or Templated.
	Facts taskenv.Facts
	// Spec takes a hook's mounts and files. Its Env, User and Config are set after the last hook.
	Spec *drivers.TaskSpec
	// Deadline, if set, gives the run a lease. It is asked at the moment of the launch.
	Deadline func() drivers.BootTime
}

// Resolve returns the environment so far, and the task with that filled in to its
// user, its driver's config and its mounts. It refuses paths that are unsound on this node.
func (p *Plan) Resolve() (*workload.Task, taskenv.Env, error) {
	task, env := *p.Facts.Task, taskenv.New(p.Facts)
	task.Mounts = slices.Clone(task.Mounts)
	for i, mount := range task.Mounts {
		task.Mounts[i].Destination, task.Mounts[i].SubPath = env.Replace(mount.Destination), env.Replace(mount.SubPath)
	}
	task.User = env.Replace(task.User)
	var err error
	if task.Config, err = env.ReplaceJSON(task.Config); err == nil {
		err = env.Err()
	}
	if err == nil {
		err = cmp.Or(structs.Optional(structs.ValidateName, "user", task.User), task.CheckPaths())
	}
	if err != nil {
		return nil, env, errs.Errorf(errs.Invalid, "%v", err)
	}
	return &task, env, nil
}
