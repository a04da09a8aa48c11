package runner

import (
	"context"
	"os"
	"slices"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// plan makes the task's folders, and has the hooks work out what its driver needs. It leaves out the templates that omit, if set, picks.
func (t *task) plan(ctx context.Context, omit func(workload.Template) bool) (*hook.Plan, error) {
	alloc, config := t.config()
	if omit != nil {
		config = new(*config)
		config.Templates = slices.DeleteFunc(slices.Clone(config.Templates), omit)
	}
	if t.driver == nil {
		return nil, errs.Errorf(errs.Invalid, "driver %q is not enabled on this node", config.Driver)
	}
	if err := t.runner.dir.Create(t.name, !t.capabilities().Isolated && config.User != ""); err != nil {
		return nil, err
	}
	if err := t.createSecrets(config); err != nil {
		return nil, err
	}
	plan := &hook.Plan{Facts: t.facts(alloc, config), Spec: t.plainSpec(alloc, config)}
	t.addLogin(plan) // for the templates
	if err := t.steps.forward(ctx, &t.steps.owedAfterStop, func(i int) error {
		if prepare := t.hooks[i].Prepare; prepare != nil {
			return prepare(ctx, plan)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	t.addLogin(plan) // a template may have named the user
	resolved, env, err := plan.Resolve()
	if err != nil {
		return nil, err
	}
	plan.Spec.Env, plan.Spec.User, plan.Spec.Config, plan.Spec.Leased = env.Vars, resolved.User, resolved.Config, plan.Deadline != nil
	return plan, nil
}

// addLogin gives the task the variables of its own user in place of the agent's.
func (t *task) addLogin(plan *hook.Plan) {
	if users, ok := t.driver.(drivers.HostUsers); ok {
		user := plan.Facts.Task.User
		if user != "" {
			user = taskenv.New(plan.Facts).Replace(user)
		}
		plan.Facts.Defaults = structs.Overlay(plan.Facts.Defaults, users.LoginVariables(user))
	}
}

func (t *task) capabilities() drivers.Capabilities {
	if t.driver == nil {
		return drivers.Capabilities{}
	}
	return t.driver.Capabilities()
}

// plainSpec holds the settings that need no interpolation.
func (t *task) plainSpec(alloc *workload.Allocation, config *workload.Task) *drivers.TaskSpec {
	resources, node := config.Resources, t.runner.host.Node()
	spec := &drivers.TaskSpec{
		AllocID: string(alloc.ID), Name: t.name, StateDir: t.stateDir(), Dirs: t.runner.dir.Task(t.name),
		Labels: map[string]string{
			"job_id": alloc.JobID, "job_name": alloc.Job.Name, "task_group_name": alloc.GroupName,
			"namespace": alloc.Namespace, "node_id": string(alloc.Node), "node_name": alloc.NodeName,
		},
		Limits:     drivers.Limits{CPU: int(resources.MHzOn(node)), CoreMHz: int(node.Info.CoreMHz), MemoryMB: int(resources.MemoryMB), MemoryMaxMB: int(resources.MemoryMaxMB)},
		KillSignal: config.KillSignal, KillTimeout: t.killTimeout(), LeaseOrder: t.leaseOrder(),
		Progress: func(message string) { t.note(eventDriver, message) },
	}
	if !config.Logs.Disabled {
		spec.Logs = drivers.Logs{Dir: t.runner.dir.Logs(), MaxFiles: config.Logs.MaxFiles, MaxFileSizeMB: config.Logs.MaxFileSizeMB}
	}
	for _, port := range alloc.PortsOf(t.name) {
		spec.Ports = append(spec.Ports, drivers.Port{Label: port.Label, HostIP: port.HostIP, HostPort: port.Value, To: port.To, Own: port.Own})
	}
	return spec
}

func (t *task) facts(alloc *workload.Allocation, config *workload.Task) taskenv.Facts {
	host, dirs := t.runner.host, t.runner.dir.Task(t.name)
	facts := taskenv.Facts{
		Node: host.Node(), Region: host.Region, Alloc: alloc, Task: config,
		AllocDir: dirs.Alloc, TaskDir: dirs.Local, SecretsDir: dirs.Secrets,
	}
	if !t.capabilities().Image {
		facts.Inherited = host.Inheritance.Filter(os.Environ(), t.capabilities().Isolated)
	}
	if t.capabilities().Isolated {
		facts.AllocDir, facts.TaskDir, facts.SecretsDir = drivers.AllocPath, drivers.LocalPath, drivers.SecretsPath
	}
	return t.runner.withRecalled(facts)
}
