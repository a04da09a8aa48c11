package registry

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
)

func TestTheNodesDiskAndAnotherPluginOfItsIDNeverStandInForEachOther(t *testing.T) {
	r := New(Config{Changed: func() {}})
	defer r.Close()
	own := r.Add(Spec{ID: structs.DiskPlugin, Type: structs.PluginMonolith, OwnDisk: true})
	job := r.Add(Spec{ID: structs.DiskPlugin, Type: structs.PluginMonolith, Alloc: "job"})
	chosen := func() *Instance { return r.chooseLocked(structs.DiskPlugin, structs.PluginNode) }
	must.Len(t, 2, r.List())
	must.Len(t, 2, r.ListOwnDisk())

	own.client = &csi.Client{}
	must.True(t, chosen() == job)
	must.False(t, r.SetDiskIDTaken(true))
	must.True(t, chosen() == job)

	own.client, job.client = nil, &csi.Client{}
	must.True(t, r.SetDiskIDTaken(false))
	must.True(t, chosen() == own)

	r.SetDiskIDTaken(true)
	job.Remove()
	must.Nil(t, chosen())
}
