package api

import "time"

// TaskGroup is a set of tasks that run together on one node.
type TaskGroup struct {
	Name             *string                   `hcl:",label"`
	Count            *int                      `hcl:"count" default:"1"`
	Constraints      []*Constraint             `hcl:"constraint"`
	Affinities       []*Affinity               `hcl:"affinity"`
	Spreads          []*Spread                 `hcl:"spread"`
	Tasks            []*Task                   `hcl:"task" convert:"custom"`
	Volumes          map[string]*VolumeRequest `hcl:"volume" convert:"custom"`
	Networks         []*NetworkResource        `hcl:"network" convert:"custom"`
	RestartPolicy    *RestartPolicy            `hcl:"restart" stored:"Restart"`
	ReschedulePolicy *ReschedulePolicy         `hcl:"reschedule" stored:"Reschedule"`
	Update           *UpdateStrategy           `hcl:"update"`
	Migrate          *MigrateStrategy          `hcl:"migrate"`
	Disconnect       *DisconnectStrategy       `hcl:"disconnect" stored:"." convert:"omitempty"`
	EphemeralDisk    *EphemeralDisk            `hcl:"ephemeral_disk" stored:"."`
	ShutdownDelay    *time.Duration            `hcl:"shutdown_delay"`
	Meta             map[string]string         `hcl:"meta"`
	Backup           *BackupPolicy             `hcl:"backup" json:",omitempty"`
	Scaling          *ScalingPolicy            `hcl:"scaling" convert:"custom"`
	Flush            *TaskCommand              `hcl:"flush" json:",omitempty"`
	Services         []*Service                `hcl:"service"`
	Vault            *Vault                    `hcl:"vault" json:",omitempty" convert:"custom,inherited"`

	// Older spellings of the keys in Disconnect.
	StopAfterClientDisconnect *time.Duration `hcl:"stop_after_client_disconnect" convert:"custom"`
	MaxClientDisconnect       *time.Duration `hcl:"max_client_disconnect" convert:"custom"`
	PreventRescheduleOnLost   *bool          `hcl:"prevent_reschedule_on_lost" convert:"custom"`

	Consul         *Consul        `hcl:"consul" convert:"unused"`
	MaxRunDuration *time.Duration `hcl:"max_run_duration" refused:""`
}

// VolumeRequest is a group's use of a volume.
type VolumeRequest struct {
	Name           string           `hcl:",label"`
	Type           string           `hcl:"type" oneof:"csi host" default:"host"`
	Source         string           `hcl:"source"`
	ReadOnly       bool             `hcl:"read_only"`
	AccessMode     string           `hcl:"access_mode" oneof:"single-node-reader-only single-node-writer multi-node-reader-only multi-node-single-writer multi-node-multi-writer" stored:"Capability.AccessMode"`
	AttachmentMode string           `hcl:"attachment_mode" oneof:"file-system block-device" stored:"Capability.AttachmentMode"`
	MountOptions   *CSIMountOptions `hcl:"mount_options" convert:"omitempty"`
	PerAlloc       bool             `hcl:"per_alloc"`
	Sticky         bool             `hcl:"sticky"`

	Provision *VolumeProvision `hcl:"provision" json:",omitempty"`
	Grow      *VolumeGrow      `hcl:"grow" json:",omitempty"`
	// Owner, Group and Mode (in octal) are given to the volume's root.
	Owner string `hcl:"owner" json:",omitempty"`
	Group string `hcl:"group" json:",omitempty"`
	Mode  string `hcl:"mode" json:",omitempty"`
}

// VolumeProvision asks for the volume to be made if it does not exist.
type VolumeProvision struct {
	Class     string `hcl:"class"`
	SizeBytes *int64 `hcl:"size,bytes" stored:"Size" convert:"omitempty"`
	Ephemeral bool   `hcl:"ephemeral"`
}

