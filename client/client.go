// Package client is the node agent. It keeps the node known to the servers, runs
// the allocations that they give it, mounts their volumes, and makes the
// controller calls that the leader asks for.
//
// This package holds the session with the servers; the packages below it do the
// work, and none of them needs a server to stop a task or to undo a mount. Tasks
// and mounts outlive a client, and the next one on the same folders adopts them.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/copiers"
	"github.com/pannier-io/pannier/client/dns"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/lease"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/network"
	"github.com/pannier-io/pannier/client/pause"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/runner"
	"github.com/pannier-io/pannier/client/services"
	"github.com/pannier-io/pannier/client/usage"
	"github.com/pannier-io/pannier/client/witnesses"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
)

// Client is a running node agent.
type Client struct {
	meter     *usage.Meter
	logger    hclog.Logger
	folder    *folder
	allocDir  string
	drivers   map[string]drivers.Driver
	noExec    bool
	disk      *OwnDisk
	identity  wire.Identity
	link      *rpc.Link
	node      *description
	contact   lease.Contact
	leases    *lease.Keeper
	peers     *peerPort
	witnesses *witnesses.Service
	absence   absence
	plugins   *registry.Registry
	mounts    *mounts.Manager
	pauses    *pause.Manager
	allocs    *allocations
	outbox    *outbox
	reader    *copiers.Reader
	links     *copiers.Links
	services  *services.Registry
	networks  *network.Manager
	bridgeDNS bridgeDNS

	// changed asks for a registration if anything is new, and heartbeatNow for a heartbeat.
	changed, heartbeatNow watch.Notifier
	status                registration

	cancel   context.CancelFunc
	loops    sync.WaitGroup
	shutdown func() error
}

// New starts a client. It restores the node's allocations and mounts, and needs no server for that.
func New(config Config) (*Client, error) {
	config.Logger = cmp.Or(config.Logger, hclog.NewNullLogger())
	if err := makeFolders(&config); err != nil {
		return nil, err
	}
	folder, err := openFolder(config.StateDir, config.Logger)
	if err != nil {
		return nil, err
	}
	c := &Client{
		logger: config.Logger, folder: folder, identity: folder.identity, allocDir: config.AllocDir, drivers: config.Drivers, noExec: config.DisableRemoteExec,
		reader: copiers.NewReader(filepath.Join(config.StateDir, "restic")),
		disk:   config.Disk, outbox: newOutbox(), changed: watch.NewNotifier(), heartbeatNow: watch.NewNotifier(),
	}
	forDNS, err := c.listenForDNS(config.DNS)
	if err != nil {
		return nil, errors.Join(err, folder.close())
	}
	if err := c.start(config, forDNS); err != nil {
		if forDNS != nil {
			forDNS.Close()
		}
		return nil, errors.Join(err, folder.close())
	}
	return c, nil
}

func makeFolders(config *Config) (err error) {
	if config.StateDir == "" || config.AllocDir == "" {
		return errors.New("a client needs a data_dir")
	}
	if config.StateDir, err = makeFolder(config.StateDir, 0o700); err != nil {
		return err
	}
	if config.AllocDir, err = makeFolder(config.AllocDir, passable); err != nil {
		return err
	}
	// It may have been made under a strict umask. If it is not the agent's to change, it serves as it is.
	if info, err := os.Stat(config.AllocDir); err == nil && info.Mode()&passable != passable {
		_ = os.Chmod(config.AllocDir, info.Mode()|passable)
	}
	if _, err = makeFolder(filepath.Join(config.StateDir, "csi"), 0o700); err != nil {
		return err
	}
	config.mountsDir, err = makeFolder(filepath.Join(config.StateDir, mountsDir), 0o755)
	return err
}

// passable is the mode of a folder that tasks of any user pass through, and cannot list.
const passable os.FileMode = 0o711

// makeFolder returns the folder's path with no link in it, since that is how the kernel lists mounts.
func makeFolder(dir string, mode os.FileMode) (string, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		err = cmp.Or(os.MkdirAll(filepath.Dir(path), passable), os.MkdirAll(path, mode))
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("make the client's folder: %w", err)
	}
	return path, nil
}

