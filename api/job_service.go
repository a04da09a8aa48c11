package api

import "time"

// Service registers a group or a task under a name.
type Service struct {
	Name              string            `hcl:"name" convert:"title"`
	Provider          string            `hcl:"provider" oneof:"consul nomad" default:"consul"`
	PortLabel         string            `hcl:"port" stored:"Port"`
	AddressMode       string            `hcl:"address_mode" oneof:"auto host alloc driver" default:"auto"`
	Address           string            `hcl:"address"`
	TaskName          string            `hcl:"task" stored:"Task"`
	Tags              []string          `hcl:"tags"`
	CanaryTags        []string          `hcl:"canary_tags"`
	Meta              map[string]string `hcl:"meta"`
	CanaryMeta        map[string]string `hcl:"canary_meta"`
	TaggedAddresses   map[string]string `hcl:"tagged_addresses"`
	EnableTagOverride bool              `hcl:"enable_tag_override"`
	Weights           *ServiceWeights   `hcl:"weights"`
	OnUpdate          string            `hcl:"on_update" oneof:"require_healthy ignore_warnings ignore" default:"require_healthy"`
	Checks            []ServiceCheck    `hcl:"check"`
	// CheckRestart is handed down to the checks.
	CheckRestart *CheckRestart `hcl:"check_restart" convert:"custom,inherited"`

	Connect  *Unsupported `hcl:"connect" refused:""`
	Kind     string       `hcl:"kind" refused:"it belongs to connect"`
	Cluster  string       `hcl:"cluster" default:"default" refused:"a node knows one Consul"`
	Identity *Unsupported `hcl:"identity" ignored:"the agent registers it with its own token"`
}

// ServiceWeights are those of a service's SRV records.
type ServiceWeights struct {
	Passing int `hcl:"passing" default:"1"`
	Warning int `hcl:"warning" default:"1"`
}

// ServiceCheck asks, again and again, whether a service works.
type ServiceCheck struct {
	Name                   string        `hcl:"name" convert:"title"`
	Notes                  string        `hcl:"notes"`
	Type                   string        `hcl:"type,required" oneof:"http tcp grpc script"`
	Interval               time.Duration `hcl:"interval"`
	Timeout                time.Duration `hcl:"timeout"`
	PortLabel              string        `hcl:"port" stored:"Port"`
	AddressMode            string        `hcl:"address_mode" oneof:"auto host alloc driver" default:"auto"`
	TaskName               string        `hcl:"task" stored:"Task"`
	InitialStatus          string        `hcl:"initial_status" oneof:"passing warning critical"`
	OnUpdate               string        `hcl:"on_update" oneof:"require_healthy ignore_warnings ignore"`
	SuccessBeforePassing   int           `hcl:"success_before_passing"`
	FailuresBeforeWarning  int           `hcl:"failures_before_warning"`
	FailuresBeforeCritical int           `hcl:"failures_before_critical"`
	CheckRestart           *CheckRestart `hcl:"check_restart" stored:"Restart" convert:"omitempty"`

	Protocol      string              `hcl:"protocol"`
	Method        string              `hcl:"method"`
	Path          string              `hcl:"path"`
	Body          string              `hcl:"body"`
	Header        map[string][]string `hcl:"header"`
	TLSServerName string              `hcl:"tls_server_name"`
	TLSSkipVerify bool                `hcl:"tls_skip_verify"`
	GRPCService   string              `hcl:"grpc_service"`
	GRPCUseTLS    bool                `hcl:"grpc_use_tls"`
	Command       string              `hcl:"command"`
	Args          []string            `hcl:"args"`

	Expose bool `hcl:"expose" refused:"it belongs to connect"`
}

// CheckRestart restarts a task whose check keeps failing.
type CheckRestart struct {
	Limit          int            `hcl:"limit"`
	Grace          *time.Duration `hcl:"grace"`
	IgnoreWarnings bool           `hcl:"ignore_warnings"`
}
