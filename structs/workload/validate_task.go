package workload

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
)

const (
	maxLogFiles  = 10000
	maxLogFileMB = 1 << 20
	maxUnixID    = 1<<31 - 1
	// sharedFolder lies beside the tasks' folders, so no task can have its name.
	sharedFolder = "alloc"
)

// killSignals are the signals that can ask a task to stop.
var killSignals = strings.Fields(`SIGABRT SIGALRM SIGBUS SIGCHLD SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGIOT SIGKILL
	SIGPIPE SIGPROF SIGPWR SIGQUIT SIGSEGV SIGSTOP SIGSYS SIGTERM SIGTRAP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGUSR1 SIGUSR2
	SIGVTALRM SIGWINCH SIGXCPU SIGXFSZ`)

func (g *Group) validateTask(t *Task) error {
	if t.Name == sharedFolder {
		return errs.Errorf(errs.Invalid, "the name is that of the allocation's shared folder")
	}
	if err := driverconfig.Validate(t.Driver, t.Config); err != nil {
		return err
	}
	err := cmp.Or(
		structs.Optional(structs.ValidateName, "user", t.User),
		validateVariables("env", t.Env),
		validateVariables("meta", t.Meta),
		validatePlacement(t.Constraints, t.Affinities),
		errs.InBlock("resources", t.Resources.validate()),
		errs.InBlock("restart", t.Restart.validate()),
		errs.InBlock("logs", t.Logs.validate()),
		errs.InBlock("lifecycle", t.validateLifecycle()),
		errs.InBlock("csi_plugin", t.Plugin.validate()),
		structs.Optional(validateSignal, "kill_signal", t.KillSignal),
		validateDuration("kill_timeout", t.KillTimeout),
		validateDuration("shutdown_delay", t.ShutdownDelay),
		g.validateMounts(t),
		validateTemplates(t.Templates),
	)
	if err != nil {
		return err
	}
	return g.validatePaths(t)
}

// validateRoles checks what the group's tasks are to each other.
func (g *Group) validateRoles() error {
	var mains, leaders int
	for _, task := range g.Tasks {
		if task.Hook == "" {
			mains++
		}
		if task.Leader {
			leaders++
		}
	}
	switch {
	case mains == 0:
		return errs.Errorf(errs.Invalid, "every task has a lifecycle block; one at least must be a main task")
	case leaders > 1:
		return errs.Errorf(errs.Invalid, "%d tasks have leader = true; only one may", leaders)
	}
	plugins := g.Plugins()
	for i, plugin := range plugins {
		for _, earlier := range plugins[:i] {
			if plugin.Clashes(earlier) {
				return errs.Errorf(errs.Invalid, "two tasks run csi_plugin %q in the same role; a node can have only one of each", plugin.ID)
			}
		}
	}
	return nil
}

// Clashes reports whether both would play one role of one plugin, and so cannot share a node.
func (p *PluginConfig) Clashes(other *PluginConfig) bool {
	return p.ID == other.ID && (p.Type.Provides(other.Type) || other.Type.Provides(p.Type))
}

func (t *Task) validateLifecycle() error {
	switch {
	case t.Hook == "" && t.Sidecar:
		return errs.InvalidKey("sidecar", "sidecar needs a hook")
	case t.Hook == "":
		return nil
	case t.Hook == HookPoststop && t.Sidecar:
		return errs.InvalidKey("sidecar", "a poststop task cannot be a sidecar")
	}
	return oneOf("hook", t.Hook, HookPrestart, HookPoststart, HookPoststop)
}

func (r Resources) validate() error {
	if r.MemoryMaxMB != 0 {
		if err := inRange("memory_max", r.MemoryMaxMB, r.MemoryMB, maxResource); err != nil {
			return err
		}
	}
	return cmp.Or(inRange("cpu", r.CPU, 1, maxResource), inRange("memory", r.MemoryMB, 10, maxResource))
}

func (p RestartPolicy) validate() error {
	if p.Interval == 0 && (p.Attempts > 0 || p.Mode == RestartDelay) {
		return errs.InvalidKey("interval", "interval must be above zero")
	}
	return cmp.Or(
		inRange("attempts", p.Attempts, 0, maxAttempts),
		validateDuration("interval", p.Interval),
		validateDuration("delay", p.Delay),
		oneOf("mode", p.Mode, RestartFail, RestartDelay),
	)
}

func (p LogPolicy) validate() error {
	if p.Disabled {
		return nil
	}
	return cmp.Or(inRange("max_files", p.MaxFiles, 1, maxLogFiles), inRange("max_file_size", p.MaxFileSizeMB, 1, maxLogFileMB))
}

