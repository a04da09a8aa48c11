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
	"github.com/pannier-io/pannier/nomad/auth"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/nomad/internal/raftstore"
	"github.com/pannier-io/pannier/nomad/internal/seal"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/nomad/statebackups"
	"github.com/pannier-io/pannier/structs/errs"
)

var errStopped = errs.Errorf(errs.Unavailable, "the server is stopping")

// Server is one member of the cluster.
type Server struct {
	Subjects
	Members *membership.Service
	Router  *routing.Router
	Keys    *keyring.Service
	// StateBackups is no subject like the others, as it saves the server's own files too.
	StateBackups *statebackups.Service

	config  Config
	logger  hclog.Logger
	address string
	metrics *metrics

	fsm      *fsm
	store    *raftstore.Store
	raft     *raft.Raft
	links    *links.Pool
	progress progress
	caughtUp atomic.Bool
	// reloading is held while Raft's configuration is changed.
	reloading sync.Mutex

	subjects []leader.Subject
	leader   atomic.Pointer[knownLeader]
	term     atomic.Pointer[term]
	leaders  notify.Broadcast // raised when either of those changes
	// betweenTerms takes functions for the goroutine that owns the terms to run between two of them.
	betweenTerms chan func()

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
	s := &Server{config: config, logger: config.Logger, address: advertised(config.AdvertiseAddr, listener.Addr()), betweenTerms: make(chan func())}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.shutdown = sync.OnceValue(s.close)
	mux, raftConns := &rpc.Mux{}, rpc.NewInbox(hostPort(s.address))
	s.links = links.NewPool(rpc.LinkConfig{Mux: mux, TLS: config.TLS, Logger: s.logger.Named("rpc")})
	s.leader.Store(newLeader(s.ctx, "", ""))
	if err := s.open(raftConns); err != nil {
		s.stop(err)
		s.links.Close()
		return nil, errors.Join(err, listener.Close())
	}
	s.metrics = newMetrics(s)
	s.Members.Start(s.raft, mux)
	s.Keys.Start(s.Members, mux)
	s.Router = routing.New(cluster{s}, mux, s.links, hostPort(s.address))
	s.Subjects, s.subjects = newSubjects(cluster{s}, s.Router, s.Members, s.Keys, config)
	s.StateBackups = statebackups.New(cluster{s}, statebackups.Config{
		Name: config.Name, Servers: s.Members.Addresses, Collect: s.collectForRepository, Keys: s.Keys,
		Logger: s.logger.Named("backups"), Registerer: config.Registerer,
	})
	s.subjects = append(s.subjects, s.StateBackups)

	transport := &rpc.Server{
		Mux: mux, Raft: raftConns, AdmitRaft: s.Members.AdmitRaft, TLS: config.TLS, Logger: s.logger.Named("rpc"),
		HandshakeTimeout: config.RPCHandshakeTimeout, MaxSessionsPerAddress: config.RPCMaxConnsPerClient,
	}
	s.loops.Go(func() { transport.Serve(s.ctx, listener) })
	s.loops.Go(func() { s.Router.Run(s.ctx, s.Members.GreetInterval()) })
	s.loops.Go(func() { s.StateBackups.Run(s.ctx) })
	s.loops.Go(s.Members.Run)
	s.loops.Go(s.followLeader)
	s.loops.Go(s.lead)
	s.loops.Go(s.catchUp)
	s.loops.Go(s.eraseClearText)
	s.loops.Go(s.paceSnapshots)
	return s, nil
}

func (s *Server) open(raftConns *rpc.Inbox) error {
	c := s.config
	if auth.HasFirstToken(c.DataDir) {
		c.BootstrapExpect = max(c.BootstrapExpect, 1)
	}
	key, err := seal.Load(c.SecretsKeyFile)
	if err != nil {
		return err
	}
	s.fsm = newFSM(key, s.fail)
	s.store = raftstore.InMemory()
	if c.DataDir != "" {
		if s.store, err = raftstore.Open(c.DataDir, s.logger.Named("raft"), s.fail); err != nil {
			return err
		}
	}
	s.Keys, err = keyring.New(cluster{s}, keyring.Config{DataDir: c.DataDir, Server: string(s.store.ID), FileKey: key, Links: s.links, Logger: s.logger.Named("keys")})
	if err != nil {
		return errors.Join(err, s.store.Close())
	}
	s.Members = membership.New(s.ctx, membership.Config{
		Name: c.Name, Region: c.Region, Datacenter: c.Datacenter, Address: s.address, DataDir: c.DataDir, KeyID: key.ID(), KeysSum: s.Keys.Sum,
		BootstrapExpect: c.BootstrapExpect, Join: c.Join, JoinInterval: c.JoinInterval, ElectionTimeout: c.ElectionTimeout,
		Autopilot: c.Autopilot, TLS: c.TLS, Logger: s.logger,
	}, member{s}, s.store, s.links)
	if err := s.startRaft(raftConns); err != nil {
		return errors.Join(err, s.store.Close())
	}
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
	s.Members.HandOver()
	return s.shutdown()
}

func (s *Server) close() error {
	s.stop(errStopped)
	// The term ends first: Raft never answers a write that it holds as it shuts down.
	s.loops.Wait()
	err := s.raft.Shutdown().Error()
	s.links.Close()
	return errors.Join(err, s.store.Close())
}
