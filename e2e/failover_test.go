//go:build linux

package e2e

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

// testLease is long enough for a busy machine to renew.
const testLease = 5 * time.Second

// A failover is a writer of "db" on a, among three clients, that can move only to b.
type failover struct {
	name string
	// leased has the built-in plugin and a long kill_timeout. Otherwise the job sets nothing, and the detach fences.
	leased bool
	// threeServers has the leader die with the node.
	threeServers bool
	// callOpen puts the only controller on a, and has a call hang there.
	callOpen bool
}

var failovers = []failover{
	{name: "default"},
	{name: "lease", leased: true},
	{name: "default+leader", threeServers: true},
	{name: "lease+leader", leased: true, threeServers: true},
	{name: "default+controller", callOpen: true},
	{name: "lease+controller", leased: true, callOpen: true},
}

// start returns once a has its witnesses. It adds to the options.
func (f failover) start(t testing.TB, options harness.Options, lease time.Duration) *harness.World {
	options.Proxied, options.NoPlugin, options.Clients = true, f.callOpen, []string{"a", "b", "c"}
	if f.threeServers {
		options.Servers = 3
	}
	job := harness.Writer("db", "db")
	job.Group.ReschedulePolicy, job.Group.RestartPolicy = nil, nil
	job.Constraints = []*api.Constraint{{LTarget: "${node.unique.name}", Operand: "regexp", RTarget: "^[ab]$"}}
	if f.leased {
		job = underLease(job, lease)
		job.Task.KillTimeout = new(5 * time.Minute)
	} else {
		options.Features.Driver = cloudDriver
	}
	w := harness.Start(t, options)
	if f.callOpen {
		runOnlyControllerOnA(w, job.Constraints)
	}
	w.Create(harness.Spec("db"))
	w.StartOnA(job, "db")
	awaitWitnesses(w, w.A, "counts", 2)
	return w
}

func runOnlyControllerOnA(w *harness.World, onAOrB []*api.Constraint) {
	clients := len(w.Hosts()) - len(w.Servers)
	w.Run(w.PluginJob("node"))
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 0, clients))
	w.SetEligible(w.B, false)
	controller := w.PluginJob("controller").As("service")
	controller.Constraints = onAOrB
	w.Run(controller)
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, clients))
}

// strike takes a away, and whatever dies with it.
func (f failover) strike(w *harness.World) {
	if f.callOpen {
		leaveAnExpansionOpen(w)
	}
	lost := []*cluster.Host{w.A}
	if f.threeServers {
		lost = append(lost, w.Leader())
	}
	w.Vanish(lost...)
}

func leaveAnExpansionOpen(w *harness.World) {
	w.Provider.Inject("db", provider.Expand, provider.Trouble{Hold: true})
	var request sync.WaitGroup
	defer request.Wait()
	ctx, hangUp := context.WithCancel(w.Ctx)
	defer hangUp()
	request.Go(func() { _, _ = w.API().ExpandVolume(ctx, "db", 64<<20) }) // it gets no answer
	w.AwaitCalls("db", provider.Expand, 1)
}

func explainDB(w *harness.World) *api.Explanation {
	e, _, err := w.API().ExplainVolume(w.Ctx, "db", api.Query{})
	w.Must(err)
	return e
}

// forcedBy returns the fence behind which "db" left its node.
func forcedBy(w *harness.World) string {
	for _, event := range explainDB(w).History {
		if event.Kind == "forced" {
			return event.Detail
		}
	}
	return ""
}

