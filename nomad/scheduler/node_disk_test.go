package scheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func folderOf(node structs.NodeID) structs.FolderID {
	return structs.FolderID(strings.Repeat(string(node), structs.FolderIDLength))
}

func offersDisk(room int64) nodeOption {
	return func(n *state.RegisterNode) {
		n.Disk, n.DiskRoom = monolith(n.Info.Name, ""), room
		n.Disk[1].NodeInfo.Topology = folderOf(n.Node).Places()[0]
	}
}

func sized(size int64) func(*workload.VolumeRequest) {
	return func(r *workload.VolumeRequest) { r.Provision = &workload.Provision{Size: size} }
}

func TestAllOfASlotsVolumesGoWhereTheyFitTogether(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersDisk(5*gib))
		w.join("b", offersDisk(5*gib))
		w.join("c", offersDisk(7*gib))
		w.run("db", writes("data", sized(4*gib)), writes("log", sized(2*gib)))
		must.Eq(w.t, "c", w.nodesOf("db"))

		w.run("more", count(3), writes("more", sized(3*gib), perAlloc))
		must.Len(w.t, 2, w.live("more"))
		w.waitsFor("more", "the node's disk has no room for 3")
		must.Zero(w.t, w.refusals)

		w.stopJob("db", false)
		w.work()
		w.apply(&state.DeleteVolume{Volume: volumeKey("data")})
		w.work()
		must.Len(w.t, 3, w.live("more"))
	})
}

func TestTheStateChecksTheRoomAgain(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersDisk(5*gib))
		w.beforeCommit = func() { w.write(registration("a", offersDisk(gib))) }
		w.submit("db", writes("data", sized(4*gib)))
		w.pass(time.Minute)
		must.SliceEmpty(w.t, w.allVolumes())
		w.waitsFor("db", "no room")
	})
}

func TestAVolumeThatADiskHadNoRoomForGoesToAnother(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersDisk(5*gib))
		w.submit("db", writes("data", sized(4*gib)))
		w.join("b", offersDisk(5*gib))
		w.apply(&state.BeginCall{Call: state.Call{Volume: volumeKey("data"), Step: structs.StepCreate}, Instance: "a"})
		failure := structs.Failed(nil, &errs.Error{Class: errs.Final, Reason: errs.ReasonNoRoom, Message: "full"}, time.Now(), 0)
		w.apply(&state.EndCall{Volume: volumeKey("data"), Intent: w.snap().Intent(volumeKey("data")).Index, Failure: failure})
		w.join("a", offersDisk(gib))
		must.Eq(w.t, folderOf("b"), w.snap().Volume(volumeKey("data")).Folder())
		must.Error(w.t, w.try(&state.BeginCall{Call: state.Call{Volume: volumeKey("data"), Step: structs.StepCreate}, Instance: "a"}))
	})
}

func TestADrainWaitsForTheVolumesOnTheNodesDisk(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersDisk(5*gib))
		w.run("db", writes("data", sized(gib)))
		w.run("cache", writes("cache", scratch))
		w.join("b", offersDisk(5*gib))
		w.drain("a", time.Hour)
		w.work()
		must.Eq(w.t, "a b", w.nodesOf("db")+" "+w.nodesOf("cache"))

		w.pass(time.Hour)
		w.work()
		w.waitsFor("db", "CSI volume data is on the disk of node a (a), which is being drained")
		node := w.snap().Node("a")
		must.NotNil(w.t, node.Drain)
		must.Error(w.t, w.try(&state.FinishDrain{Node: "a", NodeIndex: node.ModifyIndex}))

		w.stopJob("db", false)
		w.apply(&state.DeleteVolume{Volume: volumeKey("data")})
		w.work()
		must.Nil(w.t, w.snap().Node("a").Drain)
	})
}

func TestAShutdownDoesNotWaitForTheNodesDisk(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", offersDisk(5*gib))
		w.run("db", writes("data", sized(gib)))
		w.apply(&state.BeginShutdown{Node: "a", Run: "first"})
		w.work()
		must.Nil(w.t, w.snap().Node("a").Drain)
		w.join("a", offersDisk(5*gib))
		must.Eq(w.t, "a", w.nodesOf("db"))
	})
}

func TestTheIDOfTheNodesDisksStaysWithWhoeverHadItFirst(t *testing.T) {
	another := func(n *state.RegisterNode) {
		for _, instance := range n.Plugins {
			instance.Plugin = structs.DiskPlugin
		}
	}
	inWorld(t, nil, func(w *world) {
		w.join("a", another, offersDisk(gib))
		w.join("b", offersDisk(gib))
		must.True(w.t, w.snap().DiskIDTaken(time.Now()))
		must.Len(w.t, 1, slices.Collect(w.snap().Instances(structs.DiskPlugin, structs.PluginNode)))
		must.Nil(w.t, w.snap().ProvisionClass(&workload.Provision{}))
		w.submit("plugin", runsPlugin(structs.DiskPlugin, structs.PluginNode))
	})
	inWorld(t, nil, func(w *world) {
		early := w.submission("plugin", runsPlugin(structs.DiskPlugin, structs.PluginNode))
		early.Caller.Tenant = true
		must.ErrorContains(w.t, w.try(early), "the nodes' own disks")
		w.join("a", offersDisk(gib))
		w.join("b", another)
		must.True(w.t, w.snap().Instance(structs.DiskPlugin, structs.PluginController, "b").Refused)
		must.ErrorContains(w.t, w.try(w.submission("plugin", runsPlugin(structs.DiskPlugin, structs.PluginNode))), "the nodes' own disks")
	})
}

func TestAStickyHostVolumeKeepsItsSlotOnItsNode(t *testing.T) {
	sticky := uses("data", "", func(r *workload.VolumeRequest) { r.Type, r.Sticky = workload.VolumeHost, true })
	collect := func(w *world) {
		for _, entry := range Garbage(w.snap(), time.Now(), Retention{}) {
			w.apply(entry)
		}
	}
	inWorld(t, nil, func(w *world) {
		w.join("a", offersFolders)
		w.run("db", sticky)
		w.join("b", offersFolders)
		w.report(w.only("db"), workload.AllocFailed)
		w.pass(time.Minute)
		w.work()
		w.drain("a", time.Hour)
		must.Eq(w.t, "a", w.nodesOf("db"))

		last := w.only("db")
		w.stopJob("db", false)
		w.work()
		w.apply(&state.MarkNodeDown{Node: "a"})
		collect(w)
		w.apply(&state.Collect{Allocs: []structs.AllocID{last.ID}})
		w.submit("db", sticky)
		w.waitsFor("db", "sticky host volume data is on node a (a), which is down")
		elsewhere := &workload.Allocation{ID: "elsewhere", Namespace: last.Namespace, JobID: last.JobID, GroupName: last.GroupName, Node: "b", Previous: last.ID}
		stale := &state.Plan{Job: last.JobKey(), JobIndex: w.snap().Job(last.JobKey()).ModifyIndex, Place: []*workload.Allocation{elsewhere}}
		must.ErrorContains(w.t, w.try(stale), "sticky host volume")

		w.apply(&state.PurgeNode{Node: "a"})
		must.Eq(w.t, "b", w.nodesOf("db"))
	})
}
