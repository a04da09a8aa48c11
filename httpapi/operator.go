package httpapi

import (
	"cmp"
	"crypto/sha256"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/nomad/membership"
)

func getRaftConfiguration(c *call) (any, error) {
	peers, index := c.server.Members.Peers()
	return &api.RaftConfiguration{Index: index, Servers: each(peers, func(p membership.Peer) *api.RaftServer {
		return &api.RaftServer{
			ID: p.ID, Node: cmp.Or(p.Name, "(unknown)") + "." + c.config.Agent.Region, Address: p.Address,
			Leader: p.Leader, Voter: p.Voter, RaftProtocol: raftProtocol,
		}
	})}, nil
}

func removePeer(c *call) (any, error) {
	id, address := c.params.Get("id"), c.params.Get("address")
	if (id == "") == (address == "") {
		return nil, invalid("give one of the parameters id and address")
	}
	return nil, c.server.Members.RemovePeer(cmp.Or(id, address))
}

func saveBackup(c *call) (any, error) {
	backup, err := c.server.SaveBackup(c.ctx)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(backup.Data)
	c.w.Header().Set(api.HeaderDigest, api.Digest(sum[:]))
	c.setIndex(backup.Info.Index)
	return nil, c.send("application/octet-stream", backup.Data)
}

func restoreBackup(c *call) (any, error) { return nil, c.server.RestoreBackup(c.ctx, c.r.Body) }

func collectGarbage(c *call) (any, error) { return nil, c.server.GC.Collect(c.ctx) }
