//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	fewTasks, manyTasks = 25, 250
	// inspectionTime is how often a node measures each of its mounts, the rarest thing that it does for an idle task.
	inspectionTime = 30 * time.Second
	localPlugin    = "local"
)

// withLocalPlugin gives use a cluster that has yet to start, whose clients expect the built-in plugin.
func withLocalPlugin(ctx context.Context, o options, use func(*cluster.Cluster) error) error {
	return withCluster(ctx, o, func(h *cluster.Host) string {
		return fmt.Sprintf("client {\n csi_plugin %q {\n type = \"monolith\"\n endpoint = %q\n }\n}", localPlugin, h.Dir+".sock")
	}, use)
}

// withCluster gives use a cluster of one server, which is yet to be given clients and started.
func withCluster(ctx context.Context, o options, clientConfig func(*cluster.Host) string, use func(*cluster.Cluster) error) (err error) {
	c, err := cluster.New(cluster.Options{Binary: o.binary, Config: func(h *cluster.Host) string {
		if h.IsServer {
			return ""
		}
		return clientConfig(h)
	}})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			c.WriteLogTails(os.Stderr, 10)
		}
		err = errors.Join(err, c.Close())
	}()
	return use(c)
}

// startLocalPlugins starts the cluster, and on each client the built-in plugin on the folder.
func startLocalPlugins(ctx context.Context, o options, c *cluster.Cluster, folder string) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	clients := c.Hosts()[len(c.Servers):]
	for _, h := range clients {
		if _, err := h.Spawn(o.binary, "plugin", localPlugin, "-dir", folder, "-endpoint", h.Dir+".sock", "-node-id", h.Name); err != nil {
			return err
		}
	}
	return c.AwaitPlugin(ctx, localPlugin, len(clients), len(clients))
}

// idleTasks compares what a real client spends on each idle task with a volume, when it has few and when it has many.
// A third client has none, and shows what is not the tasks' doing.
func idleTasks(ctx context.Context, o options, c *cluster.Cluster, results *table) error {
	counts, clients := []int{0, fewTasks, manyTasks}, map[int]*cluster.Host{}
	for _, count := range counts {
		clients[count] = c.AddClient(fmt.Sprint("c", count))
	}
	if err := inOrder(
		func() error { return startLocalPlugins(ctx, o, c, filepath.Join(c.Dir, "storage")) },
		func() error { return startIdleTasks(ctx, c.API(), clients[fewTasks].Name, fewTasks) },
		func() error { return startIdleTasks(ctx, c.API(), clients[manyTasks].Name, manyTasks) },
	); err != nil {
		return err
	}
	pause(ctx, profileTime)
	spent := map[int]time.Duration{}
	for _, sign := range []time.Duration{-1, 1} {
		if sign > 0 {
			pause(ctx, 2*inspectionTime)
		}
		for count, h := range clients {
			total, err := cpuOf(h.AgentProc())
			if err != nil {
				return err
			}
			spent[count] += sign * total
		}
	}
	percent := func(d time.Duration) float64 { return 100 * float64(d) / float64(2*inspectionTime) }
	each := func(count int) float64 { return percent(spent[count]-spent[0]) / float64(count) }
	results.addColumn("idle tasks")
	for _, count := range counts {
		results.set(fmt.Sprintf("an agent's CPU with %d, %%", count), percent(spent[count]))
	}
	results.set(fmt.Sprintf("what each adds at %d, over that at %d", manyTasks, fewTasks), each(manyTasks)/each(fewTasks))
	return ctx.Err()
}

// startIdleTasks runs tasks that sleep on the node, each with a new volume, and waits until all run.
func startIdleTasks(ctx context.Context, client *api.Client, node string, count int) error {
	mode, block := string(structs.SingleNodeWriter), "data"
	if err := inParallel(count, func(i int) error {
		id := fmt.Sprintf("%s[%d]", node, i)
		_, err := client.CreateVolume(ctx, &api.VolumeSpec{
			ID: id, Name: id, PluginID: localPlugin,
			RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: mode, AttachmentMode: string(structs.FileSystem)}},
		})
		return err
	}); err != nil {
		return err
	}
	group := &api.TaskGroup{
		Name: new("group"), Count: &count, EphemeralDisk: &api.EphemeralDisk{SizeMB: new(1)},
		Constraints: []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "=", RTarget: node}},
		Volumes: map[string]*api.VolumeRequest{block: {
			Name: block, Type: string(workload.VolumeCSI), Source: node, PerAlloc: true, AccessMode: mode, AttachmentMode: string(structs.FileSystem),
		}},
		Tasks: []*api.Task{{
			Name: "task", Driver: workload.DriverExec, Config: map[string]any{"command": "/bin/sleep", "args": []string{"3600"}},
			VolumeMounts: []*api.VolumeMount{{Volume: &block, Destination: new("/data")}},
		}},
	}
	if _, err := client.RegisterJob(ctx, api.JobRequest{Job: &api.Job{ID: &node, TaskGroups: []*api.TaskGroup{group}}}); err != nil {
		return err
	}
	return cluster.Await(ctx, "the tasks on "+node, func() error {
		pause(ctx, time.Second)
		running, _, err := client.JobAllocs(ctx, node, api.Query{Filter: `ClientStatus == "running"`})
		if err == nil && len(running) < count {
			err = fmt.Errorf("%d of %d run", len(running), count)
		}
		return err
	})
}
