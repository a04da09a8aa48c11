//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// A rig is three servers and three clients. Writers run on a and b, and the
// controller plugin on c. It lasts until the program exits.
type rig struct {
	binary, dir string
	api         *api.Client
	provider    *provider.Provider
	hosts       int
	a, b        *host
}

func startRig(ctx context.Context, binary, dir string) (*rig, error) {
	r := &rig{binary: binary, dir: dir}
	for _, step := range []func(context.Context) error{r.startProvider, r.startAgents, r.startPlugin} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// startProvider keeps the storage in memory, so that a call takes only the time that a scenario gives it.
func (r *rig) startProvider(context.Context) error {
	storage := filepath.Join(r.dir, "storage")
	calls, err := os.Create(filepath.Join(r.dir, "calls.log"))
	if err := errors.Join(err, os.Mkdir(storage, 0o755), syscall.Mount("tmpfs", storage, "tmpfs", 0, "mode=755")); err != nil {
		return err
	}
	r.provider = provider.New(storage, provider.Features{HostPath: r.hostPath}, calls)
	return errors.Join(r.provider.Serve("a"), r.provider.Serve("b"), r.provider.Serve("c"))
}

// hostPath undoes the container paths that Nomad sends even to a plugin that runs in no container.
func (r *rig) hostPath(node, path string) string {
	if rest, ok := strings.CutPrefix(path, "/local/csi/"); ok {
		return filepath.Join(r.dir, node, "client", "csi", "node", harness.PluginID, rest)
	}
	return path
}

func (r *rig) addHost(name string) *host {
	r.hosts++
	return &host{name: name, ip: fmt.Sprint(subnet, r.hosts+1), dir: filepath.Join(r.dir, name)}
}

func (r *rig) powerOn(role string, hosts []*host) error {
	for _, h := range hosts {
		if err := h.powerOn(r.binary, fmt.Sprintf(commonConfig, h.name, h.dir, h.ip)+role); err != nil {
			return fmt.Errorf("start %s: %w", h.name, err)
		}
	}
	return nil
}

func (r *rig) startAgents(ctx context.Context) (err error) {
	servers := []*host{r.addHost("s1"), r.addHost("s2"), r.addHost("s3")}
	r.a, r.b = r.addHost("a"), r.addHost("b")
	clients := []*host{r.a, r.b, r.addHost("c")}
	var addresses []string
	for _, h := range servers {
		addresses = append(addresses, strconv.Quote(h.ip))
	}
	list := strings.Join(addresses, ", ")
	if r.api, err = api.NewClient(api.Config{Address: "http://" + servers[0].ip + ":4646"}); err != nil {
		return err
	}
	if err := makeBridge(); err != nil {
		return err
	}
	if err := r.powerOn(fmt.Sprintf(serverConfig, len(servers), list), servers); err != nil {
		return err
	}
	if err := cluster.Await(ctx, "a leader", func() error { return errorOf(r.api.Nodes(ctx, api.Query{})) }); err != nil {
		return err
	}
	if err := r.powerOn(fmt.Sprintf(clientConfig, list, filepath.Dir(workerIn(r.dir))), clients); err != nil {
		return err
	}
	return each(clients, func(h *host) error { return r.awaitReady(ctx, h) })
}

func (r *rig) awaitReady(ctx context.Context, h *host) error {
	return cluster.Await(ctx, "node "+h.name, func() error {
		nodes, _, err := r.api.Nodes(ctx, api.Query{})
		for _, node := range nodes {
			if node.Name == h.name && node.Status == "ready" {
				h.nodeID = node.ID
				return nil
			}
		}
		return errors.Join(errors.New("it is not ready"), err)
	})
}

func (r *rig) startPlugin(ctx context.Context) error {
	if err := errors.Join(r.submit(ctx, r.pluginJob("node").As("system")), r.submit(ctx, r.pluginJob("controller").On("c"))); err != nil {
		return err
	}
	return cluster.Await(ctx, "the plugin", func() error {
		plugin, _, err := r.api.Plugin(ctx, harness.PluginID, api.Query{})
		if err != nil {
			return err
		}
		if plugin.ControllersHealthy != 1 || plugin.NodesHealthy != 3 {
			return fmt.Errorf("%d controllers and %d nodes are healthy", plugin.ControllersHealthy, plugin.NodesHealthy)
		}
		// A healthy controller may not take calls yet.
		return r.create(ctx, "probe")
	})
}

func (r *rig) pluginJob(kind string) harness.Job {
	job := harness.Service("plugin-"+kind, "relay", r.provider.Socket("${node.unique.name}"))
	job.Task.Driver, job.Task.Config["command"] = "raw_exec", workerIn(r.dir)
	job.Task.CSIPluginConfig = &api.TaskCSIPluginConfig{ID: harness.PluginID, Type: kind, MountDir: "/csi"}
	return job
}

func errorOf[T any](_ T, _ api.Meta, err error) error { return err }

// each stops at the first error.
func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}