// BackupPolicy says how, and when, each allocation's lasting volumes are backed up.
type BackupPolicy struct {
	// Schedule and Verify are cron expressions.
	Schedule   string         `hcl:"schedule"`
	Verify     string         `hcl:"verify"`
	TimeZone   string         `hcl:"time_zone"`
	Repository string         `hcl:"repository"`
	MaxPause   *time.Duration `hcl:"max_pause" default:"10s"`
	Keep       *BackupKeep    `hcl:"keep"`
	Before     []*TaskCommand `hcl:"before"`
	After      []*TaskCommand `hcl:"after"`
}

// BackupKeep says which scheduled backups stay: the last ones, and the newest of each of so many hours, days, weeks and months.
type BackupKeep struct {
	Last    int `hcl:"last"`
	Hourly  int `hcl:"hourly"`
	Daily   int `hcl:"daily"`
	Weekly  int `hcl:"weekly"`
	Monthly int `hcl:"monthly"`
}

// TaskCommand runs in a task: before or after the instant of a backup, or before each round of a move.
type TaskCommand struct {
	Task    string   `hcl:"task"`
	Command string   `hcl:"command"`
	Args    []string `hcl:"args"`
}

// DisconnectStrategy says what happens when a group's node loses the servers.
type DisconnectStrategy struct {
	StopOnClientAfter *time.Duration `hcl:"stop_on_client_after"`
	LostAfter         *time.Duration `hcl:"lost_after" default:"0s"`
	Replace           *bool          `hcl:"replace" default:"true" convert:"custom"`
	Reconcile         *string        `hcl:"reconcile" oneof:"best_score keep_original keep_replacement longest_running" default:"best_score" convert:"custom"`
}

// EphemeralDisk is the room that an allocation's own folder needs, and whether its replacement gets the data there.
type EphemeralDisk struct {
	SizeMB  *int  `hcl:"size" stored:"DiskMB" default:"300"`
	Sticky  *bool `hcl:"sticky" stored:"StickyDisk"`
	Migrate *bool `hcl:"migrate" stored:"MigrateDisk"`
}

// NetworkResource is a group's network. A job file's port blocks with a
// static number become ReservedPorts.
type NetworkResource struct {
	Mode          string     `hcl:"mode" default:"host"`
	DynamicPorts  []Port     `hcl:"port" convert:"custom"`
	ReservedPorts []Port     `hcl:"reserved_ports" convert:"custom"`
	Hostname      string     `hcl:"hostname"`
	DNS           *DNSConfig `hcl:"dns" convert:"omitempty"`
	CNI           *CNIConfig `hcl:"cni" stored:"." convert:"omitempty"`

	Device string `hcl:"device" refused:"use a port's host_network"`
	CIDR   string `hcl:"cidr" refused:"use a port's host_network"`
	IP     string `hcl:"ip" refused:"use a port's host_network"`
	MBits  *int   `hcl:"mbits" ignored:"as in Nomad since 0.12"`
}

// DNSConfig is what the tasks' resolvers are told.
type DNSConfig struct {
	Servers  []string `hcl:"servers"`
	Searches []string `hcl:"searches"`
	Options  []string `hcl:"options"`
}

// CNIConfig is what a network's plugins are told.
type CNIConfig struct {
	Args map[string]string `hcl:"args" stored:"CNIArgs"`
}

// Port is a named port on the node, mapped to the port To in a container.
type Port struct {
	Label           string `hcl:",label"`
	Value           int    `hcl:"static" stored:"Static"`
	To              int    `hcl:"to,signed"`
	HostNetwork     string `hcl:"host_network" default:"default"`
	IgnoreCollision bool   `hcl:"ignore_collision" refused:""`
}

// Consul asks for a task's own token, which it does not need: its agent reads Consul for it.
type Consul struct {
	Cluster   string `hcl:"cluster" default:"default" refused:"a node knows one Consul"`
	Namespace string `hcl:"namespace" default:"default" refused:"give the agent's consul block a namespace"`
	Partition string `hcl:"partition" default:"default" refused:""`
}
