package nomad

import (
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/nomad/identity"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// Config is all that a server is told. Start from DefaultConfig.
type Config struct {
	Name, Region, Datacenter string
	// DataDir is the server's own folder. If it is empty, the state is kept in memory.
	DataDir string
	// BindAddr is host:port. AdvertiseAddr is what others dial; if it is empty or has port 0, the bound address fills in.
	BindAddr, AdvertiseAddr string

	// BootstrapExpect is the number of servers that found a new cluster. With zero, this one only joins.
	BootstrapExpect int
	// Join lists other servers as host:port. They are tried at least every JoinInterval.
	Join         []string
	JoinInterval time.Duration
	// ElectionTimeout is how long a leader may be silent. It is replaced within three times that.
	ElectionTimeout time.Duration
	Autopilot       membership.AutopilotConfig

	// A node is down after MinHeartbeatTTL plus HeartbeatGrace without a
	// heartbeat. A new leader waits at least FailoverHeartbeatTTL for the first.
	MinHeartbeatTTL, HeartbeatGrace, FailoverHeartbeatTTL time.Duration

	NodeGCThreshold, JobGCThreshold, EvalGCThreshold time.Duration
	Storage                                          structs.StorageSettings

	Identity identity.Config
	// Vault is where the secrets of volumes, classes and repositories may come from. It is zero for none.
	Vault outside.Vault
	// ParsePolicy reads a stored ACL policy. It is needed once one is attached to a job.
	ParsePolicy func(rules string) (*acl.Rules, error)

	// SecretsKeyFile is empty to store the state in the clear.
	SecretsKeyFile string
	// TLS is nil for plain TCP.
	TLS *tlsutil.Credentials
	// Authority is nil unless the cluster signs its agents' certificates.
	Authority *tlsutil.Authority
	// These are zero for no limit.
	RPCHandshakeTimeout  time.Duration
	RPCMaxConnsPerClient int

	Logger     hclog.Logger
	Registerer prometheus.Registerer
}

// DefaultConfig returns the settings of a server on loopback that waits to be joined.
func DefaultConfig() Config {
	return Config{
		Region: "global", Datacenter: "dc1",
		BindAddr:        "127.0.0.1:4647",
		JoinInterval:    30 * time.Second,
		ElectionTimeout: 750 * time.Millisecond,
		Autopilot: membership.AutopilotConfig{
			CleanupDeadServers:      true,
			LastContactThreshold:    200 * time.Millisecond,
			MaxTrailingLogs:         250,
			ServerStabilizationTime: 10 * time.Second,
		},
		MinHeartbeatTTL: 10 * time.Second, HeartbeatGrace: 10 * time.Second, FailoverHeartbeatTTL: 5 * time.Minute,
		NodeGCThreshold: 24 * time.Hour, JobGCThreshold: 4 * time.Hour, EvalGCThreshold: time.Hour,
		Storage:             structs.DefaultStorageSettings(),
		RPCHandshakeTimeout: 5 * time.Second,
		Logger:              hclog.NewNullLogger(),
		Registerer:          prometheus.NewRegistry(),
	}
}