// The harness gives up long before max_wait_for_unmount, kill_timeout, call_timeout or failover_heartbeat_ttl would end.
func TestADeadMachinesVolumeMovesAsForecast(t *testing.T) {
	t.Parallel()
	for _, f := range failovers {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			config, fence := shortHeartbeats, "found-dead"
			if f.leased {
				config, fence = noHeartbeatLimit, "lease"
			}
			w := f.start(t, harness.Options{ServerConfig: config}, testLease)
			forecasts := explainDB(w).Forecasts
			must.Len(t, 1, forecasts)
			forecast := forecasts[0]
			must.Eq(t, fence, forecast.Outcome)
			must.Eq(t, f.callOpen, slices.ContainsFunc(forecast.Hindrances, func(h api.Hindrance) bool { return h.Kind == "only-controller" }))
			says(t, w, true, "volume explain db", "If node a dies It moves after about")

			f.strike(w)
			w.AwaitWriter("db", "b", ever)
			must.Eq(t, fence, forcedBy(w))
			must.Eq(t, []string{"b"}, w.Provider.Disk("db").Attached)
			must.Len(t, 2, w.Provider.WritePeriods("db"))
			if f.callOpen {
				must.True(t, w.Provider.Calls("db", provider.Expand)[0].Ended.IsZero())
			}
		})
	}
}

func TestNoTaskStopsWhile(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		failover
		begin, end func(*harness.World)
	}{{
		failover{name: "every server is gone", leased: true, threeServers: true},
		func(w *harness.World) {
			for _, server := range w.Servers {
				server.PowerOff()
			}
		},
		func(w *harness.World) {
			for _, server := range w.Servers {
				w.Must(server.PowerOn())
			}
			w.Leader()
		},
	}, {
		failover{name: "its agent is stopped cleanly", leased: true},
		func(w *harness.World) { w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM)) },
		func(w *harness.World) { w.Must(w.A.StartAgent()) },
	}, {
		failover{name: "its node hears only its witnesses"},
		func(w *harness.World) { w.A.CutOffFromServers(); w.Must(w.A.AwaitStatus(w.Ctx, "down")) },
		func(w *harness.World) { w.A.Reconnect() },
	}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := c.start(t, harness.Options{ServerConfig: shortHeartbeats}, testLease)
			c.begin(w)
			mustWriteOn(t, w, 3*testLease) // well past either fence
			c.end(w)
			awaitNodeRow(w, w.A, "a to be back", func(node *api.Node) bool { return node.Status == "ready" && node.AwayUntil.IsZero() })
			mustWriteOn(t, w, testLease+time.Second)
			must.Len(t, 1, w.Allocs("db"))
			must.SliceEmpty(t, w.Provider.Calls("db", provider.Unmount, provider.Detach))
		})
	}
}

const (
	shortWait       = 10 * time.Second
	shortWaitConfig = shortHeartbeats + `storage { max_wait_for_unmount = "10s" }`
)

func TestALeasedNodeThatHearsOnlyItsWitnessesWritesUntilMaxWaitAndStopsBeforeTheDetach(t *testing.T) {
	t.Parallel()
	w := failover{leased: true}.start(t, harness.Options{ServerConfig: shortWaitConfig}, testLease)
	w.Provider.Fence("a")
	cut := time.Now()
	w.A.CutOffFromServers()

	w.AwaitWriter("db", "b", ever)
	last := w.Provider.WritePeriods("db")[0].Last
	must.True(t, last.After(cut.Add(shortWait)))
	must.True(t, w.Provider.Calls("db", provider.Detach)[0].Began.After(last))
	must.Eq(t, "lease", forcedBy(w))
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
}

// b and c are a's witnesses before the others join. So a majority of those is left, and could find it dead.
func TestNobodyIsFoundDeadWhileMostNodesAreSilent(t *testing.T) {
	t.Parallel()
	w := failover{}.start(t, harness.Options{ServerConfig: shortWaitConfig}, 0)
	lost := []*cluster.Host{w.A, w.AddClient("d"), w.AddClient("e")}
	for _, h := range lost[1:] {
		w.Must(h.PowerOn())
		w.Must(h.AwaitStatus(w.Ctx, "ready"))
	}
	awaitWitnesses(w, w.A, "counts", 3)

	w.Vanish(lost...)
	w.AwaitWriter("db", "b", ever)
	must.Eq(t, "timeout", forcedBy(w))
}
