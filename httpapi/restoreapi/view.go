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
	view := &api.Restore{
		ID: r.Key.ID, Namespace: r.Key.Namespace, Kind: string(r.Kind), BackupID: r.Backup, Repository: r.Repository,
		Phase: string(r.Phase), Ended: r.Ended(), Error: r.Error, Keep: r.Keep, CreatedAt: r.CreatedAt, Since: r.Since,
		Indexes: present.Indexes(r.CreateIndex, r.ModifyIndex),
	}
	for _, part := range r.Parts {
		view.Volumes = append(view.Volumes, &api.RestoredVolume{Source: part.Source, VolumeID: part.Target, Replaces: part.Replaces, OldVolumeID: part.Aside})
	}
	return view
}

func describeDisk(view *api.RestoredVolume, fresh *structs.Volume) {
	view.NewVolumeID, view.PluginID, view.Class = fresh.Spec.ID, string(fresh.Plugin), fresh.Class
	view.Parameters, view.CapacityBytes = fresh.Settings().Parameters, fresh.Size()
}

func view(c *rest.Call, snap *state.Snapshot, r *structs.Replacement) *api.Restore {
	view := outline(r)
	for i, part := range r.Parts {
		if fresh := snap.Volume(r.Volume(part.Fresh)); fresh != nil {
			describeDisk(view.Volumes[i], fresh)
		}
	}
	if r.Ended() {
		return view
	}
	view.WaitsFor = snap.NextStep(r, c.Server.Cluster().Now()).WaitsFor
	if copier := snap.Copier(r.Key.CopierKey()); copier != nil && copier.Phase == structs.CopierRunning {
		if progress, known := c.Server.Copiers.Progress(copier.Order.Key); known {
			view.Progress = &api.BackupProgress{Bytes: progress.Bytes, Total: progress.Total, Left: progress.Left}
		}
	}
	return view
}

func planView(snap *state.Snapshot, plan *state.RestorePlan) *api.Restore {
	view := outline(plan.Replacement)
	view.ID, view.Phase = "", ""
	for i, volume := range view.Volumes {
		describeDisk(volume, plan.Fresh[i])
		if volume.NewVolumeID = ""; !volume.Replaces {
			continue
		}
		for claim := range snap.Claims(plan.Targets[i].Key()) {
			if claim.State == structs.ClaimTaken && !structs.IsCopierJob(claim.Job) && !slices.Contains(volume.Jobs, claim.Job) {
				volume.Jobs = append(volume.Jobs, claim.Job)
			}
		}
	}
	return view
}
