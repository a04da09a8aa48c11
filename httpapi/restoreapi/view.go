package restoreapi

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func outline(r *structs.Replacement) *api.Restore {
	return &api.Restore{
		ID: r.Key.ID, Namespace: r.Key.Namespace, Kind: string(r.Kind), BackupID: r.Backup, Repository: r.Repository,
		Phase: string(r.Phase), Ended: r.Ended(), Error: r.Error, Keep: r.Keep, CreatedAt: r.CreatedAt, Since: r.Since,
		Indexes: present.Indexes(r.CreateIndex, r.ModifyIndex),
	}
}

func partView(part structs.ReplacementPart) *api.RestoredVolume {
	return &api.RestoredVolume{Source: part.Source, VolumeID: part.Target, Replaces: part.Replaces, OldVolumeID: part.Aside}
}

func describeDisk(view *api.RestoredVolume, fresh *structs.Volume) {
	view.NewVolumeID, view.PluginID, view.Class = fresh.Spec.ID, string(fresh.Plugin), fresh.Class
	view.Parameters, view.CapacityBytes = fresh.Settings().Parameters, fresh.Size()
}

func partViews(snap *state.Snapshot, r *structs.Replacement) (views []*api.RestoredVolume) {
	for _, part := range r.Parts {
		view := partView(part)
		if fresh := snap.Volume(r.Volume(part.Fresh)); fresh != nil {
			describeDisk(view, fresh)
		}
		views = append(views, view)
	}
	return views
}

// progress returns nil unless the new disks are being filled.
func progress(c *rest.Call, snap *state.Snapshot, r *structs.Replacement) *api.BackupProgress {
	if copier := snap.Copier(r.CopierKey()); copier != nil && copier.Phase == structs.CopierRunning {
		if progress, known := c.Server.Copiers.Progress(copier.Order.Key); known {
			return &api.BackupProgress{Bytes: progress.Bytes, Total: progress.Total, Left: progress.Left}
		}
	}
	return nil
}

func view(c *rest.Call, snap *state.Snapshot, r *structs.Replacement) *api.Restore {
	view := outline(r)
	if view.Volumes = partViews(snap, r); !r.Ended() {
		view.WaitsFor, view.Progress = snap.NextStep(r, c.Server.Cluster().Now()).WaitsFor, progress(c, snap, r)
	}
	return view
}

func planView(snap *state.Snapshot, plan *state.ReplacementPlan) *api.Restore {
	view := outline(plan.Replacement)
	view.ID, view.Phase, view.Volumes = "", "", plannedParts(snap, plan)
	return view
}

func plannedParts(snap *state.Snapshot, plan *state.ReplacementPlan) (views []*api.RestoredVolume) {
	for i, part := range plan.Replacement.Parts {
		view := partView(part)
		describeDisk(view, plan.Fresh[i])
		if views, view.NewVolumeID = append(views, view), ""; !part.Replaces {
			continue
		}
		for claim := range snap.Claims(plan.Targets[i].Key()) {
			if claim.State == structs.ClaimTaken && !structs.IsCopierJob(claim.Job) && !slices.Contains(view.Jobs, claim.Job) {
				view.Jobs = append(view.Jobs, claim.Job)
			}
		}
	}
	return views
}
