package state

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestInstanceCountsAreThoseOfTheSnapshotAsked(t *testing.T) {
	f := newFixture(t)
	before := f.snap()
	watch := before.Watch()
	must.Eq(t, InstanceCount{Healthy: 2, Named: 2}, before.CountInstances("disks", structs.PluginNode))
	watch.CountInstances("disks", structs.PluginNode)

	f.do(&MarkNodeDown{Node: "b"})
	must.NoError(t, watch.Wait(t.Context()))
	must.Eq(t, InstanceCount{Healthy: 1, Named: 1}, f.snap().CountInstances("disks", structs.PluginNode))
	must.Eq(t, InstanceCount{Healthy: 2, Named: 2}, before.CountInstances("disks", structs.PluginNode))
	must.Eq(t, InstanceCount{}, f.snap().CountInstances("disks", structs.PluginController))
}
