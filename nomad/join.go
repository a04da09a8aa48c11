package nomad

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Servers find each other by greeting every address that they know of, in
// rounds. A greeting names the servers that its sender sees, so one address is enough.

func (s *Server) greetInterval() time.Duration { return s.config.ElectionTimeout * 4 / 3 }

// fromServer refuses a call that a server did not make.
func fromServer(ctx context.Context) error {
	if !rpc.Caller(ctx).MayBeServer() {
		return structs.Errorf(structs.ErrDenied, "only a server may make this call, and the caller's certificate is not a server's")
	}
	return nil
}

// handleFromServers serves a method that only servers may call.
func handleFromServers[Request, Reply any](s *Server, m rpc.Method[Request, Reply], serve func(context.Context, *Request) (*Reply, error)) {
	m.Handle(s.mux, func(ctx context.Context, request *Request) (*Reply, error) {
		if err := fromServer(ctx); err != nil {
			return nil, err
		}
		return serve(ctx, request)
	})
}

func (s *Server) handleServers() {
	handleFromServers(s, wire.Term, func(context.Context, *wire.Empty) (*wire.TermReply, error) {
		return &wire.TermReply{ID: string(s.store.ID), Term: s.raft.CurrentTerm()}, nil
	})
	handleFromServers(s, wire.Greet, func(_ context.Context, g *wire.Greeting) (*wire.Greeting, error) {
		// Either end judges the other, and the caller reports what is wrong.
		_ = s.hear(g)
		s.founding.Lock()
		defer s.founding.Unlock()
		return s.greeting(), nil
	})
}

func (s *Server) greeting() *wire.Greeting {
	g := &wire.Greeting{
		ID: string(s.store.ID), Name: s.config.Name, Region: s.config.Region, Datacenter: s.config.Datacenter,
		Address: s.address, Version: version.Number(), Format: state.Format, KeyID: s.fsm.key.ID(),
		BootstrapExpect: s.config.BootstrapExpect, Leaving: s.leaving.Load(), DiskFull: s.diskFull(),
		Sees: map[string]string{string(s.store.ID): s.address},
		Term: s.raft.CurrentTerm(), LastIndex: s.raft.LastIndex(), LastContact: s.LastContact(),
	}
	if s.LeaderAddr() == "" {
		g.LastContact = -1
	}
	for _, peer := range s.peers() {
		g.Peers = append(g.Peers, string(peer.ID))
	}
	for _, m := range s.members.alive() {
		g.Sees[m.ID] = m.Address
	}
	return g
}

// hear records a greeting, unless its sender cannot be in one cluster with this server.
func (s *Server) hear(g *wire.Greeting) error {
	own := s.greeting()
	if g.ID == own.ID && g.Address == own.Address {
		return nil
	}
	err := compatible(own, g)
	if err == nil {
		s.members.hear(g, own.LastIndex)
	}
	return err
}

func compatible(own, other *wire.Greeting) error {
	shared := slices.ContainsFunc(other.Peers, func(id string) bool { return slices.Contains(own.Peers, id) })
	_, _, addressErr := net.SplitHostPort(other.Address)
	switch {
	case other.ID == "" || addressErr != nil:
		return structs.Errorf(structs.ErrInvalid, "it gives no ID or no address")
	case other.ID == own.ID:
		return structs.Errorf(structs.ErrConflict, "it has this server's ID: was a data folder copied?")
	case other.Region != own.Region:
		return structs.Errorf(structs.ErrConflict, "it is in region %q, and this server in %q", other.Region, own.Region)
	case len(own.Peers) > 0 && len(other.Peers) > 0 && !shared:
		return structs.Errorf(structs.ErrConflict, "it belongs to another cluster")
	case len(own.Peers)+len(other.Peers) == 0 && min(own.BootstrapExpect, other.BootstrapExpect) > 0 && other.BootstrapExpect != own.BootstrapExpect:
		return structs.Errorf(structs.ErrConflict, "its bootstrap_expect is %d, and this server's is %d", other.BootstrapExpect, own.BootstrapExpect)
	case other.KeyID != own.KeyID:
		return structs.Errorf(structs.ErrDenied, "its secrets key is %q, and this server's is %q: server.secrets_key_file must be the same on all servers", other.KeyID, own.KeyID)
	}
	return nil
}

