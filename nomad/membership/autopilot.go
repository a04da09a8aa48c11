package membership

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"

	"github.com/pannier-io/pannier/nomad/leader"
)

// delegate tells autopilot of the cluster. Autopilot gives a new server its vote
// once it has been healthy for a while, and picks the dead ones that can be spared.
type delegate struct {
	service *Service
	term    leader.Term
	number  uint64
	elected time.Time
	*autopilot.Autopilot
}

// runAutopilot keeps the Raft configuration in step with the servers that greet.
func (s *Service) runAutopilot(t leader.Term) {
	d := &delegate{service: s, term: t, number: s.raft.CurrentTerm(), elected: time.Now()}
	d.Autopilot = autopilot.New(s.raft, d, autopilot.WithLogger(s.logger),
		autopilot.WithUpdateInterval(s.GreetInterval()), autopilot.WithReconcileInterval(s.GreetInterval()))
	d.Start(t.Context())
	defer func() { <-d.Stop() }()
	for {
		changed := s.members.changed.Next()
		d.admit(s.greeting().Leaving, s.store.ID, s.address)
		for _, m := range s.members.alive() {
			d.admit(m.Leaving, raft.ServerID(m.ID), m.Address)
		}
		select {
		case <-changed:
		case <-time.After(s.GreetInterval()):
		case <-t.Context().Done():
			return
		}
	}
}

// admit adds a server, records its new address, or lets it leave.
func (d *delegate) admit(leaving bool, id raft.ServerID, address string) {
	s := d.service
	peer, isPeer := findPeer(s.peers(), id)
	var err error
	switch {
	case leaving && isPeer && id != s.store.ID:
		err = d.RemoveServer(id)
	case !leaving && string(peer.Address) != address && !d.replaced(id, address):
		err = d.AddServer(&autopilot.Server{ID: id, Address: raft.ServerAddress(address)})
	}
	if err != nil && d.term.Current() {
		s.logger.Warn("cannot update the list of servers", "id", id, "address", address, "error", err)
	}
}

// replaced reports whether another server has been heard at the address since this one was.
func (d *delegate) replaced(id raft.ServerID, address string) bool {
	s := d.service
	return id != s.store.ID && (address == s.address || s.members.replaced(id, address))
}

// AutopilotConfig keeps a dead server until another has joined in its place:
// removing it adds no tolerance, and it may come back.
func (d *delegate) AutopilotConfig() *autopilot.Config {
	config := d.service.config
	return &autopilot.Config{
		CleanupDeadServers:      config.Autopilot.CleanupDeadServers,
		LastContactThreshold:    config.Autopilot.LastContactThreshold,
		MaxTrailingLogs:         config.Autopilot.MaxTrailingLogs,
		MinQuorum:               max(config.Autopilot.MinQuorum, uint(config.BootstrapExpect), smallestTolerantCluster),
		ServerStabilizationTime: config.Autopilot.ServerStabilizationTime,
	}
}

const smallestTolerantCluster = 3

func (d *delegate) NotifyState(*autopilot.State) {}

func (d *delegate) KnownServers() map[raft.ServerID]*autopilot.Server {
	s := d.service
	deadAfter := s.members.timeout + s.config.Autopilot.ServerStabilizationTime
	servers := map[raft.ServerID]*autopilot.Server{}
	for _, peer := range s.peers() {
		m, _ := s.members.get(peer.ID)
		server := &autopilot.Server{
			ID: peer.ID, Name: m.Name, Address: peer.Address, IsLeader: peer.ID == s.store.ID,
			NodeStatus: autopilot.NodeAlive, NodeType: autopilot.NodeVoter,
		}
		if !server.IsLeader && min(time.Since(m.heard), time.Since(d.elected)) > deadAfter {
			server.NodeStatus = autopilot.NodeFailed
		}
		servers[peer.ID] = server
	}
	return servers
}

// FetchServerStats answers from the last greetings. Those are up to a round
// old, so each is credited with what the leader has appended since.
func (d *delegate) FetchServerStats(context.Context, map[raft.ServerID]*autopilot.Server) map[raft.ServerID]*autopilot.ServerStats {
	s := d.service
	last := s.raft.LastIndex()
	stats := map[raft.ServerID]*autopilot.ServerStats{s.store.ID: {LastTerm: d.number, LastIndex: last}}
	for _, m := range s.members.alive() {
		// A short log is within max_trailing_logs of an empty one, so that alone would give a vote too soon.
		// Voters that lack a key could outlast all that have it.
		if _, votes := findPeer(voters(s.peers()), raft.ServerID(m.ID)); !votes && m.NamesRaft && (!m.CaughtUp || m.KeysSum != s.config.KeysSum()) {
			continue
		}
		stats[raft.ServerID(m.ID)] = &autopilot.ServerStats{LastContact: m.LastContact, LastTerm: m.Term, LastIndex: last - min(m.behind, last)}
	}
	return stats
}

func (d *delegate) RemoveFailedServer(server *autopilot.Server) {
	if err := d.RemoveServer(server.ID); err != nil {
		d.service.logger.Warn("cannot remove a dead server", "id", server.ID, "error", err)
	}
}
