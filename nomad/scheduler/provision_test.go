package scheduler

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func provision(size int64) func(*workload.VolumeRequest) {
	return func(r *workload.VolumeRequest) { r.Provision = &workload.Provision{Class: "fast", Size: size} }
}

func scratch(r *workload.VolumeRequest) {
	r.Provision = &workload.Provision{Size: gib, Ephemeral: true}
}

func fastClass() *state.PutClass {
	return &state.PutClass{Class: structs.VolumeClass{Name: "fast", Default: true, Settings: structs.VolumeSettings{Plugin: testPlugin}}}
}

// inZones has a class, and the nodes a, b and c in zones of those names.
func inZones(t *testing.T, test func(*world)) {
	inWorld(t, nil, func(w *world) {
		for _, name := range three {
			w.join(name, at(zone(name)))
		}
		w.apply(fastClass())
		test(w)
	})
}

func (w *world) volume(id string) *structs.Volume { return w.snap().Source(volumeKey(id)) }

func TestProvisionedVolumesSpreadAndOutliveTheirJob(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("pg", count(3), writes("pg", perAlloc, provision(gib)))
		must.SliceEmpty(w.t, w.allocs())
		w.waitsFor("pg", "CSI volume pg[2] is being created")
		w.work()
		zones := map[string]bool{}
		for _, alloc := range w.live("pg") {
			v := w.volume(alloc.Group().Volumes[0].SourceFor(alloc.Index, ""))
			must.Eq(w.t, []structs.Topology{zone(string(alloc.Node))}, v.Topologies)
			zones[string(alloc.Node)] = true
		}
		must.MapLen(w.t, 3, zones)

		w.run("pg", count(4), writes("pg", perAlloc, provision(gib)))
		w.run("pg", count(1), writes("pg", perAlloc, provision(gib)))
		w.stopJob("pg", true)
		w.work()
		must.Len(w.t, 4, w.allVolumes())
	})
}

func TestAGroupsVolumesAreMadeInOneTopology(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("data", provision(gib)), writes("wal", provision(gib)))
		must.Len(w.t, 3, w.volume("data").Creation.Places)
		second := w.volume("data").Creation.Places[1]
		w.refuse(volumeKey("data"), structs.StepCreate, errs.Final, errs.ReasonNoRoom)
		w.work()
		must.Eq(w.t, []structs.Topology{second}, w.volume("wal").Topologies)
		must.Eq(w.t, second["zone"], w.nodesOf("db"))
	})
}

func TestALargerSizeExpandsWithNoRestart(t *testing.T) {
	inZones(t, func(w *world) {
		w.run("db", writes("db", provision(gib)))
		running := w.only("db").ID
		w.submit("db", writes("db", provision(1000*gib)))
		must.Eq(w.t, 1000*gib, w.volume("db").WantedSize())

		w.refuse(volumeKey("db"), structs.StepExpand, errs.Infeasible, "")
		w.pass(time.Second)
		w.submit("db", writes("db", provision(2*gib)))
		must.Eq(w.t, 2*gib, w.volume("db").WantedSize())
		must.Eq(w.t, running, w.only("db").ID)
	})
}

func TestAFailedCreationFollowsItsCorrection(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("db", provision(1000*gib)))
		w.refuse(volumeKey("db"), structs.StepCreate, errs.Infeasible, "")
		w.waitsFor("db", "last error: refused")
		w.pass(time.Second)
		w.submit("db", writes("db", provision(gib)))
		must.Eq(w.t, gib, w.volume("db").CreateRequest().CapacityMin)

		w.refuse(volumeKey("db"), structs.StepCreate, errs.Infeasible, "")
		class := fastClass()
		class.Class.Settings.Parameters = map[string]string{"kind": "image"}
		w.apply(class)
		must.Eq(w.t, "image", w.volume("db").CreateRequest().Parameters["kind"])

		w.refuse(volumeKey("db"), structs.StepCreate, errs.Final, errs.ReasonNoRoom)
		w.join("d", at(zone("d")))
		w.work()
		must.Eq(w.t, "d", w.nodesOf("db"))
	})
}

