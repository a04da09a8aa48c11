package api

import "time"

// Task is one process or container.
type Task struct {
	Name   string `hcl:",label"`
	Driver string `hcl:"driver,required"`
	User   string `hcl:"user"`
	// Config is the driver's own. A block in it is a list of objects.
	Config          map[string]any         `hcl:"config" convert:"custom"`
	Env             map[string]string      `hcl:"env"`
	Meta            map[string]string      `hcl:"meta"`
	Constraints     []*Constraint          `hcl:"constraint"`
	Affinities      []*Affinity            `hcl:"affinity"`
	Resources       *Resources             `hcl:"resources"`
	RestartPolicy   *RestartPolicy         `hcl:"restart" stored:"Restart"`
	Lifecycle       *TaskLifecycle         `hcl:"lifecycle" stored:"." convert:"omitempty"`
	LogConfig       *LogConfig             `hcl:"logs" stored:"Logs"`
	Templates       []*Template            `hcl:"template"`
	Artifacts       []*TaskArtifact        `hcl:"artifact"`
	DispatchPayload *DispatchPayloadConfig `hcl:"dispatch_payload"`
	VolumeMounts    []*VolumeMount         `hcl:"volume_mount" stored:"Mounts"`
	CSIPluginConfig *TaskCSIPluginConfig   `hcl:"csi_plugin" json:",omitempty" stored:"Plugin"`
	Leader          bool                   `hcl:"leader"`
	KillSignal      string                 `hcl:"kill_signal"`
	KillTimeout     *time.Duration         `hcl:"kill_timeout" default:"5s"`
	ShutdownDelay   time.Duration          `hcl:"shutdown_delay"`
	Services        []*Service             `hcl:"service"`
	Vault           *Vault                 `hcl:"vault" convert:"custom"`
	// Identity is where Nomad's JSON has the default one.
	Identities []*WorkloadIdentity `hcl:"identity" convert:"custom"`
	Identity   *WorkloadIdentity   `hcl:"-" convert:"custom"`

	Kind            string         `hcl:"kind" refused:"it belongs to connect"`
	Consul          *Consul        `hcl:"consul" convert:"unused"`
	ScalingPolicies []*Unsupported `hcl:"scaling" ignored:""`
	Secrets         []*Unsupported `hcl:"secret" refused:"read it in a template"`
	Actions         []*Unsupported `hcl:"action" ignored:""`
	Schedule        *Unsupported   `hcl:"schedule" refused:""`
}

// Resources is what a task reserves.
type Resources struct {
	CPU         *int           `hcl:"cpu" default:"100" unset:"0"`
	MemoryMB    *int           `hcl:"memory" default:"300"`
	MemoryMaxMB *int           `hcl:"memory_max,signed" refused:"give a limit" only:"-1"`
	DiskMB      *int           `hcl:"disk"`
	Networks    []*TaskNetwork `hcl:"network" convert:"custom"`

	Cores     *int               `hcl:"cores"`
	SecretsMB *int               `hcl:"secrets"`
	IOPS      *int               `hcl:"iops" ignored:""`
	Devices   []*RequestedDevice `hcl:"device"`
	NUMA      *Unsupported       `hcl:"numa" ignored:""`
}

// RequestedDevice asks for devices that no other task has.
type RequestedDevice struct {
	// Name is "type", "vendor/type" or "vendor/type/model".
	Name        string        `hcl:"name,label" convert:"title"`
	Count       *int          `hcl:"count" default:"1"`
	Constraints []*Constraint `hcl:"constraint"`
	Affinities  []*Affinity   `hcl:"affinity"`
}

// TaskNetwork is the older way to ask for ports: they are one task's own.
type TaskNetwork struct {
	DynamicPorts  []Port `hcl:"port" convert:"custom"`
	ReservedPorts []Port `hcl:"reserved_ports" convert:"custom"`

	Mode  string       `hcl:"mode" default:"host" refused:"move the network block to the group"`
	DNS   *Unsupported `hcl:"dns" refused:"move it to the group's network block"`
	MBits *int         `hcl:"mbits" ignored:"as in Nomad since 0.12"`
}

