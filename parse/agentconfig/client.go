package agentconfig

import (
	"net/netip"
	"time"
)

// Client is the client block.
type Client struct {
	Enabled    bool      `hcl:"enabled"`
	Servers    []string  `hcl:"servers,append"`
	ServerJoin JoinLists `hcl:"server_join"`

	NodeClass string            `hcl:"node_class"`
	NodePool  string            `hcl:"node_pool"`
	Meta      map[string]string `hcl:"meta"`
	// Options holds Nomad's older settings. Finish moves those that apply to Drivers.
	Options map[string]string `hcl:"options"`
	// EnvAllowlist and EnvDenylist are set by Finish, from Options.
	EnvAllowlist, EnvDenylist []string

	// StateDir and AllocDir are empty for their places under the data folder.
	StateDir string `hcl:"state_dir"`
	AllocDir string `hcl:"alloc_dir"`

	NetworkInterface string `hcl:"network_interface"`
	MinDynamicPort   int    `hcl:"min_dynamic_port"`
	MaxDynamicPort   int    `hcl:"max_dynamic_port"`

	// CNIPath lists folders, with colons between them.
	CNIPath       string `hcl:"cni_path"`
	CNIConfigDir  string `hcl:"cni_config_dir"`
	BridgeName    string `hcl:"bridge_network_name"`
	BridgeSubnet  string `hcl:"bridge_network_subnet"`
	BridgeSubnet6 string `hcl:"bridge_network_subnet_ipv6"`
	BridgeHairpin bool   `hcl:"bridge_network_hairpin_mode"`
	// Finish sets these from the subnets.
	BridgePrefix, BridgePrefix6 netip.Prefix

	// ReservableCores is a list such as "2-7". Finish expands it into Cores, which is nil for all.
	ReservableCores string `hcl:"reservable_cores"`
	Cores           []int

	// CPUTotalCompute (MHz) and MemoryTotalMB are zero to be measured.
	CPUTotalCompute int      `hcl:"cpu_total_compute"`
	MemoryTotalMB   int      `hcl:"memory_total_mb"`
	Reserved        Reserved `hcl:"reserved"`

	// ChrootEnv maps host paths to paths in an exec task. Nil means the driver's default.
	ChrootEnv         map[string]string `hcl:"chroot_env"`
	MaxKillTimeout    time.Duration     `hcl:"max_kill_timeout"`
	DisableRemoteExec bool              `hcl:"disable_remote_exec"`
	GCMaxAllocs       int               `hcl:"gc_max_allocs"`

	// DrainOnShutdown is nil unless the block is given.
	DrainOnShutdown *DrainOnShutdown `hcl:"drain_on_shutdown"`

	Disk     Disk     `hcl:"disk"`
	DNS      DNS      `hcl:"dns"`
	Template Template `hcl:"template"`
	Artifact Artifact `hcl:"artifact"`

	HostVolumes  map[string]HostVolume  `hcl:"host_volume"`
	HostNetworks map[string]HostNetwork `hcl:"host_network"`
	CSIPlugins   map[string]CSIPlugin   `hcl:"csi_plugin"`
	Devices      map[string]Device      `hcl:"device"`

	// Join is set by Finish: every server that Servers and ServerJoin name, as host:port.
	Join []string
}

// Artifact bounds each download. Zero is no limit.
type Artifact struct {
	HTTPReadTimeout             time.Duration `hcl:"http_read_timeout"`
	GitTimeout                  time.Duration `hcl:"git_timeout"`
	HTTPMaxSize                 int64         `hcl:"http_max_size,bytes"`
	DecompressionSizeLimit      int64         `hcl:"decompression_size_limit,bytes"`
	DecompressionFileCountLimit int           `hcl:"decompression_file_count_limit"`
	// SetEnvironmentVariables lists names, with commas between them. Finish splits it into Variables.
	SetEnvironmentVariables string `hcl:"set_environment_variables"`
	Variables               []string
}

// Disk offers a folder of the node for volumes.
type Disk struct {
	// Dir is empty if the node offers none, but for a development agent, which has one in its data folder.
	Dir string `hcl:"dir"`
}

// DrainOnShutdown is the drain with which a client leaves, on a signal for which leave_on_interrupt or leave_on_terminate is set.
type DrainOnShutdown struct {
	// Deadline is an hour unless it is given. Force goes over it.
	Deadline         time.Duration `hcl:"deadline"`
	Force            bool          `hcl:"force"`
	IgnoreSystemJobs bool          `hcl:"ignore_system_jobs"`
}

