package volumewatcher

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxForecasts bounds the claims of a volume, and the per_alloc volumes of a block, that are looked at.
const maxForecasts = 16

// Forecaster gathers the facts of forecasts from the state.
type Forecaster struct {
	Snap *state.Snapshot
	Conditions
	// Timeout is the silence after which any node is down.
	Timeout time.Duration
}

// Volume has a forecast for each holder whose node is up. With no claims, it has one for a job that sets nothing.
func (fc Forecaster) Volume(key structs.VolumeKey) (all []forecast.Forecast) {
	v, claimed := fc.Snap.Volume(key), false
	for claim := range fc.Snap.Claims(key) {
		claimed = true
		node, alloc := fc.Snap.Node(claim.Node), fc.Snap.Alloc(claim.Alloc)
		if claim.State != structs.ClaimTaken || node == nil || node.Status == structs.NodeDown || alloc == nil {
			continue
		}
		if all = append(all, forecast.Predict(fc.ofClaim(v, claim, node, alloc))); len(all) == maxForecasts {
			break
		}
	}
	if claimed || v == nil || len(v.Spec.Capabilities) == 0 {
		return all
	}
	block := &workload.VolumeRequest{Type: workload.VolumeCSI, Source: key.ID, Capability: strictest(v.Spec.Capabilities)}
	f := fc.ofBlock(&workload.Job{}, &workload.Group{}, block, v.Plugin)
	f.Volume = v
	fc.placeAnywhere(&f, &workload.Group{}, site{v.Plugin, v.Topologies, func(*structs.Node) bool { return true }})
	return []forecast.Forecast{forecast.Predict(f)}
}

// strictest returns an exclusive writer's capability, if there is one.
func strictest(capabilities []structs.Capability) structs.Capability {
	return capabilities[max(0, slices.IndexFunc(capabilities, func(c structs.Capability) bool {
		return structs.Access{Capability: c, ReadOnly: c.AccessMode.ReaderOnly()}.ExclusiveWriter()
	}))]
}

// Job has a forecast for each volume block, or several where its per_alloc volumes differ.
func (fc Forecaster) Job(job *workload.Job) (all []forecast.Forecast) {
	admits := scheduler.Admits(fc.Snap, job)
	for _, group := range job.Groups {
		for _, block := range group.Volumes {
			var alike []forecast.Facts
			for index := range max(1, min(group.Count, maxForecasts)) {
				if index == 0 || block.PerAlloc {
					alike = merge(alike, fc.ofSlot(job, group, block, index, func(node *structs.Node) bool { return admits(group, index, node) }))
				}
			}
			for _, f := range alike {
				all = append(all, forecast.Predict(f))
			}
		}
	}
	return all
}

// merge adds the facts, or only their source if others lead to the same forecast.
func merge(all []forecast.Facts, f forecast.Facts) []forecast.Facts {
	next := forecast.Predict(f)
	for i := range all {
		if known := forecast.Predict(all[i]); known.Summary() == next.Summary() && slices.Equal(known.Hindrances, next.Hindrances) {
			all[i].Sources = append(all[i].Sources, f.Sources...)
			return all
		}
	}
	return append(all, f)
}

// A site is where a volume can be used.
type site struct {
	plugin     structs.PluginID
	topologies []structs.Topology
	admits     func(*structs.Node) bool
}

func (fc Forecaster) ofSlot(job *workload.Job, group *workload.Group, block *workload.VolumeRequest, index int, admits func(*structs.Node) bool) forecast.Facts {
	at, source := site{admits: admits}, block.Source
	var v *structs.Volume
	if !block.Ephemeral() {
		source = block.SourceFor(index, "")
		v = fc.Snap.Source(structs.VolumeKey{Namespace: job.Namespace, ID: source})
	}
	switch {
	case block.Type == workload.VolumeHost:
	case v != nil:
		at.plugin, at.topologies = v.Plugin, v.Topologies
	case block.Provision != nil:
		if class := fc.Snap.ProvisionClass(block.Provision); class != nil {
			at.plugin, at.topologies = class.Settings.Plugin, class.Settings.Topology.Required
		}
	}
	f := fc.ofBlock(job, group, block, at.plugin)
	if f.Sources = []string{source}; v != nil {
		f.Volume = v
	}
	fc.placeAnywhere(&f, group, at)
	return f
}

// ofBlock adds what the plugin decides, if that is known.
func (fc Forecaster) ofBlock(job *workload.Job, group *workload.Group, block *workload.VolumeRequest, id structs.PluginID) forecast.Facts {
	f := forecast.OfBlock(job, group, block, fc.Settings.For(id), fc.Timeout)
	if plugin := fc.Snap.Plugin(id); plugin != nil && (plugin.Controller != nil || plugin.NodeInfo != nil) {
		f.Assumed, f.Rules, f.Unattached = false, fc.Rules(fc.Snap, id), !plugin.Attaches()
		f.Local = f.Local || plugin.OnNodeDisks()
	}
	return f
}

