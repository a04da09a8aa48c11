package nomad

import (
	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/leader"
)

// member lends the membership service what the server does not export.
type member struct{ *Server }

func (m member) Fail(err error) { m.fail(err) }

func (m member) Leader() (raft.ServerID, string) {
	l := m.leader.Load()
	return l.id, l.Address
}

func (m member) RemoveFromRaft(id raft.ServerID) error {
	t := m.term.Load()
	if t == nil {
		return leader.ErrNotLeader
	}
	return t.Do(func() error { return m.classifyRaftError(m.raft.RemoveServer(id, 0, raftTimeout).Error()) })
}
