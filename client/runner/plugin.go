package runner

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
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	socketName           = "csi.sock"
	defaultMountDir      = "/csi"
	defaultBase          = "/local/csi"
	defaultHealthTimeout = 30 * time.Second
)

// socketDir is short, since a socket's path has to be, and the task's own, since two allocations of a plugin may overlap.
func (h *Host) socketDir(alloc structs.AllocID, task string) string {
	sum := sha256.Sum256([]byte(string(alloc) + "/" + task))
	return filepath.Join(h.SocketDir, fmt.Sprintf("%s-%x", alloc.Short(), sum[:3]))
}

func (t *task) socketDir() string { return t.runner.host.socketDir(t.runner.id, t.name) }

func (t *task) addPlugin(config *workload.PluginConfig) {
	spec := registry.Spec{ID: config.ID, Type: config.Type, Alloc: t.runner.id, Socket: filepath.Join(t.socketDir(), socketName)}
	if t.isolated() {
		spec.Base = path.Join("/", cmp.Or(config.StagePublishBaseDir, defaultBase))
	}
	t.plugin, t.needed = t.runner.host.Plugins.Add(spec), true
}

// equipPlugin gives the task its socket's folder, and the folder of its mounts if it cannot see the host's.
func (t *task) equipPlugin(config *workload.PluginConfig, spec *drivers.TaskSpec, facts *taskenv.Facts) error {
	dir, manager := t.socketDir(), t.runner.host.Mounts
	socket := filepath.Join(dir, socketName)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777)); err != nil { // its parent keeps others out
		return err
	}
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if t.isolated() {
		inside := path.Join("/", cmp.Or(config.MountDir, defaultMountDir))
		socket = path.Join(inside, socketName)
		spec.Mounts = append(spec.Mounts, drivers.Mount{Source: dir, Target: inside})
	}
	if len(socket) > csi.MaxSocketPath {
		return invalid("the plugin's socket %s is longer than %d bytes; give the agent a shorter data_dir", socket, csi.MaxSocketPath)
	}
	spec.Plugin, facts.Defaults = true, map[string]string{"CSI_ENDPOINT": "unix://" + socket}
	if !t.isolated() || !config.Type.Provides(structs.PluginNode) {
		return nil
	}
	spec.Mounts = append(spec.Mounts, drivers.Mount{
		Source: manager.PluginDir(config.ID), Target: path.Join("/", cmp.Or(config.StagePublishBaseDir, defaultBase)),
		Propagation: drivers.PropagationBidirectional,
	})
	return manager.Share(config.ID)
}

// awaitPlugin has a plugin's run probed. It returns an error if the plugin is not
// healthy in time, and nil for any other task or if the context ends.
func (t *task) awaitPlugin(ctx context.Context) error {
	if t.plugin == nil {
		return nil
	}
	t.plugin.Started()
	r := t.runner
	r.monitor.Lock()
	answered, timeout := t.state.Answered, cmp.Or(t.configLocked().Plugin.HealthTimeout, defaultHealthTimeout)
	r.monitor.Unlock()
	if answered {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := t.plugin.AwaitHealthy(limited); {
	case err == nil:
		r.monitor.Change(func() {
			t.state.Answered = true
			t.noteLocked(eventHealthy, "The plugin answers")
		})
	case ctx.Err() == nil:
		t.note(eventUnhealthy, fmt.Sprintf("The plugin was not healthy within its health_timeout of %s: %v", timeout, err))
		return err
	}
	return nil
}

func (t *task) pluginExited(why string) {
	if t.plugin != nil {
		t.plugin.Exited(why)
	}
}

func (t *task) removePlugin() {
	if t.plugin == nil {
		return
	}
	t.plugin.Remove()
	if _, config := t.config(); t.isolated() && config.Plugin != nil {
		t.runner.host.Mounts.Unshare(config.Plugin.ID)
	}
	if err := allocdir.Remove(t.socketDir()); err != nil {
		t.logger.Warn("cannot remove the plugin's socket", "error", err)
	}
}

func (r *Runner) queuePlugins() {
	for _, t := range r.tasks {
		if t.plugin != nil {
			t.plugin.Queue()
		}
	}
}

// retirePlugins waits for a reason to stop, and then for the node to be able to do
// without each plugin. The function that it returns ends the wait.
func (r *Runner) retirePlugins(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var waits sync.WaitGroup
	for _, t := range r.tasks {
		if t.plugin == nil {
			continue
		}
		waits.Go(func() {
			if r.monitor.Await(ctx, func() bool { return r.state.Ending != "" }) != nil {
				return
			}
			t.plugin.Retire(ctx, func() { t.waiting("Waiting for the plugin's volumes on this node to be unmounted") })
			r.monitor.Change(func() { t.needed = ctx.Err() != nil })
		})
	}
	return func() { cancel(); waits.Wait() }
}
