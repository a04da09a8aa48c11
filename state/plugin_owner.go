package state

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var pluginOwners = &table[structs.PluginOwner]{
	id: pluginOwnerTable, name: "plugin-owners", since: 2,
	key: func(o *structs.PluginOwner) key { return keyOf(string(o.Plugin)) },
	indexes: map[string]index[structs.PluginOwner]{
		"unused": when(
			func(o *structs.PluginOwner) bool { return !o.UnusedSince.IsZero() },
			func(o *structs.PluginOwner) key { return key{}.ordered(uint64(o.UnusedSince.Unix())) }),
	},
}

// PluginOwner returns who may run the plugin, or nil if its ID is nobody's.
func (s *Snapshot) PluginOwner(id structs.PluginID, now time.Time) *structs.PluginOwner {
	if owner := pluginOwners.get(s, keyOf(string(id))); owner != nil && !owner.Lapsed(now) {
		return owner
	}
	return nil
}

// PluginOwnersWith returns the owners that the job's plugins have once the caller has submitted it, or refuses that.
func (s *Snapshot) PluginOwnersWith(job *workload.Job, caller structs.Caller, now time.Time) (owners []*structs.PluginOwner, err error) {
	if s.Format() == 1 {
		return nil, nil
	}
	for _, plugin := range job.Plugins() {
		if err := s.checkNotDiskID(plugin.ID, caller, now); err != nil {
			return nil, err
		}
		owner, err := s.ownerWith(plugin.ID, job.Namespace, caller, now)
		if err != nil {
			return nil, err
		}
		owners = append(owners, owner)
	}
	return owners, nil
}

func (s *Snapshot) ownerWith(id structs.PluginID, namespace string, caller structs.Caller, now time.Time) (*structs.PluginOwner, error) {
	owner := s.PluginOwner(id, now)
	switch {
	case owner != nil && caller.Tenant && owner.Admits(namespace):
		return owner, nil
	case owner != nil && caller.Tenant:
		return nil, errs.Errorf(errs.Denied, "Permission denied: plugin ID %q belongs to another namespace or to an agent's file: "+
			"choose another, or have the job submitted with a management token", id)
	case caller.Tenant && s.namedByOthers(id, namespace):
		return nil, errs.Errorf(errs.Denied, "Permission denied: plugin ID %q is named by a class, or by another namespace's volumes: "+
			"choose another, or have the job submitted with a management token", id)
	case owner == nil:
		return &structs.PluginOwner{Plugin: id, Namespaces: []string{namespace}, Trusted: !caller.Tenant}, nil
	}
	// An operator's submission takes the ID from the namespaces that no longer run it.
	others := slices.DeleteFunc(slices.Clone(owner.Namespaces), func(n string) bool { return n == namespace || !s.runsPlugin(n, id) })
	if len(others) > 0 && !owner.Trusted {
		return nil, errs.Errorf(errs.Conflict, "plugin ID %q belongs to namespace %q, which runs it: stop that job first or, to share the ID, "+
			"submit that one with a management token too", id, others[0])
	}
	return &structs.PluginOwner{Plugin: id, Namespaces: slices.Sorted(slices.Values(append(others, namespace))), Trusted: true}, nil
}

// namedByOthers reports whether an instance of the plugin would be sent secrets that are not the namespace's.
func (s *Snapshot) namedByOthers(id structs.PluginID, namespace string) bool {
	hasOthers := func(from source) bool {
		for range filter(s.nextParts(from, span{}), func(n string) bool { return n != namespace }) {
			return true
		}
		return false
	}
	k := keyOf(string(id))
	return classes.first(s, "plugin", k) != nil || hasOthers(snapshots.source("namespace", k)) ||
		slices.ContainsFunc(s.pluginSources(VolumeQuery{Plugin: id}), hasOthers)
}

// checkTrusted refuses a class whose credentials would go to a plugin that a team has brought on its own.
func (s *Snapshot) checkTrusted(class *structs.VolumeClass, now time.Time) error {
	owner := s.PluginOwner(class.Settings.Plugin, now)
	if owner == nil || owner.Trusted || !class.HasCredentials() {
		return nil
	}
	return errs.Errorf(errs.Conflict, "plugin ID %q belongs to a job of namespace %q, which would be sent the credentials of class %q: "+
		"if you trust that job, first submit it with a management token", owner.Plugin, strings.Join(owner.Namespaces, ", "), class.Name)
}

// runningPluginKeys lists an allocation under each of its plugins, until it has ended.
func runningPluginKeys(a *workload.Allocation) (keys []key) {
	if a.Status.Terminal() || a.Job == nil || a.Group() == nil {
		return nil
	}
	for _, plugin := range a.Group().Plugins() {
		keys = append(keys, keyOf(string(plugin.ID), a.Namespace))
	}
	return keys
}

// runsPlugin counts allocations that are stopping too: a node plugin stays until its volumes are unmounted.
func (s *Snapshot) runsPlugin(namespace string, id structs.PluginID) bool {
	k := keyOf(string(id), namespace)
	return jobs.first(s, "plugin", k) != nil || allocs.first(s, "plugin", k) != nil
}

