package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestAccessModeMiscounted(t *testing.T) {
	for mode, admitted := range map[structs.AccessMode]int{
		structs.SingleNodeWriter: 1, structs.SingleNodeReader: 1, structs.MultiNodeSingleWriter: 1,
		structs.MultiNodeReader: 3, structs.MultiNodeMultiWriter: 3,
	} {
		inWorld(t, three, func(w *world) {
			w.volumes("db")
			w.stop()
			for _, id := range []string{"x", "y", "z"} {
				w.write(w.submission(id, uses("db", mode)))
			}
			w.lead()
			must.Len(w.t, admitted, w.allocs(), must.Sprint(mode))
			must.Len(w.t, admitted, w.claims(structs.ClaimTaken))
		})
	}
}

func TestAccessModeMiscountedWithinOnePlan(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("db")
		w.submit("steps", ofType(workload.JobBatch), writes("db"), func(j *workload.Job, g *workload.Group) {
			second := *g
			second.Name = "second"
			j.Groups = append(j.Groups, &second)
		})
		w.work()
		must.Eq(w.t, "main", w.only("steps").GroupName)
		w.report(w.only("steps"), workload.AllocComplete)
		must.Eq(w.t, "second", w.only("steps").GroupName)
	})
}

func TestHandoverCollision(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("db")
		w.run("db", writes("db"), version("1"))
		w.submit("rival", writes("db"))
		old := w.only("db")

		w.plans = nil
		w.submit("db", writes("db"), version("2"))
		next := w.only("db")
		must.Eq(w.t, old.ID, w.plans[0].Stop[0].Alloc)
		must.Eq(w.t, next.ID, w.plans[0].Place[0].ID)
		must.Eq(w.t, old.Node, next.Node, must.Sprint("the volume is still attached there"))
		must.Eq(w.t, structs.ClaimWaiting, w.claim("db", next).State)
		w.waitsFor("db", "to be released by allocation "+old.ID.Short())

		w.pass(time.Hour)
		w.work()
		w.pass(minHealthy)
		must.Eq(w.t, next.ID, w.only("db").ID)
		must.Eq(w.t, workload.Healthy, w.only("db").Health)
		must.SliceEmpty(w.t, w.only("db").Reschedules)
		must.SliceEmpty(w.t, w.live("rival"))
	})
}

func TestAStoppedAllocationKeepsItsVolumeFromOtherJobs(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("db")
		w.run("db", writes("db"))
		w.submit("rival", writes("db"), func(j *workload.Job, _ *workload.Group) { j.Priority = 100 })
		old := w.only("db")
		w.apply(&state.StopAlloc{Alloc: old.ID, Eval: w.newEval(old.Job)})
		must.Eq(w.t, old.ID, w.only("db").Previous)
		must.SliceEmpty(w.t, w.live("rival"))
	})
}

func TestContentionIsRecordedOnce(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("db")
		w.run("holder", writes("db"))
		w.submit("rival", writes("db"))
		w.waitsFor("rival", `held by allocation `+w.only("holder").ID.Short()+` of job "holder"`)

		w.plans = nil
		w.join("c")
		w.apply(registerVolume("db", func(s *structs.VolumeSpec) { s.Context = map[string]string{"k": "v"} }))
		w.stop()
		w.lead()
		must.SliceEmpty(w.t, w.plans)

		w.submit("rival", writes("db"))
		events := slices.DeleteFunc(w.snap().History(volumeKey("db")).Events.All(), func(e structs.VolumeEvent) bool { return e.Kind != structs.EventContended })
		must.Len(w.t, 1, events)
		must.Eq(w.t, 1, events[0].Count)
		must.Len(w.t, 1, slices.Collect(w.snap().OpenEvals(jobKey("rival"))))
	})
}

func limit(n int64) nodeOption {
	return func(r *state.RegisterNode) { r.Plugins[1].NodeInfo.MaxVolumes = n }
}

func TestBlockedJobNeverWakes(t *testing.T) {
	sick := func(role int) nodeOption { return func(n *state.RegisterNode) { n.Plugins[role].Healthy = false } }
	// Each case sets up an obstacle, and returns the entry that removes it.
	obstacles := map[string]func(*world) state.Command{
		"missing CSI Volume db": func(*world) state.Command { return registerVolume("db") },
		"is unhealthy on the node": func(w *world) state.Command {
			w.volumes("db")
			w.join("a", sick(1))
			return registration("a")
		},
		"has no healthy controller": func(w *world) state.Command {
			w.volumes("db")
			w.join("a", sick(0))
			w.join("b", sick(1))
			w.apply(&state.MarkNodeDown{Node: "b"})
			return &state.MarkNodeReady{Node: "b"}
		},
		"no node is ready and eligible": func(w *world) state.Command {
			w.volumes("db")
			w.apply(&state.SetEligibility{Node: "a"})
			return &state.SetEligibility{Node: "a", Eligible: true}
		},
		"is held by": func(w *world) state.Command {
			w.volumes("db")
			w.run("other", writes("db"), ofType(workload.JobBatch))
			return &state.Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: w.only("other").ID, Status: workload.AllocComplete}}}
		},
		"has reached its limit": func(w *world) state.Command {
			w.volumes("db", "other")
			w.join("a", limit(1))
			w.submit("other", writes("other"))
			claim := w.claim("other", w.only("other")).Key()
			w.stopJob("other", true)
			w.apply(&state.SkipUnmount{Claim: claim}, &state.PassController{Claim: claim})
			return &state.FreeClaim{Claim: claim}
		},
	}
	for words, setUp := range obstacles {
		t.Run(words, func(t *testing.T) {
			inWorld(t, justA, func(w *world) {
				removal := setUp(w)
				w.submit("db", writes("db"))
				w.waitsFor("db", words)
				w.apply(removal)
				must.Eq(w.t, "a", w.nodesOf("db"))
				must.SliceEmpty(w.t, slices.Collect(w.snap().OpenEvals(jobKey("db"))))
			})
			// The obstacle goes after the scheduler has seen it, and before it has said so.
			inWorld(t, justA, func(w *world) {
				removal := setUp(w)
				w.beforeCommit = func() { w.write(removal) }
				w.submit("db", writes("db"))
				must.Eq(w.t, "a", w.nodesOf("db"))
			})
		})
	}
}

