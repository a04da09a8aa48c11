// Package registry knows the CSI plugins on this node: whether each is healthy,
// which of several instances takes the calls, and when one may stop.
//
// A plugin is listed from the moment that it is added, and takes calls only while
// its probes succeed. An instance that is asked to retire stays for as long as
// the node's mounts need it and nothing else can serve them.
package registry

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var roles = []structs.PluginType{structs.PluginController, structs.PluginNode}

// Config is what a registry needs. Its functions are called with no lock held, and must not block.
type Config struct {
	Node structs.NodeID
	// Run names this run of the agent.
	Run     string
	Metrics *csi.Metrics
	Logger  hclog.Logger
	// Changed hears that List may have changed.
	Changed func()
	// Healthy hears that an instance of the plugin has turned healthy.
	Healthy func(structs.PluginID)
	// Thaw hears that an instance which freezes volumes has ended, or has stopped answering.
	Thaw func(structs.PluginID)
}

// Registry holds a node's plugins. It is safe for concurrent use.
type Registry struct {
	config  Config
	ctx     context.Context
	cancel  context.CancelFunc
	probers sync.WaitGroup

	monitor watch.Monitor
	// instances are oldest first.
	instances []*Instance
	// pins counts each plugin's mounts, and its node calls in flight.
	pins map[structs.PluginID]int
	// runs counts the times that an instance has turned healthy.
	runs int
	// diskIDTaken is the servers' last word on whose structs.DiskPlugin is, and nil before their first.
	diskIDTaken *bool
}

// New returns an empty registry.
func New(config Config) *Registry {
	ctx, cancel := context.WithCancel(context.Background())
	return &Registry{config: config, ctx: ctx, cancel: cancel, pins: map[structs.PluginID]int{}}
}

// Close ends all probes and connections.
func (r *Registry) Close() {
	r.cancel()
	r.probers.Wait()
}

func (r *Registry) change(change func()) {
	r.monitor.Change(change)
	r.config.Changed()
}

// List returns, for each role of each plugin, the instance that answers for it. It leaves out the node's own disk.
func (r *Registry) List() []*structs.PluginInstance { return r.list(false) }

// ListOwnDisk returns the instances of the node's own disk, if it has one.
func (r *Registry) ListOwnDisk() []*structs.PluginInstance { return r.list(true) }

// SetDiskIDTaken notes whether structs.DiskPlugin means another plugin, and reports whether it has ceased to.
func (r *Registry) SetDiskIDTaken(taken bool) (freed bool) {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	freed, r.diskIDTaken = r.diskIDTaken != nil && *r.diskIDTaken && !taken, &taken
	return freed
}

func (r *Registry) list(ownDisk bool) []*structs.PluginInstance {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	var list []*structs.PluginInstance
	for _, instance := range r.instances {
		for _, role := range roles {
			if r.fittestLocked(instance.spec.ID, role, ownDisk) == instance {
				list = append(list, instance.listingLocked(role))
			}
		}
	}
	slices.SortFunc(list, func(a, b *structs.PluginInstance) int {
		return cmp.Or(cmp.Compare(a.Plugin, b.Plugin), cmp.Compare(a.Role, b.Role))
	})
	return list
}

// chooseLocked returns the instance that takes the role's calls, or nil. The node's own disk
// and another plugin of its ID never stand in for each other, however unhealthy one is.
func (r *Registry) chooseLocked(plugin structs.PluginID, role structs.PluginType) *Instance {
	own, other := r.fittestLocked(plugin, role, true), r.fittestLocked(plugin, role, false)
	switch {
	case r.diskIDTaken == nil:
		return cmp.Or(other, own)
	case *r.diskIDTaken:
		return other
	}
	return cmp.Or(own, other)
}

// fittestLocked returns the fittest instance in the role, the newest among equals, or nil.
func (r *Registry) fittestLocked(plugin structs.PluginID, role structs.PluginType, ownDisk bool) *Instance {
	var best *Instance
	for _, instance := range r.instances {
		if instance.plays(plugin, role) && instance.spec.OwnDisk == ownDisk && (best == nil || instance.fitnessLocked() >= best.fitnessLocked()) {
			best = instance
		}
	}
	return best
}

// Use is the right to call an instance. The instance does not retire before Done.
type Use struct {
	Client *csi.Client
	// Base is the folder of the plugin's mounts as it sees it, or empty if it sees the host's paths.
	Base string
	// Run is as List gives it.
	Run string

	instance *Instance
	role     structs.PluginType
}

// Use returns the healthy instance that takes the role's calls, or an errs.Unavailable that says why there is none.
func (r *Registry) Use(plugin structs.PluginID, role structs.PluginType) (*Use, error) {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	instance := r.chooseLocked(plugin, role)
	switch {
	case instance == nil:
		return nil, errs.Errorf(errs.Unavailable, "no %s plugin %q runs on node %s", role, plugin, r.config.Node.Short())
	case !instance.usableLocked():
		return nil, errs.Errorf(errs.Unavailable, "%s plugin %q on node %s is not healthy: %s", role, plugin, r.config.Node.Short(), instance.describeLocked())
	}
	use := &Use{Client: instance.client, Base: instance.spec.Base, Run: instance.run, instance: instance, role: role}
	use.countLocked(1)
	return use, nil
}

// Done ends the use. err is the outcome of its calls.
func (u *Use) Done(err error) {
	u.instance.registry.monitor.Change(func() { u.countLocked(-1) })
	if class := errs.ClassOf(err); class == errs.Unavailable || class == errs.Uncertain {
		u.instance.suspected.Notify()
	}
}

func (u *Use) countLocked(by int) {
	u.instance.calls += by
	if u.role == structs.PluginNode {
		u.instance.registry.pinLocked(u.instance.spec.ID, by)
	}
}

// Pin records a mount that the plugin will have to undo.
func (r *Registry) Pin(plugin structs.PluginID) { r.monitor.Change(func() { r.pinLocked(plugin, 1) }) }

// Unpin records that a mount is gone.
func (r *Registry) Unpin(plugin structs.PluginID) {
	r.monitor.Change(func() { r.pinLocked(plugin, -1) })
}

func (r *Registry) pinLocked(plugin structs.PluginID, by int) {
	if r.pins[plugin] += by; r.pins[plugin] == 0 {
		delete(r.pins, plugin)
	}
}

// Unused reports whether the plugin has no instance and no mount on the node.
func (r *Registry) Unused(plugin structs.PluginID) bool {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.pins[plugin] == 0 && r.chooseLocked(plugin, structs.PluginNode) == nil
}
