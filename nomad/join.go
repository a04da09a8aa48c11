package nomad

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// Servers find each other by greeting every address that they know of, in
// rounds. A greeting names the servers that its sender sees, so one address is enough.

func (s *Server) greetInterval() time.Duration { return s.config.ElectionTimeout * 4 / 3 }

// fromServer refuses a call that a server did not make.
func fromServer(ctx context.Context) error {
	if !rpc.Caller(ctx).MayBeServer() {
		return errs.Errorf(errs.Denied, "only a server may make this call, and the caller's certificate is not a server's")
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
		return &wire.TermReply{ID: string(s.store.ID), Address: s.address, Term: s.raft.CurrentTerm()}, nil
	})
	handleFromServers(s, wire.Greet, func(_ context.Context, g *wire.Greeting) (*wire.Greeting, error) {
		// Either end judges the other, and the caller reports what is wrong.
		refusal := s.hear(g, g.Address)
		s.founding.Lock()
		defer s.founding.Unlock()
		reply := s.greeting()
		if refusal != nil {
			reply.Refusal = refusal.Error()
		}
		return reply, nil
	})
}

func (s *Server) greeting() *wire.Greeting {
	g := &wire.Greeting{
		ID: string(s.store.ID), Name: s.config.Name, Region: s.config.Region, Datacenter: s.config.Datacenter,
		Address: s.address, Version: version.Number(), Format: state.Format, KeyID: s.fsm.key.ID(),
		BootstrapExpect: s.config.BootstrapExpect, Leaving: s.leaving.Load(), DiskFull: s.diskFull(),
		Sees:      map[string]string{string(s.store.ID): s.address},
		NamesRaft: true, Cluster: s.store.Cluster(), CaughtUp: s.CaughtUp(),
		Term: s.raft.CurrentTerm(), LastIndex: s.raft.LastIndex(), CommitIndex: s.raft.CommitIndex(), LastContact: s.LastContact(),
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
	if !inCluster(g) {
		g.Awaits = s.awaited.list()
	}
	return g
}

// hear records a greeting, unless its sender cannot be in one cluster with this server.
// via is the address that was called, which may be another name for the sender's.
func (s *Server) hear(g *wire.Greeting, via string) (err error) {
	own := s.greeting()
	self := g.ID == own.ID && g.Address == own.Address
	if !self {
		if err = compatible(own, g); err == nil {
			err = s.checkMove(g)
		}
	}
	taken := !self && err == nil
	if taken {
		s.members.hear(g, own.LastIndex)
	}
	if !inCluster(own) && s.awaited.note(taken && inCluster(g), via, g.Address) {
		s.members.changed.raise()
	}
	return err
}

func compatible(own, other *wire.Greeting) error {
	_, _, addressErr := net.SplitHostPort(other.Address)
	switch {
	case other.ID == "" || addressErr != nil:
		return errs.Errorf(errs.Invalid, "it gives no ID or no address")
	case other.ID == own.ID:
		return errs.Errorf(errs.Conflict, "it has this server's ID: was a data folder copied?")
	case other.Region != own.Region:
		return errs.Errorf(errs.Conflict, "it is in region %q, and this server in %q", other.Region, own.Region)
	case ofOtherClusters(own, other):
		return errs.Errorf(errs.Conflict, "it belongs to another cluster: to move a server between clusters, empty its data folder")
	case !inCluster(own) && !inCluster(other) && min(own.BootstrapExpect, other.BootstrapExpect) > 0 && other.BootstrapExpect != own.BootstrapExpect:
		return errs.Errorf(errs.Conflict, "its bootstrap_expect is %d, and this server's is %d", other.BootstrapExpect, own.BootstrapExpect)
	case other.KeyID != own.KeyID:
		return errs.Errorf(errs.Denied, "its secrets key is %q, and this server's is %q: server.secrets_key_file must be the same on all servers", other.KeyID, own.KeyID)
	}
	return nil
}

// keepInTouch greets in rounds until the server stops. No round waits for a silent server.
func (s *Server) keepInTouch() {
	g := &greeter{server: s, busy: map[string]bool{}, again: map[string]bool{}, complaints: map[string]string{}}
	defer g.calls.Wait()
	var lastJoin time.Time
	foundFrom := time.Now().Add(s.foundingDelay())
	for {
		changed := s.members.changed.next()
		early := time.Until(foundFrom)
		if early <= 0 {
			s.foundIfAgreed()
		}
		s.settleCluster()
		addresses := s.knownAddresses()
		s.links.keepOnly(slices.Concat(addresses, s.config.Join, []string{s.LeaderAddr()}))
		pause := s.greetInterval()
		if s.LeaderAddr() == "" {
			pause /= 4
		}
		if early > 0 {
			pause = min(pause, early)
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

// knownAddresses returns those of the peers, of live members, of the servers that they see, and of those awaited.
func (s *Server) knownAddresses() []string {
	addresses := s.greeting().Awaits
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

	mu sync.Mutex
	// again holds the busy addresses that a later round, which may have news, had to pass over.
	busy, again map[string]bool
	complaints  map[string]string
}

func (g *greeter) start(address string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.busy[address]:
		g.again[address] = true
	case address != g.server.address:
		g.busy[address] = true
		g.calls.Go(func() {
			for g.finish(address, g.server.greet(address)) {
			}
		})
	}
}

// finish reports whether the address is to be greeted again at once.
func (g *greeter) finish(address string, err error) (again bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if again = g.again[address] && err == nil; !again {
		delete(g.busy, address)
	}
	delete(g.again, address)
	switch {
	case err == nil:
		delete(g.complaints, address)
	case g.complaints[address] != err.Error() && g.server.ctx.Err() == nil:
		g.complaints[address] = err.Error()
		g.server.logger.Warn("cannot join a server; will keep trying", "address", address, "error", err)
	}
	return again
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
	err = s.hear(reply, address)
	if errs.ClassOf(err) == errs.Denied && len(own.Peers) == 0 && len(reply.Peers) > 0 {
		s.fail(errs.Errorf(errs.Denied, "cannot join the server at %s: %v", address, err))
	}
	if err == nil && reply.Refusal != "" {
		return errs.Errorf(errs.Conflict, "it refuses this server, saying: %s", reply.Refusal)
	}
	return err
}
