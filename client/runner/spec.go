package runner

import (
	"os"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// spec makes the task's folders and files, and returns what its driver needs.
func (t *task) spec(paths mounts.Paths) (*drivers.TaskSpec, error) {
	r := t.runner
	alloc, config := t.config()
	if t.driver == nil {
		return nil, invalid("driver %q is not enabled on this node", config.Driver)
	}
	if err := r.dir.Create(t.name, !t.isolated() && config.User != ""); err != nil {
		return nil, err
	}
	spec := t.plainSpec(alloc, config)
	facts := t.facts(alloc, config)
	if config.Plugin != nil {
		if err := t.equipPlugin(config.Plugin, spec, &facts); err != nil {
			return nil, err
		}
	}
	files, env, err := t.renderTemplates(facts)
	if err != nil {
		return nil, err
	}
	filled, err := fillIn(config, env, files)
	if err != nil {
		return nil, invalid("%v", err)
	}
	spec.Env, spec.User, spec.Config = env.Vars, env.Replace(config.User), filled.Config
	for _, mount := range filled.Mounts {
		resolved, err := resolveMount(mount, facts, paths)
		if err != nil {
			return nil, err
		}
		spec.Mounts = append(spec.Mounts, resolved)
	}
	for i, file := range files {
		if err := r.dir.Write(t.name, file); err != nil {
			return nil, errs.Errorf(errs.Internal, "template %q: %v", config.Templates[i].Destination, err)
		}
		if !config.Templates[i].Env {
			spec.Files = append(spec.Files, file.Path)
		}
	}
	return spec, nil
}

// fillIn returns the task with its paths as they are on this node, if they are sound.
func fillIn(config *workload.Task, env taskenv.Env, files []allocdir.File) (_ *workload.Task, err error) {
	filled := *config
	if filled.Config, err = env.ReplaceJSON(config.Config); err != nil {
		return nil, err
	}
	filled.Mounts, filled.Templates = slices.Clone(config.Mounts), slices.Clone(config.Templates)
	for i, mount := range config.Mounts {
		filled.Mounts[i].Destination, filled.Mounts[i].SubPath = env.Replace(mount.Destination), env.Replace(mount.SubPath)
	}
	for i, file := range files {
		filled.Templates[i].Destination = file.Path
	}
	return &filled, filled.CheckPaths()
}

func (t *task) isolated() bool { return t.driver != nil && t.driver.Capabilities().Isolated }

// plainSpec holds the settings that need no interpolation.
func (t *task) plainSpec(alloc *workload.Allocation, config *workload.Task) *drivers.TaskSpec {
	resources := config.Resources
	spec := &drivers.TaskSpec{
		AllocID: string(alloc.ID), Name: t.name, StateDir: t.stateDir(), Dirs: t.runner.dir.Task(t.name),
		Labels: map[string]string{
			"job_id": alloc.JobID, "job_name": alloc.Job.Name, "task_group_name": alloc.GroupName,
			"namespace": alloc.Namespace, "node_id": string(alloc.Node), "node_name": alloc.NodeName,
		},
		Limits:     drivers.Limits{CPU: int(resources.CPU), MemoryMB: int(resources.MemoryMB), MemoryMaxMB: int(resources.MemoryMaxMB)},
		KillSignal: config.KillSignal, KillTimeout: t.killTimeout(), Leased: t.runner.leaseLength > 0,
		Progress: func(message string) { t.note(eventDriver, message) },
	}
	if !config.Logs.Disabled {
		spec.Logs = drivers.Logs{Dir: t.runner.dir.Logs(), MaxFiles: config.Logs.MaxFiles, MaxFileSizeMB: config.Logs.MaxFileSizeMB}
	}
	for _, port := range alloc.Ports {
		spec.Ports = append(spec.Ports, drivers.Port{Label: port.Label, HostIP: port.HostIP, HostPort: port.Value, To: port.To})
	}
	return spec
}

func (t *task) facts(alloc *workload.Allocation, config *workload.Task) taskenv.Facts {
	host, dirs := t.runner.host, t.runner.dir.Task(t.name)
	facts := taskenv.Facts{
		Node: host.Node(), Region: host.Region, Alloc: alloc, Task: config,
		AllocDir: dirs.Alloc, TaskDir: dirs.Local, SecretsDir: dirs.Secrets,
	}
	if !t.driver.Capabilities().Image {
		facts.Inherited = os.Environ()
	}
	if t.isolated() {
		facts.AllocDir, facts.TaskDir, facts.SecretsDir = drivers.AllocPath, drivers.LocalPath, drivers.SecretsPath
		// The agent's folder for temporary files is not there to be used.
		facts.Inherited = slices.DeleteFunc(facts.Inherited, func(pair string) bool { return strings.HasPrefix(pair, "TMPDIR=") })
	}
	return facts
}

// resolveMount finds the host's side of a volume mount.
func resolveMount(mount workload.VolumeMount, facts taskenv.Facts, paths mounts.Paths) (drivers.Mount, error) {
	block := facts.Alloc.Group().Volume(mount.Volume)
	if block == nil {
		return drivers.Mount{}, invalid("the group has no volume %q", mount.Volume)
	}
	resolved := drivers.Mount{
		Source: paths[block.Name], SubPath: mount.SubPath, Target: mount.Destination,
		ReadOnly:    mount.ReadOnly || block.Access().ReadOnly,
		Propagation: drivers.Propagation(mount.Propagation), SELinuxLabel: mount.SELinuxLabel,
	}
	if block.Type == workload.VolumeHost {
		name := block.SourceFor(facts.Alloc.Index, facts.Alloc.ID)
		offered, ok := facts.Node.Info.HostVolumes[name]
		if !ok {
			return drivers.Mount{}, invalid("this node has no host volume %q", name)
		}
		resolved.Source, resolved.ReadOnly = offered.Path, resolved.ReadOnly || offered.ReadOnly
	}
	return resolved, nil
}
