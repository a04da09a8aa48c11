package jobs

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxNamedVolumes bounds the volumes that one warning names.
const maxNamedVolumes = 20

// strandedVolumes warns of the mounted volumes that depend on a plugin which the
// old version of a job runs, and the next does not. Either version may be nil.
func strandedVolumes(snap *state.Snapshot, old, next *workload.Job) (warnings []string) {
	if old == nil {
		return nil
	}
	mounted := map[structs.PluginID]map[structs.VolumeKey]bool{}
	for plugin, nodes := range servedNodes(snap, old.Key(), runningPlugins(next)) {
		for node := range nodes {
			for claim := range snap.NodeClaims(node) {
				if claim.Plugin != plugin || !claim.MayBeMounted() {
					continue
				}
				if mounted[plugin] == nil {
					mounted[plugin] = map[structs.VolumeKey]bool{}
				}
				mounted[plugin][claim.Volume] = true
			}
		}
	}
	for _, plugin := range slices.Sorted(maps.Keys(mounted)) {
		warnings = append(warnings, fmt.Sprintf("CSI plugin %q is being stopped while these volumes are mounted: %s. They cannot be released without it",
			plugin, nameVolumes(mounted[plugin], old.Namespace)))
	}
	return warnings
}

// sharedPlugins warns an operator whose submission lets the namespace run a plugin that was someone else's.
func sharedPlugins(snap *state.Snapshot, owners []*structs.PluginOwner, namespace string, now time.Time) (warnings []string) {
	for _, owner := range owners {
		if old := snap.PluginOwner(owner.Plugin, now); old != nil && !old.Admits(namespace) {
			warnings = append(warnings, fmt.Sprintf("namespace %q may now run CSI plugin %q, and so be sent the secrets of all its volumes", namespace, owner.Plugin))
		}
	}
	return slices.Compact(warnings)
}

func runningPlugins(job *workload.Job) (plugins []*workload.PluginConfig) {
	if job == nil || job.Stop {
		return nil
	}
	for _, group := range job.Groups {
		if group.Count > 0 {
			plugins = append(plugins, group.Plugins()...)
		}
	}
	return plugins
}

// servedNodes returns, for each plugin that the job runs and does not keep, the nodes that it serves. A controller serves all.
func servedNodes(snap *state.Snapshot, job structs.JobKey, kept []*workload.PluginConfig) map[structs.PluginID]map[structs.NodeID]bool {
	served, everywhere := map[structs.PluginID]map[structs.NodeID]bool{}, map[structs.PluginID]bool{}
	for alloc := range snap.JobAllocs(job) {
		for _, plugin := range alloc.Group().Plugins() {
			if !alloc.Live() || everywhere[plugin.ID] ||
				slices.ContainsFunc(kept, func(k *workload.PluginConfig) bool { return k.ID == plugin.ID && k.Type.Provides(plugin.Type) }) {
				continue
			}
			if served[plugin.ID] == nil {
				served[plugin.ID] = map[structs.NodeID]bool{}
			}
			served[plugin.ID][alloc.Node] = true
			if everywhere[plugin.ID] = plugin.Type.Provides(structs.PluginController); everywhere[plugin.ID] {
				for node := range snap.Nodes(state.Page{}) {
					served[plugin.ID][node.ID] = true
				}
			}
		}
	}
	return served
}

// nameVolumes names the volumes of one namespace, and only counts the rest.
func nameVolumes(volumes map[structs.VolumeKey]bool, namespace string) string {
	var names []string
	for key := range volumes {
		if key.Namespace == namespace {
			names = append(names, key.ID)
		}
	}
	slices.Sort(names)
	elsewhere := len(volumes) - len(names)
	if more := len(names) - maxNamedVolumes; more > 0 {
		names = append(names[:maxNamedVolumes], fmt.Sprintf("%d more", more))
	}
	if elsewhere > 0 {
		names = append(names, fmt.Sprintf("%d in other namespaces", elsewhere))
	}
	return strings.Join(names, ", ")
}

// leftOutOfBackups warns of the host volumes that a group with a backup block writes to.
func leftOutOfBackups(job *workload.Job) (warnings []string) {
	for _, group := range job.Groups {
		for _, volume := range group.Volumes {
			if group.Backup != nil && volume.Type == workload.VolumeHost && !volume.ReadOnly {
				warnings = append(warnings, fmt.Sprintf("group %q: volume %q is a host volume, which its backups leave out", group.Name, volume.Name))
			}
		}
	}
	return warnings
}
