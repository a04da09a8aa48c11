package client

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/moby/sys/mountinfo"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/client/artifacts"
	"github.com/pannier-io/pannier/client/devices"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/network"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs"
)

const (
	defaultGCMaxAllocs    = 50
	defaultMinDynamicPort = 20000
	defaultMaxDynamicPort = 32000
)

// Config is a client's settings. Only the folders and Servers are required.
type Config struct {
	// StateDir holds the node's file, its mounts and its plugins' sockets. It is usually <data_dir>/client.
	StateDir string
	// AllocDir holds the allocations' folders. It is usually <data_dir>/alloc.
	AllocDir string

	// Servers are the RPC addresses to try first, as host:port.
	Servers []string
	// TLS is nil for plain RPC.
	TLS *tlsutil.Credentials
	// Peers is where the node listens for other nodes.
	Peers PeerConfig

	Region string
	// Node is what the agent's file says of the node. The client adds Version,
	// Attributes, Drivers and Networks, and measures what is left zero of Name, Address and Total.
	Node structs.NodeInfo
	// NetworkInterface names the interface whose address the node's ports get, unless Node has an Address.
	NetworkInterface string
	// HostNetworks are those that a port may name.
	HostNetworks []HostNetwork

	Networks  network.Config
	Artifacts artifacts.Limits
	// ReservableCores is nil for all that the agent may use. No task runs on KeptCores while any is reserved.
	ReservableCores, KeptCores []int
	// Devices go by the IDs that Node gives them.
	Devices map[string]devices.Access

	// Drivers are the task drivers by name, usually from builtin.New.
	Drivers map[string]drivers.Driver
	// Plugins are the CSI plugins that something else runs.
	Plugins []SocketPlugin
	// Disk is nil unless the node offers its own disk for volumes.
	Disk *OwnDisk

	// Consul and Vault are zero for none.
	Consul outside.Consul
	Vault  outside.Vault
	DNS    DNSConfig
	// DeniedFunctions are those that no template may use. Templates read Consul with the agent's token only with ShareConsulToken.
	DeniedFunctions  []string
	ShareConsulToken bool

	// MaxKillTimeout caps each task's kill_timeout. Zero is no cap.
	MaxKillTimeout time.Duration
	// Inheritance says which of the agent's variables its tasks get.
	Inheritance taskenv.Inheritance
	// GCMaxAllocs is how many ended allocations keep their folders.
	GCMaxAllocs int
	// DisableRemoteExec refuses to run a caller's command in a task.
	DisableRemoteExec bool

	Logger  hclog.Logger
	Metrics prometheus.Registerer

	// mountsDir follows from StateDir.
	mountsDir string
	// look, ask, detach and flush stand in for the kernel's mounts in tests.
	look   func(path string) (mounts.Presence, error)
	ask    func(path string, mount *mountinfo.Info) error
	detach func(path string) error
	flush  func(ctx context.Context, path string) error
	// boot stands in for the kernel's boot ID.
	boot string
	// testHooks come after the node's own.
	testHooks []hook.Hook
}

// SocketPlugin is a plugin that is reached at a socket, and sees the host's paths.
type SocketPlugin struct {
	ID     structs.PluginID
	Type   structs.PluginType
	Socket string
}

// OwnDisk is the plugin that keeps volumes on the node.
type OwnDisk struct {
	Socket, Dir string
	// Room returns the bytes that its volumes may take in all. It must not block, and should seldom change.
	Room func() int64
}

// DNSConfig says where the node answers for services.
type DNSConfig struct {
	// Address is empty for nowhere. If it is Optional, the node starts even though that is taken.
	Address  string
	Optional bool
}
