package membership

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/notify"
)

const (
	// missedGreetings is how many rounds a server may miss and still count as alive.
	missedGreetings = 5
	// forgetAfter is how long a silent server that is not in the cluster is remembered.
	forgetAfter = time.Minute
)

// Member is a server as the others know it.
type Member struct {
	ID, Name, Region, Datacenter string
	Address, Version             string
	Alive                        bool
}

// member is a server's last greeting.
type member struct {
	wire.Greeting
	heard time.Time
	// behind is how many entries it then had fewer than this server.
	behind uint64
}

// members is what this server has heard from the others.
type members struct {
	timeout time.Duration
	// changed is raised when a server appears, moves, comes back, leaves, learns its cluster, or sees or awaits other servers than before.
	changed notify.Broadcast

	mu    sync.Mutex
	known map[raft.ServerID]member
}

func newMembers(greetInterval time.Duration) *members {
	return &members{timeout: missedGreetings * greetInterval, known: map[raft.ServerID]member{}}
}

func (ms *members) record(g *wire.Greeting, lastIndex uint64) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	old := ms.known[raft.ServerID(g.ID)]
	ms.known[raft.ServerID(g.ID)] = member{*g, time.Now(), lastIndex - min(g.LastIndex, lastIndex)}
	if !ms.isAlive(old) || old.Address != g.Address || old.Leaving != g.Leaving || old.Cluster != g.Cluster ||
		!maps.Equal(old.Sees, g.Sees) || !slices.Equal(old.Awaits, g.Awaits) {
		ms.changed.Raise()
	}
}

func (ms *members) isAlive(m member) bool { return time.Since(m.heard) < ms.timeout }

func (ms *members) get(id raft.ServerID) (member, bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m, known := ms.known[id]
	return m, known
}

// addressOf returns where the peer last said that it is, or else where the configuration has it.
func (ms *members) addressOf(peer raft.Server) string {
	m, _ := ms.get(peer.ID)
	return cmp.Or(m.Address, string(peer.Address))
}

// alive returns the servers that were heard from lately, in order of ID.
func (ms *members) alive() []member {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	all := slices.SortedFunc(maps.Values(ms.known), func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(all, func(m member) bool { return !ms.isAlive(m) })
}

// replaced reports whether another server has been heard at the address since this one was.
func (ms *members) replaced(id raft.ServerID, address string) bool {
	own, _ := ms.get(id)
	return slices.ContainsFunc(ms.alive(), func(m member) bool { return m.ID != string(id) && m.Address == address && m.heard.After(own.heard) })
}

// forget drops a server until it greets again.
func (ms *members) forget(id raft.ServerID) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.known, id)
}

// forgetNonPeers drops the long silent servers that are not among the peers.
func (ms *members) forgetNonPeers(peers []raft.Server) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	maps.DeleteFunc(ms.known, func(id raft.ServerID, m member) bool {
		_, isPeer := findPeer(peers, id)
		return !isPeer && time.Since(m.heard) > forgetAfter
	})
}

func memberOf(g *wire.Greeting, alive bool) Member {
	return Member{ID: g.ID, Name: g.Name, Region: g.Region, Datacenter: g.Datacenter, Address: g.Address, Version: g.Version, Alive: alive}
}

// Self describes this server.
func (s *Service) Self() Member { return memberOf(s.greeting(), true) }

// List lists the cluster's servers, and live ones that are yet to join, by name.
func (s *Service) List() []Member {
	all := map[string]Member{}
	for _, peer := range s.peers() {
		m, _ := s.members.get(peer.ID)
		m.ID, m.Name, m.Address = string(peer.ID), cmp.Or(m.Name, string(peer.ID)), s.members.addressOf(peer)
		all[m.ID] = memberOf(&m.Greeting, false)
	}
	for _, m := range s.members.alive() {
		if !m.Leaving {
			all[m.ID] = memberOf(&m.Greeting, true)
		}
	}
	all[string(s.store.ID)] = s.Self()
	return slices.SortedFunc(maps.Values(all), func(a, b Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
}