func (fc Forecaster) ofClaim(v *structs.Volume, claim *structs.Claim, node *structs.Node, alloc *workload.Allocation) forecast.Facts {
	// The job's present version says how long an allocation waits, and where its replacement may go.
	job := fc.Snap.Job(alloc.JobKey())
	if job == nil || job.Group(alloc.GroupName) == nil {
		job = alloc.Job
	}
	group := job.Group(alloc.GroupName)
	f := fc.ofBlock(job, group, &workload.VolumeRequest{Name: claim.Block, Type: workload.VolumeCSI, Source: v.Spec.ID}, v.Plugin)
	f.Alloc, f.Node, f.NodeName = claim.Alloc, claim.Node, claim.NodeName
	f.Volume, f.Access, f.Lease, f.Scratch = v, claim.Access, claim.Lease, v.Owner != ""
	f.Assumed, f.Rules = false, fc.Snap.RulesFor(claim, fc.Rules(fc.Snap, v.Plugin))
	if a := fc.Snap.Attachment(claim.Volume, claim.Node); a != nil && claim.Granted {
		f.Unattached = !a.Published
	}
	others := fc.Snap.CaseOf(node, fc.Settings)
	f.Inquiry = witness.Case{Timeout: fc.Timeout, Lease: others.Lease, Unleased: others.Unleased}
	f.Witnessed, f.Restored = node.Witnessed(), node.LeaseVeto() == structs.VetoRestored
	if node.Absence != nil {
		f.Hindrances = append(f.Hindrances, forecast.AgentAway)
	}
	admits := scheduler.Admits(fc.Snap, job)
	at := site{v.Plugin, v.Topologies, func(other *structs.Node) bool { return other.ID != node.ID && admits(group, alloc.Index, other) }}
	if len(fc.nodesAt(at, 1)) == 0 {
		f.Hindrances = append(f.Hindrances, forecast.OnlyOneNode)
	}
	f.Hindrances = append(f.Hindrances, fc.controllerTrouble(f, v.Plugin, func(host *structs.Node) bool { return host.ID == node.ID })...)
	return f
}

// placeAnywhere adds what the cluster decides about a use that has no node yet. The first node that would do stands for all.
func (fc Forecaster) placeAnywhere(f *forecast.Facts, group *workload.Group, at site) {
	if f.Assumed {
		return
	}
	nodes := fc.nodesAt(at, 2)
	if len(nodes) < 2 {
		f.Hindrances = append(f.Hindrances, forecast.OnlyOneNode)
	}
	if len(nodes) > 0 {
		f.Lease, f.Witnessed = group.LeaseOn(nodes[0]), f.Witnessed && fc.wouldBeWitnessed(nodes[0])
	}
	f.Hindrances = append(f.Hindrances, fc.controllerTrouble(*f, at.plugin, func(host *structs.Node) bool { return fc.serves(at, host) })...)
}

func (fc Forecaster) wouldBeWitnessed(node *structs.Node) bool {
	if w := node.Witnesses; node.Witnessed() || w != nil && len(w.Unreached) > 0 || !node.CanWitness() {
		return node.Witnessed()
	}
	for other := range fc.Snap.Nodes(state.Page{}) {
		if other.ID != node.ID && other.CanWitness() {
			return true
		}
	}
	return false
}

// nodesAt returns up to limit nodes that could be given the volume now.
func (fc Forecaster) nodesAt(at site, limit int) (nodes []*structs.Node) {
	for instance := range fc.Snap.Instances(at.plugin, structs.PluginNode) {
		if node := fc.Snap.Node(instance.Node); fc.serves(at, node) {
			if nodes = append(nodes, node); len(nodes) == limit {
				break
			}
		}
	}
	return nodes
}

func (fc Forecaster) serves(at site, node *structs.Node) bool {
	if node == nil || !node.Schedulable() {
		return false
	}
	instance := fc.Snap.Instance(at.plugin, structs.PluginNode, node.ID)
	return instance != nil && instance.Healthy && instance.NodeInfo != nil && instance.NodeInfo.Topology.Reaches(at.topologies) && at.admits(node)
}

// controllerTrouble says what is amiss if no controller is sure to outlive the node.
func (fc Forecaster) controllerTrouble(f forecast.Facts, plugin structs.PluginID, mayDie func(*structs.Node) bool) []forecast.Hindrance {
	if f.Unattached {
		return nil
	}
	var only *structs.PluginInstance
	for instance := range fc.Snap.HealthyControllers(plugin) {
		if only != nil {
			return nil
		}
		only = instance
	}
	if only == nil {
		return []forecast.Hindrance{forecast.NoController}
	} else if !mayDie(fc.Snap.Node(only.Node)) {
		return nil
	}
	if alloc := fc.Snap.Alloc(only.Alloc); alloc != nil && !alloc.Job.Type.OnEveryNode() && !alloc.Group().NoReplacement {
		admits := scheduler.Admits(fc.Snap, alloc.Job)
		for node := range fc.Snap.Nodes(state.Page{}) {
			if node.ID != only.Node && node.Schedulable() && admits(alloc.Group(), alloc.Index, node) {
				return []forecast.Hindrance{forecast.OnlyController}
			}
		}
	}
	return []forecast.Hindrance{forecast.FixedController}
}
