// Package usage measures the node and its tasks, and only when someone asks.
package usage

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

const (
	// A load is the average since the last measurement. If that is older than longestSpan, two are taken, shortestSpan apart.
	shortestSpan, longestSpan = 500 * time.Millisecond, 2 * time.Minute
	// patience bounds the wait for a daemon that does not answer.
	patience    = 4 * time.Second
	maxParallel = 16
)

// Meter is one node's.
type Meter struct {
	node    func() *structs.Node
	folders []string

	mu      sync.Mutex
	running map[*gauge]bool

	// turn is held while measuring, and guards the host and each gauge's readings.
	turn chan struct{}
	host hostGauge
}

// A gauge follows one run of a task.
type gauge struct {
	alloc hook.Alloc
	task  hook.Task
	last  drivers.Usage
	at    time.Time
	// reads and writes never fall, unlike what the driver says.
	reads, writes counter
	// load is nil until there have been two readings, and after one that failed.
	load *wire.CPULoad
}

// A counter adds up the rises of a total that may fall.
type counter struct{ last, sum uint64 }

func (c *counter) observe(total uint64) { c.sum, c.last = c.sum+total-min(total, c.last), total }

// New takes the folders whose disks matter, beginning with the allocations'.
func New(node func() *structs.Node, folders ...string) *Meter {
	return &Meter{node: node, folders: folders, running: map[*gauge]bool{}, turn: make(chan struct{}, 1)}
}

// Hook keeps the list of running tasks.
func (m *Meter) Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(task hook.Task) (steps hook.TaskSteps) {
			var g *gauge
			steps.AfterStart = func(context.Context) error {
				m.mu.Lock()
				defer m.mu.Unlock()
				delete(m.running, g)
				g = &gauge{alloc: alloc, task: task}
				m.running[g] = true
				return nil
			}
			steps.AfterStop = func(context.Context) {
				m.mu.Lock()
				defer m.mu.Unlock()
				delete(m.running, g)
			}
			return steps
		}}
	}}
}

// Measure leaves out a task that cannot be measured.
func (m *Meter) Measure(ctx context.Context, request *wire.StatsRequest) (stats *wire.NodeStats, err error) {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	gauges := m.asked(request)
	read := func() {
		var all errgroup.Group
		all.SetLimit(maxParallel)
		for _, g := range gauges {
			all.Go(func() error { g.read(ctx); return nil })
		}
		if _ = all.Wait(); request.Host {
			err = m.host.read()
		}
	}
	if read(); request.Host && m.host.loads == nil || slices.ContainsFunc(gauges, func(g *gauge) bool { return g.load == nil }) {
		watch.Sleep(ctx, shortestSpan)
		read()
	}
	node, stats := m.node(), &wire.NodeStats{}
	if request.Host && err == nil {
		stats.Host, err = m.host.stats(node, m.folders)
	}
	for _, g := range gauges {
		if g.load != nil {
			stats.Tasks = append(stats.Tasks, g.stats(node))
		}
	}
	slices.SortFunc(stats.Tasks, func(a, b wire.TaskStats) int {
		return cmp.Or(cmp.Compare(a.Alloc, b.Alloc), cmp.Compare(a.Task, b.Task))
	})
	return stats, err
}

func (m *Meter) asked(request *wire.StatsRequest) (gauges []*gauge) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for g := range m.running {
		if request.AllTasks || g.alloc.Current().ID == request.Alloc {
			gauges = append(gauges, g)
		}
	}
	return gauges
}

func (g *gauge) read(ctx context.Context) {
	if time.Since(g.at) < shortestSpan {
		return
	}
	now, err := g.task.Usage(ctx)
	if g.load = nil; err != nil {
		return
	}
	// A process that nobody in the task has waited for takes its share away with it.
	if span := time.Since(g.at); span <= longestSpan {
		g.load = &wire.CPULoad{User: share(now.UserCPU-g.last.UserCPU, span), System: share(now.SystemCPU-g.last.SystemCPU, span)}
	}
	g.reads.observe(now.ReadBytes)
	g.writes.observe(now.WrittenBytes)
	g.last, g.at = now, time.Now()
}

func share(used, span time.Duration) float64 { return 100 * max(used, 0).Seconds() / span.Seconds() }

func (g *gauge) stats(node *structs.Node) wire.TaskStats {
	alloc, task, u := g.alloc.Current(), g.task.Config(), g.last
	return wire.TaskStats{
		Alloc: alloc.ID, Namespace: alloc.Namespace, Job: alloc.Job.Name, Group: alloc.GroupName, Task: task.Name, At: g.at,
		CPU: *g.load, MHz: g.load.Total() / 100 * float64(node.Info.CoreMHz), AllocatedMHz: task.Resources.MHzOn(node),
		AllocatedMemory: uint64(task.Resources.MemoryMB) << 20, Memory: u.Memory, RSS: u.RSS, Cache: u.Cache, Swap: u.Swap,
		ReadBytes: g.reads.sum, WrittenBytes: g.writes.sum,
	}
}
