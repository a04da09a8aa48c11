// Package agentconfig reads an agent's files, in HCL1 or JSON and with Nomad's
// keys, into plain structs. A key of Nomad's that does not apply gives a
// warning, unless it asks for a protection. That, and any other unknown key, is an error.
//
// Start from Default or Dev, Load the files, apply the flags, then call Finish.
package agentconfig

import "time"

// Config is everything that an agent is told.
type Config struct {
	Name             string `hcl:"name"`
	Region           string `hcl:"region"`
	Datacenter       string `hcl:"datacenter"`
	DataDir          string `hcl:"data_dir"`
	LogLevel         string `hcl:"log_level" oneof:"trace debug info warn error off"`
	LogJSON          bool   `hcl:"log_json"`
	LogFile          string `hcl:"log_file"`
	LeaveOnInterrupt bool   `hcl:"leave_on_interrupt"`
	LeaveOnTerminate bool   `hcl:"leave_on_terminate"`

	// These are as the user wrote them. Finish works out Listen from them.
	BindAddr  string    `hcl:"bind_addr"`
	Ports     Ports     `hcl:"ports"`
	Addresses Addresses `hcl:"addresses"`
	Advertise Addresses `hcl:"advertise"`

	Server    Server    `hcl:"server"`
	Client    Client    `hcl:"client"`
	Drivers   Drivers   `hcl:"plugin"`
	TLS       TLS       `hcl:"tls"`
	ACL       ACL       `hcl:"acl"`
	Telemetry Telemetry `hcl:"telemetry"`
	Limits    Limits    `hcl:"limits"`
	Autopilot Autopilot `hcl:"autopilot"`
	UI        UI        `hcl:"ui"`
	Consul    Consul    `hcl:"consul"`
	Vault     Vault     `hcl:"vault"`

	// Dev is set by Dev. Such an agent may lack a DataDir, and then makes a temporary one.
	Dev    bool
	Listen Listen

	origins origins
}

// Ports are the agent's TCP ports. Raft shares the RPC port.
type Ports struct {
	HTTP int `hcl:"http"`
	RPC  int `hcl:"rpc"`
	// Peer is where a client listens for other clients.
	Peer int `hcl:"peer"`
}

// Addresses holds an address or a go-sockaddr template for each listener.
type Addresses struct {
	HTTP string `hcl:"http"`
	RPC  string `hcl:"rpc"`
	Peer string `hcl:"peer"`
}

// Listen holds the addresses in effect, each as host:port.
type Listen struct {
	// HTTP has at least one address.
	HTTP          []string
	RPC           string
	AdvertiseHTTP string
	AdvertiseRPC  string
	// Peer is a client's alone.
	Peer PeerListen
}

// PeerListen says where a client listens for other clients, and what they are told.
type PeerListen struct {
	// Host is empty for the node's own address.
	Host string
	Port int
	// OrAnyPort is true if nobody has asked for that port.
	OrAnyPort bool
	// AdvertiseHost and AdvertisePort are zero where they are the same.
	AdvertiseHost string
	AdvertisePort int
}

// TLS says which listeners use TLS, and with which files.
type TLS struct {
	HTTP                 bool   `hcl:"http"`
	RPC                  bool   `hcl:"rpc"`
	CAFile               string `hcl:"ca_file"`
	CertFile             string `hcl:"cert_file"`
	KeyFile              string `hcl:"key_file"`
	CAKeyFile            string `hcl:"ca_key_file"`
	VerifyServerHostname bool   `hcl:"verify_server_hostname"`
	VerifyHTTPSClient    bool   `hcl:"verify_https_client"`
	MinVersion           string `hcl:"tls_min_version" oneof:"tls12 tls13"`

	// PrivateRPC is set by Finish. It closes the RPC port to all but the agent's own client.
	PrivateRPC bool
	// RPCUnstated is set by Finish if the port is open although no file says so.
	RPCUnstated bool
}

// ACL turns access control on, and bounds the lifetime of tokens that expire.
type ACL struct {
	Enabled               bool          `hcl:"enabled"`
	TokenMinExpirationTTL time.Duration `hcl:"token_min_expiration_ttl"`
	TokenMaxExpirationTTL time.Duration `hcl:"token_max_expiration_ttl"`
}

// Telemetry is about /v1/metrics.
type Telemetry struct {
	// These are accepted for Nomad's sake: that form and those metrics are always served.
	PrometheusMetrics  bool `hcl:"prometheus_metrics"`
	PublishNodeMetrics bool `hcl:"publish_node_metrics"`
	// PublishAllocationMetrics names jobs, tasks and volumes even though ACLs are on.
	PublishAllocationMetrics bool `hcl:"publish_allocation_metrics"`
}

// Limits protect the listeners. Zero means no limit.
type Limits struct {
	HTTPSHandshakeTimeout time.Duration `hcl:"https_handshake_timeout"`
	HTTPMaxConnsPerClient int           `hcl:"http_max_conns_per_client"`
	RPCHandshakeTimeout   time.Duration `hcl:"rpc_handshake_timeout"`
	RPCMaxConnsPerClient  int           `hcl:"rpc_max_conns_per_client"`
}

// Autopilot says when servers are promoted to voters, and dead ones removed.
type Autopilot struct {
	CleanupDeadServers      bool          `hcl:"cleanup_dead_servers"`
	LastContactThreshold    time.Duration `hcl:"last_contact_threshold"`
	MaxTrailingLogs         uint64        `hcl:"max_trailing_logs"`
	MinQuorum               uint          `hcl:"min_quorum"`
	ServerStabilizationTime time.Duration `hcl:"server_stabilization_time"`
}

// UI turns the dashboard on or off.
type UI struct {
	Enabled bool `hcl:"enabled"`
}
