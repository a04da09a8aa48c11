package httpapi

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

type healthyNode struct{}

func (healthyNode) NodeID() structs.NodeID { return testNode }
func (healthyNode) Health() error          { return nil }
func (healthyNode) HasACLs() bool          { return false }

func (healthyNode) Describe() (*structs.Node, []*workload.Allocation) {
	return &structs.Node{ID: testNode}, nil
}

func (healthyNode) Measure(context.Context, *wire.StatsRequest) (*wire.NodeStats, error) {
	return &wire.NodeStats{}, nil
}

func serveAll(t *testing.T, servers []*nomad.Server, options ...func(*Config)) (leader *agent, followers []*agent) {
	leading := nomadtest.Leader(t, servers...)
	for _, server := range servers {
		if a := serve(t, server, options...); server == leading {
			leader = a
		} else {
			followers = append(followers, a)
		}
	}
	return leader, followers
}

// clientOnly serves an agent with no server, which reaches the leader through that one.
func clientOnly(t *testing.T, via *nomad.Server, dials *atomic.Int32, options ...func(*Config)) *agent {
	link := linkTo(t, nil, via)
	return serve(t, nil, append(options, func(c *Config) {
		c.Client = healthyNode{}
		c.DialLeader = func(ctx context.Context) (net.Conn, error) {
			dials.Add(1)
			return wire.HTTP.Dial(ctx, link)
		}
	})...)
}

func TestAnyAgentTakesAnyRequest(t *testing.T) {
	t.Parallel()
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3, nomadtest.Steady), aclsOn)
	var dials atomic.Int32
	client := clientOnly(t, followers[0].server, &dials, aclsOn)
	token := got(client.BootstrapACL(client.ctx, "")).SecretID

	for _, a := range []*agent{client, followers[0], followers[1]} {
		admin := a.as(token)
		must.NoError(t, admin.ApplyNamespace(a.ctx, &api.Namespace{Name: "team", Description: a.Address()}))
		must.Eq(t, a.Address(), read(admin.NamespaceNamed(a.ctx, "team", api.Query{})).Description)
		refused(t, http.StatusNotFound, "job not found", readError(admin.Job(a.ctx, "none", api.Query{})))
		must.Eq(t, leader.server.Addr(), got(a.Leader(a.ctx)))
		must.Len(t, 3, got(admin.Members(a.ctx)).Members)
		must.Eq(t, a == client, got(admin.Self(a.ctx)).Stats["client"]["node_id"] == testNode)
		refused(t, http.StatusForbidden, "token", errorOf(a.Self(a.ctx)))
	}
	must.LessEq(t, 2, dials.Load(), must.Sprint("connections to the leader are kept alive"))
}

func TestAReadOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3, nomadtest.Steady))
	client := clientOnly(t, followers[0].server, new(atomic.Int32))
	index, done := max(leader.index(), 1), make(chan error)
	for _, a := range []*agent{client, followers[0], followers[1]} {
		go func() { done <- readError(a.NamespaceNamed(a.ctx, "late", api.Query{WaitIndex: index})) }()
	}
	nomadtest.Await(t, "the queries to block", func() bool { return leader.handler.agent.Queries.InUse() == 3 })
	leader.stop()
	must.NoError(t, leader.server.Shutdown())

	nomadtest.Await(t, "a write", func() bool { return client.ApplyNamespace(client.ctx, &api.Namespace{Name: "late"}) == nil })
	for range 3 {
		must.NoError(t, <-done)
	}
}

func TestADeposedLeaderStopsWaiting(t *testing.T) {
	t.Parallel()
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3))
	done := leader.blocked(func() error { return readError(leader.Jobs(leader.ctx, api.Query{WaitIndex: 1 << 40})) })
	for _, a := range followers {
		must.NoError(t, a.server.Shutdown())
	}
	refused(t, http.StatusServiceUnavailable, "leader", <-done)
}

func TestALeaderWithoutAQuorumAnswersNoRegistration(t *testing.T) {
	t.Parallel()
	// Raft does not depose this leader within the test.
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3, needsNoHeartbeats, func(c *nomad.Config) { c.ElectionTimeout = time.Minute }))
	joinNode(t, leader.server)
	leader.register("default", "db")
	for _, a := range followers {
		must.NoError(t, a.server.Shutdown())
	}
	// Neither is written: the first changes nothing, and the second is refused.
	clash := volumeSpec("default", "other")
	clash.ExternalID = volumeSpec("default", "db").ExternalID
	answers := make(chan error)
	for _, spec := range []*api.VolumeSpec{volumeSpec("default", "db"), clash} {
		go func() { answers <- errorOf(leader.RegisterVolume(leader.ctx, spec)) }()
	}
	for range 2 {
		refused(t, http.StatusServiceUnavailable, "leader", <-answers)
	}
}

func TestNoLeaderIsAPlainRefusal(t *testing.T) {
	t.Parallel()
	server := nomadtest.Launch(t, func(c *nomad.Config) { c.BootstrapExpect = 3 })
	a, client := serve(t, server), clientOnly(t, server, new(atomic.Int32))
	done := make(chan error)
	go func() { done <- readError(a.Jobs(a.ctx, api.Query{})) }()
	go func() { done <- client.CollectGarbage(a.ctx) }()

	refused(t, http.StatusServiceUnavailable, "no leader", errorOf(a.Leader(a.ctx)))
	refused(t, http.StatusServiceUnavailable, `"ok":false`, errorOf(a.Health(a.ctx)))
	must.True(t, got(client.Health(a.ctx)).Client.OK)
	refused(t, http.StatusServiceUnavailable, "leader", <-done)
	refused(t, http.StatusServiceUnavailable, "leader", <-done)
}

func TestAWriteWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	var sent atomic.Int32
	a := serve(t, nil, func(c *Config) {
		c.DialLeader = func(context.Context) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				if n, _ := far.Read(make([]byte, 4096)); n > 0 {
					sent.Add(1)
				}
			}()
			return near, nil
		}
	})
	refused(t, http.StatusServiceUnavailable, "may or may not", errorOf(a.StopAlloc(a.ctx, "x")))
	must.Eq(t, 1, sent.Load())
}