func (tx *txn) putPluginOwner(owner *structs.PluginOwner) {
	old := pluginOwners.get(&tx.Snapshot, pluginOwners.key(owner))
	if reflect.DeepEqual(old, owner) {
		return
	}
	pluginOwners.put(tx, owner)
	tx.plugins.add(owner.Plugin)
	for instance := range instances.list(&tx.Snapshot, primary, keyOf(string(owner.Plugin))) {
		if !instance.Refused && !tx.admitsInstance(instance, tx.now) {
			tx.putInstance(instance.AsRefused())
		}
	}
	// Each new row takes two lapsed ones along, so the table shrinks with no sweep.
	for range 2 {
		if oldest := pluginOwners.first(&tx.Snapshot, "unused", key{}); oldest != nil && oldest.Lapsed(tx.now) {
			pluginOwners.remove(tx, oldest)
		}
	}
}

// settleOwner starts and stops the time after which an unused ID is free.
func (tx *txn) settleOwner(id structs.PluginID, used bool) {
	owner := pluginOwners.get(&tx.Snapshot, keyOf(string(id)))
	if owner == nil || used == owner.UnusedSince.IsZero() {
		return
	}
	if owner.Lapsed(tx.now) { // a class may have been given the free ID since
		pluginOwners.remove(tx, owner)
		return
	}
	next := *owner
	if next.UnusedSince = tx.now; used {
		next.UnusedSince = time.Time{}
	}
	pluginOwners.put(tx, &next)
}

// bringer returns the namespace that runs an instance, or "" for an agent's file. It is unknown
// only if the allocation is gone from the state, and the node is from before format 2.
func (s *Snapshot) bringer(i *structs.PluginInstance) (namespace string, known bool) {
	if i.Alloc == "" {
		return "", true
	}
	if alloc := s.Alloc(i.Alloc); alloc != nil {
		return alloc.Namespace, true
	}
	return i.Namespace, i.Namespace != ""
}

func (s *Snapshot) admitsInstance(i *structs.PluginInstance, now time.Time) bool {
	namespace, known := s.bringer(i)
	if owner := s.PluginOwner(i.Plugin, now); owner != nil {
		return !known || owner.Admits(namespace)
	}
	return namespace == "" || !s.namedByOthers(i.Plugin, namespace)
}

// vetInstance returns the row for an instance that a node lists. An ID that is nobody's goes to whoever has brought it.
func (tx *txn) vetInstance(i *structs.PluginInstance) *structs.PluginInstance {
	if i.Refused = false; tx.Format() == 1 {
		return i
	}
	if !tx.admitsInstance(i, tx.now) || tx.Plugin(i.Plugin).OnNodeDisks() {
		return i.AsRefused()
	}
	if namespace, known := tx.bringer(i); known && tx.PluginOwner(i.Plugin, tx.now) == nil {
		owner := &structs.PluginOwner{Plugin: i.Plugin, Trusted: namespace == ""}
		if namespace != "" {
			owner.Namespaces = []string{namespace}
		}
		tx.putPluginOwner(owner)
	}
	return i
}

// PluginsOutdated reports whether one of the node's instances was refused, and would no longer be. The node then has to list them again.
func (s *Snapshot) PluginsOutdated(node structs.NodeID, now time.Time) bool {
	outdated := func(i *structs.PluginInstance) bool {
		return i.Refused && s.admitsInstance(i, now) && !s.Plugin(i.Plugin).OnNodeDisks()
	}
	return firstOf(filter(s.NodeInstances(node), outdated)) != nil
}

// dropPluginOwner takes a deleted namespace's IDs from it, so that a later one of its name does not get them.
func (tx *txn) dropPluginOwner(namespace string) {
	for owner := range filter(pluginOwners.all(&tx.Snapshot), func(o *structs.PluginOwner) bool { return o.Admits(namespace) }) {
		next := *owner
		next.Namespaces = slices.DeleteFunc(slices.Clone(owner.Namespaces), func(n string) bool { return n == namespace })
		if pluginOwners.remove(tx, owner); len(next.Namespaces) > 0 || next.Trusted {
			pluginOwners.put(tx, &next)
		}
	}
}

// ownRunningPlugins gives the plugins of format 1 to all who run them or, failing that, have a stopped job for them.
func (tx *txn) ownRunningPlugins() {
	running, stopped := map[structs.PluginID][]string{}, map[structs.PluginID][]string{}
	for job := range jobs.all(&tx.Snapshot) {
		for _, plugin := range job.Plugins() {
			if job.Stop {
				stopped[plugin.ID] = append(stopped[plugin.ID], job.Namespace)
			} else {
				running[plugin.ID] = append(running[plugin.ID], job.Namespace)
			}
		}
	}
	for instance := range instances.all(&tx.Snapshot) {
		namespace, _ := tx.bringer(instance)
		running[instance.Plugin] = append(running[instance.Plugin], namespace)
	}
	for p := range tx.Plugins(Page{}) {
		namespaces := running[p.ID]
		if len(namespaces) == 0 {
			namespaces = stopped[p.ID]
		}
		slices.Sort(namespaces)
		namespaces = slices.DeleteFunc(slices.Compact(namespaces), func(n string) bool { return n == "" })
		tx.putPluginOwner(&structs.PluginOwner{Plugin: p.ID, Namespaces: namespaces, Trusted: true})
	}
}
