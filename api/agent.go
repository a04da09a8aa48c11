package api

import (
	"context"
	"io"
	"net/http"
)

// Members lists the servers, as one of them knows them.
type Members struct {
	ServerName, ServerRegion, ServerDC string
	Members                            []*Member
}

// Member is one server.
type Member struct {
	// Name is the server's name and region, joined by a dot.
	Name, Addr string
	Port       int
	// Status is alive or failed.
	Status string
	// Tags holds region, dc, role, port, rpc_addr, build, raft_vsn and id.
	Tags map[string]string
}

// AgentSelf describes the agent that answered.
type AgentSelf struct {
	Config AgentConfig `json:"config"`
	Member Member      `json:"member"`
	// Stats["client"]["node_id"] is set if the agent runs a client.
	Stats map[string]map[string]string `json:"stats"`
}

// AgentConfig is the part of an agent's settings that tools ask about.
type AgentConfig struct {
	NodeName, Region, Datacenter string
	Version                      AgentVersion
	Server, Client, ACL, UI      Switch
}

// AgentVersion names a build.
type AgentVersion struct{ Version, Revision string }

// Switch says whether a part of an agent is on.
type Switch struct{ Enabled bool }

// AgentHealth has an entry for each role that the agent plays.
type AgentHealth struct {
	Client *RoleHealth `json:"client,omitempty"`
	Server *RoleHealth `json:"server,omitempty"`
}

// RoleHealth says whether a role can do its work.
type RoleHealth struct {
	OK      bool   `json:"ok"`
	Message string `json:"message"`
}

// Metrics is an agent's metrics in Nomad's JSON form.
type Metrics struct {
	Timestamp         string
	Gauges            []Gauge
	Counters, Samples []Sample
	Points            []struct{}
}

// Gauge is a value that goes up and down.
type Gauge struct {
	Name   string
	Value  float64
	Labels map[string]string
}

// Sample sums up a counter, or a set of measurements, since the agent started.
type Sample struct {
	Name      string
	Count     uint64
	Sum, Mean float64
	Labels    map[string]string
}

// Members lists the servers.
func (c *Client) Members(ctx context.Context) (*Members, error) {
	return send[*Members](ctx, c, http.MethodGet, path("agent", "members"), nil)
}

// Self describes the agent.
func (c *Client) Self(ctx context.Context) (*AgentSelf, error) {
	return send[*AgentSelf](ctx, c, http.MethodGet, path("agent", "self"), nil)
}

// Health says how the agent is. If a role is not well, the error's status is 503.
func (c *Client) Health(ctx context.Context) (*AgentHealth, error) {
	return send[*AgentHealth](ctx, c, http.MethodGet, path("agent", "health"), nil)
}

// Leader returns the leader's RPC address.
func (c *Client) Leader(ctx context.Context) (string, error) {
	return send[string](ctx, c, http.MethodGet, path("status", "leader"), nil)
}

// Peers returns the servers' RPC addresses.
func (c *Client) Peers(ctx context.Context) ([]string, error) {
	return send[[]string](ctx, c, http.MethodGet, path("status", "peers"), nil)
}

// Metrics reads the agent's metrics.
func (c *Client) Metrics(ctx context.Context) (*Metrics, error) {
	return send[*Metrics](ctx, c, http.MethodGet, path("metrics"), nil)
}

// PrometheusMetrics copies the agent's metrics to w, in Prometheus's text form.
func (c *Client) PrometheusMetrics(ctx context.Context, w io.Writer) error {
	_, err := c.copy(ctx, w, request{method: http.MethodGet, path: path("metrics"), params: params("format", "prometheus")})
	return err
}
