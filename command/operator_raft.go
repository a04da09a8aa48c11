package command

import (
	"fmt"

	"github.com/pannier-io/pannier/api"
)

var operatorRaftListPeers = &spec{
	name:     "operator raft list-peers",
	summary:  "List the servers that hold the log",
	examples: []string{"operator raft list-peers", "operator raft list-peers -stale"},
	setup: func(f *flags) action {
		out, query := f.output(), f.stale()
		return func(c *call, _ []string) error {
			config, err := c.api.RaftConfiguration(c.ctx, *query)
			if err != nil {
				return err
			}
			t := newTable("Node", "ID", "Address", "State", "Voter", "RaftProtocol")
			for _, s := range config.Servers {
				state := "follower"
				if s.Leader {
					state = "leader"
				}
				t.add(s.Node, s.ID, s.Address, state, str(s.Voter), s.RaftProtocol)
			}
			return out.print(c, config, func() { c.table(t, "No servers") })
		}
	},
}

func (f *flags) stale() *api.Query {
	var q api.Query
	f.BoolVar(&q.Stale, "stale", false, "Let any server answer, which works with no leader too.")
	return &q
}

var operatorRaftRemovePeer = &spec{
	name:     "operator raft remove-peer",
	summary:  "Take a server out of the cluster",
	about:    "Stop the server first, or it joins again.",
	examples: []string{"operator raft remove-peer -peer-address 10.0.0.3:4647"},
	setup: func(f *flags) action {
		id := f.String("peer-id", "", "Remove the server with this whole `UUID`.")
		address := f.String("peer-address", "", "Remove the server at `HOST:PORT`.")
		return func(c *call, _ []string) error {
			if (*id == "") == (*address == "") {
				return usagef("give either -peer-id or -peer-address")
			}
			config, err := c.api.RaftConfiguration(c.ctx, api.Query{})
			if err != nil {
				return err
			}
			for _, s := range config.Servers {
				if s.ID != *id && s.Address != *address {
					continue
				}
				if err := c.api.RemoveRaftPeer(c.ctx, s.ID); err != nil {
					return err
				}
				c.say("Removed peer with id %q", s.ID)
				return nil
			}
			return fmt.Errorf("%q is not a server of this cluster; see `pannier operator raft list-peers`", *id+*address)
		}
	},
}
