//go:build linux

package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// Patience bounds every wait for something that should happen by itself.
const Patience = time.Minute

var plainClient = &http.Client{Timeout: Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

// Access holds what a secured cluster asks of its users. The zero value suits an open one.
type Access struct {
	// TLS, if set, is the client with which to speak HTTPS.
	TLS   *http.Client
	Token string
	// Env is added to the environment of each Command.
	Env []string
}

func (a Access) client() *http.Client { return cmp.Or(a.TLS, plainClient) }

// A StatusError is an HTTP reply other than 200.
type StatusError struct {
	Code          int
	Request, Body string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%s: %d %s", e.Request, e.Code, e.Body) }

// URL is the address of the host's HTTP API.
func (h *Host) URL() string {
	if h.cluster.Access.TLS != nil {
		return "https://" + h.address(httpPort)
	}
	return "http://" + h.address(httpPort)
}

// Call sends one request to the host. in and out are JSON, and either may be nil.
func (h *Host) Call(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, h.URL()+path, &body)
	if err != nil {
		return err
	}
	if token := h.cluster.Access.Token; token != "" {
		req.Header.Set("X-Nomad-Token", token)
	}
	resp, err := h.cluster.Access.client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	switch {
	case err != nil:
		return err
	case resp.StatusCode != http.StatusOK:
		return &StatusError{Code: resp.StatusCode, Request: method + " " + path, Body: string(bytes.TrimSpace(reply))}
	case out == nil:
		return nil
	}
	return json.Unmarshal(reply, out)
}

// Server returns the first server that is answering, or else the first.
func (c *Cluster) Server() *Host {
	return c.Servers[max(0, slices.IndexFunc(c.Servers, (*Host).Answering))]
}

// Call sends one request to a server that is answering.
func (c *Cluster) Call(ctx context.Context, method, path string, in, out any) error {
	return c.Server().Call(ctx, method, path, in, out)
}

// Command returns a CLI command that is aimed at this cluster and no other.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, c.options.Binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "NOMAD_") || strings.HasPrefix(variable, "PANNIER_")
	})
	cmd.Env = append(cmd.Env, "NOMAD_ADDR="+c.Server().URL(), "NOMAD_TOKEN="+c.Access.Token)
	cmd.Env = append(cmd.Env, c.Access.Env...)
	return cmd
}

// Await asks check until it returns nil, and gives up with its last error.
func Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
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
				var address string
				if err := h.Call(ctx, http.MethodGet, "/v1/status/leader", nil, &address); err != nil {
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
		var nodes []struct{ ID, Name, Status string }
		if err := h.cluster.Call(ctx, http.MethodGet, "/v1/nodes", nil, &nodes); err != nil {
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
		return fmt.Errorf("the nodes are %v", nodes)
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
		var plugin struct{ ControllersHealthy, NodesHealthy int }
		err := c.Call(ctx, http.MethodGet, "/v1/plugin/csi/"+id, nil, &plugin)
		if err == nil && (plugin.ControllersHealthy != controllers || plugin.NodesHealthy != nodes) {
			return fmt.Errorf("it has %+v", plugin)
		}
		return err
	})
}