func TestAnUncertainCreationIsLeftAlone(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("db", provision(2*gib)))
		name := w.volume("db").Spec.Name
		w.refuse(volumeKey("db"), structs.StepCreate, errs.Uncertain, "")
		w.pass(time.Second)
		w.submit("db", writes("db", provision(gib)))
		must.Eq(w.t, name, w.volume("db").Spec.Name)
		must.Zero(w.t, w.refusals)
	})
}

func TestNothingIsCreatedForABadRequest(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.submit("classless", writes("x", provision(gib)))
		w.waitsFor("classless", "missing volume class fast")
		w.submit("defaultless", writes("y", scratch))
		w.waitsFor("defaultless", "no volume class is the default")
		w.submit("homeless", writes("z", provision(gib)), on("nowhere"))
		must.SliceEmpty(w.t, w.allVolumes())

		w.volumes("y")
		w.apply(fastClass())
		w.waitsFor("defaultless", "an ephemeral volume must be new")
		must.NotNil(w.t, w.volume("x"))
		must.Len(w.t, 2, w.allVolumes())
	})
}

func TestBindingTakesTheSmallestVolumeThatWillDo(t *testing.T) {
	pooled := func(size int64) func(*structs.VolumeSpec) {
		return func(s *structs.VolumeSpec) { s.Class, s.Pool, s.CapacityMin = "fast", true, size }
	}
	inZones(t, func(w *world) {
		w.apply(
			registerVolume("small", pooled(gib)),
			registerVolume("remote", pooled(2*gib), within(zone("elsewhere"))),
			registerVolume("narrow", pooled(2*gib), func(s *structs.VolumeSpec) { s.Capabilities = s.Capabilities[:1] }),
			registerVolume("fit", pooled(3*gib), within(zone("b"))),
			registerVolume("large", pooled(9*gib)),
		)
		w.stop()
		for _, id := range []string{"x", "y", "z"} {
			w.write(w.submission(id, writes(id, provision(2*gib))))
		}
		w.lead()
		must.Eq(w.t, "fit", w.volume("x").Spec.ID)
		must.Eq(w.t, "b", w.nodesOf("x"))
		must.Eq(w.t, "large", w.volume("y").Spec.ID)
		must.Eq(w.t, structs.VolumeCreating, w.volume("z").Phase())
		must.Zero(w.t, w.refusals)

		w.stopJob("x", true)
		w.work()
		w.submit("later", writes("later", provision(2*gib)))
		must.Eq(w.t, "later", w.volume("later").Spec.ID, must.Sprint("a volume that held data stays out of the pool"))
		w.submit("x", writes("x", provision(2*gib)))
		must.NotNil(w.t, w.claim("fit", w.only("x")))
	})
}

func TestScratchVolumeGoesWithItsAllocation(t *testing.T) {
	for name, end := range map[string]func(*world){
		"completion": func(w *world) { w.report(w.only("job"), workload.AllocComplete) },
		"failure":    func(w *world) { w.report(w.only("job"), workload.AllocFailed) },
		"purge":      func(w *world) { w.stopJob("job", true) },
	} {
		t.Run(name, func(t *testing.T) {
			inZones(t, func(w *world) {
				w.submit("job", ofType(workload.JobBatch), writes("tmp", scratch))
				must.Eq(w.t, w.only("job").ID, w.allVolumes()[0].Owner)
				w.waitsFor("job", "to be created")
				w.work()
				must.Eq(w.t, []structs.Topology{zone(w.nodesOf("job"))}, w.allVolumes()[0].Topologies)
				end(w)
				w.work()
				must.SliceEmpty(w.t, w.allVolumes())
			})
		})
	}
}

