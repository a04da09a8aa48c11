package client

import (
	"context"

	"github.com/pannier-io/pannier/client/copiers"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// callForCopier is a copiers.Call.
func (c *Client) callForCopier(ctx context.Context, alloc structs.AllocID, status wire.CopierStatus) (*wire.CopierReply, error) {
	if err := c.awaitRegistered(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return wire.Copier.Call(ctx, c.link, &wire.CopierRequest{Identity: c.identity, Alloc: alloc, Status: status})
}

func (c *Client) copierConfig(config Config) copiers.Config {
	node := copiers.Config{Call: c.callForCopier, Mounts: c.mounts, Links: c.links, Flush: c.pauses.Flush, AllocDir: config.AllocDir, Logger: c.logger.Named("copiers")}
	if c.disk != nil {
		node.DiskDir = c.disk.Dir
	}
	return node
}
