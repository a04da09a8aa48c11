package scheduler

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

var (
	justA = []string{"a"}
	aAndB = []string{"a", "b"}
	three = []string{"a", "b", "c"}
)

func TestAllocationsSpreadAndNameTheirEvaluation(t *testing.T) {
	inWorld(t, three, func(w *world) {
		eval := w.submit("web", count(3))
		must.Eq(w.t, workload.EvalComplete, eval.Status)
		must.MapEmpty(w.t, eval.Unplaced)
		must.SliceContainsAll(w.t, three, strings.Fields(w.nodesOf("web")))
		must.Eq(w.t, eval.ID, w.live("web")[0].Eval)
		must.False(w.t, w.summary("web").Settled)

		w.work()
		must.Eq(w.t, Summary{Status: JobRunning, Settled: true, Groups: map[string]GroupSummary{"main": {Running: 3, Desired: 3, Updated: 3, Serving: 3}}}, w.summary("web"))

		w.submit("web", count(1))
		must.Eq(w.t, 0, w.only("web").Index)
		w.stopJob("web", false)
		w.work()
		must.Eq(w.t, JobDead, w.summary("web").Status)
	})
}

func TestResourcesAreNotOvercommittedWithinARound(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.stop()
		urgent := func(j *workload.Job, _ *workload.Group) { j.Priority = 90 }
		w.write(w.submission("first", memory(3000)), w.submission("urgent", memory(3000), urgent))
		w.lead()
		must.Eq(w.t, "a", w.nodesOf("urgent"))
		w.waitsFor("first", "1 node is full: memory")

		w.stopJob("urgent", true)
		must.Eq(w.t, "", w.nodesOf("first"), must.Sprint("the memory is in use until the task has exited"))
		w.exit()
		must.Eq(w.t, "a", w.nodesOf("first"))
	})
}

func TestPortsAreExclusiveButPassToAReplacement(t *testing.T) {
	ports := func(_ *workload.Job, g *workload.Group) {
		g.Ports = []workload.Port{{Label: "any", To: -1}, {Label: "db", Static: 20000, To: 5432}}
	}
	inWorld(t, nil, func(w *world) {
		w.join("a", func(n *state.RegisterNode) {
			n.Info.MinDynamicPort, n.Info.MaxDynamicPort, n.Info.ReservedPorts = 20000, 20002, []int{20001}
		})
		w.run("db", ports, version("1"))
		want := []workload.AssignedPort{{Label: "any", Value: 20002, To: 20002, HostIP: "192.0.2.1"}, {Label: "db", Value: 20000, To: 5432, HostIP: "192.0.2.1"}}
		must.Eq(w.t, want, w.only("db").Ports)

		w.submit("db", ports, version("2"))
		must.Eq(w.t, "2", w.versionsOf("db"))
		must.Eq(w.t, want, w.only("db").Ports)

		w.submit("rival", func(_ *workload.Job, g *workload.Group) { g.Ports = []workload.Port{{Label: "db", Static: 20000}} })
		w.waitsFor("rival", "port db=20000 is taken")
		w.submit("late", func(_ *workload.Job, g *workload.Group) { g.Ports = []workload.Port{{Label: "http"}} })
		w.waitsFor("late", "no dynamic port is free")
	})
}

func TestAPortIsOnTheNetworkThatItNames(t *testing.T) {
	ports := func(ports ...workload.Port) jobOption {
		return func(_ *workload.Job, g *workload.Group) { g.Ports = ports }
	}
	inWorld(t, []string{"a", "c"}, func(w *world) {
		w.join("b", meta("net", "private"), func(n *state.RegisterNode) {
			n.Info.Networks = map[string]string{"private": "10.0.0.2", "alias": "10.0.0.2"}
			n.Info.MinDynamicPort, n.Info.MaxDynamicPort, n.Info.ReservedPortsAt = 20000, 20001, map[string][]int{"10.0.0.2": {22, 20000}}
		})
		w.run("db", ports(
			workload.Port{Label: "admin", Static: 80, HostNetwork: "private"}, workload.Port{Label: "web", Static: 80},
			workload.Port{Label: "ssh", Static: 22}, workload.Port{Label: "peers", HostNetwork: "${meta.net}"}))
		must.Eq(w.t, "b", w.nodesOf("db"))
		must.Eq(w.t, []workload.AssignedPort{
			{Label: "admin", Value: 80, HostIP: "10.0.0.2"}, {Label: "web", Value: 80, HostIP: "192.0.2.1"},
			{Label: "ssh", Value: 22, HostIP: "192.0.2.1"}, {Label: "peers", Value: 20001, HostIP: "10.0.0.2"},
		}, w.only("db").Ports)

		w.submit("reserved", ports(workload.Port{Label: "ssh", Static: 22, HostNetwork: "alias"}))
		w.waitsFor("reserved", "port ssh=22 is taken")
		w.submit("twice", ports(workload.Port{Label: "one", Static: 81, HostNetwork: "private"}, workload.Port{Label: "two", Static: 81, HostNetwork: "alias"}))
		w.waitsFor("twice", "port two=81 is taken")
		w.submit("unset", ports(workload.Port{Label: "p", HostNetwork: "${meta.other}"}))
		w.waitsFor("unset", "3 nodes are ruled out: missing host network")
	})
}