func TestScratchVolumeWithNoRoomTriesEachTopology(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("job", ofType(workload.JobBatch), writes("tmp", scratch))
		refuse := func() {
			must.Len(w.t, 1, w.allVolumes())
			w.refuse(w.allVolumes()[0].Key(), structs.StepCreate, errs.Final, errs.ReasonNoRoom)
		}
		var tried []string
		for range three {
			tried = append(tried, w.nodesOf("job"))
			refuse()
		}
		must.SliceContainsAll(w.t, three, tried)
		must.Eq(w.t, tried[2], w.nodesOf("job"))

		w.pass(fullFor)
		must.NotEq(w.t, tried[2], w.nodesOf("job"))
		must.SliceEmpty(w.t, w.only("job").Reschedules)
	})
}

func pooledIn(name string) func(*structs.VolumeSpec) {
	return func(s *structs.VolumeSpec) {
		s.Class, s.Pool, s.CapacityMin = "fast", true, gib
		if name != "" {
			within(zone(name))(s)
		}
	}
}

var apart = constrained("", workload.DistinctHosts, "")

func TestNoVolumeIsMadeForASlotThatHasNoNode(t *testing.T) {
	for name, onePerNode := range map[string]jobOption{"distinct hosts": apart, "memory": memory(3000)} {
		t.Run(name, func(t *testing.T) {
			inZones(t, func(w *world) {
				w.submit("pg", count(4), onePerNode, writes("pg", perAlloc, provision(gib)))
				must.Len(w.t, 3, w.allVolumes())
				w.work()
				must.Len(w.t, 3, w.allVolumes())
				w.join("d", at(zone("d")))
				w.work()
				must.Len(w.t, 4, w.live("pg"))
			})
		})
	}
}

func TestAFullTopologyIsNotLeftForThatOfAPeer(t *testing.T) {
	inZones(t, func(w *world) {
		w.join("d", at(zone("d")))
		w.submit("pg", count(3), apart, writes("pg", perAlloc, provision(gib)))
		must.Len(w.t, 2, w.volume("pg[0]").Creation.Places)
		w.refuse(volumeKey("pg[0]"), structs.StepCreate, errs.Final, errs.ReasonNoRoom)
		w.work()
		must.Len(w.t, 3, w.live("pg"))
	})
}

func TestANewVolumeAvoidsTheNodesThatItsPeersNeed(t *testing.T) {
	inZones(t, func(w *world) {
		w.apply(registerVolume("pg[1]", within(zone("a"))), registerVolume("pg[2]", within(zone("c"))))
		w.submit("pg", count(3), apart, writes("pg", perAlloc, provision(gib)))
		must.Eq(w.t, []structs.Topology{zone("b")}, w.volume("pg[0]").Creation.Places)
	})
}

func TestPeersBindVolumesThatTheyCanUseTogether(t *testing.T) {
	inZones(t, func(w *world) {
		w.apply(registerVolume("a1", pooledIn("a")), registerVolume("a2", pooledIn("a")), registerVolume("b1", pooledIn("b")))
		w.submit("pg", count(2), apart, writes("pg", perAlloc, provision(gib)))
		must.Eq(w.t, "a b", w.nodesOf("pg"))
		must.True(w.t, w.volume("a2").Offered)
	})
}

func TestAPooledVolumeIsKeptForTheSlotThatNamesIt(t *testing.T) {
	inZones(t, func(w *world) {
		w.apply(registerVolume("pg[1]", pooledIn("")))
		w.run("pg", writes("pg", perAlloc, provision(gib)))
		w.run("pg", count(2), writes("pg", perAlloc, provision(gib)))
		must.Len(w.t, 2, w.live("pg"))
	})
}

func TestAPoolNeedsNoController(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", func(n *state.RegisterNode) { n.Plugins = n.Plugins[1:]; n.Plugins[0].NodeInfo.NeedsController = false })
		w.apply(fastClass(), registerVolume("share", pooledIn("")))
		w.submit("db", writes("db", provision(gib)))
		must.NotNil(w.t, w.claim("share", w.only("db")))
		w.submit("late", writes("late", provision(gib)))
		w.waitsFor("late", "no healthy controller")
	})
}

