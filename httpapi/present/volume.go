package present

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Volumes shows the volumes of one snapshot. It works each plugin's health out only once.
type Volumes struct {
	server  *nomad.Server
	snap    *state.Snapshot
	plugins map[structs.PluginID]*api.PluginStub
}

func NewVolumes(server *nomad.Server, snap *state.Snapshot) Volumes {
	return Volumes{server: server, snap: snap, plugins: map[structs.PluginID]*api.PluginStub{}}
}

// VolumeListing lists the volumes that the query finds.
func VolumeListing[View any](snap *state.Snapshot, query state.VolumeQuery, view func(*structs.Volume) *View) rest.Listing[structs.Volume, View] {
	return rest.Listing[structs.Volume, View]{
		Rows:      func(page state.Page) iter.Seq[*structs.Volume] { return snap.FindVolumes(query, page) },
		ID:        func(v *structs.Volume) string { return v.Spec.ID },
		Namespace: func(v *structs.Volume) string { return v.Spec.Namespace }, ByNamespace: true,
		View: view,
	}
}

func (vs Volumes) plugin(id structs.PluginID) *api.PluginStub {
	if vs.plugins[id] == nil {
		vs.plugins[id] = &api.PluginStub{}
		if plugin := vs.snap.Plugin(id); plugin != nil {
			vs.plugins[id] = PluginStub(vs.snap, plugin)
		}
	}
	return vs.plugins[id]
}

// Stub leaves out who uses the volume, and what its plugin says, unless the token may read it.
func (vs Volumes) Stub(c *rest.Call, v *structs.Volume) *api.VolumeStub {
	why := Explain(vs.server, vs.snap, v.Key())
	stub := &api.VolumeStub{
		ID: v.Spec.ID, Namespace: v.Spec.Namespace, Name: v.Spec.Name, ExternalID: v.ExternalID, PluginID: string(v.Plugin),
		Topologies: convert.APITopologies(v.Topologies), Class: v.Class,
		VolumeHealth: vs.health(v, why),
		Indexes:      Indexes(v.CreateIndex, v.ModifyIndex), Times: Times(v.CreatedAt, v.ModifiedAt),
	}
	if !c.ReadsVolumes(v.Spec.Namespace) {
		if stub.Summary = namelessSummary(why); stub.Condition != nil {
			stub.Condition.Message = ""
		}
	}
	return stub
}

// VolumeState sums up a volume that has those steps.
func VolumeState(snap *state.Snapshot, v *structs.Volume, steps []structs.PendingStep) api.VolumeState {
	switch {
	case slices.ContainsFunc(steps, structs.PendingStep.Stuck):
		return api.StateStuck
	case v.Phase() == structs.VolumeCreating:
		return api.StateCreating
	case v.Phase() == structs.VolumeTerminating:
		return api.StateDeleting
	case len(steps) > 0:
		return api.StateChanging
	}
	return RestingState(snap.History(v.Key()))
}

// RestingState is that of a volume with no step.
func RestingState(h *structs.History) api.VolumeState {
	if h.Claimed() {
		return api.StateInUse
	}
	return api.StateFree
}

func namelessSummary(why *structs.Explanation) string {
	switch {
	case why.Stuck:
		return "A step is failing or waiting."
	case len(why.Steps) > 0:
		return "A step is under way."
	case len(why.Claims) > 0:
		return "In use."
	}
	return "Free."
}

func (vs Volumes) health(v *structs.Volume, why *structs.Explanation) api.VolumeHealth {
	plugin := vs.plugin(v.Plugin)
	health := api.VolumeHealth{
		Provider: plugin.Provider, PluginCounts: plugin.PluginCounts,
		Schedulable: v.Usable() && v.Swapped().Role != structs.RoleFresh && plugin.NodesHealthy > 0 &&
			(plugin.ControllersHealthy > 0 || !vs.snap.Plugin(v.Plugin).Attaches()),
		Phase: string(v.Phase()), Capacity: v.Capacity, Stuck: why.Stuck, Summary: why.Summary,
		UnusedSince: ValueOf(why.History).UnusedSince,
	}
	for _, claim := range holders(why) {
		health.AccessMode, health.AttachmentMode = string(claim.Access.Capability.AccessMode), string(claim.Access.Capability.AttachmentMode)
		if claim.Access.ReadOnly {
			health.CurrentReaders++
		} else {
			health.CurrentWriters++
		}
	}
	health.BackupMissed = slices.ContainsFunc(vs.snap.VolumeBackupSchedules(v), func(s *structs.BackupSchedule) bool { return s.Missed != "" })
	condition := v.Observed.Condition
	if usage, ok := vs.server.Nodes.Usage(v.Key()); ok {
		health.Usage = &api.VolumeUsage{
			UsedBytes: usage.UsedBytes, TotalBytes: usage.TotalBytes, UsedInodes: usage.UsedInodes, TotalInodes: usage.TotalInodes, At: usage.At,
		}
		// Bad news from either the node or the controller comes first.
		if usage.Condition.Abnormal || !condition.Abnormal && usage.Condition.Message != "" {
			condition = usage.Condition
		}
	}
	if condition != (structs.Condition{}) {
		health.Condition = new(api.VolumeCondition(condition))
	}
	return health
}

