package volumewatcher

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// liveCluster runs the watcher on real goroutines, against plugins that take a second for each call.
type liveCluster struct {
	watcher  *Watcher
	registry *prometheus.Registry

	applying sync.Mutex
	store    *state.Store
	index    uint64

	mu             sync.Mutex
	inFlight, most map[structs.PluginID]int
	instances      map[structs.NodeID]bool
}

func startLive(t *testing.T, limit int) (c *liveCluster, stop func()) {
	c = &liveCluster{
		store: state.NewStore(), registry: prometheus.NewRegistry(),
		inFlight: map[structs.PluginID]int{}, most: map[structs.PluginID]int{}, instances: map[structs.NodeID]bool{},
	}
	settings := structs.DefaultStorageSettings()
	settings.Defaults.MaxConcurrentCalls = limit
	c.watcher = New(c, settings, hclog.NewNullLogger(), c.registry)
	for _, node := range []structs.NodeID{"a", "b"} {
		registration := &state.RegisterNode{Node: node}
		for _, id := range []structs.PluginID{plugin, "hangs"} {
			registration.Plugins = append(registration.Plugins, &structs.PluginInstance{
				Plugin: id, Role: structs.PluginController, Healthy: true, Controller: &structs.ControllerInfo{CreateDelete: true},
			})
		}
		c.must(t, registration)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.watcher.Run(ctx) })
	return c, func() { cancel(); running.Wait() }
}

func (c *liveCluster) must(t *testing.T, cmd state.Command) {
	_, err := c.Commit(t.Context(), cmd)
	must.NoError(t, err)
}

func (c *liveCluster) create(t *testing.T, id string, by structs.PluginID) {
	order := createOrder(id)
	order.Order.Spec.Settings.Plugin = by
	c.must(t, order)
}

func (c *liveCluster) Snapshot() *state.Snapshot { return c.store.Snapshot() }
func (c *liveCluster) Now() time.Time            { return time.Now() }

func (c *liveCluster) Commit(_ context.Context, cmd state.Command) (*state.Changes, error) {
	c.applying.Lock()
	defer c.applying.Unlock()
	c.index++
	changes, err := c.store.Apply(c.index, time.Now(), cmd)
	c.watcher.Notify(changes)
	return changes, err
}

func (c *liveCluster) count(node structs.NodeID, id structs.PluginID, delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight[id] += delta
	c.most[id], c.instances[node] = max(c.most[id], c.inFlight[id]), true
}

func (c *liveCluster) CallController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	c.count(node, call.Plugin, 1)
	defer c.count(node, call.Plugin, -1)
	answer := time.After(time.Second)
	if strings.HasPrefix(call.Volume.ID, "hung") {
		answer = nil
	}
	select {
	case <-answer:
		return &structs.ControllerResult{Volume: &structs.ProviderVolume{ExternalID: call.Volume.ID}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (*liveCluster) ExpandOnNode(context.Context, structs.NodeID, *structs.NodeExpandCall) error {
	return errs.Errorf(errs.Unavailable, "these plugins have no node side")
}

func (c *liveCluster) gauge(t *testing.T, name string) (total float64) {
	families, err := c.registry.Gather()
	must.NoError(t, err)
	for _, family := range families {
		if family.GetName() == name {
			for _, metric := range family.GetMetric() {
				total += metric.GetGauge().GetValue()
			}
		}
	}
	return total
}

func TestConcurrentControllerCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, stop := startLive(t, 4)
		defer stop()
		c.create(t, "hung", plugin)
		for i := range 10 {
			c.create(t, fmt.Sprint("hung-", i), "hangs")
		}
		synctest.Wait()
		for i := range 30 {
			c.create(t, fmt.Sprint("v", i), plugin)
		}
		// One of the four turns is held by the hung call, and none by the other plugin.
		time.Sleep(10 * time.Second)
		synctest.Wait()
		must.Len(t, 11, c.Snapshot().Unfinished())
		c.mu.Lock()
		most, instances := maps.Clone(c.most), maps.Clone(c.instances)
		c.mu.Unlock()
		must.Eq(t, map[structs.PluginID]int{plugin: 4, "hangs": 4}, most)
		must.Eq(t, map[structs.NodeID]bool{"a": true}, instances)

		time.Sleep(2 * time.Minute)
		synctest.Wait()
		must.Eq(t, errs.Uncertain, c.Snapshot().Volume(volumeKey("hung")).Creation.Progress.Failure.Err.Class)
		must.Eq(t, 41, c.gauge(t, "pannier_volumes"))
		must.Eq(t, 5, c.gauge(t, "pannier_volumes_failing"))
	})
}

func TestEndOfTermLeavesTheIntentOpenAndNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, stop := startLive(t, 1)
		c.create(t, "hung", plugin)
		synctest.Wait()
		stop()
		must.Zero(t, c.inFlight[plugin])
		must.False(t, c.Snapshot().Intent(volumeKey("hung")).Ended)
		must.Zero(t, c.gauge(t, "pannier_volumes"), must.Sprint("only the leader counts"))
	})
}
