//go:build linux

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func xfsImage(id string, bytes int64) *api.VolumeSpec {
	spec := harness.Spec(id)
	spec.RequestedCapacityMin, spec.Parameters = bytes, map[string]string{"kind": "image"}
	spec.MountOptions = &api.CSIMountOptions{FSType: "xfs"}
	return spec
}

func TestAVolumeThatFillsGrowsToItsMaxAndADirectoryNever(t *testing.T) {
	t.Parallel()
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs")
	const mib = 1 << 20
	w := harness.Start(t, harness.Options{})
	folder := harness.Spec("folder")
	folder.RequestedCapacityMin, folder.Parameters = mib, map[string]string{"kind": "directory"}
	folder.Grow = &api.VolumeGrow{At: "1%", MaxBytes: 100 * mib}
	w.Create(xfsImage("db", 300*mib), folder)
	runBatch(w, harness.Batch("seed", "fill", "/data/rows", strconv.Itoa(190*mib)).Mount("data", "db", harness.SingleWriter), "complete")

	job := harness.Service("db", "idle").Mount("data", "db", harness.SingleWriter).Mount("folder", "folder", harness.SingleWriter)
	job.Group.Volumes["data"].Grow = &api.VolumeGrow{By: "50%", MaxBytes: 400 * mib}
	w.Run(job)
	for id, reason := range map[string]string{"db": "max", "folder": "usage"} {
		w.Until(id+" to stop growing", func() bool {
			growing := w.Volume(id).Growing
			return growing != nil && growing.Stopped == reason
		})
	}
	must.Eq(t, 400*mib, w.Volume("db").Capacity)
	must.Greater(t, 300*mib, w.Volume("db").Usage.TotalBytes)
	must.Eq(t, mib, w.Volume("folder").Capacity)
	must.StrContains(t, w.CLI("volume", "status", "db"), "reached the max")
	must.StrContains(t, w.CLI("volume", "explain", "db"), "not-growing")
	var metrics strings.Builder
	w.Must(w.Leader().API().PrometheusMetrics(w.Ctx, &metrics))
	must.StrContains(t, metrics.String(), `pannier_volumes_not_growing{reason="max"} 1`)

	// The spec's size is now too small, and a higher max needs no new allocation.
	running := w.AwaitAllocs("db", "running", 1)[0].ID
	w.Create(xfsImage("db", 300*mib))
	job.Group.Volumes["data"].Grow.MaxBytes = 800 * mib
	w.Run(job)
	w.Until("the new max", func() bool { return w.Volume("db").Growing.MaxBytes == 800*mib })
	must.Eq(t, 400*mib, w.Volume("db").Capacity)
	must.Eq(t, running, w.AwaitAllocs("db", "running", 1)[0].ID)
}

func TestAMountedImageGrowsAndIsRestoredFromASnapshot(t *testing.T) {
	t.Parallel()
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs") // ext4 cannot grow while mounted in most containers
	const mib = 1 << 20
	w := harness.Start(t, harness.Options{})
	w.Create(xfsImage("db", 300*mib))
	runBatch(w, harness.Batch("seed", "put", "/data/rows", "before").Mount("data", "db", harness.SingleWriter), "complete")

	w.Run(harness.Service("gauge", "space", "/data").Mount("data", "db", harness.SingleWriter))
	gauge := w.AwaitAllocs("gauge", "running", 1)[0].ID
	free := func() (bytes int64) {
		for reading := range strings.FieldsSeq(w.Output(gauge)) {
			bytes, _ = strconv.ParseInt(reading, 10, 64)
		}
		return bytes
	}
	w.Until("the task to see its free space", func() bool { return free() > 0 })
	must.Less(t, 300*mib, free())
	w.CLI("volume", "expand", "db", "600MiB")
	w.Until("the task to see more", func() bool { return free() > 450*mib })
	must.Eq(t, 600*mib, w.Volume("db").Capacity)
	must.Eq(t, gauge, w.AwaitAllocs("gauge", "running", 1)[0].ID)

	w.CLI("volume", "snapshot", "create", "db", "nightly")
	w.StopJob("gauge")
	runBatch(w, harness.Batch("spoil", "put", "/data/rows", "after").Mount("data", "db", harness.SingleWriter), "complete")
	restored := xfsImage("restored", 600*mib)
	restored.SnapshotID = "nightly"
	w.Create(restored)
	must.Eq(t, "before\n", runBatch(w, harness.Batch("check", "get", "/data/rows").Mount("data", "restored", harness.SingleWriter), "complete"))
}
