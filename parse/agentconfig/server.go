package agentconfig

import (
	"cmp"
	"time"
)

// Server is the server block.
type Server struct {
	Enabled         bool       `hcl:"enabled"`
	BootstrapExpect int        `hcl:"bootstrap_expect"`
	ServerJoin      ServerJoin `hcl:"server_join"`
	// Older files have the lists outside the server_join block.
	JoinLists

	// RaftMultiplier stretches the election timeout.
	RaftMultiplier int `hcl:"raft_multiplier"`

	MinHeartbeatTTL      time.Duration `hcl:"min_heartbeat_ttl"`
	HeartbeatGrace       time.Duration `hcl:"heartbeat_grace"`
	FailoverHeartbeatTTL time.Duration `hcl:"failover_heartbeat_ttl"`

	NodeGCThreshold time.Duration `hcl:"node_gc_threshold"`
	JobGCThreshold  time.Duration `hcl:"job_gc_threshold"`
	EvalGCThreshold time.Duration `hcl:"eval_gc_threshold"`
	EventBufferSize int           `hcl:"event_buffer_size"`

	// OIDCIssuer is named in tasks' identities.
	OIDCIssuer string `hcl:"oidc_issuer"`

	SecretsKeyFile string  `hcl:"secrets_key_file"`
	Storage        Storage `hcl:"storage"`

	// Join is set by Finish: every server that the lists above name, as host:port.
	Join []string
}

// ServerJoin names the servers to contact.
type ServerJoin struct {
	JoinLists
	RetryInterval time.Duration `hcl:"retry_interval"`
}

// JoinLists holds addresses of servers. Both lists are retried until one answers.
type JoinLists struct {
	RetryJoin []string `hcl:"retry_join,append"`
	StartJoin []string `hcl:"start_join,append"`
}

// Storage says how the leader treats volumes.
type Storage struct {
	StorageSettings
	DeferredDelete bool                        `hcl:"deferred_delete"`
	KeepReplaced   time.Duration               `hcl:"keep_replaced"`
	Plugins        map[string]StorageOverrides `hcl:"plugin"`
}

// StorageSettings are the settings that may differ by plugin.
type StorageSettings struct {
	MaxWaitForUnmount    time.Duration `hcl:"max_wait_for_unmount"`
	ForceDetachOnTimeout bool          `hcl:"force_detach_on_timeout"`
	// DetachFences is nil to go by the driver's name.
	DetachFences       *bool         `hcl:"detach_fences"`
	MaxConcurrentCalls int           `hcl:"max_concurrent_calls"`
	CallTimeout        time.Duration `hcl:"call_timeout"`
	// DriftInterval is zero to turn the comparison off.
	DriftInterval time.Duration `hcl:"drift_interval"`
	// DriftMaxDisks is zero for no limit.
	DriftMaxDisks int `hcl:"drift_max_disks"`
}

// StorageOverrides is a plugin block in the storage block. Nil inherits.
type StorageOverrides struct {
	MaxWaitForUnmount    *time.Duration `hcl:"max_wait_for_unmount"`
	ForceDetachOnTimeout *bool          `hcl:"force_detach_on_timeout"`
	DetachFences         *bool          `hcl:"detach_fences"`
	MaxConcurrentCalls   *int           `hcl:"max_concurrent_calls"`
	CallTimeout          *time.Duration `hcl:"call_timeout"`
	DriftInterval        *time.Duration `hcl:"drift_interval"`
	DriftMaxDisks        *int           `hcl:"drift_max_disks"`
}

// For returns the settings in effect for a plugin.
func (s Storage) For(pluginID string) StorageSettings {
	settings, own := s.StorageSettings, s.Plugins[pluginID]
	override(&settings.MaxWaitForUnmount, own.MaxWaitForUnmount)
	override(&settings.ForceDetachOnTimeout, own.ForceDetachOnTimeout)
	settings.DetachFences = cmp.Or(own.DetachFences, settings.DetachFences)
	override(&settings.MaxConcurrentCalls, own.MaxConcurrentCalls)
	override(&settings.CallTimeout, own.CallTimeout)
	override(&settings.DriftInterval, own.DriftInterval)
	override(&settings.DriftMaxDisks, own.DriftMaxDisks)
	return settings
}

func override[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}
