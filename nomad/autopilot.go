package nomad

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
)

// pilot tells autopilot of the cluster. Autopilot gives a new server its vote
// once it has been healthy for a while, and picks the dead ones that can be spared.
type pilot struct {
	term *term
	*autopilot.Autopilot
}

// runAutopilot keeps the Raft configuration in step with the servers that greet.
func (t *term) runAutopilot() {
	s := t.server
	p := &pilot{term: t}
	p.Autopilot = autopilot.New(s.raft, p, autopilot.WithLogger(s.logger),
		autopilot.WithUpdateInterval(s.greetInterval()), autopilot.WithReconcileInterval(s.greetInterval()))
	p.Start(t.ctx)
	defer func() { <-p.Stop() }()
	for {
		changed := s.members.changed.next()
		p.admit(s.greeting().Leaving, s.store.ID, s.address)
		for _, m := range s.members.alive() {
			p.admit(m.Leaving, raft.ServerID(m.ID), m.Address)
		}
		select {
		case <-changed:
		case <-time.After(s.greetInterval()):
		case <-t.ctx.Done():
			return
		}
	}
}

// admit adds a server, records its new address, or lets it leave.
func (p *pilot) admit(leaving bool, id raft.ServerID, address string) {
	s := p.term.server
	peer, isPeer := findPeer(s.peers(), id)
	var err error
	switch {
	case leaving && isPeer && id != s.store.ID:
		err = p.RemoveServer(id)
	case !leaving && string(peer.Address) != address && !p.replaced(id, address):
		err = p.AddServer(&autopilot.Server{ID: id, Address: raft.ServerAddress(address)})
	}
	if err != nil && p.term.current() {
		s.logger.Warn("cannot update the list of servers", "id", id, "address", address, "error", err)
	}
}

// replaced reports whether another server has been heard at the address since this one was.
func (p *pilot) replaced(id raft.ServerID, address string) bool {
	s := p.term.server
	return id != s.store.ID && (address == s.address || s.members.replaced(id, address))
}

// AutopilotConfig keeps a dead server until another has joined in its place:
// removing it adds no tolerance, and it may come back.
func (p *pilot) AutopilotConfig() *autopilot.Config {
	config := p.term.server.config
	return &autopilot.Config{
		CleanupDeadServers:      config.Autopilot.CleanupDeadServers,
		LastContactThreshold:    config.Autopilot.LastContactThreshold,
		MaxTrailingLogs:         config.Autopilot.MaxTrailingLogs,
		MinQuorum:               max(config.Autopilot.MinQuorum, uint(config.BootstrapExpect), smallestTolerantCluster),
		ServerStabilizationTime: config.Autopilot.ServerStabilizationTime,
	}
}

const smallestTolerantCluster = 3

func (p *pilot) NotifyState(*autopilot.State) {}

func (p *pilot) KnownServers() map[raft.ServerID]*autopilot.Server {
	s := p.term.server
	deadAfter := s.members.patience + s.config.Autopilot.ServerStabilizationTime
	servers := map[raft.ServerID]*autopilot.Server{}
	for _, peer := range s.peers() {
		m, _ := s.members.get(peer.ID)
		server := &autopilot.Server{
			ID: peer.ID, Name: m.Name, Address: peer.Address, IsLeader: peer.ID == s.store.ID,
			NodeStatus: autopilot.NodeAlive, NodeType: autopilot.NodeVoter,
		}
		if !server.IsLeader && min(time.Since(m.heard), time.Since(p.term.elected)) > deadAfter {
			server.NodeStatus = autopilot.NodeFailed
		}
		servers[peer.ID] = server
	}
	return servers
}

// FetchServerStats answers from the last greetings. Those are up to a round
// old, so each is credited with what the leader has appended since.
func (p *pilot) FetchServerStats(context.Context, map[raft.ServerID]*autopilot.Server) map[raft.ServerID]*autopilot.ServerStats {
	s := p.term.server
	last := s.raft.LastIndex()
	stats := map[raft.ServerID]*autopilot.ServerStats{s.store.ID: {LastTerm: p.term.number, LastIndex: last}}
	for _, m := range s.members.alive() {
		// A short log is within max_trailing_logs of an empty one, so that alone would give a vote too soon.
		if _, votes := findPeer(voters(s.peers()), raft.ServerID(m.ID)); !votes && m.NamesRaft && !m.CaughtUp {
			continue
		}
		stats[raft.ServerID(m.ID)] = &autopilot.ServerStats{LastContact: m.LastContact, LastTerm: m.Term, LastIndex: last - min(m.behind, last)}
	}
	return stats
}

func (p *pilot) RemoveFailedServer(server *autopilot.Server) {
	if err := p.RemoveServer(server.ID); err != nil {
		p.term.server.logger.Warn("cannot remove a dead server", "id", server.ID, "error", err)
	}
}
