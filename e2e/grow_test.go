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

func TestAMountedImageGrowsAndIsRestoredFromASnapshot(t *testing.T) {
	t.Parallel()
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "mkfs.xfs") // ext4 cannot grow while mounted in most containers
	const mib = 1 << 20
	image := func(id string, bytes int64) *api.VolumeSpec {
		spec := harness.Spec(id)
		spec.RequestedCapacityMin, spec.Parameters = bytes, map[string]string{"kind": "image"}
		spec.MountOptions = &api.CSIMountOptions{FSType: "xfs"}
		return spec
	}
	w := harness.Start(t, harness.Options{})
	w.Create(image("db", 300*mib))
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
	restored := image("restored", 600*mib)
	restored.SnapshotID = "nightly"
	w.Create(restored)
	must.Eq(t, "before\n", runBatch(w, harness.Batch("check", "get", "/data/rows").Mount("data", "restored", harness.SingleWriter), "complete"))
}
