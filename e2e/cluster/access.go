//go:build linux

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// Timeout bounds every wait for something that should happen by itself.
const Timeout = time.Minute

// URL is the address of the host's HTTP API.
func (h *Host) URL() string {
	if h.cluster.Access.TLS != (api.TLSConfig{}) {
		return "https://" + h.address(httpPort)
	}
	return "http://" + h.address(httpPort)
}

// API returns a client of the host's HTTP API. It panics if Access names unreadable files.
func (h *Host) API() *api.Client {
	c := h.cluster
	config := c.Access
	config.Address = h.URL()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clients[config] == nil {
		client, err := api.NewClient(config)
		if err != nil {
			panic(err)
		}
		c.clients[config] = client
	}
	return c.clients[config]
}

// Server returns the first server that is answering, or else the first.
func (c *Cluster) Server() *Host {
	return c.Servers[max(0, slices.IndexFunc(c.Servers, (*Host).Answering))]
}

// API returns a client of a server that is answering.
func (c *Cluster) API() *api.Client { return c.Server().API() }

// Command returns a CLI command that is aimed at this cluster and no other.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.options.Binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "NOMAD_") || strings.HasPrefix(variable, "PANNIER_")
	})
	tls := c.Access.TLS
	cmd.Env = append(cmd.Env, "NOMAD_ADDR="+c.Server().URL(), "NOMAD_TOKEN="+c.Access.Token, "NOMAD_CACERT="+tls.CACert,
		"NOMAD_CLIENT_CERT="+tls.ClientCert, "NOMAD_CLIENT_KEY="+tls.ClientKey, "NOMAD_TLS_SERVER_NAME="+tls.ServerName)
	return cmd
}

// Await asks check until it returns nil, and gives up with its last error.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("waited in vain for %s: %w", what, err)
		}
	}
}

// AwaitLeader returns the leader once every answering server names it.
func (c *Cluster) AwaitLeader(ctx context.Context) (leader *Host, err error) {
	err = Await(ctx, "a leader", func() error {
		named := map[string]bool{}
		for _, h := range c.Servers {
			if h.Answering() {
				address, err := h.API().Leader(ctx)
				if err != nil {
					return err
				}
				named[address] = true
			}
		}
		for _, leader = range c.Servers {
			if len(named) == 1 && named[leader.RPCAddress()] && leader.Answering() {
				return nil
			}
		}
		return fmt.Errorf("the servers that run name %v", named)
	})
	return leader, err
}

// AwaitStatus waits for the client's node to be "ready" or "down".
func (h *Host) AwaitStatus(ctx context.Context, status string) error {
	return Await(ctx, "node "+h.Name+" to be "+status, func() error {
		nodes, _, err := h.cluster.API().Nodes(ctx, api.Query{})
		if err != nil {
			return err
		}
		for _, node := range nodes {
			if node.Name == h.Name && node.Status == status {
				h.mu.Lock()
				defer h.mu.Unlock()
				h.nodeID = node.ID
				return nil
			}
		}
		return errors.New("it is not")
	})
}

// NodeID is known once AwaitStatus has returned.
func (h *Host) NodeID() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.nodeID
}

// AwaitPlugin waits for a plugin to have these numbers of healthy instances.
func (c *Cluster) AwaitPlugin(ctx context.Context, id string, controllers, nodes int) error {
	return Await(ctx, fmt.Sprintf("plugin %s to have %d controllers and %d nodes", id, controllers, nodes), func() error {
		plugin, _, err := c.API().Plugin(ctx, id, api.Query{})
		if err == nil && (plugin.ControllersHealthy != controllers || plugin.NodesHealthy != nodes) {
			return fmt.Errorf("it has %+v", plugin.PluginCounts)
		}
		return err
	})
}
