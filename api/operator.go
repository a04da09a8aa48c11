package api

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
)

// RaftConfiguration lists the servers that hold the log.
type RaftConfiguration struct {
	Index   uint64
	Servers []*RaftServer
}

// RaftServer is one server that holds the log.
type RaftServer struct {
	ID, Node, Address string
	Leader, Voter     bool
	RaftProtocol      string
}

// HeaderDigest holds the checksum of a backup.
const HeaderDigest = "Digest"

// Digest returns the value of HeaderDigest for a SHA-256 sum.
func Digest(sum []byte) string { return "sha-256=" + base64.StdEncoding.EncodeToString(sum) }

// RaftConfiguration lists the servers that hold the log.
func (c *Client) RaftConfiguration(ctx context.Context, q Query) (*RaftConfiguration, error) {
	config, _, err := read[*RaftConfiguration](ctx, c, path("operator", "raft", "configuration"), q)
	return config, err
}

// RemoveRaftPeer takes the server with that ID out of the cluster.
func (c *Client) RemoveRaftPeer(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, path("operator", "raft", "peer"), nil, "id", id)
}

// SaveBackup copies a backup of the cluster's state to w. After an error, what was written is of no use.
func (c *Client) SaveBackup(ctx context.Context, q Query, w io.Writer) error {
	sum := sha256.New()
	header, err := c.copy(ctx, io.MultiWriter(w, sum), request{method: http.MethodGet, path: path("operator", "snapshot"), params: q.params()})
	if err == nil && header.Get(HeaderDigest) != Digest(sum.Sum(nil)) {
		return errors.New("the backup was damaged on its way: its checksum does not match")
	}
	return err
}

// RestoreBackup replaces the cluster's state with a backup, and says which of its secrets cannot be opened.
func (c *Client) RestoreBackup(ctx context.Context, backup io.Reader) (*KeysReply, error) {
	return send[*KeysReply](ctx, c, http.MethodPut, path("operator", "snapshot"), io.NopCloser(backup))
}

// CollectGarbage removes, now, all that has ended and that nothing needs.
func (c *Client) CollectGarbage(ctx context.Context) error {
	return c.do(ctx, http.MethodPut, path("system", "gc"), nil)
}
