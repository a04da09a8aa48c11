package volumewatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

var growRule = structs.GrowRule{By: "50%", Max: 2 * gigabyte, Cooldown: 20 * time.Second}

// full is a measurement of a volume that has no room left.
func (w *world) full(key structs.VolumeKey) *state.GrowVolume {
	size := int64(gigabyte)
	if v := w.store.Snapshot().Volume(key); v != nil {
		size = v.Size()
	}
	return &state.GrowVolume{Volume: key, Used: size, Total: size}
}

func (w *world) randomMeasurement(key structs.VolumeKey) state.Command {
	return pick(w, w.full(key), w.full(key), &state.GrowVolume{Volume: key, Used: maxSize, Total: maxSize})
}

// checkGrowth judges what an entry with a measurement has asked for.
func (w *world) checkGrowth(cmd state.Command, c *state.Changes) {
	measured, ok := cmd.(*state.GrowVolume)
	if !ok || len(c.Volumes) == 0 || c.Volumes[0].After.WantedSize() == c.Volumes[0].Before.WantedSize() {
		return
	}
	w.reach(grownByRule)
	before, after := c.Volumes[0].Before, c.Volumes[0].After
	if before.WantedSize() > 0 || after.WantedSize() > growRule.Max || measured.Total == maxSize || c.At.Sub(before.GrowRecord().At) < growRule.Cooldown {
		w.fail("%s was grown to %d on %+v, after %+v", after.Key(), after.WantedSize(), measured, before.GrowRecord())
	}
}

func growingWriter() *workload.Job {
	job := writer("a")
	block := job.Groups[0].Volumes[0]
	block.Grow, block.Provision = &growRule, &workload.Provision{Class: "fast", Size: gigabyte}
	return job
}

func TestAVolumeGrowsOncePerCooldownWhoeverLeadsUpToItsMax(t *testing.T) {
	w := withWriter(t)
	db := volumeKey("db")
	must.False(t, w.full(db).Matters(w.store.Snapshot(), w.now))
	w.run(growingWriter())
	w.do(w.full(db))
	w.wantCalls("expand db 1610612736")

	w.newLeader()
	w.do(w.full(db))
	w.wantCalls()
	w.pass(growRule.Cooldown)
	w.do(w.full(db))
	w.wantCalls("expand db 2147483648")

	// The job and the spec still say one gigabyte.
	w.run(growingWriter())
	w.do(createOrder("db"))
	w.pass(growRule.Cooldown)
	w.do(w.full(db))
	w.wantCalls()
	must.Eq(t, 2*gigabyte, w.volume().Capacity)
	must.Len(t, 1, w.eventsOf(structs.EventNotGrowing))
	must.Len(t, 1, slices.Collect(w.store.Snapshot().NotGrowing()))
	must.False(t, w.full(db).Matters(w.store.Snapshot(), w.now))

	w.stopJob("app")
	must.SliceEmpty(t, slices.Collect(w.store.Snapshot().NotGrowing()))
}

func TestASpecsGrowBlockGoesBeforeAJobs(t *testing.T) {
	w := withVolume(t)
	w.run(growingWriter())
	order := createOrder("db")
	order.Order.Spec.Grow = &structs.GrowRule{Max: gigabyte + 1<<20}
	w.do(order)
	w.do(w.full(volumeKey("db")))
	must.Eq(t, gigabyte+1<<20, w.volume().Capacity)
}

func TestAGrowBlockIsRefusedWhereThePluginCannotExpand(t *testing.T) {
	w := withVolume(t, func(w *world) { w.provider.controller.Expand = false })
	snap := w.store.Snapshot()
	must.NoError(t, snap.CheckGrowBlocks(writer("a")))
	must.ErrorContains(t, snap.CheckGrowBlocks(growingWriter()), "cannot expand volumes")
}
