package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// The task drivers.
const (
	DriverExec    = driverconfig.DriverExec
	DriverRawExec = driverconfig.DriverRawExec
	DriverDocker  = driverconfig.DriverDocker
	DriverPodman  = driverconfig.DriverPodman
)

const (
	maxCores     = 4096
	maxLogFiles  = 10000
	maxLogFileMB = 1 << 20
	// sharedFolder lies beside the tasks' folders, so no task can have its name.
	sharedFolder = "alloc"
)

// Task is one process or container.
type Task struct {
	Name, Driver, User string
	// Config is the driver's block as a JSON object with sorted keys, not yet interpolated.
	Config          json.RawMessage
	Env, Meta       map[string]string
	Constraints     []Constraint `change:"inplace"`
	Affinities      []Affinity   `change:"inplace"`
	Resources       Resources
	Mounts          []VolumeMount
	Templates       []Template
	Artifacts       []Artifact       `codec:",omitempty" since:"2"`
	DispatchPayload *DispatchPayload `codec:",omitempty" since:"2"`
	// Plugin is nil unless the task is a CSI plugin.
	Plugin     *PluginConfig
	Services   []Service  `change:"inplace" codec:",omitempty" since:"2,optional"`
	Identities []Identity `codec:",omitempty" since:"2"`
	// Vault is nil unless the task, its group or its job has that block.
	Vault *Vault `codec:",omitempty" since:"2"`

	// Hook is empty for a main task.
	Hook            Hook
	Sidecar, Leader bool
	Restart         RestartPolicy `change:"inplace"`
	KillSignal      string
	KillTimeout     time.Duration
	ShutdownDelay   time.Duration `change:"inplace"`
	Logs            LogPolicy
}

// InContainer reports whether the task runs from an image.
func (t *Task) InContainer() bool { return driverconfig.RunsContainers(t.Driver) }

func (g *Group) validateTask(t *Task) error {
	if t.Name == sharedFolder {
		return errs.Errorf(errs.Invalid, "the name is that of the allocation's shared folder")
	}
	if t.Name == DiskFolder && g.KeepsDisk() {
		return errs.Errorf(errs.Invalid, "the name is that of the folder in which a sticky ephemeral_disk arrives")
	}
	err := errors.Join(
		driverconfig.Validate(t.Driver, t.Config),
		structs.Optional(structs.ValidateName, "user", t.User),
		validateVariables("env", t.Env),
		validateVariables("meta", t.Meta),
		validatePlacement(t.Constraints, t.Affinities),
		errs.InBlock("resources", t.Resources.validate()),
		errs.InBlock("restart", t.Restart.validate()),
		errs.InBlock("logs", t.Logs.validate()),
		errs.InBlock("lifecycle", t.validateLifecycle()),
		errs.InBlock("csi_plugin", t.Plugin.validate()),
		structs.Optional(ValidateSignal, "kill_signal", t.KillSignal),
		validateDuration("kill_timeout", t.KillTimeout),
		validateDuration("shutdown_delay", t.ShutdownDelay),
		g.validateMounts(t),
		validateTemplates(t.Templates),
		validateArtifacts(t.Artifacts),
		g.validateServices(t, t.Services),
		validateIdentities(t.Identities),
		errs.InBlock("vault", t.Vault.validate()),
	)
	if err != nil {
		return err
	}
	return g.validatePaths(t)
}

// killSignals are the signals that can ask a task to stop.
var killSignals = strings.Fields(`SIGABRT SIGALRM SIGBUS SIGCHLD SIGCONT SIGFPE SIGHUP SIGILL SIGINT SIGIO SIGIOT SIGKILL
	SIGPIPE SIGPROF SIGPWR SIGQUIT SIGSEGV SIGSTOP SIGSYS SIGTERM SIGTRAP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGUSR1 SIGUSR2
	SIGVTALRM SIGWINCH SIGXCPU SIGXFSZ`)

// ValidateSignal checks the name of one. what is the key that has it.
func ValidateSignal(what, name string) error {
	if !slices.Contains(killSignals, strings.ToUpper(name)) {
		return errs.Errorf(errs.Invalid, `%s %.140q is not the name of a signal, such as "SIGTERM"`, what, name)
	}
	return nil
}

// Hook says when a task runs, next to the group's main tasks.
type Hook string

// The hooks.
const (
	HookPrestart  Hook = "prestart"
	HookPoststart Hook = "poststart"
	HookPoststop  Hook = "poststop"
)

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

// Resources are in MHz and MiB. MemoryMaxMB is zero unless the task may exceed MemoryMB.
type Resources struct {
	CPU, MemoryMB, MemoryMaxMB int64
	// SecretsMB is the size of the secrets folder, or nil or zero for the node's default.
	SecretsMB *int64 `codec:",omitempty" since:"2"`
	// Cores, if set, takes the place of CPU: so many processors are the task's alone.
	Cores   int             `codec:",omitempty" since:"2"`
	Devices []DeviceRequest `codec:",omitempty" since:"2"`
	// DiskMB adds to the group's.
	DiskMB int64 `codec:",omitempty" since:"2"`
}

func (r Resources) validate() error {
	if r.MemoryMaxMB != 0 {
		if err := inRange("memory_max", r.MemoryMaxMB, r.MemoryMB, maxResource); err != nil {
			return err
		}
	}
	processors := inRange("cpu", r.CPU, 1, maxResource)
	switch {
	case r.Cores != 0 && r.CPU != 0:
		processors = errs.InvalidKey("cores", "give either cpu or cores")
	case r.Cores != 0:
		processors = inRange("cores", r.Cores, 1, maxCores)
	}
	return cmp.Or(processors, inRange("disk", r.DiskMB, 0, maxResource), inRange("memory", r.MemoryMB, 10, maxResource), inRange("secrets", r.SecretsSize(), 0, r.MemoryMB),
		eachNumbered("device", r.Devices, func(d DeviceRequest) string { return d.Name }, DeviceRequest.validate))
}

// MHzOn returns what the task takes of the node's processors.
func (r Resources) MHzOn(node *structs.Node) int64 { return r.CPU + int64(r.Cores)*node.Info.CoreMHz }

// LogPolicy bounds a task's logs.
type LogPolicy struct {
	MaxFiles, MaxFileSizeMB int
	Disabled                bool
}

func (p LogPolicy) validate() error {
	if p.Disabled {
		return nil
	}
	return cmp.Or(inRange("max_files", p.MaxFiles, 1, maxLogFiles), inRange("max_file_size", p.MaxFileSizeMB, 1, maxLogFileMB))
}

// SecretsSize returns SecretsMB, or zero if that is not given.
func (r Resources) SecretsSize() int64 { return *cmp.Or(r.SecretsMB, new(int64)) }