// TaskArtifact is downloaded before its task first starts.
type TaskArtifact struct {
	GetterSource   *string           `hcl:"source,required" stored:"Source"`
	GetterOptions  map[string]string `hcl:"options" stored:"Options"`
	GetterHeaders  map[string]string `hcl:"headers" stored:"Headers"`
	GetterMode     *string           `hcl:"mode" oneof:"any file dir" stored:"Mode" default:"any"`
	GetterInsecure *bool             `hcl:"insecure" stored:"Insecure"`
	RelativeDest   *string           `hcl:"destination" stored:"Destination" default:"local/"`
	Chown          bool              `hcl:"chown"`
}

// DispatchPayloadConfig names the file, in the task's local folder, that gets a dispatch's payload.
type DispatchPayloadConfig struct {
	File string `hcl:"file,required"`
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
	SourcePath    *string `hcl:"source" stored:"Source"`
	DestPath      *string `hcl:"destination,required" stored:"Destination" convert:"title"`
	Envvars       *bool   `hcl:"env" stored:"Env"`
	Perms         *string `hcl:"perms" default:"0644"`
	UID           *int    `hcl:"uid,signed" json:"Uid" unset:"-1"`
	GID           *int    `hcl:"gid,signed" json:"Gid" unset:"-1"`
	LeftDelim     *string `hcl:"left_delimiter" default:"{{"`
	RightDelim    *string `hcl:"right_delimiter" default:"}}"`
	ErrMissingKey *bool   `hcl:"error_on_missing_key"`

	// These say what to do when the text changes under a running task.
	ChangeMode   *string        `hcl:"change_mode" oneof:"noop restart signal script" unset:"restart"`
	ChangeSignal *string        `hcl:"change_signal"`
	ChangeScript *ChangeScript  `hcl:"change_script"`
	Once         *bool          `hcl:"once"`
	Splay        *time.Duration `hcl:"splay" unset:"5s"`
	Wait         *WaitConfig    `hcl:"wait"`
	VaultGrace   *time.Duration `hcl:"vault_grace" convert:"unused"`
}

// ChangeScript runs in the task after its template has changed.
type ChangeScript struct {
	Command          *string        `hcl:"command"`
	Args             []string       `hcl:"args"`
	Timeout          *time.Duration `hcl:"timeout" default:"5s" unset:"0s"`
	FailOnError      *bool          `hcl:"fail_on_error"`
	RunOnFirstRender *bool          `hcl:"run_on_first_render"`
}

// WaitConfig holds a template's change back until things are quiet.
type WaitConfig struct {
	Min *time.Duration `hcl:"min"`
	Max *time.Duration `hcl:"max"`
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

// WorkloadIdentity gives a task a signed token that says who it is.
type WorkloadIdentity struct {
	Name         string        `hcl:"name" default:"default" convert:"title"`
	Audience     []string      `hcl:"aud"`
	TTL          time.Duration `hcl:"ttl"`
	Env          bool          `hcl:"env"`
	File         bool          `hcl:"file"`
	Filepath     string        `hcl:"filepath"`
	ChangeMode   string        `hcl:"change_mode" oneof:"noop restart signal"`
	ChangeSignal string        `hcl:"change_signal"`

	ServiceName string   `hcl:"service_name" convert:"unused"`
	ExtraClaims []string `hcl:"extra_claims" refused:""`
}

// Vault has a task logged in to Vault by its identity. A task takes its group's block, or else its job's, if it has none.
type Vault struct {
	Role                 string  `hcl:"role"`
	Namespace            *string `hcl:"namespace"`
	Env                  *bool   `hcl:"env" default:"true"`
	DisableFile          *bool   `hcl:"disable_file"`
	ChangeMode           *string `hcl:"change_mode" oneof:"noop restart signal" default:"restart"`
	ChangeSignal         *string `hcl:"change_signal" default:"SIGHUP"`
	AllowTokenExpiration *bool   `hcl:"allow_token_expiration"`

	Cluster  string   `hcl:"cluster" default:"default" refused:"a node knows one Vault"`
	Policies []string `hcl:"policies" ignored:"the token has the policies of its role, as in Nomad since 1.10"`
}
