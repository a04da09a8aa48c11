package api

import "time"

// Task is one process or container.
type Task struct {
	Name   string `hcl:",label"`
	Driver string `hcl:"driver,required"`
	User   string `hcl:"user"`
	// Config is the driver's own. A block in it is a list of objects.
	Config          map[string]any       `hcl:"config" convert:"custom"`
	Env             map[string]string    `hcl:"env"`
	Meta            map[string]string    `hcl:"meta"`
	Constraints     []*Constraint        `hcl:"constraint"`
	Affinities      []*Affinity          `hcl:"affinity"`
	Resources       *Resources           `hcl:"resources"`
	RestartPolicy   *RestartPolicy       `hcl:"restart" stored:"Restart"`
	Lifecycle       *TaskLifecycle       `hcl:"lifecycle" stored:"." convert:"omitempty"`
	LogConfig       *LogConfig           `hcl:"logs" stored:"Logs"`
	Templates       []*Template          `hcl:"template"`
	VolumeMounts    []*VolumeMount       `hcl:"volume_mount" stored:"Mounts"`
	CSIPluginConfig *TaskCSIPluginConfig `hcl:"csi_plugin" json:",omitempty" stored:"Plugin"`
	Leader          bool                 `hcl:"leader"`
	KillSignal      string               `hcl:"kill_signal"`
	KillTimeout     *time.Duration       `hcl:"kill_timeout" default:"5s"`
	ShutdownDelay   time.Duration        `hcl:"shutdown_delay"`

	Kind            string              `hcl:"kind" refused:"it belongs to connect"`
	Services        []*Service          `hcl:"service" ignored:"nothing is registered, and its checks do not run"`
	Artifacts       []*Unsupported      `hcl:"artifact" refused:"put the files in the image, or fetch them in a prestart task"`
	Vault           *Unsupported        `hcl:"vault" refused:"give the task its secrets by env or template"`
	Consul          *Unsupported        `hcl:"consul" ignored:""`
	DispatchPayload *Unsupported        `hcl:"dispatch_payload" refused:""`
	ScalingPolicies []*Unsupported      `hcl:"scaling" ignored:""`
	Secrets         []*Unsupported      `hcl:"secret" refused:"give the task its secrets by env or template"`
	Actions         []*Unsupported      `hcl:"action" ignored:""`
	Schedule        *Unsupported        `hcl:"schedule" refused:""`
	Identities      []*WorkloadIdentity `hcl:"identity" ignored:"tasks are given no token"`
	Identity        *WorkloadIdentity   `hcl:"-" convert:"unused"`
}

// Resources is what a task reserves. DiskMB and Networks also appear in an
// allocation's total.
type Resources struct {
	CPU         *int               `hcl:"cpu" default:"100" unset:"0"`
	MemoryMB    *int               `hcl:"memory" default:"300"`
	MemoryMaxMB *int               `hcl:"memory_max,signed" refused:"give a limit" only:"-1"`
	DiskMB      *int               `hcl:"disk" default:"0" ignored:"use the group's ephemeral_disk"`
	Networks    []*NetworkResource `hcl:"network" refused:"move the network block to the group"`

	Cores     *int           `hcl:"cores" default:"0" refused:"use cpu"`
	SecretsMB *int           `hcl:"secrets"`
	IOPS      *int           `hcl:"iops" ignored:""`
	Devices   []*Unsupported `hcl:"device" refused:"use devices in a docker task's config"`
	NUMA      *Unsupported   `hcl:"numa" ignored:""`
}

// TaskLifecycle runs a task before, beside or after the group's main tasks.
type TaskLifecycle struct {
	Hook    string `hcl:"hook,required" oneof:"prestart poststart poststop"`
	Sidecar bool   `hcl:"sidecar"`
}

// LogConfig bounds a task's rotated logs.
type LogConfig struct {
	MaxFiles      *int  `hcl:"max_files" default:"10"`
	MaxFileSizeMB *int  `hcl:"max_file_size" default:"10"`
	Disabled      *bool `hcl:"disabled"`
	// Enabled is an older key.
	Enabled *bool `hcl:"enabled" convert:"unused" refused:"use disabled = true" only:"false"`
}

// Template is a file that is written before its task starts. As for chown, a uid or gid of -1 is none.
type Template struct {
	EmbeddedTmpl  *string `hcl:"data" stored:"Text"`
	SourcePath    *string `hcl:"source" default:"" refused:"use data = file(\"…\")"`
	DestPath      *string `hcl:"destination,required" stored:"Destination" convert:"title"`
	Envvars       *bool   `hcl:"env" stored:"Env"`
	Perms         *string `hcl:"perms" default:"0644"`
	UID           *int    `hcl:"uid,signed" json:"Uid" unset:"-1"`
	GID           *int    `hcl:"gid,signed" json:"Gid" unset:"-1"`
	LeftDelim     *string `hcl:"left_delimiter" default:"{{"`
	RightDelim    *string `hcl:"right_delimiter" default:"}}"`
	ErrMissingKey *bool   `hcl:"error_on_missing_key" convert:"unused"`

	// These say what to do when the text changes under a running task, which it never does.
	ChangeMode   *string        `hcl:"change_mode" oneof:"noop restart signal script" convert:"unused" default:"noop" ignored:"the file is written when the task starts, and does not change" only:"signal script"`
	ChangeSignal *string        `hcl:"change_signal" convert:"unused" default:""`
	ChangeScript *Unsupported   `hcl:"change_script" convert:"unused"`
	Once         *bool          `hcl:"once" convert:"unused"`
	Splay        *time.Duration `hcl:"splay" convert:"unused"`
	VaultGrace   *time.Duration `hcl:"vault_grace" convert:"unused"`
	Wait         *Unsupported   `hcl:"wait" ignored:"the file is written when the task starts, and does not change"`
}

// VolumeMount shows one of the group's volumes to a task.
type VolumeMount struct {
	Volume          *string `hcl:"volume,required"`
	Destination     *string `hcl:"destination,required"`
	ReadOnly        *bool   `hcl:"read_only"`
	PropagationMode *string `hcl:"propagation_mode" oneof:"private host-to-task bidirectional" stored:"Propagation" default:"private"`
	SELinuxLabel    *string `hcl:"selinux_label"`
	SubPath         *string `hcl:"sub_path" json:",omitempty"`
}

// TaskCSIPluginConfig declares that a task is a CSI plugin.
type TaskCSIPluginConfig struct {
	ID                  string        `hcl:"id,required"`
	Type                string        `hcl:"type,required" oneof:"controller node monolith"`
	MountDir            string        `hcl:"mount_dir" default:"/csi"`
	StagePublishBaseDir string        `hcl:"stage_publish_base_dir" default:"/local/csi"`
	HealthTimeout       time.Duration `hcl:"health_timeout" default:"30s"`
}

// WorkloadIdentity is as much of an identity block as it takes to tell whether
// the task expects a token.
type WorkloadIdentity struct {
	Env  bool     `hcl:"env" refused:"tasks are given no token"`
	File bool     `hcl:"file" refused:"tasks are given no token"`
	_    struct{} `hcl:",remain"`
}
