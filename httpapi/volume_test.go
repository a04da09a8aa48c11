package httpapi

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/nomad/nomadtest"
)

func TestAVolumesWritesSayWhatChanged(t *testing.T) {
	t.Parallel()
	a := start(t)
	spec := volumeSpec("default", "pg[0] ü?")
	spec.ExternalID, spec.RequestedCapacityMin = "", 1<<20
	created := got(a.CreateVolume(a.ctx, spec))
	must.SliceNotEmpty(t, created.Changes)
	v := created.Volumes[0]
	must.Eq(t, "disk-"+spec.Name, v.ExternalID)
	must.True(t, v.Schedulable)
	must.Nil(t, v.Secrets)
	must.Eq(t, []string{"password"}, v.SecretKeys)
	must.Eq(t, []string{api.Redacted}, v.MountOptions.MountFlags)
	must.SliceEmpty(t, got(a.CreateVolume(a.ctx, spec)).Changes)

	must.Eq(t, 2<<20, got(a.ExpandVolume(a.ctx, spec.ID, 2<<20)).Volumes[0].Capacity)
	iops := map[string]string{"iops": "3000"}
	must.Eq(t, iops, got(a.ModifyVolume(a.ctx, spec.ID, api.ModifyRequest{Parameters: iops})).Volumes[0].CurrentParameters)
	must.SliceNotEmpty(t, got(a.DeleteVolume(a.ctx, spec.ID, nil)).Changes)
	refused(t, http.StatusNotFound, "volume not found", readError(a.Volume(a.ctx, spec.ID, api.Query{})))
}

func TestAPluginsRefusalHasAFittingStatus(t *testing.T) {
	t.Parallel()
	a := start(t)
	for class, status := range map[string]int{"infeasible": http.StatusBadRequest, "final": http.StatusBadGateway} {
		a.register("default", class)
		err := errorOf(a.ModifyVolume(a.ctx, class, api.ModifyRequest{Parameters: map[string]string{"fail": class}}))
		refused(t, status, "the provider says", err)
		must.StrNotContains(t, err.Error(), "\x1b")
	}
	why := read(a.ExplainVolume(a.ctx, "infeasible", api.Query{}))
	must.True(t, why.Stuck)
	must.Eq(t, "modify", why.Steps[0].Step)
	must.Eq(t, "infeasible", why.Steps[0].Failure.Class)
	must.Eq(t, "failed", why.History[len(why.History)-1].Kind)
	must.Nil(t, got(a.ModifyVolume(a.ctx, "infeasible", api.ModifyRequest{Withdraw: true})).Volumes[0].Modification)
}

func TestAVolumeInUseShowsItsHolder(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "db")
	alloc := a.run("default", "job", "db")
	must.Eq(t, "node-publish", alloc.Steps[0].Step)

	v := read(a.Volume(a.ctx, "db", api.Query{}))
	must.Eq(t, "single-node-writer", v.AccessMode)
	must.MapContainsKey(t, v.WriteAllocs, alloc.ID)
	must.Eq(t, alloc.ID, v.Allocations[0].ID)
	must.Eq(t, "taken", v.Claims[0].State)
	must.Eq(t, "attached", v.Attachments[0].State)
	must.True(t, v.UnusedSince.IsZero())
	must.Eq(t, v.Attachments, read(a.Node(a.ctx, testNode, api.Query{})).Attachments)
	refused(t, http.StatusConflict, alloc.ID[:8], errorOf(a.DeleteVolume(a.ctx, "db", nil)))
	refused(t, http.StatusConflict, alloc.ID[:8], errorOf(a.DeregisterVolume(a.ctx, "db", true)))
	refused(t, http.StatusConflict, alloc.ID[:8], errorOf(a.DetachVolume(a.ctx, "db", testNode[:8], false)))

	got(a.RegisterJob(a.ctx, jobRequest(jobText("rival", volumeBlock("db", ""), ""))))
	var progress *api.JobProgress
	nomadtest.Await(t, "a reason", func() bool {
		progress = read(a.JobProgress(a.ctx, "rival", api.Query{}))
		return len(progress.Waits) > 0
	})
	must.Eq(t, api.ProgressWaiting, progress.State)
	must.StrContains(t, progress.Waits[0].Reason, alloc.ID[:8])

	must.True(t, got(a.DeleteVolumeWhenUnused(a.ctx, "db", nil)).Pending)
	must.Eq(t, "terminating", read(a.Volume(a.ctx, "db", api.Query{})).Phase)
	got(a.UndoDeleteVolume(a.ctx, "db"))
	must.False(t, read(a.Volume(a.ctx, "db", api.Query{})).DeleteWhenUnused)
}

func TestSnapshotsKeepTheirNameAndSource(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "db")
	taken := got(a.CreateSnapshot(a.ctx, &api.Snapshot{SourceVolumeID: "db", Name: "nightly"}))
	must.Eq(t, &api.Snapshot{
		ID: "snap-nightly", Name: "nightly", PluginID: testPlugin, SourceVolumeID: "db", ExternalSourceVolumeID: "disk-default-db",
		CreateTime: 1000, IsReady: true, Phase: "ready",
	}, taken)
	must.Eq(t, []*api.Snapshot{taken}, got(a.Snapshots(a.ctx, api.SnapshotFilter{VolumeID: "db"}, api.Query{})).Snapshots)

	got(a.DeleteSnapshot(a.ctx, testPlugin, "nightly", map[string]string{"key": "a,b=c\n"}))
	must.SliceEmpty(t, got(a.Snapshots(a.ctx, api.SnapshotFilter{PluginID: testPlugin}, api.Query{})).Snapshots)
}

func TestAJobsSourceIsKeptUnlessItHasMountFlags(t *testing.T) {
	t.Parallel()
	a := start(t)
	plain := jobText("plain", "", "")
	got(a.RegisterJob(a.ctx, jobRequest(plain)))
	must.Eq(t, plain, got(a.JobSubmission(a.ctx, "plain", 0)).Source)

	request := jobRequest(jobText("flags", volumeBlock("db", `mount_options { mount_flags = ["`+testSecret+`"] }`), ""))
	request.Submission = &api.JobSubmission{Source: `{"MountFlags": ["` + testSecret + `"]}`, Format: "json"}
	got(a.RegisterJob(a.ctx, request))
	refused(t, http.StatusNotFound, "mount_flags", errorOf(a.JobSubmission(a.ctx, "flags", 0)))
	must.StrNotContains(t, a.raw("GET /v1/job/flags", "").body, testSecret)
}

func TestABackupComesBack(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "db")
	var backup bytes.Buffer
	must.NoError(t, a.SaveBackup(a.ctx, api.Query{}, &backup))
	got(a.DeregisterVolume(a.ctx, "db", false))
	_, restoreErr := a.RestoreBackup(a.ctx, &backup)
	must.NoError(t, restoreErr)
	must.Eq(t, "db", read(a.Volume(a.ctx, "db", api.Query{})).ID)
}
