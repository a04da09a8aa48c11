package volumeapi

import (
	"cmp"
	"slices"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// hostClaims returns the ties of slots to sticky host volumes, in order. A claim's ID is new with each allocation, so that a repeated deletion frees no other.
func hostClaims(snap *state.Snapshot, namespace string) (claims []*api.HostVolumeClaim) {
	for job := range snap.Jobs(state.Page{Namespace: namespace}) {
		for alloc := range rest.Where(snap.PresentAllocs(job.Key()), snap.MarksStickyVolume) {
			for _, block := range job.StickyVolumes(alloc) {
				source := block.SourceFor(alloc.Index, "")
				claims = append(claims, &api.HostVolumeClaim{
					ID:        uuid.NewSHA1(uuid.Nil, []byte(string(alloc.ID)+block.Name)).String(),
					Namespace: job.Namespace, JobID: job.ID, TaskGroupName: alloc.GroupName, AllocID: string(alloc.ID),
					VolumeID: alloc.HostVolumeID(source), VolumeName: source,
					Indexes: api.Indexes{CreateIndex: alloc.CreateIndex, ModifyIndex: alloc.ModifyIndex},
				})
			}
		}
	}
	slices.SortFunc(claims, func(a, b *api.HostVolumeClaim) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ID, b.ID))
	})
	return claims
}

func listHostClaims(c *rest.Call, snap *state.Snapshot) (any, error) {
	asked := func(parameter, value string) bool { return cmp.Or(c.Params.Get(parameter), value) == value }
	return rest.Listing[api.HostVolumeClaim, api.HostVolumeClaim]{
		Rows:      rest.Whole(slices.Values(hostClaims(snap, c.ListedNamespace()))),
		ID:        func(claim *api.HostVolumeClaim) string { return claim.ID },
		Namespace: func(claim *api.HostVolumeClaim) string { return claim.Namespace }, ByNamespace: true,
		View: func(claim *api.HostVolumeClaim) *api.HostVolumeClaim {
			if asked("job_id", claim.JobID) && asked("task_group", claim.TaskGroupName) && asked("volume_name", claim.VolumeName) {
				return claim
			}
			return nil
		},
	}.Page(c)
}

func deleteHostClaim(c *rest.Call) (any, error) {
	snap, id := c.Snapshot(), c.Request.PathValue("id")
	for _, claim := range hostClaims(snap, c.Namespace()) {
		if claim.ID == id {
			return c.Wrote(c.Server.Jobs.Untie(c.Context, snap.Alloc(structs.AllocID(claim.AllocID))))
		}
	}
	return nil, errs.Errorf(errs.NotFound, "host volume claim not found: %.140q in namespace %.140q", id, c.Namespace())
}
