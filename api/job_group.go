package api

import "time"

// TaskGroup is a set of tasks that run together on one node.
type TaskGroup struct {
	Name             *string                   `hcl:",label"`
	Count            *int                      `hcl:"count"`
	Constraints      []*Constraint             `hcl:"constraint"`
	Affinities       []*Affinity               `hcl:"affinity"`
	Tasks            []*Task                   `hcl:"task"`
	Volumes          map[string]*VolumeRequest `hcl:"volume"`
	Networks         []*NetworkResource        `hcl:"network"`
	RestartPolicy    *RestartPolicy            `hcl:"restart"`
	ReschedulePolicy *ReschedulePolicy         `hcl:"reschedule"`
	Update           *UpdateStrategy           `hcl:"update"`
	Migrate          *MigrateStrategy          `hcl:"migrate"`
	Disconnect       *DisconnectStrategy       `hcl:"disconnect"`
	EphemeralDisk    *EphemeralDisk            `hcl:"ephemeral_disk"`
	ShutdownDelay    *time.Duration            `hcl:"shutdown_delay"`
	Meta             map[string]string         `hcl:"meta"`

	// Older spellings of the keys in Disconnect.
	StopAfterClientDisconnect *time.Duration `hcl:"stop_after_client_disconnect"`
	MaxClientDisconnect       *time.Duration `hcl:"max_client_disconnect"`
	PreventRescheduleOnLost   *bool          `hcl:"prevent_reschedule_on_lost"`

	Services       []*Service     `hcl:"service"`
	Spreads        []*Unsupported `hcl:"spread"`
	Scaling        *Unsupported   `hcl:"scaling"`
	Consul         *Unsupported   `hcl:"consul"`
	Vault          *Unsupported   `hcl:"vault" json:",omitempty"`
	MaxRunDuration *time.Duration `hcl:"max_run_duration"`
}

// VolumeRequest is a group's use of a volume.
type VolumeRequest struct {
	Name           string           `hcl:",label"`
	Type           string           `hcl:"type" oneof:"csi host"`
	Source         string           `hcl:"source"`
	ReadOnly       bool             `hcl:"read_only"`
	AccessMode     string           `hcl:"access_mode" oneof:"single-node-reader-only single-node-writer multi-node-reader-only multi-node-single-writer multi-node-multi-writer"`
	AttachmentMode string           `hcl:"attachment_mode" oneof:"file-system block-device"`
	MountOptions   *CSIMountOptions `hcl:"mount_options"`
	PerAlloc       bool             `hcl:"per_alloc"`
	Sticky         bool             `hcl:"sticky"`

	Provision *VolumeProvision `hcl:"provision" json:",omitempty"`
	// Owner, Group and Mode (in octal) are given to the volume's root.
	Owner string `hcl:"owner" json:",omitempty"`
	Group string `hcl:"group" json:",omitempty"`
	Mode  string `hcl:"mode" json:",omitempty"`
}

// VolumeProvision asks for the volume to be made if it does not exist.
type VolumeProvision struct {
	Class     string `hcl:"class"`
	SizeBytes *int64 `hcl:"size,bytes"`
	Ephemeral bool   `hcl:"ephemeral"`
}

// DisconnectStrategy says what happens when a group's node loses the servers.
type DisconnectStrategy struct {
	StopOnClientAfter *time.Duration `hcl:"stop_on_client_after"`
	LostAfter         *time.Duration `hcl:"lost_after"`
	Replace           *bool          `hcl:"replace"`
	Reconcile         *string        `hcl:"reconcile" oneof:"best_score keep_original keep_replacement longest_running"`
}

// EphemeralDisk is the room that an allocation's own folder needs.
type EphemeralDisk struct {
	SizeMB  *int  `hcl:"size"`
	Sticky  *bool `hcl:"sticky"`
	Migrate *bool `hcl:"migrate"`
}

// NetworkResource lists a group's ports. A job file's port blocks with a
// static number become ReservedPorts.
type NetworkResource struct {
	Mode          string `hcl:"mode"`
	DynamicPorts  []Port `hcl:"port"`
	ReservedPorts []Port `hcl:"reserved_ports"`

	Device   string       `hcl:"device"`
	CIDR     string       `hcl:"cidr"`
	IP       string       `hcl:"ip"`
	Hostname string       `hcl:"hostname"`
	MBits    *int         `hcl:"mbits"`
	DNS      *Unsupported `hcl:"dns"`
	CNI      *Unsupported `hcl:"cni"`
}

// Port is a named port on the node, mapped to the port To in a container.
type Port struct {
	Label           string `hcl:",label"`
	Value           int    `hcl:"static"`
	To              int    `hcl:"to,signed"`
	HostNetwork     string `hcl:"host_network"`
	IgnoreCollision bool   `hcl:"ignore_collision"`
}

// Service is as much of a service registration as it takes to tell whether
// the tasks can do without it.
type Service struct {
	Name    string       `hcl:"name"`
	Connect *Unsupported `hcl:"connect"`
	_       struct{}     `hcl:",remain"`
}
