//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
	"github.com/pannier-io/pannier/internal/testenv"
)

// runBatch runs a job to its end, and returns what it printed.
func runBatch(w *harness.World, job harness.Job, status string) string {
	w.Run(job)
	return w.Output(w.AwaitAllocs(*job.ID, status, 1)[0].ID)
}

func TestABlockDeviceFollowsItsWorkload(t *testing.T) {
	t.Parallel()
	testenv.RequireLoopDevices(t)
	w := harness.Start(t, harness.Options{})
	spec := harness.Spec("raw")
	spec.RequestedCapabilities[0].AttachmentMode, spec.Parameters = harness.BlockDevice, map[string]string{"kind": "image"}
	w.Create(spec)
	withDevice := func(job harness.Job) harness.Job {
		job.Mount("disk", "raw", harness.SingleWriter).Group.Volumes["disk"].AttachmentMode = harness.BlockDevice
		return job
	}
	runBatch(w, withDevice(harness.Batch("put", "put", "/disk", "sector zero")).On("a"), "complete")
	must.Eq(t, "sector zero\n", runBatch(w, withDevice(harness.Batch("get", "get", "/disk")).On("b"), "complete"))
}

func TestAReadOnlyClaimCannotWrite(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})
	modes := []string{harness.SingleReader, harness.MultiReader, harness.SingleWriter}
	w.Create(harness.Spec("db", modes...))
	runBatch(w, harness.Batch("seed", "put", "/data/note", "seeded").Mount("data", "db", harness.SingleWriter), "complete")
	for _, mode := range modes {
		readOnly := func(job harness.Job) harness.Job {
			job.Mount("data", "db", mode).Group.Volumes["data"].ReadOnly = true
			return job
		}
		must.StrContains(t, runBatch(w, readOnly(harness.Batch("put-"+mode, "put", "/data/note", "changed")), "failed"), "read-only file system")
		must.Eq(t, "seeded\n", runBatch(w, readOnly(harness.Batch("get-"+mode, "get", "/data/note")), "complete"))
	}
	for _, call := range w.Provider.Calls("db", provider.Mount)[1:] {
		must.True(t, call.Request.(*csi.NodePublishVolumeRequest).GetReadonly())
	}
}

func TestSharedStagingIsRemovedOnlyByTheLastUser(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Create(harness.Spec("shared", harness.MultiWriter))
	sharer := func(id string) harness.Job {
		return harness.Writer(id, "shared").Mount("data", "shared", harness.MultiWriter)
	}
	mounts := func(count int) {
		w.Until("the mounts to change", func() bool { return len(w.Provider.Disk("shared").Mounted) == count })
	}
	w.Run(sharer("first"), sharer("survivor"))
	w.AwaitAllocs("first", "running", 1)
	survivor := w.AwaitAllocs("survivor", "running", 1)[0]

	// One stops as another starts.
	w.Provider.Inject("shared", provider.Unmount, provider.Trouble{Delay: 100 * time.Millisecond})
	w.StopJob("first")
	w.Run(sharer("third"))
	w.AwaitAllocs("third", "running", 1)
	mounts(2)

	// One stops after the agent has restarted.
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(w.A.StartAgent())
	w.StopJob("third")
	w.Until("the survivor to be the only user", func() bool { return len(w.Volume("shared").Claims) == 1 })
	mounts(1)
	must.SliceEmpty(t, w.Provider.Calls("shared", provider.Unstage, provider.Detach))
	alone := time.Now()
	w.Until("the survivor to write on", func() bool {
		for _, period := range w.Provider.WritePeriods("shared") {
			if period.Alloc == survivor.ID && period.Last.After(alone) {
				return true
			}
		}
		return false
	})
}

func TestSameVolumeTwiceInOneGroupIsRefused(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	w.Create(harness.Spec("db"))
	err := w.Submit(harness.Writer("db", "db").Mount("again", "db", harness.SingleWriter))
	must.Eq(t, http.StatusBadRequest, api.StatusOf(err))
	must.ErrorContains(t, err, "again")

	// The way to see it twice is two mounts of one block.
	job := harness.Batch("twice", "put", "/again/note", "through the second")
	job.Mount("data", "db", harness.SingleWriter)
	job.Task.VolumeMounts = append(job.Task.VolumeMounts, &api.VolumeMount{Volume: new("data"), Destination: new("/again")})
	runBatch(w, job, "complete")
	note, err := os.ReadFile(filepath.Join(w.Provider.Folder("db"), "note"))
	must.NoError(t, err)
	must.Eq(t, "through the second\n", string(note))
}

func TestNamespaceMixUpKeepsVolumesOfOneIDApart(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	writers := map[string]provider.WritePeriod{}
	for namespace, kind := range map[string]string{"red": "service", "blue": "system"} {
		must.NoError(t, w.API().ApplyNamespace(w.Ctx, &api.Namespace{Name: namespace}))
		spec := harness.Spec("db", harness.MultiWriter)
		spec.Namespace, spec.Name = namespace, namespace+"-db"
		_, err := w.API().In("default").CreateVolume(w.Ctx, spec) // the body's namespace beats the URL's
		must.NoError(t, err)
		job := harness.Writer("db", "db").Mount("data", "db", harness.MultiWriter).As(kind)
		job.Namespace = &namespace
		w.Run(job)
		writers[namespace] = w.AwaitWriter(spec.Name, "a", ever)
	}
	must.NotEq(t, writers["red"].Alloc, writers["blue"].Alloc)
	_, _, err := w.API().Volume(w.Ctx, "db", api.Query{})
	must.Eq(t, http.StatusNotFound, api.StatusOf(err))

	_, err = w.API().In("blue").ExpandVolume(w.Ctx, "db", 16<<20)
	must.NoError(t, err)
	must.Len(t, 1, w.Provider.Calls("blue-db", provider.Expand))
	_, err = w.API().In("red").StopJob(w.Ctx, "db", false)
	must.NoError(t, err)
	w.Until("red's volume to be idle", func() bool { return w.Provider.Disk("red-db").Idle() })
	must.SliceEmpty(t, w.Provider.Calls("red-db", provider.Expand))
	must.Eq(t, []string{"a"}, w.Provider.Disk("blue-db").Mounted)
	must.Len(t, 1, w.Provider.WritePeriods("blue-db"))
}
