package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func spreadOver(attribute string, targets ...workload.SpreadTarget) jobOption {
	return func(_ *workload.Job, g *workload.Group) {
		g.Spreads = append(g.Spreads, workload.Spread{Attribute: attribute, Weight: 50, Targets: targets})
	}
}

// inUnevenZones has twenty nodes in the zone east, and one in each of west and north. A node's rack is named as its zone.
func inUnevenZones(t *testing.T, test func(*world)) {
	inWorld(t, nil, func(w *world) {
		join := func(name, place string) { w.join(name, at(zone(place)), meta("rack", place)) }
		for i := range 20 {
			join(fmt.Sprint("east-", i), "east")
		}
		join("west-0", "west")
		join("north-0", "north")
		w.apply(fastClass())
		test(w)
	})
}

func (w *world) perRack(job string) map[string]int {
	counts := map[string]int{}
	for _, alloc := range w.live(job) {
		counts[w.snap().Node(alloc.Node).Info.Meta["rack"]]++
	}
	return counts
}

func (w *world) askedZone(id string) string {
	return w.volume(id).CreateRequest().Topology.Required[0]["zone"]
}

func TestSpreadIsObeyed(t *testing.T) {
	target := func(value string, percent int) workload.SpreadTarget {
		return workload.SpreadTarget{Value: value, Percent: percent}
	}
	ofTheJob := func(j *workload.Job, _ *workload.Group) {
		j.Spreads = []workload.Spread{{Attribute: "${meta.rack}", Weight: 1}}
	}
	for name, c := range map[string]struct {
		spread jobOption
		count  int
		want   map[string]int
	}{
		"evenly":       {spreadOver("${meta.rack}"), 9, map[string]int{"east": 3, "west": 3, "north": 3}},
		"by the job":   {ofTheJob, 6, map[string]int{"east": 2, "west": 2, "north": 2}},
		"by targets":   {spreadOver("${meta.rack}", target("west", 70), target("east", 30)), 10, map[string]int{"west": 7, "east": 3}},
		"and the rest": {spreadOver("${meta.rack}", target("west", 80), target("north", 0)), 5, map[string]int{"west": 4, "east": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			inUnevenZones(t, func(w *world) {
				w.join("no-rack")
				w.run("web", count(c.count), c.spread)
				must.Eq(w.t, c.want, w.perRack("web"))
				w.run("pg", count(c.count), c.spread, writes("pg", perAlloc, provision(gib)))
				must.Eq(w.t, c.want, w.perRack("pg"))
			})
		})
	}
}

func TestSpreadIsAWishAndRestartsNothing(t *testing.T) {
	inWorld(t, three, func(w *world) {
		w.run("web", count(2))
		before := w.nodesOf("web")
		w.run("web", count(2), spreadOver("${meta.missing}"))
		must.Len(w.t, 2, w.allocs())
		must.Eq(w.t, before, w.nodesOf("web"))
		w.run("web", count(4), spreadOver("${meta.missing}"))
		must.Len(w.t, 4, w.live("web"))
	})
}

func TestAGroupsVolumesSpreadOverZonesUnasked(t *testing.T) {
	inUnevenZones(t, func(w *world) {
		w.run("pg", count(2), writes("pg", perAlloc, provision(gib)))
		w.stopJob("pg", false)
		w.work()
		w.run("pg", count(6), writes("pg", perAlloc, provision(gib)))
		must.Eq(w.t, map[string]int{"east": 2, "west": 2, "north": 2}, w.perRack("pg"))
	})
}

func TestARetryAsksForTheZoneOfTheFirstTry(t *testing.T) {
	inZones(t, func(w *world) {
		w.submit("db", writes("db", provision(gib)))
		first := w.askedZone("db")
		for i := range 8 {
			w.refuse(volumeKey("db"), structs.StepCreate, errs.Final, "")
			w.join(fmt.Sprint("new-", i), at(zone(fmt.Sprint("new-", i))))
			must.Eq(w.t, first, w.askedZone("db"))
			w.pass(time.Second)
			w.submit("db", writes("db", provision(gib)), version(fmt.Sprint(i)))
			must.Eq(w.t, first, w.askedZone("db"))
		}
	})
}

func TestASourceThatIsAskedForAgainGetsTheSameZone(t *testing.T) {
	inUnevenZones(t, func(w *world) {
		zones := map[string]bool{}
		for i := range 5 {
			w.run("db", writes("db", provision(gib)))
			zones[w.volume("db").Topologies[0]["zone"]] = true
			w.stopJob("db", true)
			w.work()
			w.apply(&state.DeregisterVolume{Volume: volumeKey("db")})
			w.run(fmt.Sprint("load-", i), count(7))
		}
		must.MapLen(w.t, 1, zones)
	})
}