func holders(why *structs.Explanation) []*structs.Claim {
	return slices.DeleteFunc(slices.Clone(why.Claims), func(c *structs.Claim) bool { return c.State == structs.ClaimWaiting })
}

// Full shows the allocations only to those who may read jobs.
func (vs Volumes) Full(v *structs.Volume, withAllocs bool) *api.Volume {
	why := Explain(vs.server, vs.snap, v.Key())
	spec := v.Spec
	spec.Settings, spec.ExternalID, spec.Context, spec.Class = v.Settings(), v.ExternalID, v.Context, v.Class
	spec.Settings.Plugin = v.Plugin
	view := &api.Volume{
		VolumeSpec: convert.APIVolumeSpec(spec), VolumeHealth: vs.health(v, why),
		ProviderVersion: vs.plugin(v.Plugin).Version, Topologies: convert.APITopologies(v.Topologies),
		ReadAllocs: map[string]*struct{}{}, WriteAllocs: map[string]*struct{}{}, Allocations: []*api.AllocStub{},
		Indexes: Indexes(v.CreateIndex, v.ModifyIndex), Times: Times(v.CreatedAt, v.ModifiedAt),

		SecretKeys: slices.Sorted(maps.Keys(spec.Settings.Secrets)),
		Claims:     Each(why.Claims, Claim), Attachments: Each(why.Attachments, Attachment), Steps: Steps(v.Key(), why.Steps),
		CurrentParameters: v.Mutable, Modification: modificationView(v.Modification), Expansion: expansionView(v), Growing: vs.growing(v),
		DeleteWhenUnused: ValueOf(v.Deletion).Deferred, UnknownNodes: v.Observed.UnknownNodes,
		Offered: v.Offered, BoundAs: v.BoundAs, OwnerAllocID: string(v.Owner), ScopedName: v.ScopedName,
		Backups: volumeBackups(vs.snap, v),
		Swaps:   v.Swapped().Count, ReplacedIn: v.Swapped().From, KeepUntil: v.Swapped().KeepUntil,
	}
	for _, claim := range holders(why) {
		if claim.Access.ReadOnly {
			view.ReadAllocs[string(claim.Alloc)] = nil
		} else {
			view.WriteAllocs[string(claim.Alloc)] = nil
		}
		if alloc := vs.snap.Alloc(claim.Alloc); alloc != nil && withAllocs {
			view.Allocations = append(view.Allocations, AllocStub(alloc))
		}
	}
	return view
}

func (vs Volumes) growing(v *structs.Volume) *api.Growing {
	rule, record := vs.snap.GrowRule(v), v.GrowRecord()
	if rule == nil {
		return nil
	}
	return &api.Growing{
		VolumeGrow: *convert.APIGrow(new(rule.WithDefaults())),
		LastGrown:  record.At, Stopped: string(record.Stopped), Reason: record.Stopped.Describe(),
	}
}

func modificationView(m *structs.Modification) *api.Modification {
	if m == nil {
		return nil
	}
	return &api.Modification{Status: string(m.Status()), Parameters: m.Want.Parameters, Class: m.Want.Class, Failure: Failure(m.Progress.Failure)}
}

func expansionView(v *structs.Volume) *api.Expansion {
	switch {
	case v.Expansion != nil:
		return &api.Expansion{WantedBytes: v.WantedSize(), Failure: Failure(v.Expansion.Progress.Failure)}
	case v.Growth != nil:
		return &api.Expansion{WantedBytes: v.WantedSize(), OnNodes: true, Failure: Failure(v.Growth.Progress.Failure)}
	}
	return nil
}

// Explain takes a volume that is gone, as one in an event may be, for one with nothing to say.
func Explain(server *nomad.Server, snap *state.Snapshot, key structs.VolumeKey) *structs.Explanation {
	return cmp.Or(server.Volumes.Explain(snap, key), &structs.Explanation{})
}
