//go:build linux

package e2e

import (
	"net/http"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

const (
	// heldVolume is marked for deletion when the recording's one restore comes.
	heldVolume = "held"
	// recordedRequest is the request ID of each era's snapshot.
	recordedRequest = "first"
)

// withProvisioned gives a batch job the era's provisioned volume.
func withProvisioned(era string, job harness.Job) harness.Job {
	job = provisioned(job.Mount("data", era+"provisioned", harness.SingleWriter).On("a"), false)
	job.Group.Volumes["data"].Provision.Class = era + "class"
	return job
}

// forgetProvisionedDisk leaves a disk that only the cluster's ID leads back to.
func forgetProvisionedDisk(w *harness.World, era string) {
	id := era + "provisioned"
	runBatch(w, withProvisioned(era, harness.Batch(era+"put", "put", "/data/note", id)), "complete")
	w.AwaitFree(id)
	w.CLI("volume", "deregister", id)
}

// restoreWithADeletion replaces the state with a backup of itself, which leaves a free volume that is held.
func restoreWithADeletion(w *harness.World) {
	startWriter(w, heldVolume)
	w.CLI("volume", "delete", "-when-unused", heldVolume)
	w.CLI("operator", "snapshot", "restore", w.Backup())
	w.StopJob(heldVolume)
	w.AwaitFree(heldVolume)
}

// checkStoredFeatures has to come before the clients start, and report theirs again.
func checkStoredFeatures(t *testing.T, w *harness.World) {
	nodes, _, err := w.API().Nodes(w.Ctx, api.Query{})
	must.NoError(t, err)
	must.Len(t, 2, nodes)
	for _, stub := range nodes {
		node, _, err := w.API().Node(w.Ctx, stub.ID, api.Query{})
		must.NoError(t, err)
		must.SliceContainsSubset(t, node.Features, []string{"exclusive-host-volumes", "lease-guard"})
	}
}

func checkFormat2(t *testing.T, w *harness.World) {
	disks := existingDisks(w)
	for _, era := range eras {
		must.Eq(t, era+"provisioned\n", runBatch(w, withProvisioned(era, harness.Batch(era+"get", "get", "/data/note")), "complete"))

		team, snapshot := w.API().In(era+"team"), &api.Snapshot{Name: era + "nightly", SourceVolumeID: era + "idle", RequestID: recordedRequest}
		_, err := team.CreateSnapshot(w.Ctx, snapshot)
		must.NoError(t, err)
		snapshot.RequestID = "second"
		_, err = team.CreateSnapshot(w.Ctx, snapshot)
		must.Eq(t, http.StatusConflict, api.StatusOf(err))
		must.SliceEmpty(t, w.Provider.Calls(era+"idle", provider.CreateSnapshot))
	}
	must.SliceContainsAll(t, disks, existingDisks(w))

	must.SliceContains(t, disks, heldVolume)
	says(t, w, true, "volume confirm "+heldVolume, "deleted")
	w.Until("the confirmed volume to go", func() bool { return !w.Provider.Disk(heldVolume).Exists })
}
