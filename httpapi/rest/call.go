// Package rest is what every route is made of: a call with its parameters, rights and response, blocking reads, and lists.
package rest

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// Agent is what handlers know of the agent that they run in.
type Agent struct {
	Config *agentconfig.Config
	// Server is nil on an agent that is only a client, and Client on one that is only a server.
	Server *nomad.Server
	Client NodeAgent

	Metrics prometheus.Gatherer
	HasUI   bool
	Logger  hclog.Logger

	Queries, Streams Slots
	policies         policyCache
}

// NodeAgent is the client that runs in the same agent.
type NodeAgent interface {
	NodeID() structs.NodeID
	// Health returns nil, or why the client cannot do its work.
	Health() error
	// HasACLs reports whether the servers have said that the cluster has had its first token.
	HasACLs() bool
	Measure(context.Context, *wire.StatsRequest) (*wire.NodeStats, error)
	// Describe returns the node, and the allocations that it has.
	Describe() (*structs.Node, []*workload.Allocation)
}

// Call is one request and its reply.
type Call struct {
	*Agent
	Request  *http.Request
	Context  context.Context
	Params   params
	Response *response
	// Body is read ahead, so that it can be sent to a second leader.
	Body []byte
	// Cost is what a Reader read for the reply.
	Cost state.Cost

	Needs Permission
	// Token is nil without ACLs, for an anonymous request, and for a task's identity.
	Token  *acl.Token
	Rights *acl.ACL
}

// NewCall returns a call that is yet to be authorized.
func NewCall(agent *Agent, needs Permission, w http.ResponseWriter, r *http.Request) *Call {
	c := &Call{Agent: agent, Needs: needs, Request: r, Context: leader.ForRequest(r.Context()), Params: params{r.URL.Query()}}
	pretty, _ := c.Params.Flag("pretty")
	c.Response = &response{ResponseWriter: w, pretty: pretty, takesGzip: strings.Contains(r.Header.Get("Accept-Encoding"), "gzip")}
	return c
}

func (c *Call) IsRead() bool {
	return c.Request.Method == http.MethodGet || c.Request.Method == http.MethodHead
}

func (c *Call) CheckRegion(region string) error {
	if own := c.Config.Region; region != "" && region != own {
		return Invalid("No path to region %.140q: this cluster's only region is %q", region, own)
	}
	return nil
}

// SetIndex sends all three headers: Nomad's SDK reads none unless it finds each.
func (c *Call) SetIndex(index uint64) {
	header := c.Response.Header()
	header.Set(api.HeaderIndex, strconv.FormatUint(max(index, 1), 10))
	header.Set(api.HeaderLastContact, strconv.FormatInt(c.Server.LastContact().Milliseconds(), 10))
	header.Set(api.HeaderKnownLeader, strconv.FormatBool(c.Server.LeaderAddr() != ""))
}

// Wrote ends a write that has nothing to say but its index.
func (c *Call) Wrote(index uint64, err error) (any, error) {
	if err == nil {
		c.SetIndex(index)
	}
	return nil, err
}
