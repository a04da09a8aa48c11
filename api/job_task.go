package api

import "time"

// Task is one process or container.
type Task struct {
	Name   string `hcl:",label"`
	Driver string `hcl:"driver,required"`
	User   string `hcl:"user"`
	// Config is the driver's own. A block in it is a list of objects.
	Config          map[string]any       `hcl:"config"`
	Env             map[string]string    `hcl:"env"`
	Meta            map[string]string    `hcl:"meta"`
	Constraints     []*Constraint        `hcl:"constraint"`
	Affinities      []*Affinity          `hcl:"affinity"`
	Resources       *Resources           `hcl:"resources"`
	RestartPolicy   *RestartPolicy       `hcl:"restart"`
	Lifecycle       *TaskLifecycle       `hcl:"lifecycle"`
	LogConfig       *LogConfig           `hcl:"logs"`
	Templates       []*Template          `hcl:"template"`
	VolumeMounts    []*VolumeMount       `hcl:"volume_mount"`
	CSIPluginConfig *TaskCSIPluginConfig `hcl:"csi_plugin" json:",omitempty"`
	Leader          bool                 `hcl:"leader"`
	KillSignal      string               `hcl:"kill_signal"`
	KillTimeout     *time.Duration       `hcl:"kill_timeout"`
	ShutdownDelay   time.Duration        `hcl:"shutdown_delay"`

	Kind            string              `hcl:"kind"`
	Services        []*Service          `hcl:"service"`
	Artifacts       []*Unsupported      `hcl:"artifact"`
	Vault           *Unsupported        `hcl:"vault"`
	Consul          *Unsupported        `hcl:"consul"`
	DispatchPayload *Unsupported        `hcl:"dispatch_payload"`
	ScalingPolicies []*Unsupported      `hcl:"scaling"`
	Secrets         []*Unsupported      `hcl:"secret"`
	Actions         []*Unsupported      `hcl:"action"`
	Schedule        *Unsupported        `hcl:"schedule"`
	Identities      []*WorkloadIdentity `hcl:"identity"`
	Identity        *WorkloadIdentity
}

// Resources is what a task reserves. DiskMB and Networks also appear in an
// allocation's total.
type Resources struct {
	CPU         *int               `hcl:"cpu"`
	MemoryMB    *int               `hcl:"memory"`
	MemoryMaxMB *int               `hcl:"memory_max,signed"`
	DiskMB      *int               `hcl:"disk"`
	Networks    []*NetworkResource `hcl:"network"`

	Cores     *int           `hcl:"cores"`
	SecretsMB *int           `hcl:"secrets"`
	IOPS      *int           `hcl:"iops"`
	Devices   []*Unsupported `hcl:"device"`
	NUMA      *Unsupported   `hcl:"numa"`
}

// TaskLifecycle runs a task before, beside or after the group's main tasks.
type TaskLifecycle struct {
	Hook    string `hcl:"hook,required" oneof:"prestart poststart poststop"`
	Sidecar bool   `hcl:"sidecar"`
}

// LogConfig bounds a task's rotated logs.
type LogConfig struct {
	MaxFiles      *int  `hcl:"max_files"`
	MaxFileSizeMB *int  `hcl:"max_file_size"`
	Disabled      *bool `hcl:"disabled"`
	// Enabled is an older key, which Nomad ignores too.
	Enabled *bool `hcl:"enabled"`
}

// Template is a file that is written before its task starts.
type Template struct {
	EmbeddedTmpl  *string `hcl:"data"`
	SourcePath    *string `hcl:"source"`
	DestPath      *string `hcl:"destination,required"`
	Envvars       *bool   `hcl:"env"`
	Perms         *string `hcl:"perms"`
	UID           *int    `hcl:"uid,signed" json:"Uid"`
	GID           *int    `hcl:"gid,signed" json:"Gid"`
	LeftDelim     *string `hcl:"left_delimiter"`
	RightDelim    *string `hcl:"right_delimiter"`
	ErrMissingKey *bool   `hcl:"error_on_missing_key"`

	// These say what to do when the text changes under a running task, which it never does.
	ChangeMode   *string        `hcl:"change_mode" oneof:"noop restart signal script"`
	ChangeSignal *string        `hcl:"change_signal"`
	ChangeScript *Unsupported   `hcl:"change_script"`
	Once         *bool          `hcl:"once"`
	Splay        *time.Duration `hcl:"splay"`
	VaultGrace   *time.Duration `hcl:"vault_grace"`
	Wait         *Unsupported   `hcl:"wait"`
}

// VolumeMount shows one of the group's volumes to a task.
type VolumeMount struct {
	Volume          *string `hcl:"volume,required"`
	Destination     *string `hcl:"destination,required"`
	ReadOnly        *bool   `hcl:"read_only"`
	PropagationMode *string `hcl:"propagation_mode" oneof:"private host-to-task bidirectional"`
	SELinuxLabel    *string `hcl:"selinux_label"`
	SubPath         *string `hcl:"sub_path" json:",omitempty"`
}

// TaskCSIPluginConfig declares that a task is a CSI plugin.
type TaskCSIPluginConfig struct {
	ID                  string        `hcl:"id,required"`
	Type                string        `hcl:"type,required" oneof:"controller node monolith"`
	MountDir            string        `hcl:"mount_dir"`
	StagePublishBaseDir string        `hcl:"stage_publish_base_dir"`
	HealthTimeout       time.Duration `hcl:"health_timeout"`
}

// WorkloadIdentity is as much of an identity block as it takes to tell whether
// the task expects a token.
type WorkloadIdentity struct {
	Env  bool     `hcl:"env"`
	File bool     `hcl:"file"`
	_    struct{} `hcl:",remain"`
}