func TestAJobSaysWhyNoNodeSuits(t *testing.T) {
	for words, option := range map[string]jobOption{
		"${meta.rack} = r9":            constrained("${meta.rack}", "=", "r9"),
		"not in the job's datacenters": func(j *workload.Job, _ *workload.Group) { j.Datacenters = []string{"eu-*"} },
		"not in the job's node pool":   func(j *workload.Job, _ *workload.Group) { j.NodePool = "gpu" },
		`missing host network "public"`: func(_ *workload.Job, g *workload.Group) {
			g.Ports = []workload.Port{{Label: "p", HostNetwork: "public"}}
		},
		"driver raw_exec is not detected": func(_ *workload.Job, g *workload.Group) {
			g.Tasks[0].Driver = workload.DriverRawExec
		},
		"missing host volume certs": func(_ *workload.Job, g *workload.Group) {
			g.Volumes = []*workload.VolumeRequest{{Name: "v", Type: workload.VolumeHost, Source: "certs"}}
		},
	} {
		for _, kind := range []workload.JobType{workload.JobService, workload.JobSystem} {
			inWorld(t, aAndB, func(w *world) {
				eval := w.submit("job", option, ofType(kind))
				must.Eq(w.t, workload.EvalBlocked, w.snap().Eval(eval.Blocked).Status)
				w.waitsFor("job", "2 nodes are ruled out: "+words)
				must.Eq(w.t, JobPending, w.summary("job").Status)
			})
		}
	}
}

func TestDistinctConstraints(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", meta("rack", "1"))
		w.join("b", meta("rack", "1"))
		w.join("c", meta("rack", "2"))
		w.join("d")
		w.run("hosts", count(5), constrained("", workload.DistinctHosts, "true"), version("1"))
		must.Len(w.t, 4, w.live("hosts"))
		w.submit("racks", count(3), constrained("${meta.rack}", workload.DistinctProperty, ""))
		must.Len(w.t, 2, w.live("racks"))
		must.StrContains(w.t, w.nodesOf("racks"), "c")

		w.submit("hosts", count(4), constrained("", workload.DistinctHosts, "true"), version("2"))
		must.Eq(w.t, "2 1 1 1", w.versionsOf("hosts"), must.Sprint("a replacement may take its predecessor's host"))
	})
}

func TestAffinityFindsItsNodeAmongMany(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		for i := range 10 * sampleSize {
			w.write(registration(fmt.Sprint("n", i)))
		}
		w.submit("job", func(j *workload.Job, _ *workload.Group) {
			j.Affinities = []workload.Affinity{{Weight: 10, Constraint: workload.Constraint{Attribute: "${node.unique.name}", Operator: "=", Value: "n42"}}}
		})
		must.Eq(w.t, "n42", w.nodesOf("job"))
	})
}

func TestALargeJobIsPlacedInBoundedEntries(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", func(n *state.RegisterNode) { n.Info.Total.CPU, n.Info.Total.MemoryMB = 1e6, 1e6 })
		w.volumes("shared")
		eval := w.submit("readers", count(2*maxPlacements+1), uses("shared", structs.MultiNodeReader))
		must.Eq(w.t, workload.EvalComplete, eval.Status)
		must.Len(w.t, 2*maxPlacements+1, w.claims(structs.ClaimTaken))
		must.Len(w.t, 3, w.plans)
	})
}

func TestSystemJobFollowsTheNodes(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", meta("role", "worker"))
		w.join("b")
		workers := constrained("${meta.role}", "=", "worker")
		must.MapEmpty(w.t, w.submit("agent", ofType(workload.JobSystem), workers).Unplaced)
		w.join("c", meta("role", "worker"))
		must.Eq(w.t, "a c", w.nodesOf("agent"))

		w.join("a")
		must.Eq(w.t, "c", w.nodesOf("agent"))
		w.apply(&state.MarkNodeDown{Node: "c"})
		must.Eq(w.t, "", w.nodesOf("agent"))
		w.apply(&state.MarkNodeReady{Node: "c"})
		w.report(w.only("agent"), workload.AllocFailed)
		w.pass(systemPolicy.Delay)
		must.Eq(w.t, "c", w.nodesOf("agent"))
	})
}

func TestOneNodeRunsOneInstanceOfAPlugin(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.join("b", noPlugin)
		w.submit("controller", count(2), runsPlugin(testPlugin, structs.PluginController))
		must.Eq(w.t, "b", w.nodesOf("controller"))
		w.waitsFor("controller", "is set in the node's agent file")
		w.waitsFor("controller", "already runs on the node")
	})
}