func TestOneVerdictReusedForAll(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("bare", noPlugin)
		w.join("a")
		w.volumes("pg[1]", "pg[3]", "fine")
		eval := w.submit("pg", count(4), writes("pg", perAlloc))
		must.Eq(w.t, "a a", w.nodesOf("pg"))
		must.Eq(w.t, 2, eval.Unplaced["main"].Count)
		must.Eq(w.t, []string{"missing CSI Volume pg[0]", "missing CSI Volume pg[2]"}, eval.Unplaced["main"].Obstacles)

		w.apply(registerVolume("narrow", func(s *structs.VolumeSpec) { s.Capabilities = s.Capabilities[:1] }))
		eval = w.submit("many", writes("absent"), writes("fine"), writes("narrow"))
		must.Eq(w.t, []string{"missing CSI Volume absent", "CSI volume narrow lacks the capability (single-node-writer, file-system)"}, eval.Unplaced["main"].Obstacles)
	})
}

func within(topologies ...structs.Topology) func(*structs.VolumeSpec) {
	return func(s *structs.VolumeSpec) { s.Settings.Topology.Required = topologies }
}

func TestTopologyMismatch(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", at(structs.Topology{"zone": "1", "rack": "x"}))
		w.join("b", at(structs.Topology{"zone": "2", "rack": "x"}))
		w.apply(registerVolume("near", within(zone("9"), zone("2"))), registerVolume("far", within(structs.Topology{"zone": "2", "rack": "y"})))
		w.submit("near", writes("near"))
		must.Eq(w.t, "b", w.nodesOf("near"))
		w.submit("far", writes("far"))
		w.waitsFor("far", "2 nodes are ruled out: CSI volume far cannot be reached")
	})
}

func TestAttachmentLimit(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", limit(3))
		w.volumes("x1", "x2", "y1", "y2", "shared")
		w.apply(&state.PutNamespace{Namespace: structs.Namespace{Name: "team"}})
		w.apply(registerVolume("x1", func(s *structs.VolumeSpec) { s.Namespace, s.ExternalID = "team", "team-x1" }))
		w.stop()
		w.write(w.submission("x", writes("x1"), writes("x2")), w.submission("y", writes("y1"), writes("y2")))
		w.lead()
		must.Eq(w.t, "a", w.nodesOf("x"))
		w.waitsFor("y", "has reached its limit")

		w.run("readers", count(3), uses("shared", structs.MultiNodeReader))
		must.Len(w.t, 3, w.live("readers"), must.Sprint("one volume is one attachment"))
		eval := w.submit("guest", writes("x1"), func(j *workload.Job, _ *workload.Group) { j.Namespace = "team" })
		must.MapLen(w.t, 1, eval.Unplaced["main"].Exhausted)

		w.stopJob("x", false)
		w.exit()
		w.unmount()
		must.Eq(w.t, workload.EvalBlocked, w.snap().Eval(eval.Blocked).Status, must.Sprint("the volumes are still attached"))
		w.work()
		must.Eq(w.t, workload.EvalComplete, w.snap().Eval(eval.Blocked).Status)
		must.SliceEmpty(w.t, w.live("y"), must.Sprint("one place is left, and it needs two"))
	})
}

func TestAPlanIsMadeAgainIfItsNodeHasMovedOn(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.beforeCommit = func() { w.write(&state.SetEligibility{Node: "a"}, registration("b")) }
		w.submit("job")
		must.Eq(w.t, 1, w.refusals)
		must.Eq(w.t, "b", w.nodesOf("job"))
	})
}

func TestATerminatingVolumeTakesNoNewWork(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.volumes("db")
		w.run("db", writes("db"), version("1"))
		w.apply(&state.DeleteVolume{Volume: volumeKey("db"), Deferred: true})
		w.submit("db", writes("db"), version("2"))
		must.Eq(w.t, "1", w.versionsOf("db"))
		w.waitsFor("db", "is being deleted")
		w.apply(&state.KeepVolume{Volume: volumeKey("db")})
		must.Eq(w.t, "2", w.versionsOf("db"))
	})
}
