package workload

import (
	"encoding/json"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
)

// The task drivers.
const (
	DriverExec    = driverconfig.DriverExec
	DriverRawExec = driverconfig.DriverRawExec
	DriverDocker  = driverconfig.DriverDocker
)

// Task is one process or container.
type Task struct {
	Name, Driver, User string
	// Config is the driver's block as a JSON object with sorted keys, not yet interpolated.
	Config      json.RawMessage
	Env, Meta   map[string]string
	Constraints []Constraint `change:"inplace"`
	Affinities  []Affinity   `change:"inplace"`
	Resources   Resources
	Mounts      []VolumeMount
	Templates   []Template
	// Plugin is nil unless the task is a CSI plugin.
	Plugin *PluginConfig

	// Hook is empty for a main task.
	Hook            Hook
	Sidecar, Leader bool
	Restart         RestartPolicy `change:"inplace"`
	KillSignal      string
	KillTimeout     time.Duration
	ShutdownDelay   time.Duration `change:"inplace"`
	Logs            LogPolicy
}

// Hook says when a task runs, next to the group's main tasks.
type Hook string

// The hooks.
const (
	HookPrestart  Hook = "prestart"
	HookPoststart Hook = "poststart"
	HookPoststop  Hook = "poststop"
)

// Resources are in MHz and MiB. MemoryMaxMB is zero unless the task may exceed MemoryMB.
type Resources struct{ CPU, MemoryMB, MemoryMaxMB int64 }

// RestartMode says what follows the last restart attempt of an interval.
type RestartMode string

// The restart modes.
const (
	RestartFail  RestartMode = "fail"
	RestartDelay RestartMode = "delay"
)

// RestartPolicy says when a task that has exited is started again on its node.
type RestartPolicy struct {
	Attempts        int
	Interval, Delay time.Duration
	Mode            RestartMode
}

// LogPolicy bounds a task's logs.
type LogPolicy struct {
	MaxFiles, MaxFileSizeMB int
	Disabled                bool
}

// Propagation says which way mounts made below a volume mount travel.
type Propagation string

// The propagation modes.
const (
	PropagationPrivate       Propagation = "private"
	PropagationHostToTask    Propagation = "host-to-task"
	PropagationBidirectional Propagation = "bidirectional"
)

// VolumeMount shows one of the group's volumes to a task.
type VolumeMount struct {
	Volume, Destination, SubPath string
	ReadOnly                     bool
	Propagation                  Propagation
	SELinuxLabel                 string
}

// Template is a file that is written before the task starts.
type Template struct {
	Text, Destination     string
	LeftDelim, RightDelim string
	// Perms is octal. UID and GID are nil to leave the file to the task's user.
	Perms    string
	UID, GID *int
	// Env is true if the file's lines are added to the task's environment.
	Env bool
}

// PluginConfig is a task's csi_plugin block.
type PluginConfig struct {
	ID                            structs.PluginID
	Type                          structs.PluginType
	MountDir, StagePublishBaseDir string
	HealthTimeout                 time.Duration
}
