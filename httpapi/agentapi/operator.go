package agentapi

import (
	"cmp"
	"crypto/sha256"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/structs/acl"
)

func getRaftConfiguration(c *rest.Call) (any, error) {
	peers, index := c.Server.Members.Peers()
	return &api.RaftConfiguration{Index: index, Servers: present.Each(peers, func(p membership.Peer) *api.RaftServer {
		return &api.RaftServer{
			ID: p.ID, Node: cmp.Or(p.Name, "(unknown)") + "." + c.Config.Region, Address: p.Address,
			Leader: p.Leader, Voter: p.Voter, RaftProtocol: raftProtocol,
		}
	})}, nil
}

// onPeer passes on the server that the request names.
func onPeer(c *rest.Call, act func(idOrAddress string) error) (any, error) {
	id, address := c.Params.Get("id"), c.Params.Get("address")
	if (id == "") == (address == "") {
		return nil, rest.Invalid("give one of the parameters id and address")
	}
	return nil, act(cmp.Or(id, address))
}

func removePeer(c *rest.Call) (any, error) { return onPeer(c, c.Server.Members.RemovePeer) }

func transferLeadership(c *rest.Call) (any, error) { return onPeer(c, c.Server.Members.HandOverTo) }

func saveBackup(c *rest.Call) (any, error) {
	backup, err := c.Server.SaveBackup(c.Context)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(backup.Data)
	c.Response.Header().Set(api.HeaderDigest, api.Digest(sum[:]))
	c.SetIndex(backup.Info.Index)
	return nil, c.Response.Send("application/octet-stream", backup.Data)
}

func restoreBackup(c *rest.Call) (any, error) {
	keep, err := c.Params.Flag("keep_token")
	if err != nil {
		return nil, err
	}
	var kept *acl.Token
	if keep {
		kept = c.Token
	}
	if err := c.Server.RestoreBackupKeeping(c.Context, c.Request.Body, kept); err != nil {
		return nil, err
	}
	return keysReply(c), nil
}

func collectGarbage(c *rest.Call) (any, error) { return nil, c.Server.GC.Collect(c.Context) }