func TestNothingIsOrderedThatThePluginCannotMake(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", func(n *state.RegisterNode) { n.Plugins[0].Controller.CreateDelete = false })
		w.apply(fastClass())
		w.submit("db", writes("db", provision(gib)))
		w.submit("job", writes("tmp", scratch))
		w.waitsFor("db", "cannot create volumes")
		w.waitsFor("job", "cannot create volumes")
		must.SliceEmpty(w.t, w.allVolumes())
	})
}

func TestNoTopologyIsAskedOfAControllerThatKnowsNone(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", at(zone("a")), func(n *state.RegisterNode) { n.Plugins[0].Controller.Topology = false })
		w.apply(fastClass())
		w.submit("db", writes("db", provision(gib)))
		must.SliceEmpty(w.t, w.volume("db").CreateRequest().Topology.Required)
	})
}

func TestAPooledVolumeStandsInForARefusedOne(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("refused", writes("x", provision(gib)))
		w.refuse(volumeKey("x"), structs.StepCreate, errs.Final, errs.ReasonNoRoom)
		w.submit("unsure", writes("y", provision(gib)))
		w.refuse(volumeKey("y"), structs.StepCreate, errs.Uncertain, "")
		w.apply(registerVolume("p1", pooledIn("")), registerVolume("p2", pooledIn("")))
		must.NotNil(w.t, w.claim("p1", w.only("refused")))
		must.Nil(w.t, w.snap().Volume(volumeKey("x")))
		must.Eq(w.t, structs.VolumeCreating, w.volume("y").Phase(), must.Sprint("a disk may exist for it"))
	})
}

func TestRefusedVolumesFollowANewDefaultClass(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("db", func(r *workload.VolumeRequest) { r.Provision = &workload.Provision{Size: gib} }))
		w.submit("job", ofType(workload.JobBatch), writes("tmp", scratch))
		for _, v := range w.allVolumes() {
			w.refuse(v.Key(), structs.StepCreate, errs.Infeasible, "")
		}
		class := fastClass()
		class.Class.Name = "better"
		w.apply(class)
		must.Len(w.t, 2, w.allVolumes())
		for _, v := range w.allVolumes() {
			must.Eq(w.t, "better", v.Class)
		}
	})
}

func TestARefusedScratchVolumeFollowsItsCorrectedClass(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("job", ofType(workload.JobBatch), writes("tmp", scratch))
		w.refuse(w.allVolumes()[0].Key(), structs.StepCreate, errs.Infeasible, "")
		class := fastClass()
		class.Class.Settings.Parameters = map[string]string{"kind": "image"}
		w.apply(class)
		must.Len(w.t, 1, w.allVolumes())
		must.Eq(w.t, "image", w.allVolumes()[0].CreateRequest().Parameters["kind"])
	})
}

func TestAPreferredTopologyTakesNoMorePeersThanFit(t *testing.T) {
	inZones(t, func(w *world) {
		class := fastClass()
		class.Class.Settings.Topology.Preferred = []structs.Topology{zone("c")}
		w.apply(class)
		w.run("pg", count(2), apart, writes("pg", perAlloc, provision(gib)))
		must.Len(w.t, 2, w.live("pg"))
		must.Eq(w.t, "c", w.live("pg")[0].Node)
	})
}

func TestAnUncertainCreationOutlastsAnEditOfItsClass(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("db", provision(gib)))
		w.refuse(volumeKey("db"), structs.StepCreate, errs.Uncertain, "")
		sent := w.volume("db").CreateRequest()
		class := fastClass()
		class.Class.Settings.MountOptions.FSType = "xfs"
		w.apply(class)
		must.Eq(w.t, sent, w.volume("db").CreateRequest())
		w.work()
		must.Eq(w.t, "xfs", w.volume("db").Settings().MountOptions.FSType)
	})
}
