// Package plugintask is the hook for tasks that are CSI plugins. It gives each its socket
// and the folder of its mounts, lists it in the node's registry, fails a run that does not
// answer in time, and keeps it running for as long as the node needs it.
package plugintask

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	socketName           = "csi.sock"
	defaultMountDir      = "/csi"
	defaultBase          = "/local/csi"
	defaultHealthTimeout = 30 * time.Second

	eventHealthy   workload.TaskEventType = "Plugin became healthy"
	eventUnhealthy workload.TaskEventType = "Plugin became unhealthy"

	notStarted = "it has not started"
)

type node struct {
	registry *registry.Registry
	mounts   *mounts.Manager
	sockets  string
}

// Hook returns the hook, which makes the folders of the plugins' sockets in socketDir.
func Hook(plugins *registry.Registry, manager *mounts.Manager, socketDir string) hook.Hook {
	n := &node{plugins, manager, socketDir}
	return hook.Hook{Orphan: n.orphanSteps, Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(task hook.Task) hook.TaskSteps { return n.taskSteps(alloc, task) }}
	}}
}

// socketDir is short, since a socket's path has to be, and the task's own, since two allocations of a plugin may overlap.
func (n *node) socketDir(alloc structs.AllocID, task string) string {
	sum := sha256.Sum256([]byte(string(alloc) + "/" + task))
	return filepath.Join(n.sockets, fmt.Sprintf("%s-%x", alloc.Short(), sum[:3]))
}

func (n *node) orphanSteps(id structs.AllocID) hook.OrphanSteps {
	return hook.OrphanSteps{
		// A task may need its volume's plugin in order to stop cleanly.
		StopsLast: func(task string) bool {
			_, err := os.Stat(n.socketDir(id, task))
			return err == nil
		},
		Clean: func(task string) error { return allocdir.Remove(n.socketDir(id, task)) },
	}
}

type plugin struct {
	*node
	task     hook.Task
	id       structs.PluginID
	dir      string
	isolated bool
	instance *registry.Instance
	// launched is true if this agent has seen the present run.
	launched bool
}

func (n *node) taskSteps(alloc hook.Alloc, task hook.Task) hook.TaskSteps {
	config, allocID := task.Config(), alloc.Current().ID
	if config.Plugin == nil {
		return hook.TaskSteps{}
	}
	p := &plugin{node: n, task: task, id: config.Plugin.ID, dir: n.socketDir(allocID, config.Name), isolated: task.Capabilities().Isolated}
	if task.Dead() {
		return hook.TaskSteps{Steps: hook.Steps{Close: p.removeFolders}}
	}
	spec := registry.Spec{ID: p.id, Type: config.Plugin.Type, Alloc: allocID, Namespace: alloc.Current().Namespace, Socket: filepath.Join(p.dir, socketName)}
	if p.isolated {
		spec.Base = baseOf(config.Plugin)
	}
	if p.instance = n.registry.Add(spec); !alloc.Restored() {
		p.instance.Exited(notStarted)
	}
	return hook.TaskSteps{
		Prepare: p.prepare, Queued: p.instance.Queue, Retire: p.retire,
		Steps: hook.Steps{AfterStart: p.awaitHealthy, AfterStop: p.exited, Close: func() { p.instance.Remove(); p.removeFolders() }},
	}
}

// baseOf returns the folder of an isolated plugin's mounts, as it sees it.
func baseOf(config *workload.PluginConfig) string {
	return path.Join("/", cmp.Or(config.StagePublishBaseDir, defaultBase))
}

// prepare gives the task its socket's folder, and the folder of its mounts if it cannot see the host's.
func (p *plugin) prepare(_ context.Context, plan *hook.Plan) error {
	p.instance.Exited(notStarted)
	config, spec, socket := plan.Facts.Task.Plugin, plan.Spec, filepath.Join(p.dir, socketName)
	if err := errors.Join(os.MkdirAll(p.dir, 0o700), os.Chmod(p.dir, 0o777)); err != nil { // its parent keeps others out
		return err
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if p.isolated {
		inside := path.Join("/", cmp.Or(config.MountDir, defaultMountDir))
		socket = path.Join(inside, socketName)
		spec.Mounts = append(spec.Mounts, drivers.Mount{Source: p.dir, Target: inside})
	}
	if len(socket) > csi.MaxSocketPath {
		return errs.Errorf(errs.Invalid, "the plugin's socket %s is longer than %d bytes; give the agent a shorter data_dir", socket, csi.MaxSocketPath)
	}
	spec.Plugin = true
	plan.Facts.Defaults = structs.Overlay(plan.Facts.Defaults, map[string]string{"CSI_ENDPOINT": "unix://" + socket})
	if !p.isolated || !config.Type.Provides(structs.PluginNode) {
		return nil
	}
	spec.Mounts = append(spec.Mounts, drivers.Mount{Source: p.mounts.PluginDir(p.id), Target: baseOf(config), Propagation: drivers.PropagationBidirectional})
	return p.mounts.Share(p.id)
}

// awaitHealthy has the run probed, and fails one that has never answered and does not in time.
func (p *plugin) awaitHealthy(ctx context.Context) error {
	p.instance.Started()
	if p.launched = true; p.task.Healthy() {
		return nil
	}
	timeout := cmp.Or(p.task.Config().Plugin.HealthTimeout, defaultHealthTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := p.instance.AwaitHealthy(limited); {
	case err == nil:
		p.task.MarkHealthy()
		p.task.Event(eventHealthy, "The plugin answers")
	case ctx.Err() == nil:
		p.task.Fail(eventUnhealthy, errs.Errorf(errs.Unavailable, "The plugin was not healthy within its health_timeout of %s: %v", timeout, err))
	}
	return nil
}

func (p *plugin) exited(context.Context) {
	why := notStarted
	if p.launched {
		why, p.launched = "its task has exited", false
	}
	p.instance.Exited(why)
}

func (p *plugin) retire(ctx context.Context) {
	p.instance.Retire(ctx, func() {
		p.task.Event(hook.EventWaiting, "Waiting for the plugin's volumes on this node to be unmounted")
	})
}

func (p *plugin) removeFolders() {
	if p.isolated {
		p.mounts.Unshare(p.id)
	}
	if err := allocdir.Remove(p.dir); err != nil {
		p.task.Logger().Warn("cannot remove the plugin's socket", "error", err)
	}
}
