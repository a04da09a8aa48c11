package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/nomad/internal/raftstore"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

var errStopped = errs.Errorf(errs.Unavailable, "the server is stopping")

// Server is one member of the cluster.
type Server struct {
	config  Config
	logger  hclog.Logger
	address string
	metrics *metrics

	fsm     *fsm
	store   *raftstore.Store
	raft    *raft.Raft
	mux     *rpc.Mux
	tunnels *rpc.Inbox
	links   *links
	members *members
	routes  *routes
	// founding keeps greetings and Raft connections waiting while this server decides to found a cluster.
	founding sync.Mutex
	awaited  *awaited
	leaving  atomic.Bool
	progress progress
	caughtUp atomic.Bool
	// tokenEdits keeps an update from bringing back a token that is being deleted.
	tokenEdits sync.Mutex

	// Each of these is declared beside the hooks that use it.
	volumeLoops
	jobLoops

	leader  atomic.Pointer[leader]
	term    atomic.Pointer[term]
	leaders signal // raised when either of those changes
	// interludes are run by the goroutine that owns the terms, between two of them.
	interludes chan func()

	// ctx ends when the server stops, or is told to. loops are all that end with it.
	ctx      context.Context
	stop     context.CancelCauseFunc
	loops    sync.WaitGroup
	shutdown func() error
}

// New starts a server. It returns before there is a leader.
func New(config Config) (*Server, error) {
	listener, err := net.Listen("tcp", config.BindAddr)
	if err != nil {
		return nil, fmt.Errorf("listen for RPC: %w", err)
	}
	config.Logger = cmp.Or(config.Logger, hclog.NewNullLogger())
	config.Registerer = cmp.Or[prometheus.Registerer](config.Registerer, prometheus.NewRegistry())
	s := &Server{
		config: config, logger: config.Logger, address: advertised(config.AdvertiseAddr, listener.Addr()),
		mux: &rpc.Mux{}, tunnels: rpc.NewInbox(listener.Addr()), routes: newRoutes(), interludes: make(chan func()),
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.shutdown = sync.OnceValue(s.close)
	s.links = newLinks(rpc.LinkConfig{Mux: s.mux, TLS: config.TLS, Logger: s.logger.Named("rpc")})
	s.members = newMembers(s.greetInterval())
	s.awaited = newAwaited(config.Join, s.address)
	s.leader.Store(newLeader(s.ctx, "", ""))

	raftConns := rpc.NewInbox(hostPort(s.address))
	if err := s.open(raftConns); err != nil {
		s.stop(err)
		s.links.close()
		return nil, errors.Join(err, listener.Close())
	}
	s.handleNodes()
	s.handleRelays()
	s.handleServers()
	s.handleTunnels()
	transport := &rpc.Server{
		Mux: s.mux, Raft: raftConns, AdmitRaft: s.admitRaft, TLS: config.TLS, Logger: s.logger.Named("rpc"),
		HandshakeTimeout: config.RPCHandshakeTimeout, MaxSessionsPerAddress: config.RPCMaxConnsPerClient,
	}
	s.loops.Go(func() { transport.Serve(s.ctx, listener) })
	s.loops.Go(s.followLeader)
	s.loops.Go(s.lead)
	s.loops.Go(s.keepInTouch)
	s.loops.Go(s.catchUp)
	s.loops.Go(s.explainNoLeader)
	return s, nil
}

func (s *Server) open(raftConns *rpc.Inbox) error {
	key, err := seal.Load(s.config.SecretsKeyFile)
	if err != nil {
		return err
	}
	s.fsm = newFSM(key, s.fail)
	s.store = raftstore.InMemory()
	if s.config.DataDir != "" {
		if s.store, err = raftstore.Open(s.config.DataDir, s.logger.Named("raft"), s.fail); err != nil {
			return err
		}
	}
	if err := s.startRaft(raftConns); err != nil {
		return errors.Join(err, s.store.Close())
	}
	s.metrics = newMetrics(s)
	s.setUpVolumes()
	s.setUpJobs()
	return nil
}

func advertised(given string, bound net.Addr) string {
	if host, port, _ := net.SplitHostPort(given); port == "0" {
		_, port, _ = net.SplitHostPort(bound.String())
		return net.JoinHostPort(host, port)
	}
	return cmp.Or(given, bound.String())
}

// Addr returns the address that other agents dial.
func (s *Server) Addr() string { return s.address }

// State returns this server's copy of the state. A follower's may lag, and until CaughtUp it may be empty or partial.
func (s *Server) State() *state.Store { return s.fsm.state }

// Subscribe has notify told of each entry that this server applies, in order,
// until cancel is called. The state may be some entries further by then. notify
// must not block. It is given nil when a snapshot has replaced the state.
func (s *Server) Subscribe(notify func(*state.Changes)) (cancel func()) {
	return s.fsm.subscribe(notify)
}

// Done is closed once the server has stopped serving. Shutdown must still be called.
func (s *Server) Done() <-chan struct{} { return s.ctx.Done() }

// Err returns why the server stopped by itself, or nil.
func (s *Server) Err() error {
	if err := context.Cause(s.ctx); !errors.Is(err, errStopped) {
		return err
	}
	return nil
}

// fail stops a server that cannot go on safely.
func (s *Server) fail(err error) {
	if s.ctx.Err() == nil {
		s.logger.Error("the server cannot go on", "error", err)
	}
	s.stop(err)
}

// Shutdown hands leadership over, stops the server and waits for it. It stays a member of the cluster.
func (s *Server) Shutdown() error {
	s.handOver()
	return s.shutdown()
}

func (s *Server) close() error {
	s.stop(errStopped)
	// The term ends first: Raft never answers a write that it holds as it shuts down.
	s.loops.Wait()
	err := s.raft.Shutdown().Error()
	s.links.close()
	return errors.Join(err, s.tunnels.Close(), s.store.Close())
}
