package volumewatcher

import (
	"slices"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	stickyFollowed milestone = "a sticky slot that followed its host volume to another node"
	stickyUntied   milestone = "a slot that took another host volume after its claim was deleted"
)

var hostMilestones = []milestone{stickyFollowed, stickyUntied}

// hostName is that of every dynamic host volume, so that a job has several to choose from.
const hostName = "data"

func (w *world) hostVolumeOrder(id string, n *node) *state.PutVolume {
	order := createOrder(id)
	spec := &order.Order.Spec
	spec.Host, spec.Capabilities = &structs.HostSpec{Name: hostName}, []structs.Capability{structs.HostCapability}
	spec.Settings.Topology.Required = w.folders.of[n.name].Places()
	return order
}

// randomHostVolumeRequest makes, uses, moves, gives up or deletes a dynamic host volume.
func (w *world) randomHostVolumeRequest() {
	snap, id := w.store.Snapshot(), pick(w, "h1", "h2")
	var last *workload.Allocation
	for alloc := range snap.PresentAllocs(jobKey("hosted")) {
		if alloc.Next == "" {
			last = alloc
		}
	}
	switch choice := w.rng.IntN(8); {
	case snap.Volume(volumeKey(id)) == nil:
		_ = w.commit(w.hostVolumeOrder(id, pick(w, w.nodes...)))
	case last == nil || choice == 0:
		block := &workload.VolumeRequest{Name: hostName, Type: workload.VolumeHost, Source: hostName, Sticky: w.chance(0.8)}
		_ = w.commit(w.runOrder(service("hosted", "", block)))
	case choice <= 3:
		if order, err := w.moveOrder(id, func(r *scheduler.MoveRequest) { r.Node = pick(w, w.nodes...).id }); err == nil {
			_ = w.commit(order)
		}
	case choice <= 6:
		if choice > 4 {
			_ = w.commit(&state.UntieAlloc{Alloc: last.ID, Eval: w.eval(last.JobKey())})
		}
		_ = w.commit(&state.SetEligibility{Node: last.Node})
		_ = w.commit(&state.StopAlloc{Alloc: last.ID, Eval: w.eval(last.JobKey())})
	default:
		_ = w.commit(pick[state.Command](w, w.stopOrder("hosted", w.chance(0.3)), &state.DeleteVolume{Volume: volumeKey(id)}))
	}
}

// checkSticky holds that a sticky slot never starts on other data while its own volume is there, unless its claim was deleted.
func (w *world) checkSticky(c *state.Changes) {
	snap := w.store.Snapshot()
	for _, change := range c.Allocs {
		next := change.After
		if change.Before != nil || next == nil || !slices.ContainsFunc(next.Group().Volumes, func(b *workload.VolumeRequest) bool { return b.Sticky }) {
			continue
		}
		previous := snap.Alloc(next.Previous)
		if previous == nil || previous.CreateIndex < next.Job.CreateIndex || next.Standby {
			continue
		}
		had := snap.Volume(volumeKey(previous.HostVolumes[hostName]))
		switch same := next.HostVolumes[hostName] == previous.HostVolumes[hostName]; {
		case same && next.Node != previous.Node:
			w.reach(stickyFollowed)
		case !same && previous.Untied:
			w.reach(stickyUntied)
		case !same && had != nil && snap.NodeWithFolder(had.Folder()) != nil:
			w.fail("%s had host volume %s, and is placed on %s", next.Name(), had.Spec.ID, next.HostVolumes[hostName])
		}
	}
}
