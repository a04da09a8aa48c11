//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func onSharedHostVolume(job harness.Job) harness.Job {
	job.Mount("data", "shared", "").Group.Volumes["data"] = &api.VolumeRequest{Name: "data", Type: "host", Source: "shared"}
	return job
}

func TestJobsMountTheDynamicHostVolumeOfTheirNode(t *testing.T) {
	t.Parallel()
	w := startWithDisks(t)
	volumes := sdkAt(t, w, w.B, "").HostVolumes()
	w.Run(onSharedHostVolume(harness.Batch("first", "put", "/data/rows", "on a")).On("a"))
	w.AwaitReason("first", "missing host volume shared")

	spec := &nomad.HostVolume{
		Name: "shared", PluginID: "mkdir", Parameters: map[string]string{"mode": "0707"},
		Constraints:           []*nomad.Constraint{nomad.NewConstraint("${node.unique.name}", "=", "a")},
		RequestedCapabilities: []*nomad.HostVolumeCapability{{AccessMode: "single-node-multi-writer", AttachmentMode: "file-system"}},
	}
	onA := withMeta(volumes.Create(&nomad.HostVolumeCreateRequest{Volume: spec}, nil))(t).Volume
	must.Eq(t, w.A.NodeID()+" ready", onA.NodeID+" "+string(onA.State))
	w.AwaitAllocs("first", "complete", 1)
	_, _, err := volumes.Create(&nomad.HostVolumeCreateRequest{Volume: spec}, nil)
	must.Eq(t, http.StatusConflict, sdkStatus(err))
	folder := filepath.Join(diskDir(w.A), "volumes", w.Volume(onA.ID).ExternalID, "data")
	must.Eq(t, 0o707, value(os.Stat(folder))(t).Mode().Perm())

	file := filepath.Join(t.TempDir(), "volume.hcl")
	w.Must(os.WriteFile(file, []byte("type = \"host\"\nname = \"shared\"\nplugin_id = \"mkdir\"\nconstraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"linux\"\n}\n"), 0o600))
	must.StrContains(t, w.CLI("volume", "create", file), "on node "+w.B.NodeID()[:8])
	runBatch(w, onSharedHostVolume(harness.Batch("second", "put", "/data/rows", "on b")).On("b"), "complete")
	must.Eq(t, "on a\n", runBatch(w, onSharedHostVolume(harness.Batch("get", "get", "/data/rows")).On("a"), "complete"))
	must.Len(t, 1, withMeta(volumes.List(&nomad.HostVolumeListRequest{NodeID: w.B.NodeID()}, nil))(t))
	must.StrContains(t, w.CLI("volume", "status"), "Dynamic Host Volumes")

	onA.RequestedCapacityMinBytes, onA.RequestedCapabilities[0].AccessMode = 1<<20, "single-node-writer"
	updated := withMeta(volumes.Create(&nomad.HostVolumeCreateRequest{Volume: onA}, nil))(t).Volume
	must.Eq(t, 1<<20, updated.CapacityBytes)
	must.Eq(t, onA.RequestedCapabilities, updated.RequestedCapabilities)

	w.Run(onSharedHostVolume(harness.Service("app", "space", "/data")).On("a"))
	running := w.AwaitAllocs("app", "running", 1)[0]
	_, _, err = volumes.Register(&nomad.HostVolumeRegisterRequest{Volume: &nomad.HostVolume{Name: "etc", NodeID: w.A.NodeID(), HostPath: "/etc"}}, nil)
	must.ErrorContains(t, err, "not supported")
	must.StrContains(t, w.CLI("volume", "status", "-type", "host", onA.ID[:8]), running.ID[:8])
	must.StrContains(t, w.CLI("volume", "explain", onA.ID), running.ID[:8])
	_, _, err = volumes.Delete(&nomad.HostVolumeDeleteRequest{ID: onA.ID, Force: true}, nil)
	must.ErrorContains(t, err, "in use")
	w.StopJob("app")
	awaitCLI(w, "Free", "volume", "explain", onA.ID)
	w.CLI("volume", "delete", "-type", "host", onA.ID)
	must.DirNotExists(t, folder)
}

func TestAStickySlotLeavesItsHostVolumeOnlyOnceItsClaimIsDeleted(t *testing.T) {
	t.Parallel()
	w := startWithDisks(t)
	client := sdkAt(t, w, w.B, "")
	create := func(node string) string {
		spec := &nomad.HostVolume{Name: "shared", PluginID: "mkdir", NodeID: node}
		return withMeta(client.HostVolumes().Create(&nomad.HostVolumeCreateRequest{Volume: spec}, nil))(t).Volume.ID
	}
	claims := func(job string) []*nomad.TaskGroupHostVolumeClaim {
		return withMeta(client.TaskGroupHostVolumeClaims().List(&nomad.TaskGroupHostVolumeClaimsListRequest{JobID: job}, nil))(t)
	}
	onA, job := create(w.A.NodeID()), onSharedHostVolume(harness.Service("app", "space", "/data"))
	job.Group.Volumes["data"].Sticky = true
	w.Run(job)
	first := w.AwaitAllocs("app", "running", 1)[0]
	onB, claim := create(w.B.NodeID()), claims("app")[0]
	must.Eq(t, []string{first.ID, onA, "shared"}, []string{claim.AllocID, claim.VolumeID, claim.VolumeName})
	must.SliceEmpty(t, claims("other"))

	w.CLI("node", "eligibility", "-disable", "a")
	w.StopJob("app")
	w.Run(job)
	w.AwaitReason("app", "sticky host volume shared")
	says(t, w, true, "volume claim list", claim.ID)
	says(t, w, true, "volume claim delete "+claim.ID)
	must.Eq(t, "b", w.AwaitAllocs("app", "running", 1)[0].NodeName)
	says(t, w, false, "volume claim delete "+claim.ID, "not found")
	must.Eq(t, onB, claims("app")[0].VolumeID)
}
