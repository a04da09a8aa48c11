package membership

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/wire"
)

// An empty folder may be a wiped one. A second cluster would tell every client
// that it has no work, so none is founded while a first may exist.

// maxFoundingDelay keeps a long election timeout from holding up a first start.
const maxFoundingDelay = 2 * time.Second

// foundingDelay gives a cluster that knows this address, but is not in retry_join, a round in which to greet it.
func (s *Service) foundingDelay() time.Duration {
	if s.config.DataDir == "" {
		return 0
	}
	return min(s.GreetInterval()*5/4, maxFoundingDelay)
}

// awaited holds the addresses at which a cluster may be: those in retry_join
// that have never answered, and those that were in a cluster when they last did.
type awaited struct {
	mu        sync.Mutex
	addresses map[string]bool
}

func newAwaited(join []string, own string) *awaited {
	a := &awaited{addresses: map[string]bool{}}
	a.note(true, join...)
	a.note(false, own)
	return a
}

func (a *awaited) note(mayHaveCluster bool, addresses ...string) (changed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.addresses)
	for _, address := range addresses {
		if a.addresses[address] = true; !mayHaveCluster {
			delete(a.addresses, address)
		}
	}
	return len(a.addresses) != before
}

func (a *awaited) list() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.addresses))
}

// foundIfAgreed starts a new cluster, if that falls to this server.
func (s *Service) foundIfAgreed() {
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
	s.recordCluster(newClusterID(s.greeting().Peers))
	s.logger.Info("founded a new cluster", "servers", len(founders))
	s.standForElection()
}

// founders returns the servers of a new cluster, or nil if own is not to found
// one now. Only the lowest ID does, and only once enough servers all see the
// same ones, so two overlapping groups never both found a cluster.
func founders(own *wire.Greeting, others []member) []raft.Server {
	if inCluster(own) || len(own.Awaits) > 0 || own.BootstrapExpect == 0 {
		return nil
	}
	servers := []raft.Server{{ID: raft.ServerID(own.ID), Address: raft.ServerAddress(own.Address)}}
	for _, m := range others {
		switch {
		case inCluster(&m.Greeting) || len(m.Awaits) > 0:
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

// standForElection skips the wait for a leader that cannot exist. Raft looks at
// once whenever its timeout is shortened.
func (s *Service) standForElection() {
	usual := s.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_, _ = s.raft.ReloadConfig(longer), s.raft.ReloadConfig(usual)
}
