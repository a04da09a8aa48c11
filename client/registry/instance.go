package registry

import (
	"context"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// detachGrace is how long a retiring monolith waits for the detaches that follow its last unmount.
const detachGrace = 2 * time.Second

// Spec says where a plugin is.
type Spec struct {
	ID   structs.PluginID
	Type structs.PluginType
	// Alloc and Namespace are empty for a plugin that something else runs.
	Alloc     structs.AllocID
	Namespace string
	Socket    string
	// Base is the folder of the plugin's mounts as it sees it, or empty if it sees the host's paths.
	Base string
	// OwnDisk marks the plugin in the agent. It takes calls only while its ID is no other plugin's.
	OwnDisk bool
}

// Instance is one plugin task, across its restarts, or one socket.
type Instance struct {
	registry  *Registry
	spec      Spec
	suspected watch.Notifier

	// The registry's lock guards the rest.

	// client is nil unless the instance is healthy.
	client  *csi.Client
	about   csi.Description
	trouble string
	// run is new each time that the instance turns healthy, as another process may be answering.
	run string
	// endProbes is nil unless the process is thought to run.
	endProbes context.CancelFunc
	// exited is true only if the process is known not to run.
	exited bool
	// queued is true if it starts as soon as its predecessor has stopped.
	queued bool
	// A retiring instance takes calls until it is closed.
	retiring, closed bool
	calls            int
}

// Add lists a plugin, as unhealthy and possibly running.
func (r *Registry) Add(spec Spec) *Instance {
	instance := &Instance{registry: r, spec: spec, run: r.config.Run, suspected: watch.NewNotifier(), trouble: "it has not answered yet"}
	r.change(func() { r.instances = append(r.instances, instance) })
	return instance
}

// Started says that the plugin's process runs, and starts to probe it.
func (i *Instance) Started() {
	ctx, cancel := context.WithCancel(i.registry.ctx)
	i.registry.change(func() {
		i.endProbesLocked()
		i.endProbes, i.exited, i.queued, i.trouble = cancel, false, false, "it has not answered yet"
	})
	i.registry.probers.Go(func() { i.probe(ctx) })
}

// Exited says that the plugin's process does not run, and why.
func (i *Instance) Exited(why string) {
	i.registry.change(func() {
		i.endProbesLocked()
		i.exited, i.trouble = true, why
	})
}

// Queue says that the instance is ready to start, and waits only for its predecessor to stop.
func (i *Instance) Queue() { i.registry.monitor.Change(func() { i.queued = true }) }

// Remove takes the instance off the list, once its process is gone for good.
func (i *Instance) Remove() {
	r := i.registry
	r.change(func() {
		i.endProbesLocked()
		i.closed = true
		r.instances = slices.DeleteFunc(r.instances, func(other *Instance) bool { return other == i })
	})
}

func (i *Instance) endProbesLocked() {
	if i.endProbes != nil {
		i.endProbes()
	}
	i.endProbes, i.client = nil, nil
}

// AwaitHealthy returns nil once the instance is healthy, or else the reason why it is not.
func (i *Instance) AwaitHealthy(ctx context.Context) error {
	var trouble string
	if i.registry.monitor.Await(ctx, func() bool { trouble = i.trouble; return i.client != nil }) != nil {
		return errs.Errorf(errs.Unavailable, "%s", trouble)
	}
	return nil
}

// Retire returns once the instance may be stopped, or the context ends. It calls
// waiting first if mounts hold the instance up.
func (i *Instance) Retire(ctx context.Context, waiting func()) {
	r := i.registry
	var needed bool
	r.change(func() { i.retiring, needed = true, i.neededLocked() })
	if needed {
		waiting()
		var detaches bool
		_ = r.monitor.Await(ctx, func() bool {
			detaches = !i.closed && i.about.Controller != nil && i.about.Controller.Attach && !i.replacedLocked(structs.PluginController)
			return !i.neededLocked()
		})
		if detaches {
			watch.Sleep(ctx, detachGrace)
		}
	}
	_ = r.monitor.Await(ctx, func() bool { i.closed = !i.neededLocked(); return i.closed })
	r.config.Changed()
	_ = r.monitor.Await(ctx, func() bool { return i.calls == 0 })
}

func (i *Instance) neededLocked() bool {
	return !i.closed && i.spec.Type.Provides(structs.PluginNode) && i.registry.pins[i.spec.ID] > 0 && !i.replacedLocked(structs.PluginNode)
}

func (i *Instance) replacedLocked(role structs.PluginType) bool {
	return slices.ContainsFunc(i.registry.instances, func(other *Instance) bool {
		return other != i && !other.spec.OwnDisk && other.plays(i.spec.ID, role) && !other.retiring && (other.usableLocked() || other.queued)
	})
}

func (i *Instance) plays(plugin structs.PluginID, role structs.PluginType) bool {
	return i.spec.ID == plugin && i.spec.Type.Provides(role)
}

func (i *Instance) usableLocked() bool { return i.client != nil && !i.closed }

// fitnessLocked puts an instance that has exited last, so that the plugin is
// listed as exited only if no call can be running in any.
func (i *Instance) fitnessLocked() int {
	switch {
	case i.usableLocked() && !i.retiring:
		return 3
	case i.usableLocked():
		return 2
	case !i.exited:
		return 1
	}
	return 0
}

func (i *Instance) describeLocked() string {
	switch {
	case i.closed:
		return "it is stopping"
	case i.client == nil:
		return i.trouble
	case i.retiring:
		return "it stops once its volumes are unmounted"
	}
	return "healthy"
}

func (i *Instance) listingLocked(role structs.PluginType) *structs.PluginInstance {
	listing := &structs.PluginInstance{
		Plugin: i.spec.ID, Role: role, Node: i.registry.config.Node, Alloc: i.spec.Alloc, Namespace: i.spec.Namespace, Run: i.run,
		Healthy: i.usableLocked(), Exited: i.exited, Description: i.describeLocked(),
		Provider: i.about.Provider, Version: i.about.Version,
	}
	if role == structs.PluginController {
		listing.Controller = i.about.Controller
		return listing
	}
	// New volumes would keep a retiring node plugin for ever.
	listing.NodeInfo, listing.Healthy = i.about.Node, listing.Healthy && !i.retiring
	return listing
}
