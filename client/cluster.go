package client

import (
	"context"
	"slices"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
)

// clusterTable has one row.
const (
	clusterTable store.Table[knownCluster] = "cluster"

	clusterKey = "cluster"
)

// knownCluster is what the next agent on the folder needs to know before it has reached a server.
type knownCluster struct {
	// Configured is the agent's own list of servers. The rest counts only while that stays the same.
	Configured []string
	Servers    []string
	ACLs       bool
}

// recallCluster lets a node start although every server that its file names is gone.
func recallCluster(file *store.Store, configured []string) knownCluster {
	// A row that cannot be read is replaced at the first heartbeat.
	rows, _ := clusterTable.All(file)
	if known := rows[clusterKey]; known != nil && slices.Equal(known.Configured, configured) {
		return *known
	}
	return knownCluster{Configured: configured}
}

// rememberCluster needs the status's lock.
func (c *Client) rememberCluster(reply *wire.HeartbeatReply) {
	known := &c.status.cluster
	if servers := slices.Sorted(slices.Values(reply.Servers)); known.ACLs != reply.ACLs || !slices.Equal(known.Servers, servers) {
		known.Servers, known.ACLs = servers, reply.ACLs
		clusterTable.Put(c.folder.store, clusterKey, known)
	}
}

// HasACLs reports whether the servers have said that the cluster has had its first token.
func (c *Client) HasACLs() bool {
	c.status.Lock()
	defer c.status.Unlock()
	return c.status.cluster.ACLs
}

// RenewCertificate has the leader sign the key, for the IP addresses of the agent's HTTP port. It waits until the node is registered.
func (c *Client) RenewCertificate(ctx context.Context, publicKey []byte, ips []string) ([]byte, error) {
	if err := c.awaitRegistered(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := wire.Renew.Call(ctx, c.link, &wire.RenewRequest{Identity: c.identity, PublicKey: publicKey, IPs: ips})
	if err != nil {
		return nil, err
	}
	return reply.Certificate, nil
}