func (c *Client) start(config Config, forDNS *dns.Listener) (err error) {
	if c.node, err = describe(c.identity.Node, config); err != nil {
		return err
	}
	if c.peers, err = listenForPeers(config, c.folder.store, &c.node.fixed); err != nil {
		return err
	}
	c.links = copiers.NewLinks(c.peers.key)
	c.node.meta = recallMeta(c.folder.store)
	c.node.refresh(context.Background(), firstDriverTimeout)
	run := rand.Text()
	c.identity.Run = run
	restored, host, err := c.restore(config, run)
	if err != nil {
		return errors.Join(err, c.peers.listener.Close())
	}
	c.witnesses = c.newWitnesses()
	ctx, cancel := context.WithCancel(context.Background())
	c.cancel, c.shutdown = cancel, sync.OnceValue(c.close)
	c.allocs = newAllocations(ctx, host, c.leases, cmp.Or(config.GCMaxAllocs, defaultGCMaxAllocs))
	c.status.cluster = recallCluster(c.folder.store, config.Servers)
	c.link = rpc.NewLink(rpc.LinkConfig{Servers: config.Servers, Mux: c.handlers(ctx, run), PingTimeout: pingTimeout, TLS: config.TLS, Logger: c.logger})
	c.link.SetServers(c.status.cluster.Servers)

	for _, plugin := range config.Plugins {
		c.plugins.Add(registry.Spec{ID: plugin.ID, Type: plugin.Type, Socket: plugin.Socket}).Started()
	}
	if c.disk != nil {
		c.plugins.Add(registry.Spec{ID: structs.DiskPlugin, Type: structs.PluginMonolith, Socket: c.disk.Socket, OwnDisk: true}).Started()
	}
	c.mounts.Start()
	c.allocs.start(restored)
	if c.folder.newNode {
		// The servers will move the volumes of the node that this one was, without its word.
		c.giveUpOrphans()
	}
	for _, loop := range []func(context.Context){c.keepRegistered, c.heartbeat, c.followLeader, c.sync, c.report, c.reportUsage, c.watchDrivers, c.collect, host.Orphans.Run} {
		c.loops.Go(func() { loop(ctx) })
	}
	c.loops.Go(func() { wire.WatchLeader(ctx, c.link, c.identity.Node) })
	for _, loop := range []func(context.Context){c.servePeers, c.witnesses.Run, c.endAbsence, c.services.Run, c.networks.Run} {
		c.loops.Go(func() { loop(ctx) })
	}
	c.serveDNS(ctx, forDNS, config)
	c.logger.Info("client started", "node_id", c.identity.Node, "restored_allocations", len(restored))
	return nil
}

// restore builds the parts that work without a server, and starts none of them.
func (c *Client) restore(config Config, run string) (restored []*runner.Runner, host *runner.Host, err error) {
	c.plugins = registry.New(registry.Config{
		Node: c.identity.Node, Run: run, Metrics: csi.NewMetrics(config.Metrics), Logger: c.logger.Named("plugins"),
		Changed: c.changed.Notify, Healthy: func(plugin structs.PluginID) { c.mounts.PluginHealthy(plugin) },
		Thaw: func(plugin structs.PluginID) { c.mounts.Thaw(plugin) },
	})
	c.mounts, err = mounts.New(mounts.Config{
		Dir: config.mountsDir, MovedDirs: movedMountDirs(config.StateDir, config.AllocDir), CopyDir: filepath.Join(config.StateDir, mountCopiesDir),
		Store: c.folder.store, Plugins: c.plugins, Logger: c.logger.Named("mounts"),
		Report: c.outbox.addClaim, Usage: c.outbox.addUsage, Recovered: c.changed.Notify, Look: config.look, Ask: config.ask, Detach: config.detach, Flush: config.flush,
	})
	if err != nil {
		return nil, nil, err
	}
	if c.pauses, err = pause.New(c.folder.store, c.mounts.Flush); err != nil {
		return nil, nil, err
	}
	c.services = services.New(services.Config{Node: c.identity.Node, Report: c.reportServices, Consul: config.Consul, Logger: c.logger.Named("services")})
	c.bridgeDNS.address, c.bridgeDNS.logger = netip.AddrPortFrom(config.Networks.Bridge.Gateway(), 53), c.logger
	c.networks = network.New(config.Networks, filepath.Join(config.StateDir, "networks"), c.bridgeDNS.listen, c.logger.Named("networks"))
	c.leases = lease.NewKeeper(&c.contact)
	c.meter = usage.New(c.node.get, config.AllocDir, config.StateDir, c.copierConfig(config).DiskDir)
	host = &runner.Host{
		AllocDir: config.AllocDir, TaskStateDir: filepath.Join(config.StateDir, tasksDir),
		Store: c.folder.store, Drivers: config.Drivers, Hooks: c.hooks(config), Logger: c.logger,
		Node: c.node.get, Region: config.Region, Boot: cmp.Or(config.boot, c.node.get().Machine.Boot),
		MaxKillTimeout: config.MaxKillTimeout, Inheritance: config.Inheritance, Report: c.outbox.addAlloc,
	}
	if restored, err = runner.Restore(host); err != nil {
		return nil, nil, err
	}
	host.Orphans, err = runner.FindOrphans(host, restored)
	return restored, host, err
}

// giveUpOrphans is for when no server will list what the node has no record of.
func (c *Client) giveUpOrphans() {
	c.allocs.host.Orphans.GiveUp()
	c.mounts.GiveUpLeftovers()
}

// NodeID returns the ID that the node has given itself.
func (c *Client) NodeID() structs.NodeID { return c.identity.Node }

// DialHTTP returns a connection to the leader's HTTP API.
func (c *Client) DialHTTP(ctx context.Context) (net.Conn, error) { return wire.HTTP.Dial(ctx, c.link) }

// StopTasks stops every allocation, takes no more, and returns nil once nothing
// is mounted. It is for an agent that will have no successor.
func (c *Client) StopTasks(ctx context.Context) error {
	c.giveUpOrphans()
	return cmp.Or(c.allocs.abandonAll(ctx), c.allocs.host.Orphans.AwaitGone(ctx), c.mounts.AwaitNone(ctx), c.networks.Sweep(ctx))
}

// Shutdown stops the client and waits for it. Tasks keep running, and volumes stay mounted.
func (c *Client) Shutdown() error { return c.shutdown() }

func (c *Client) close() error {
	c.cancel()
	c.loops.Wait()
	c.allocs.runs.Wait()
	c.bridgeDNS.close()
	c.mounts.Close()
	c.link.Close()
	c.plugins.Close()
	return c.folder.close()
}
