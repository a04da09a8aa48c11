package scheduler

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestAnIdleLeaderDoesNothing(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		w.submit("blocked", writes("absent"))
		w.pass(time.Hour)
		before := w.snapshots
		w.pass(1000 * time.Hour)
		must.Eq(w.t, before, w.snapshots)
	})
}

func TestOnlyTheJobsThatAChangeConcernsAreWoken(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.run("settled")
		w.submit("wants-x", writes("x"))
		w.submit("wants-y", writes("y"))
		w.submit("wants-node", on("b"))
		a, r := newWorkQueue(), newRound(w.snap(), time.Now(), [32]byte{})
		for job := range w.snap().Jobs(state.Page{}) {
			a.await(subject{job: job.Key()}, r.planJob(job.Key()).topics)
		}
		w.stop()
		for i, step := range []struct {
			cmd   state.Command
			wakes string
		}{{registerVolume("x"), "wants-x"}, {registration("b"), "wants-node"}} {
			changes, err := w.store.Apply(w.index+1+uint64(i), time.Now(), step.cmd)
			must.NoError(w.t, err)
			clear(a.due)
			a.note(w.snap(), changes)
			must.Eq(w.t, map[subject]bool{{job: jobKey(step.wakes)}: true}, a.due)
		}
	})
}

func TestANewLeaderFinishesWhatWasLeft(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.run("purged")
		w.run("drained", on("a"))
		w.stop()
		w.write(
			&state.StopJob{Job: jobKey("purged"), Purge: true, Eval: w.newEval(newJob("purged"))},
			&state.SetDrain{Node: "a", Drain: &structs.Drain{}},
		)
		w.lead()
		w.work()
		must.SliceEmpty(w.t, w.live("purged"))
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
	})
}

func TestRefusedPlansBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		tries, healed := 0, time.Now().Add(time.Minute)
		w.runner.config.Commit = func(ctx context.Context, cmd state.Command) error {
			if tries++; time.Now().Before(healed) {
				return errs.Errorf(errs.Stale, "refused")
			}
			return w.commit(ctx, cmd)
		}
		w.lead()
		defer w.stop()
		w.write(registration("a"), w.submission("job"))
		w.pass(2 * time.Minute)
		must.Eq(t, "a", w.nodesOf("job"))
		must.Less(t, 30, tries)
	})
}

// Each step of a history is followed by the world's check for lost wake-ups.
func TestRandomHistoriesKeepTheLimitsAndSettle(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, nil, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				for _, name := range three {
					w.join(name, limit(4))
				}
				w.apply(fastClass())
				w.volumes("db", "shared")
				for range 60 {
					w.takeRandomStep(random)
					w.checkLimits()
				}
				must.Zero(w.t, w.refusals)
				for job := range w.snap().Jobs(state.Page{}) {
					w.stopJob(job.ID, true)
				}
				w.work()
				must.SliceEmpty(w.t, slices.Collect(w.snap().AllOpenEvals()))
				must.SliceEmpty(w.t, slices.Collect(w.snap().DrainingNodes()))
				must.MapEmpty(w.t, w.snap().Counts().Claims)
				must.False(w.t, slices.ContainsFunc(w.allVolumes(), func(v *structs.Volume) bool { return v.Owner != "" }))
			})
		})
	}
}

func (w *world) takeRandomStep(random *rand.Rand) {
	kinds := [][]jobOption{
		{writes("db")},
		{writes("db"), ofType(workload.JobBatch)},
		{count(1 + random.IntN(3)), writes("pg", perAlloc, provision(gib))},
		{count(2), writes("tmp", scratch), ofType(workload.JobBatch)},
		{uses("shared", structs.MultiNodeMultiWriter), ofType(workload.JobSystem)},
		{count(random.IntN(4)), uses("shared", structs.MultiNodeReader)},
	}
	job, node := fmt.Sprint("job", random.IntN(4)), structs.NodeID(three[random.IntN(len(three))])
	live := w.live(job)
	switch step := random.IntN(16); {
	case step < 4:
		w.submit(job, append(kinds[random.IntN(len(kinds))], version(fmt.Sprint(random.IntN(2))), memory(1000))...)
	case step == 4 && len(live) > 0:
		w.stopJob(job, random.IntN(2) == 0)
	case step == 5 && len(live) > 0:
		w.report(live[0], []workload.ClientStatus{workload.AllocFailed, workload.AllocComplete}[random.IntN(2)])
	case step == 6 && len(live) > 0:
		w.apply(&state.StopAlloc{Alloc: live[0].ID, Eval: w.newEval(live[0].Job)})
	case step == 7:
		w.drain(string(node), time.Minute)
	case step == 8:
		w.apply(&state.MarkNodeDown{Node: node})
	case step == 9:
		w.apply(&state.MarkNodeReady{Node: node})
		w.apply(&state.SetDrain{Node: node, MarkEligible: true})
	case step == 10:
		w.stop()
		w.lead()
	case step == 11:
		w.pass(time.Duration(random.IntN(60)) * time.Second)
	default:
		[]func(){w.exit, w.unmount, w.detach, w.create, w.start, w.work}[random.IntN(6)]()
	}
}

func (w *world) checkLimits() {
	slots := map[string]bool{}
	for node := range w.snap().Nodes(state.Page{}) {
		var used int64
		for alloc := range w.snap().NodeAllocs(node.ID) {
			if alloc.Live() {
				used += alloc.Group().NeedsOn(node).MemoryMB
				name := fmt.Sprint(alloc.JobID, slotOf(alloc))
				must.False(w.t, slots[name], must.Sprintf("%s runs twice", alloc.Name()))
				slots[name] = true
			}
		}
		must.LessEq(w.t, node.Info.Total.MemoryMB, used)
		must.LessEq(w.t, 4, len(slices.Collect(w.snap().NodeAttachments(node.ID))))
	}
}
