package scheduler

import (
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// retryScratch replaces an allocation whose scratch volume could not be made, if
// its class has been corrected or its topology had no room, and reports whether
// it did. With nowhere else to go, it stays and the creation is retried.
func (g *groupPlanner) retryScratch(alloc *workload.Allocation) bool {
	if alloc.Status != workload.AllocPending {
		return false
	}
	for _, request := range alloc.Group().Volumes {
		if !request.Ephemeral() {
			continue
		}
		key := structs.VolumeKey{Namespace: alloc.Namespace, ID: request.SourceFor(alloc.Index, alloc.ID)}
		v := g.snap.Volume(key)
		if v == nil || v.Phase() != structs.VolumeCreating {
			continue
		}
		g.await(topic{volume: key})
		failure := v.Creation.Progress.Failure
		if failure == nil || !failure.Answered() {
			continue
		}
		g.await(topic{any: anyOffer})
		o := g.openingAfter(alloc)
		o.optional = true
		if class := g.snap.ProvisionClass(request.Provision); class != nil && classCorrected(v, request, class) {
			return g.replace(o, reasonNewClass)
		}
		if failure.Err.Reason != errs.ReasonNoRoom || len(v.Creation.Places) == 0 || g.job.Type.OnEveryNode() {
			continue
		}
		o.fullPlaces = v.Creation.Places
		if !g.due(failure.Since.Add(fullFor)) {
			o.fullPlaces = slices.Concat(alloc.FullPlaces, o.fullPlaces)
		}
		return g.replace(o, reasonNoRoom)
	}
	return false
}
