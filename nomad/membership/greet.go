package membership

import (
	"context"
	"net"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/version"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// Servers find each other by greeting every address that they know of, in
// rounds. A greeting names the servers that its sender sees, so one address is enough.

// GreetInterval is the time between two rounds.
func (s *Service) GreetInterval() time.Duration { return s.config.ElectionTimeout * 4 / 3 }

func (s *Service) handleServers(mux *rpc.Mux) {
	links.Handle(mux, wire.Term, func(context.Context, *wire.Empty) (*wire.TermReply, error) {
		return &wire.TermReply{ID: string(s.store.ID), Address: s.address, Term: s.raft.CurrentTerm()}, nil
	})
	links.Handle(mux, wire.Greet, func(_ context.Context, g *wire.Greeting) (*wire.Greeting, error) {
		// Either end judges the other, and the caller reports what is wrong.
		refusal := s.record(g, g.Address)
		s.founding.Lock()
		defer s.founding.Unlock()
		reply := s.greeting()
		if refusal != nil {
			reply.Refusal = refusal.Error()
		}
		return reply, nil
	})
}

func (s *Service) greeting() *wire.Greeting {
	g := &wire.Greeting{
		ID: string(s.store.ID), Name: s.config.Name, Region: s.config.Region, Datacenter: s.config.Datacenter,
		Address: s.address, Version: version.Number(), Format: state.Format, KeyID: s.config.KeyID, KeysSum: s.config.KeysSum(),
		BootstrapExpect: s.config.BootstrapExpect, Leaving: s.leaving.Load(), DiskFull: s.store.Full(),
		Sees:      map[string]string{string(s.store.ID): s.address},
		NamesRaft: true, Cluster: s.store.Cluster(), CaughtUp: s.server.CaughtUp(),
		Term: s.raft.CurrentTerm(), LastIndex: s.raft.LastIndex(), CommitIndex: s.raft.CommitIndex(), LastContact: s.server.LastContact(),
	}
	if s.leaderAddress() == "" {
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

// record records a greeting, unless its sender cannot be in one cluster with this server.
// via is the address that was called, which may be another name for the sender's.
func (s *Service) record(g *wire.Greeting, via string) (err error) {
	own := s.greeting()
	self := g.ID == own.ID && g.Address == own.Address
	if !self {
		if err = compatible(own, g); err == nil {
			err = s.checkMove(g)
		}
	}
	taken := !self && err == nil
	if taken {
		s.members.record(g, own.LastIndex)
	}
	if !inCluster(own) && s.awaited.note(taken && inCluster(g), via, g.Address) {
		s.members.changed.Raise()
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
