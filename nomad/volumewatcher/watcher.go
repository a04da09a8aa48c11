// Package volumewatcher finishes the work on volumes. It runs on the leader
// only, and is the one caller of controller plugins.
//
// Everyone else only records wishes and facts. One worker for each busy volume
// reads a fresh snapshot, asks the policy (policy.go) for the next step, commits
// its intent, calls the plugin, and commits the outcome. So a volume never has
// two calls in flight, nothing is done that the log does not announce, and a new
// leader needs no more than the state to carry on. An idle volume costs nothing.
package volumewatcher

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Cluster is the server, as the watcher needs it.
type Cluster interface {
	// Snapshot includes every entry for which Commit has returned.
	Snapshot() *state.Snapshot
	Commit(context.Context, state.Command) (*state.Changes, error)
	CallController(context.Context, structs.NodeID, *structs.ControllerCall) (*structs.ControllerResult, error)
	ExpandOnNode(context.Context, structs.NodeID, *structs.NodeExpandCall) error
	// Now is the clock that stamps entries.
	Now() time.Time
}

// Watcher lasts as long as its server, and works while Run does.
type Watcher struct {
	runtime
	cluster  Cluster
	settings structs.StorageSettings
	logger   hclog.Logger
	metrics  *metrics

	mu    sync.Mutex
	term  *term // nil unless running
	gates map[structs.PluginID]*gate
}

// term is one spell of leadership. Watcher.mu guards its maps.
type term struct {
	ctx           context.Context
	since         time.Time
	running       sync.WaitGroup
	workers       map[structs.VolumeKey]*worker
	driftCheckers map[structs.PluginID]bool
	replacer      *replacer // nil unless running
}

// New returns a watcher that is not running. registerer may be nil.
func New(cluster Cluster, settings structs.StorageSettings, logger hclog.Logger, registerer prometheus.Registerer) *Watcher {
	w := &Watcher{runtime: goRuntime{cluster.Now}, cluster: cluster, settings: settings, logger: logger, gates: map[structs.PluginID]*gate{}}
	w.metrics = newMetrics(w, registerer)
	return w
}

// Run works until the context ends, then waits for its workers. The caller has
// to be the leader, and to have applied every entry of earlier terms.
func (w *Watcher) Run(ctx context.Context) {
	t := w.begin(ctx)
	<-ctx.Done()
	w.mu.Lock()
	w.term = nil
	w.mu.Unlock()
	t.running.Wait()
}

// begin takes up what earlier leaders left.
func (w *Watcher) begin(ctx context.Context) *term {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.term = &term{ctx: ctx, since: w.cluster.Now(), workers: map[structs.VolumeKey]*worker{}, driftCheckers: map[structs.PluginID]bool{}}
	snap := w.cluster.Snapshot()
	for _, key := range snap.Unfinished() {
		w.wake(key, true)
	}
	for plugin := range snap.Plugins(state.Page{}) {
		w.startDriftCheck(plugin)
	}
	if len(snap.OpenReplacements()) > 0 || snap.NextToExpire() != nil {
		w.wakeReplacer()
	}
	return w.term
}

// Conditions returns what decisions depend on now. Off the leader, the time of its election is not known.
func (w *Watcher) Conditions() Conditions {
	c := Conditions{Settings: w.settings, Now: w.cluster.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.term != nil {
		c.LeaderSince = w.term.since
	}
	return c
}

// Notify wakes the volumes that an entry touched. It never blocks.
func (w *Watcher) Notify(c *state.Changes) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.term == nil || c == nil {
		return
	}
	w.report(c)
	w.notifyReplacer(c)
	if c.Sealing {
		for _, worker := range w.term.workers {
			worker.wake()
		}
	}
	for _, change := range c.Volumes {
		w.wake(change.Row().Key(), change.After != nil && change.After.Unfinished())
		if v := change.Before; v != nil && v.Creation != nil && v.Source.VolumeID != "" {
			w.wakePlugin(v.Plugin) // the source's deletion waits for its clone
		}
	}
	for _, change := range c.Claims {
		w.wake(change.Row().Volume, change.After != nil && !change.After.Settled())
	}
	for _, change := range c.Attachments {
		w.wake(change.Row().Volume, change.After != nil && change.After.Need == structs.NeedNone)
	}
	for _, change := range c.Snapshots {
		w.wake(change.Row().WorkerKey(), change.After != nil && change.After.Step() != "")
		for _, source := range change.Row().Members {
			w.wake(source, false) // its deletion waits for the group
		}
	}
	for _, change := range c.Nodes {
		w.nodeChanged(change)
	}
	for _, change := range c.Instances {
		if instance := change.Row(); instance.Role == structs.PluginController {
			w.wakePlugin(instance.Plugin)
		} else {
			w.wakeNode(w.cluster.Snapshot(), instance.Node)
		}
	}
	for _, change := range c.Plugins {
		w.wakePlugin(change.Row().ID)
		w.startDriftCheck(change.After)
	}
}

func (w *Watcher) nodeChanged(change state.Change[structs.Node]) {
	before, after := change.Before, change.After
	switch {
	case before != nil && before.OwesReport():
		for _, worker := range w.term.workers {
			worker.wake()
		}
	case before == nil || after == nil || before.Status != after.Status || before.OutOfService != after.OutOfService ||
		after.Status == structs.NodeDown && before.Witnesses != after.Witnesses:
		snap := w.cluster.Snapshot()
		w.wakeNode(snap, change.Row().ID)
		for instance := range snap.NodeInstances(change.Row().ID) {
			if instance.Role == structs.PluginController {
				w.wakePlugin(instance.Plugin)
			}
		}
	}
}

// wake makes the volume's worker look again. A volume with unfinished work
// always has one, so only an entry that leaves such work has to start one.
func (w *Watcher) wake(key structs.VolumeKey, unfinished bool) {
	if running := w.term.workers[key]; running != nil {
		running.wake()
	} else if unfinished {
		started := &worker{Watcher: w, term: w.term, key: key, changed: make(chan struct{}, 1)}
		w.term.workers[key] = started
		w.spawn(&w.term.running, started.run)
	}
}

func (w *Watcher) wakeNode(snap *state.Snapshot, node structs.NodeID) {
	for claim := range snap.NodeClaims(node) {
		w.wake(claim.Volume, false)
	}
}

func (w *Watcher) wakePlugin(plugin structs.PluginID) {
	for _, worker := range w.term.workers {
		if worker.plugin == plugin || worker.plugin == "" {
			worker.wake()
		}
	}
}
