package scheduler

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func offersFolders(n *state.RegisterNode) {
	n.Info.Features = []structs.Feature{structs.FeatureExclusiveHostVolumes}
	n.Info.HostVolumes = map[string]structs.HostVolume{"data": {Path: "/srv/data"}, "inner": {Path: "/srv/data/inner"}, "beside": {Path: "/srv/data2"}}
}

func onHost(source string, mode structs.AccessMode, readOnly bool) jobOption {
	return uses(source, mode, func(r *workload.VolumeRequest) { r.Type, r.ReadOnly = workload.VolumeHost, readOnly })
}

func TestExclusiveWriterOfAHostVolumeHasItsFolderAlone(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersFolders)
		exclusive := onHost("data", structs.SingleNodeWriter, false)
		w.run("db", exclusive, version("1"))
		w.submit("db", exclusive, version("2"))
		must.Eq(w.t, "2", w.versionsOf("db"))

		for job, option := range map[string]jobOption{"reader": onHost("data", structs.SingleNodeWriter, true), "beside": onHost("beside", "single-node-single-writer", false)} {
			w.run(job, option)
			must.Eq(w.t, "a", w.nodesOf(job))
		}
		for _, job := range []string{"one", "two"} {
			w.submit(job, onHost("inner", "", false))
			w.waitsFor(job, "host volume inner: its folder has another writer")
		}
		w.stopJob("db", false)
		w.work()
		must.Eq(w.t, "a a", w.nodesOf("one")+" "+w.nodesOf("two"))
	})
}

func TestWorkIsPlacedOnlyWhereTheFeaturesSuffice(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersFolders, func(n *state.RegisterNode) { n.Info.Features = nil })
		w.submit("db", onHost("data", structs.SingleNodeWriter, false))
		w.waitsFor("db", "lacks the feature exclusive-host-volumes")
		w.join("a", offersFolders)
		must.Eq(w.t, "a", w.nodesOf("db"))
	})
}