// Reserved is what the node keeps from the scheduler.
type Reserved struct {
	CPU      int `hcl:"cpu"`
	MemoryMB int `hcl:"memory"`
	DiskMB   int `hcl:"disk"`
	// ReservedPorts is a list such as "22,8000-8080". Finish expands it into Ports.
	ReservedPorts string `hcl:"reserved_ports"`
	Ports         []int
	// ReservedCores is such a list too, which goes into Cores.
	ReservedCores string `hcl:"cores"`
	Cores         []int
}

// HostVolume is a path on the node that jobs may mount.
type HostVolume struct {
	Path     string `hcl:"path,required"`
	ReadOnly bool   `hcl:"read_only"`
}

// Device is a piece of hardware that one task at a time may ask for.
type Device struct {
	Vendor     string            `hcl:"vendor"`
	Type       string            `hcl:"type,required"`
	Model      string            `hcl:"model"`
	Attributes map[string]string `hcl:"attributes"`
	Paths      []string          `hcl:"paths"`
	Variable   string            `hcl:"variable"`
}

// HostNetwork picks the address of the ports that name it.
type HostNetwork struct {
	CIDR      string `hcl:"cidr"`
	Interface string `hcl:"interface"`
	// ReservedPorts is as in Reserved.
	ReservedPorts string `hcl:"reserved_ports"`

	// Finish sets these from CIDR and ReservedPorts.
	Prefix netip.Prefix
	Ports  []int
}

// CSIPlugin is a plugin that something other than Pannier runs.
type CSIPlugin struct {
	Type string `hcl:"type,required" oneof:"controller node monolith"`
	// Endpoint is the socket's path. Finish removes a leading "unix://".
	Endpoint string `hcl:"endpoint,required"`
}

// Drivers holds the top-level plugin blocks, which configure task drivers.
type Drivers struct {
	Exec    Driver[Exec]    `hcl:"exec"`
	RawExec Driver[RawExec] `hcl:"raw_exec"`
	Docker  Driver[Docker]  `hcl:"docker"`
	Podman  Driver[Podman]  `hcl:"nomad-driver-podman"`
}

// Driver is one top-level plugin block.
type Driver[C any] struct {
	Config C `hcl:"config"`
	// Disabled is set by Finish if the client's options leave the driver out.
	Disabled bool
}

// Exec configures the exec driver.
type Exec struct{}

// RawExec configures the raw_exec driver.
type RawExec struct {
	Enabled bool `hcl:"enabled"`
	// DeniedEnvvars is added to Client.EnvDenylist if the driver is on.
	DeniedEnvvars []string `hcl:"denied_envvars"`
}

// Docker configures the docker driver.
type Docker struct {
	// Endpoint is empty for DOCKER_HOST or the usual socket.
	Endpoint        string `hcl:"endpoint"`
	AllowPrivileged bool   `hcl:"allow_privileged"`
	// PidsLimit is zero for none.
	PidsLimit int64 `hcl:"pids_limit"`
	// AllowCaps is nil for the driver's default.
	AllowCaps []string `hcl:"allow_caps"`
	// AllowRuntimes is nil for the driver's default.
	AllowRuntimes []string      `hcl:"allow_runtimes"`
	Volumes       DockerVolumes `hcl:"volumes"`
	Auth          DockerAuth    `hcl:"auth"`
	TLS           DockerTLS     `hcl:"tls"`
}

// Podman configures the podman driver. Its keys mean what Docker's do.
type Podman struct {
	// SocketPath is empty for the usual one.
	SocketPath      string        `hcl:"socket_path"`
	AllowPrivileged bool          `hcl:"allow_privileged"`
	PidsLimit       int64         `hcl:"pids_limit"`
	AllowCaps       []string      `hcl:"allow_caps"`
	Volumes         DockerVolumes `hcl:"volumes"`
	Auth            DockerAuth    `hcl:"auth"`
}

// DockerTLS names the files with which to reach a daemon over TLS.
type DockerTLS struct {
	Cert string `hcl:"cert"`
	Key  string `hcl:"key"`
	CA   string `hcl:"ca"`
}

// DockerVolumes says whether containers may mount host paths.
type DockerVolumes struct {
	Enabled      bool   `hcl:"enabled"`
	SELinuxLabel string `hcl:"selinuxlabel"`
}

// DockerAuth says where registry logins come from: a file in the form of
// Docker's config.json, or the program docker-credential-HELPER.
type DockerAuth struct {
	Helper string `hcl:"helper"`
	Config string `hcl:"config"`
}
