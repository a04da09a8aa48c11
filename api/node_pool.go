package api

import (
	"context"
	"net/http"
)

// NodePool is a set of nodes, which jobs name.
type NodePool struct {
	Name, Description string
	Meta              map[string]string
	Indexes
}

// NodePools lists the pools by name.
func (c *Client) NodePools(ctx context.Context, q Query) ([]*NodePool, Meta, error) {
	return read[[]*NodePool](ctx, c, path("node", "pools"), q)
}

// NodePool reads one pool.
func (c *Client) NodePool(ctx context.Context, name string, q Query) (*NodePool, Meta, error) {
	return read[*NodePool](ctx, c, path("node", "pool", name), q)
}

// ApplyNodePool makes or updates a pool.
func (c *Client) ApplyNodePool(ctx context.Context, pool *NodePool) error {
	return c.do(ctx, http.MethodPut, path("node", "pools"), pool)
}

// DeleteNodePool removes a pool that has no nodes and no jobs.
func (c *Client) DeleteNodePool(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, path("node", "pool", name), nil)
}

// NodePoolNodes lists a pool's nodes by ID.
func (c *Client) NodePoolNodes(ctx context.Context, name string, q Query) ([]*NodeStub, Meta, error) {
	return read[[]*NodeStub](ctx, c, path("node", "pool", name, "nodes"), q)
}

// NodePoolJobs lists a pool's jobs by namespace and ID.
func (c *Client) NodePoolJobs(ctx context.Context, name string, q Query) ([]*JobStub, Meta, error) {
	return read[[]*JobStub](ctx, c, path("node", "pool", name, "jobs"), q)
}

// NodeMeta is a node's metadata: Dynamic over Static, which is from its file. A nil value unsets a key.
type NodeMeta struct {
	Meta, Static map[string]string
	Dynamic      map[string]*string
}

// NodeMetaRequest changes the keys that it names.
type NodeMetaRequest struct {
	NodeID string
	Meta   map[string]*string
}

// NodeMeta reads that of a node or, with no ID, of the agent's own.
func (c *Client) NodeMeta(ctx context.Context, node string, q Query) (*NodeMeta, Meta, error) {
	return read[*NodeMeta](ctx, c, path("client", "metadata"), q, "node_id", node)
}

// ApplyNodeMeta returns the metadata as it then is.
func (c *Client) ApplyNodeMeta(ctx context.Context, r NodeMetaRequest) (*NodeMeta, error) {
	return send[*NodeMeta](ctx, c, http.MethodPut, path("client", "metadata"), r)
}
