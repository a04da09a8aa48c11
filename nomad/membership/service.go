// Package membership decides which servers are in the cluster: it finds the others, founds a cluster or joins one,
// admits Raft connections, and keeps Raft's configuration in step.
package membership

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/internal/raftstore"
	"github.com/pannier-io/pannier/nomad/leader"
)

// callTimeout bounds one exchange with a server.
const callTimeout = 5 * time.Second

// AutopilotConfig says when a new server gets a vote, and when a dead one is removed.
type AutopilotConfig struct {
	CleanupDeadServers      bool
	LastContactThreshold    time.Duration
	MaxTrailingLogs         uint64
	MinQuorum               uint
	ServerStabilizationTime time.Duration
}

// Config describes this server to the others.
type Config struct {
	Name, Region, Datacenter, Address, DataDir string
	// KeyID names the key that seals the state.
	KeyID string
	// KeysSum stands for the keys of single secrets that this server now holds.
	KeysSum func() string

	BootstrapExpect               int
	Join                          []string
	JoinInterval, ElectionTimeout time.Duration
	Autopilot                     AutopilotConfig

	TLS    *tlsutil.Credentials
	Logger hclog.Logger
}

// Server is what the service asks of the server that it speaks for.
type Server interface {
	Leading() bool
	// Leader returns whom this server takes for the leader, or nothing.
	Leader() (id raft.ServerID, address string)
	AwaitLeader(context.Context) (local bool, err error)
	LastContact() time.Duration
	CaughtUp() bool
	RemoveFromRaft(raft.ServerID) error
	// Fail stops a server that cannot go on safely.
	Fail(error)
}

// Service is one server's part in the cluster's membership.
type Service struct {
	// ctx ends when the server stops.
	ctx     context.Context
	config  Config
	logger  hclog.Logger
	address string
	server  Server
	store   *raftstore.Store
	raft    *raft.Raft
	links   *links.Pool

	members *members
	// founding keeps greetings and Raft connections waiting while this server decides to found a cluster.
	founding sync.Mutex
	awaited  *awaited
	leaving  atomic.Bool
}

// New returns a service that can make Raft's transport. All else has to wait for Start.
func New(ctx context.Context, config Config, server Server, store *raftstore.Store, pool *links.Pool) *Service {
	s := &Service{ctx: ctx, config: config, logger: config.Logger, address: config.Address, server: server, store: store, links: pool}
	s.members, s.awaited = newMembers(s.GreetInterval()), newAwaited(config.Join, s.address)
	return s
}

// Start has the service answer the other servers.
func (s *Service) Start(r *raft.Raft, mux *rpc.Mux) {
	s.raft = r
	if peers := s.peers(); len(peers) == 1 && peers[0].ID == s.store.ID {
		s.standForElection()
	}
	s.handleServers(mux)
}

// Run greets the other servers until this one stops.
func (s *Service) Run() {
	var loops sync.WaitGroup
	loops.Go(s.explainNoLeader)
	s.greetRegularly()
	loops.Wait()
}

// Lead keeps Raft's configuration up to date for the term.
func (s *Service) Lead(term leader.Term) { term.Go(func() { s.runAutopilot(term) }) }

func (s *Service) leaderID() raft.ServerID {
	id, _ := s.server.Leader()
	return id
}

func (s *Service) leaderAddress() string {
	_, address := s.server.Leader()
	return address
}