func (p *PluginConfig) validate() error {
	if p == nil {
		return nil
	}
	return cmp.Or(
		structs.Required(structs.ValidateID, "id", string(p.ID)),
		oneOf("type", p.Type, structs.PluginController, structs.PluginNode, structs.PluginMonolith),
		structs.Optional(validatePath, "mount_dir", p.MountDir),
		structs.Optional(validatePath, "stage_publish_base_dir", p.StagePublishBaseDir),
		validateDuration("health_timeout", p.HealthTimeout),
	)
}

func (g *Group) validateMounts(t *Task) error {
	if t.Driver == DriverRawExec && len(t.Mounts) > 0 {
		return errs.InvalidKey("volume_mount", "volume_mount needs the exec or docker driver: a raw_exec task has no file system of its own")
	}
	if err := countInRange("volume_mount blocks", len(t.Mounts), 0, maxBlocks); err != nil {
		return err
	}
	for i, mount := range t.Mounts {
		at := errs.Key{Name: "volume_mount", Nth: i + 1}
		if err := mount.validate(g.Volume(mount.Volume)); err != nil {
			return errs.Under(at, fmt.Sprintf("volume_mount of %.140q: ", mount.Volume), err)
		}
		if slices.ContainsFunc(t.Mounts[:i], func(m VolumeMount) bool { return rooted(m.Destination) == rooted(mount.Destination) }) {
			return errs.Under(at, "", errs.InvalidKey("destination", "two volume_mount blocks have the destination %q", mount.Destination))
		}
	}
	return nil
}

func (m VolumeMount) validate(request *VolumeRequest) error {
	switch {
	case request == nil:
		return errs.InvalidKey("volume", "the group has no volume of that name")
	case m.Destination != "" && rooted(m.Destination) == "/":
		return errs.InvalidKey("destination", "destination cannot be the task's root")
	case path.IsAbs(m.SubPath):
		return errs.InvalidKey("sub_path", "sub_path %.140q must be relative to the volume", m.SubPath)
	case m.SubPath != "" && request.Capability.AttachmentMode == structs.BlockDevice:
		return errs.InvalidKey("sub_path", "sub_path cannot be used with a block device")
	}
	return cmp.Or(
		structs.Required(validatePath, "destination", m.Destination),
		structs.Optional(validatePath, "sub_path", m.SubPath),
		structs.Optional(structs.ValidateName, "selinux_label", m.SELinuxLabel),
		oneOf("propagation_mode", cmp.Or(m.Propagation, PropagationPrivate), PropagationPrivate, PropagationHostToTask, PropagationBidirectional),
	)
}

func validateTemplates(templates []Template) error {
	if err := countInRange("templates", len(templates), 0, maxBlocks); err != nil {
		return err
	}
	for i, template := range templates {
		at := errs.Key{Name: "template", Nth: i + 1}
		if err := template.validate(); err != nil {
			return errs.Under(at, fmt.Sprintf("template %.140q: ", template.Destination), err)
		}
		if slices.ContainsFunc(templates[:i], func(t Template) bool { return rooted(t.Destination) == rooted(template.Destination) }) {
			return errs.Under(at, "", errs.InvalidKey("destination", "two templates have the destination %q", template.Destination))
		}
	}
	return nil
}

func (t Template) validate() error {
	if t.Destination == "" {
		return errs.Errorf(errs.Invalid, "destination is required")
	}
	destination, err := tmpl.Destination(t.Destination)
	if err != nil {
		return errs.AtKey("destination", err)
	}
	if err := tmpl.Check(t.Text, t.LeftDelim, t.RightDelim); err != nil {
		return errs.AtKey("data", err)
	}
	return cmp.Or(
		structs.Required(validatePath, "destination", destination),
		structs.Optional(validateFileMode, "perms", t.Perms),
		validateUnixID("uid", t.UID),
		validateUnixID("gid", t.GID),
	)
}

func validateUnixID(key string, id *int) error {
	if id == nil {
		return nil
	}
	return inRange(key, *id, 0, maxUnixID)
}

func rooted(p string) string { return path.Clean("/" + p) }

func validateSignal(what, name string) error {
	if !slices.Contains(killSignals, strings.ToUpper(name)) {
		return errs.Errorf(errs.Invalid, `%s %.140q is not the name of a signal, such as "SIGTERM"`, what, name)
	}
	return nil
}

// validatePath refuses a path that could climb out of the folder that it is
// joined to. The node checks again once ${…} is filled in and links are known.
func validatePath(what, p string) error {
	switch {
	case p == "":
		return errs.Errorf(errs.Invalid, "%s is required", what)
	case len(p) > maxPathLength:
		return errs.Errorf(errs.Invalid, "%s is %d bytes long; the limit is %d", what, len(p), maxPathLength)
	case slices.Contains(strings.Split(p, "/"), ".."):
		return errs.Errorf(errs.Invalid, `%s %.140q cannot hold ".."`, what, p)
	}
	return structs.ValidateText(what, p)
}
