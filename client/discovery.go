package client

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/pannier-io/pannier/client/dns"
	"github.com/pannier-io/pannier/client/internal/resolvconf"
	"github.com/pannier-io/pannier/client/internal/watch"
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

// serveDNS takes nil if the node has none but that on its bridge.
func (c *Client) serveDNS(ctx context.Context, listener *dns.Listener, config Config) {
	resolver := dns.New(c.folder.store, func(key wire.WatchKey) *wire.Watcher[[]*structs.Service] {
		return wire.HostWatch.Watch(c.link, c.identity, key)
	})
	c.loops.Go(func() { resolver.Run(ctx) })
	if listener != nil {
		c.loops.Go(func() { resolver.Serve(ctx, listener, nil) })
	}
	c.loops.Go(func() {
		if onBridge := c.bridgeDNS.await(ctx); onBridge != nil {
			resolver.Serve(ctx, onBridge, dns.NewRelay(config.Networks.Bridge.Subnet, c.bridgeDNS.upstream, config.Consul.Address != ""))
		}
	})
}

// bridgeDNS is the port at which the node answers on its bridge, which exists only once an allocation has used it.
type bridgeDNS struct {
	address netip.AddrPort
	logger  hclog.Logger

	monitor  watch.Monitor
	listener *dns.Listener
}

// listen reports whether the node has the port.
func (b *bridgeDNS) listen() (has bool) {
	b.monitor.Change(func() {
		var err error
		if b.listener == nil {
			b.listener, err = dns.Listen(b.address.String())
		}
		if has = err == nil; !has {
			b.logger.Warn("tasks on the bridge cannot look services up by DNS", "error", err)
		}
	})
	return has
}

func (b *bridgeDNS) await(ctx context.Context) (listener *dns.Listener) {
	_ = b.monitor.Await(ctx, func() bool { listener = b.listener; return listener != nil }) // then there is none
	return listener
}

// close is for a port that was opened as the agent stopped.
func (b *bridgeDNS) close() {
	if b.listener != nil {
		b.listener.Close()
	}
}

func (b *bridgeDNS) upstream() (servers []string) {
	for _, server := range resolvconf.OfHost().Servers {
		if address := net.JoinHostPort(server, "53"); address != b.address.String() {
			servers = append(servers, address)
		}
	}
	return servers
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
