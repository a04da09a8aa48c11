// Package nodes is the servers' side of the node agents: registration, heartbeats, the work that each is sent,
// what each reports, and an operator's requests about them.
package nodes

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Config says when a node is down, and where it finds the servers.
type Config struct {
	// A node is down after MinHeartbeatTTL plus HeartbeatGrace without a
	// heartbeat. A new leader waits at least FailoverHeartbeatTTL for the first.
	MinHeartbeatTTL, HeartbeatGrace, FailoverHeartbeatTTL time.Duration
	// Storage says how long a node that only its witnesses hear keeps its volumes.
	Storage structs.StorageSettings
	// Servers returns the addresses that nodes may dial, this server's first.
	Servers func() []string
	// Keys opens the secrets that nodes are sent.
	Keys *keyring.Service

	Logger     hclog.Logger
	Registerer prometheus.Registerer
}

func (c *Config) timeout() time.Duration { return c.MinHeartbeatTTL + c.HeartbeatGrace }

// Service serves the nodes' calls, and the requests about nodes.
type Service struct {
	cluster leader.Cluster
	router  *routing.Router
	config  Config
	metrics *metrics
	// tracker is nil between terms.
	tracker atomic.Pointer[tracker]
}

// tracker is all that the leader keeps in memory of the nodes. It lasts for one term.
type tracker struct {
	leader.Term
	router  *routing.Router
	config  Config
	metrics *metrics

	heartbeats *heartbeats
	inquiries  *inquiries
	chooser    *chooser
	syncs      *syncs
	usage      *usageCache
}

type metrics struct{ markedDown, revoked, foundDead prometheus.Counter }

func newMetrics(registerer prometheus.Registerer) *metrics {
	counter := func(name, help string) prometheus.Counter {
		c := prometheus.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
		registerer.MustRegister(c)
		return c
	}
	return &metrics{
		markedDown: counter("pannier_nodes_marked_down_total", "Nodes that this server, as leader, marked down."),
		revoked:    counter("pannier_nodes_revoked_total", "Down nodes whose leases this server, as leader, revoked."),
		foundDead:  counter("pannier_nodes_found_dead_total", "Times that witnesses found a node dead while this server led."),
	}
}

// New returns the service of one server, and has the router bring it the nodes' calls.
func New(cluster leader.Cluster, router *routing.Router, config Config) *Service {
	s := &Service{cluster: cluster, router: router, config: config, metrics: newMetrics(config.Registerer)}
	routing.NodeCall[wire.RegisterRequest, wire.HeartbeatReply]{
		Method: wire.Register, Serve: tracked(s, (*tracker).register),
		Identity:  func(r *wire.RegisterRequest) wire.Identity { return r.Identity },
		Certified: func(r *wire.RegisterRequest) *bool { return &r.Certified },
	}.Handle(router)
	routing.NodeCall[wire.HeartbeatRequest, wire.HeartbeatReply]{
		Method: wire.Heartbeat, Serve: tracked(s, (*tracker).heartbeat),
		Identity: func(r *wire.HeartbeatRequest) wire.Identity { return r.Identity },
	}.Handle(router)
	routing.NodeCall[wire.SyncRequest, wire.SyncReply]{
		Method: wire.Sync, Serve: tracked(s, (*tracker).sync),
		Identity: func(r *wire.SyncRequest) wire.Identity { return r.Identity },
		// The node asks again itself. It may have moved on, and a repeat would lead the next leader astray.
		Interrupted: noChanges,
	}.Handle(router)
	routing.NodeCall[wire.ReportRequest, wire.Empty]{
		Method: wire.Report, Serve: tracked(s, (*tracker).report),
		Identity: func(r *wire.ReportRequest) wire.Identity { return r.Identity },
	}.Handle(router)
	routing.NodeCall[wire.UsageRequest, wire.Empty]{
		Method: wire.Usage, Serve: tracked(s, (*tracker).recordUsage),
		Identity: func(r *wire.UsageRequest) wire.Identity { return r.Identity },
	}.Handle(router)
	s.handleDrains()
	s.handleWitnesses()
	return s
}

// tracked serves a call with the tracker of the term that it arrived in.
func tracked[Request, Reply any](s *Service, serve func(*tracker, context.Context, *Request) (*Reply, error),
) func(context.Context, leader.Term, *Request) (*Reply, error) {
	return func(ctx context.Context, term leader.Term, request *Request) (*Reply, error) {
		t := s.tracker.Load()
		if t == nil || t.Term != term {
			return nil, leader.ErrNotLeader
		}
		return serve(t, ctx, request)
	}
}

// Lead starts to time the nodes' heartbeats.
func (s *Service) Lead(term leader.Term) {
	t := &tracker{Term: term, router: s.router, config: s.config, metrics: s.metrics, syncs: newSyncs(), usage: newUsageCache()}
	t.heartbeats, t.chooser = newHeartbeats(t), newChooser(t)
	t.inquiries = &inquiries{term: t, woken: map[structs.NodeID]chan struct{}{}}
	t.heartbeats.expectAll()
	unsubscribe := term.Subscribe(t.notify)
	term.Go(t.chooser.run)
	s.tracker.Store(t)
	term.Defer(func() {
		s.tracker.Store(nil)
		unsubscribe()
		t.heartbeats.stop()
	})
}

func (t *tracker) notify(changes *state.Changes) {
	if changes != nil {
		snap := t.Snapshot()
		t.syncs.wake(snap, changes)
		t.chooser.notify(snap, changes)
		t.inquiries.notify(snap, changes)
		t.usage.prune(changes)
	}
}

// Timeout returns the silence after which any node is down.
func (s *Service) Timeout() time.Duration { return s.config.timeout() }
