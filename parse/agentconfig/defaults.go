package agentconfig

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

const (
	defaultHTTPPort = 4646
	defaultRPCPort  = 4647
	nomadSerfPort   = 4648
	defaultPeerPort = 4649
)

// Default returns the configuration of an agent that has no files.
func Default() *Config {
	storage := structs.DefaultStorageSettings()
	return &Config{
		Region:     "global",
		Datacenter: "dc1",
		LogLevel:   "info",
		BindAddr:   "127.0.0.1",
		Ports:      Ports{HTTP: defaultHTTPPort, RPC: defaultRPCPort, Peer: defaultPeerPort},
		Server: Server{
			ServerJoin:           ServerJoin{RetryInterval: 30 * time.Second},
			RaftMultiplier:       1,
			MinHeartbeatTTL:      10 * time.Second,
			HeartbeatGrace:       10 * time.Second,
			FailoverHeartbeatTTL: 5 * time.Minute,
			NodeGCThreshold:      24 * time.Hour,
			JobGCThreshold:       4 * time.Hour,
			EvalGCThreshold:      time.Hour,
			EventBufferSize:      100,
			Storage:              Storage{DeferredDelete: storage.DeferredDelete, KeepReplaced: storage.KeepReplaced, StorageSettings: StorageSettings(storage.Defaults)},
		},
		Client: Client{
			NodePool:       "default",
			MinDynamicPort: 20000,
			MaxDynamicPort: 32000,
			MaxKillTimeout: 10 * time.Minute,
			GCMaxAllocs:    50,
			CNIPath:        "/opt/cni/bin:/usr/lib/cni:/usr/libexec/cni",
			CNIConfigDir:   "/opt/cni/config",
			BridgeName:     "nomad",
			BridgeSubnet:   "172.26.64.0/20",
			Artifact: Artifact{
				HTTPReadTimeout: 30 * time.Minute, GitTimeout: 30 * time.Minute,
				HTTPMaxSize: 100e9, DecompressionSizeLimit: 100e9, DecompressionFileCountLimit: 4096,
			},
		},
		TLS: TLS{MinVersion: "tls12"},
		ACL: ACL{TokenMinExpirationTTL: time.Minute, TokenMaxExpirationTTL: 24 * time.Hour},
		Limits: Limits{
			HTTPSHandshakeTimeout: 5 * time.Second,
			HTTPMaxConnsPerClient: 100,
			RPCHandshakeTimeout:   5 * time.Second,
			RPCMaxConnsPerClient:  100,
		},
		Autopilot: Autopilot{
			CleanupDeadServers:      true,
			LastContactThreshold:    200 * time.Millisecond,
			MaxTrailingLogs:         250,
			ServerStabilizationTime: 10 * time.Second,
		},
		UI:     UI{Enabled: true},
		Consul: Consul{VerifySSL: true},
	}
}

// Dev returns the defaults of one process that is both server and client.
func Dev() *Config {
	c := Default()
	c.Dev = true
	c.Server.Enabled = true
	c.Server.BootstrapExpect = 1
	c.Client.Enabled = true
	c.Drivers.RawExec.Config.Enabled = true
	return c
}
