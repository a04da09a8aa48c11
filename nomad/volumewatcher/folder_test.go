package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// TestSimulationOfNodeDisks plays the usual requests and faults on disks that are small enough to fill.
func TestSimulationOfNodeDisks(t *testing.T) {
	first, count := uint64(1), setting(t, "PANNIER_SIM_HISTORIES", defaultHistories)/10+1
	if seed := setting(t, "PANNIER_SIM_SEED", 0); seed > 0 {
		first, count = seed, 1
	}
	for seed := first; seed < first+count; seed++ {
		playOnNodeDisks(t, seed)
	}
}

func playOnNodeDisks(t *testing.T, seed uint64) {
	w := newWorld(t, seed, withOwnDisks(4*gigabyte), func(w *world) { w.random, w.provider.growsOnNode = true, w.chance(0.5) })
	defer w.stop()
	w.faultRate = pick(w, 0.05, 0.15, 0.3)
	for _, cmd := range []state.Command{classOrder("fast", "200"), createOrder("v1"), w.runOrder(w.randomJob("j1"))} {
		_ = w.commit(cmd)
	}
	for range 30 {
		w.pass(w.within(pick(w, 30*time.Millisecond, time.Second, 3*time.Second, 20*time.Second)))
		switch {
		case w.chance(0.3):
			w.randomFault()
		case w.chance(0.1):
			_ = w.commit(w.copyOrder("v2", "v1"))
		case w.chance(0.1):
			_ = w.commit(w.collectOrder())
		case seed%2 == 0 && w.chance(0.3):
			w.randomReplacement()
		default:
			_ = w.commit(w.randomRequest())
		}
	}
	w.heal()
	w.checkSettled()
	w.checkCleanedUp()
	w.checkReplay()
}

func (w *world) copyOrder(id, of string) *state.PutVolume {
	order := createOrder(id)
	if source := w.store.Snapshot().Volume(volumeKey(of)); source != nil && source.Phase() == structs.VolumeReady {
		order.Order.Spec.CloneID, order.Order.Source.VolumeID = of, source.ExternalID
	}
	return order
}

func provisioningWriter(node string) *workload.Job {
	job := writer(node)
	job.Groups[0].Volumes[0].Provision = &workload.Provision{Class: "fast", Size: gigabyte}
	return job
}

// withWriterOnItsDisk has job "app" on node a, with no constraint but its volume.
func withWriterOnItsDisk(t *testing.T) *world {
	w := newWorld(t, 1, withOwnDisks(4*gigabyte))
	w.do(classOrder("fast", "200"))
	w.run(provisioningWriter("a"))
	w.run(provisioningWriter(""))
	w.wantRunning("app", "a")
	w.wantCalls("create db", "attach db a")
	return w
}

func (w *world) giveFolder(node string, folder structs.FolderID) {
	w.folders.of[node] = folder
	w.node(node).newRun()
	w.pass(2 * time.Second)
}

func TestADeadNodesVolumeWaitsForItsFolder(t *testing.T) {
	w := withWriterOnItsDisk(t)
	w.lose("a")
	w.do(&state.SetOutOfService{Node: "a"})
	w.pass(time.Hour / 10)
	w.wantSummary("Its only copy is on the disk of node a (a), which is down", "It has no backup")
	w.wantRemedies("Bring the node and its folder back")

	w.do(&state.PurgeNode{Node: "a"})
	w.wantSummary("a disk that no node has")
	w.folders.of["a"] = folderNamed("e")
	w.node("a").powerOn()
	w.pass(time.Minute)
	w.wantRunning("app")
	w.wantCalls()

	w.giveFolder("a", folderNamed("a"))
	w.pass(5 * time.Second)
	w.wantRunning("app", "a")
	must.MapLen(t, 1, w.provider.disks)
}

func TestANodeWithAnUnusedVolumeIsNotCollected(t *testing.T) {
	w := withWriterOnItsDisk(t)
	w.stopJob("app")
	w.lose("a")
	w.lose("b")
	w.do(w.collectOrder())
	must.NotNil(t, w.store.Snapshot().Node("a"))
	must.Nil(t, w.store.Snapshot().Node("b"))
}

func TestACopyOfAFolderIsUsedOnlyAfterAPurge(t *testing.T) {
	w := withWriterOnItsDisk(t)
	w.giveFolder("b", folderNamed("a"))
	w.stopJob("app")
	w.lose("a")
	w.run(provisioningWriter(""))
	w.pass(time.Minute)
	w.wantRunning("app")
	w.wantSummary("node b has that folder or a copy of it")

	must.NoError(t, w.commit(&state.PurgeNode{Node: "a"}))
	must.True(t, w.store.Snapshot().DisputeEnded(w.store.Snapshot().Node("b")))
	w.giveFolder("b", folderNamed("a"))
	w.wantRunning("app", "b")
}

func TestAForgottenVolumeIsFoundAgainInItsFolder(t *testing.T) {
	w := withWriterOnItsDisk(t)
	disk := w.volume().ExternalID
	w.stopJob("app")
	w.provider.disks[disk].givenUp = true
	w.do(&state.DeregisterVolume{Volume: volumeKey("db")})
	w.do(&state.SetEligibility{Node: "a"})
	w.run(provisioningWriter(""))
	must.Nil(t, w.volume())
	w.do(&state.SetEligibility{Node: "a", Eligible: true})
	must.Eq(t, disk, w.volume().ExternalID)
}

func TestCopiesAndExpansionsNeedRoomOnTheVolumesNode(t *testing.T) {
	w := withWriterOnItsDisk(t)
	w.do(&state.ExpandVolume{Volume: volumeKey("db"), Size: 2 * gigabyte})
	w.do(w.copyOrder("clone", "db"))
	must.Eq(t, folderNamed("a"), w.store.Snapshot().Volume(volumeKey("clone")).Folder())
	w.do(w.copyOrder("second", "clone"))
	must.ErrorContains(t, w.commit(w.copyOrder("third", "db")), "left to promise")

	w.do(&state.ExpandVolume{Volume: volumeKey("db"), Size: 3 * gigabyte})
	w.wantSummary("waits for room on its node's disk")
	must.Error(t, w.commit(&state.BeginCall{Call: state.Call{Volume: volumeKey("db"), Step: structs.StepExpand}, Instance: "a"}))
	w.do(&state.DeleteVolume{Volume: volumeKey("second")})
	w.pass(roomInterval)
	must.Eq(t, 3*gigabyte, w.volume().Capacity)

	w.do(createOrder("elsewhere"))
	must.ErrorContains(t, w.commit(&state.CreateGroupSnapshot{Name: "both", Volumes: []structs.VolumeKey{volumeKey("db"), volumeKey("elsewhere")}}), "their nodes differ")
}
