package client

import (
	"context"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/client/dns"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// listenForDNS returns nil if there is to be none.
func (c *Client) listenForDNS(config DNSConfig) (listener *dns.Listener, err error) {
	if config.Address == "" {
		return nil, nil //nolint:nilnil // there is none
	}
	switch listener, err = dns.Listen(config.Address); {
	case err == nil:
	case config.Optional:
		c.logger.Warn("services have no DNS on this node: give it a free address, as in client { dns { address = … } }", "error", err)
		err = nil
	default:
		err = fmt.Errorf("client.dns.address: %w", err)
	}
	return listener, err
}

func (c *Client) serveDNS(ctx context.Context, listener *dns.Listener) {
	resolver := dns.New(c.folder.store, func(key wire.WatchKey) *wire.Watcher[[]*structs.Service] {
		return wire.HostWatch.Watch(c.link, c.identity, key)
	})
	c.loops.Go(func() { resolver.Run(ctx) })
	c.loops.Go(func() { resolver.Serve(ctx, listener) })
}

func (c *Client) servers() (rpc.Target, wire.Identity) { return c.link, c.identity }

func (c *Client) reportServices(ctx context.Context, reports []structs.ServiceReport) error {
	if err := c.awaitRegistered(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := wire.ReportServices.Call(ctx, c.link, &wire.ServicesRequest{Identity: c.identity, Reports: reports})
	return err
}

// signTimeout is short, as a task that restarts with a good token waits that long for a fresher one.
const signTimeout = 5 * time.Second

func (c *Client) signIdentity(ctx context.Context, alloc structs.AllocID, task, name string) (*wire.SignReply, error) {
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	return wire.SignIdentity.Call(ctx, c.link, &wire.SignRequest{Identity: c.identity, Alloc: alloc, Task: task, Name: name})
}
