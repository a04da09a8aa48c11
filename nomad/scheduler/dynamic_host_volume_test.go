package scheduler

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func hostVolumeOrder(id, name string, node structs.NodeID, modes ...structs.AccessMode) *state.PutVolume {
	spec := structs.VolumeSpec{
		Namespace: namespace, ID: id, Name: id, Host: &structs.HostSpec{Name: name}, Capabilities: []structs.Capability{structs.HostCapability},
		Settings: structs.VolumeSettings{Plugin: structs.DiskPlugin, Topology: structs.TopologyRequest{Required: folderOf(node).Places()}},
	}
	for _, mode := range modes {
		spec.Host.Capabilities = append(spec.Host.Capabilities, capability(mode))
	}
	return &state.PutVolume{Order: structs.VolumeOrder{Spec: spec, Create: true}}
}

func TestADynamicHostVolumeIsClaimedOnlyAsItAllows(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersFolders, offersDisk(gib))
		w.join("b", offersFolders, offersDisk(gib))
		w.apply(hostVolumeOrder("one", "shared", "b", structs.SingleNodeWriter))
		w.work()
		must.ErrorContains(w.t, w.try(hostVolumeOrder("two", "shared", "b")), "already")
		must.ErrorContains(w.t, w.try(hostVolumeOrder("two", "data", "b")), "already")

		w.run("db", onHost("shared", structs.SingleNodeWriter, false))
		must.NotNil(w.t, w.claim("one", w.only("db")))
		w.submit("rival", onHost("shared", "", false))
		w.waitsFor("rival", "its folder has another writer")
		w.submit("many", onHost("shared", "single-node-multi-writer", false))
		w.waitsFor("many", "lacks the access mode")
		w.submit("by-id", uses("one", structs.MultiNodeMultiWriter))
		w.waitsFor("by-id", "is a dynamic host volume")

		w.apply(&state.PutNamespace{Namespace: structs.Namespace{Name: "other"}})
		foreign := hostVolumeOrder("two", "theirs", "a")
		foreign.Order.Spec.Namespace = "other"
		w.apply(foreign)
		w.work()
		w.submit("thief", onHost("theirs", "", true))
		w.waitsFor("thief", "missing host volume theirs")
	})
}