// keepInTouch greets in rounds until the server stops. No round waits for a silent server.
func (s *Server) keepInTouch() {
	g := &greeter{server: s, busy: map[string]bool{}, complaints: map[string]string{}}
	defer g.calls.Wait()
	var lastJoin time.Time
	for {
		changed := s.members.changed.next()
		s.foundIfAgreed()
		addresses := s.knownAddresses()
		s.links.keepOnly(slices.Concat(addresses, s.config.Join, []string{s.LeaderAddr()}))
		pause := s.greetInterval()
		if s.LeaderAddr() == "" {
			pause /= 4
		}
		if s.LeaderAddr() == "" || time.Since(lastJoin) >= s.config.JoinInterval {
			addresses, lastJoin = append(addresses, s.config.Join...), time.Now()
		}
		for _, address := range addresses {
			g.start(address)
		}
		s.members.forgetStrangers(s.peers())
		s.routes.sweep()
		select {
		case <-changed:
		case <-time.After(pause):
		case <-s.ctx.Done():
			return
		}
	}
}

// knownAddresses returns those of the peers, of live members, and of the servers that they see.
func (s *Server) knownAddresses() []string {
	var addresses []string
	for _, peer := range s.peers() {
		addresses = append(addresses, s.members.addressOf(peer))
	}
	for _, m := range s.members.alive() {
		addresses = slices.AppendSeq(append(addresses, m.Address), maps.Values(m.Sees))
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// greeter makes one call at a time to each address, and logs each trouble once.
type greeter struct {
	server *Server
	calls  sync.WaitGroup

	mu         sync.Mutex
	busy       map[string]bool
	complaints map[string]string
}

func (g *greeter) start(address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.busy[address] || address == g.server.address {
		return
	}
	g.busy[address] = true
	g.calls.Go(func() { g.finish(address, g.server.greet(address)) })
}

func (g *greeter) finish(address string, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.busy, address)
	switch {
	case err == nil:
		delete(g.complaints, address)
	case g.complaints[address] != err.Error() && g.server.ctx.Err() == nil:
		g.complaints[address] = err.Error()
		g.server.logger.Warn("cannot join a server; will keep trying", "address", address, "error", err)
	}
}

func (s *Server) greet(address string) error {
	ctx, cancel := context.WithTimeout(s.ctx, raftTimeout)
	defer cancel()
	link, own := s.links.to(address), s.greeting()
	reply, err := wire.Greet.Call(ctx, link, own)
	if err != nil {
		if ctx.Err() != nil {
			link.Move()
		}
		return err
	}
	err = s.hear(reply)
	if structs.ClassOf(err) == structs.ErrDenied && len(own.Peers) == 0 && len(reply.Peers) > 0 {
		s.fail(structs.Errorf(structs.ErrDenied, "cannot join the server at %s: %v", address, err))
	}
	return err
}

// foundIfAgreed starts a new cluster, if that falls to this server.
func (s *Server) foundIfAgreed() {
	s.founding.Lock()
	defer s.founding.Unlock()
	founders := founders(s.greeting(), s.members.alive())
	if founders == nil {
		return
	}
	if err := s.raft.BootstrapCluster(raft.Configuration{Servers: founders}).Error(); err != nil {
		s.logger.Error("cannot found the cluster", "error", err)
		return
	}
	s.logger.Info("founded a new cluster", "servers", len(founders))
	s.standForElection()
}

// founders returns the servers of a new cluster, or nil if own is not to found
// one now. Only the lowest ID does, and only once enough servers all see the
// same ones, so two overlapping groups never both found a cluster.
func founders(own *wire.Greeting, others []member) []raft.Server {
	if len(own.Peers) > 0 || own.BootstrapExpect == 0 {
		return nil
	}
	servers := []raft.Server{{ID: raft.ServerID(own.ID), Address: raft.ServerAddress(own.Address)}}
	for _, m := range others {
		switch {
		case len(m.Peers) > 0:
			return nil
		case m.BootstrapExpect == 0:
		case m.ID < own.ID || !maps.Equal(m.Sees, own.Sees):
			return nil
		default:
			servers = append(servers, raft.Server{ID: raft.ServerID(m.ID), Address: raft.ServerAddress(m.Address)})
		}
	}
	if len(servers) < own.BootstrapExpect {
		return nil
	}
	return servers
}
