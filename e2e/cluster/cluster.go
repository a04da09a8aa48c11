//go:build linux

package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/sandbox"
)

// Every host has an address of its own, so all use the same ports. They lie
// below the ephemeral range, where nothing takes them while an agent is down.
const (
	reservationPort = 14645
	httpPort        = 14646
	rpcPort         = 14647
	proxyPort       = 14648
	// peerPort is the default, which the last release would refuse to be told.
	peerPort = 4649
)

// Options describe a cluster.
type Options struct {
	// Binary is the path of the agent's program.
	Binary string
	// Servers are named s1, s2 and so on. Zero means one.
	Servers int
	// Proxied sends all RPC through proxies, which CutOff needs.
	Proxied bool
	// Config returns HCL that goes over the host's basic configuration. It may be nil.
	Config func(*Host) string
}

// A Cluster is a set of hosts with one folder and one loopback subnet.
type Cluster struct {
	// Dir holds each host's data, configuration and log, and goes with Close.
	Dir     string
	Servers []*Host
	// Access holds the token and TLS files that API and Command use. Its address is ignored.
	Access api.Config

	options     Options
	subnet      string
	reservation net.Listener
	network     *network

	mu      sync.Mutex
	hosts   []*Host
	clients map[api.Config]*api.Client
}

// New lays out a cluster's servers, and starts nothing.
func New(options Options) (*Cluster, error) {
	binary, err := filepath.Abs(options.Binary)
	if err != nil {
		return nil, err
	}
	options.Binary = binary
	c := &Cluster{options: options, clients: map[api.Config]*api.Client{}}
	c.network = newNetwork(c.Hosts)
	if err := c.reserveSubnet(); err != nil {
		return nil, err
	}
	if c.Dir, err = sandbox.TempDir(); err != nil {
		return nil, errors.Join(err, c.reservation.Close())
	}
	for i := range cmp.Or(options.Servers, 1) {
		c.Servers = append(c.Servers, c.add(fmt.Sprint("s", i+1), true))
	}
	return c, nil
}

func (c *Cluster) reserveSubnet() (err error) {
	for range 20 {
		c.subnet = fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(256))
		if c.reservation, err = net.Listen("tcp", fmt.Sprint(c.subnet, "254:", reservationPort)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("find free loopback addresses: %w", err)
}

// AddClient lays out a client, and does not start it.
func (c *Cluster) AddClient(name string) *Host { return c.add(name, false) }

func (c *Cluster) add(name string, server bool) *Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &Host{Name: name, IP: fmt.Sprint(c.subnet, len(c.hosts)+1), Dir: filepath.Join(c.Dir, name), IsServer: server, cluster: c}
	c.hosts = append(c.hosts, h)
	return h
}

// Hosts returns the servers and then the clients.
func (c *Cluster) Hosts() []*Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.hosts)
}

// Start powers every host on, and waits for a leader and for the clients to be ready.
func (c *Cluster) Start(ctx context.Context) error {
	for _, h := range c.Servers {
		if err := h.PowerOn(); err != nil {
			return err
		}
	}
	if _, err := c.AwaitLeader(ctx); err != nil {
		return err
	}
	clients := c.Hosts()[len(c.Servers):]
	for _, h := range clients {
		if err := h.PowerOn(); err != nil {
			return err
		}
	}
	for _, h := range clients {
		if err := h.AwaitStatus(ctx, "ready"); err != nil {
			return err
		}
	}
	return nil
}

// WriteLogTails writes the last lines of each file in Dir whose name ends in .log.
func (c *Cluster) WriteLogTails(w io.Writer, count int) {
	logs, _ := filepath.Glob(filepath.Join(c.Dir, "*.log")) // the pattern is valid
	for _, log := range logs {
		text, _ := os.ReadFile(log)
		lines := slices.Collect(strings.Lines(string(text)))
		fmt.Fprintf(w, "--- the end of %s\n%s", filepath.Base(log), strings.Join(lines[max(0, len(lines)-count):], ""))
	}
}

// Stop powers every host off, and leaves the folder.
func (c *Cluster) Stop() {
	for _, h := range c.Hosts() {
		h.PowerOff()
	}
	c.network.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		client.Close()
	}
}

// Close stops the cluster and removes its folder.
func (c *Cluster) Close() error {
	c.Stop()
	return errors.Join(c.reservation.Close(), sandbox.RemoveAll(c.Dir))
}
