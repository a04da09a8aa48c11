// Package services is the hook that runs an allocation's checks, and keeps its services in the catalog, or in Consul.
package services

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

const (
	// reportDelay lets the changes of several checks share an entry.
	reportDelay = 20 * time.Millisecond
	retryDelay  = 250 * time.Millisecond
	maxReports  = 64
)

// Config is what the registry needs of the node.
type Config struct {
	Node structs.NodeID
	// Report tells the leader. It does not wait for long.
	Report func(context.Context, []structs.ServiceReport) error
	Consul outside.Consul
	Logger hclog.Logger
}

// Registry has the services of all of a node's allocations.
type Registry struct {
	config  Config
	monitor watch.Monitor
	allocs  map[structs.AllocID]*entry
	// version counts the changes for Consul, which has heard of those up to synced.
	version, synced uint64
}

// An entry is one allocation's.
type entry struct {
	// known is false until an allocation of an earlier agent's knows what to say. Until then, what that agent said stands.
	known  bool
	report structs.ServiceReport
	unsent bool
	// changes counts the reports, so that one which has been replaced on its way is not taken for sent.
	changes   uint64
	forConsul []registration
	results   func() []wire.CheckResult
}

// New returns a registry that is yet to Run.
func New(config Config) *Registry {
	return &Registry{config: config, allocs: map[structs.AllocID]*entry{}}
}

func (r *Registry) usesConsul() bool { return r.config.Consul.Address != "" }

func (r *Registry) add(id structs.AllocID, results func() []wire.CheckResult) {
	r.monitor.Change(func() { r.allocs[id] = &entry{results: results} })
}

func (r *Registry) set(report structs.ServiceReport, forConsul []registration) {
	r.monitor.Change(func() {
		e := r.allocs[report.Alloc]
		if !e.known || !e.report.Equal(report) {
			e.report, e.unsent, e.changes = report, true, e.changes+1
		}
		if !e.known || !reflect.DeepEqual(e.forConsul, forConsul) {
			e.forConsul, r.version = forConsul, r.version+1
		}
		e.known = true
	})
}

// remove tells the leader nothing: an allocation's end says it all.
func (r *Registry) remove(id structs.AllocID) {
	r.monitor.Change(func() { delete(r.allocs, id); r.version++ })
}

// flush returns once those who give the allocation's services out have heard the last change.
func (r *Registry) flush(ctx context.Context, id structs.AllocID) {
	r.monitor.Lock()
	version := r.version
	r.monitor.Unlock()
	_ = r.monitor.Await(ctx, func() bool {
		return (r.allocs[id] == nil || !r.allocs[id].unsent) && (!r.usesConsul() || r.synced >= version)
	})
}

// Repeat is for a leader that may have another state, as after a restore.
func (r *Registry) Repeat() {
	r.monitor.Change(func() {
		for _, e := range r.allocs {
			e.unsent, e.changes = e.known, e.changes+1
		}
	})
}

// Checks returns the latest result of each of an allocation's checks.
func (r *Registry) Checks(_ context.Context, request *wire.ChecksRequest) (*[]wire.CheckResult, error) {
	r.monitor.Lock()
	e := r.allocs[request.Alloc]
	r.monitor.Unlock()
	if e == nil {
		return &[]wire.CheckResult{}, nil
	}
	return new(e.results()), nil
}

// Run keeps the leader, and Consul, up to date until the context ends.
func (r *Registry) Run(ctx context.Context) {
	var consul sync.WaitGroup
	defer consul.Wait()
	if r.usesConsul() {
		consul.Go(func() { r.keepConsul(ctx) })
	}
	for r.monitor.Await(ctx, r.hasUnsentLocked) == nil {
		watch.Sleep(ctx, reportDelay)
		if err := r.send(ctx); err != nil {
			r.config.Logger.Debug("cannot report services", "error", err)
			watch.Sleep(ctx, retryDelay)
		}
	}
}

func (r *Registry) hasUnsentLocked() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.allocs)), func(e *entry) bool { return e.unsent })
}

func (r *Registry) send(ctx context.Context) error {
	var reports []structs.ServiceReport
	sent := map[*entry]uint64{}
	r.monitor.Lock()
	for _, e := range r.allocs {
		if e.unsent && len(reports) < maxReports {
			reports, sent[e] = append(reports, e.report), e.changes
		}
	}
	r.monitor.Unlock()
	if err := r.config.Report(ctx, reports); err != nil {
		return err
	}
	r.monitor.Change(func() {
		for e, changes := range sent {
			e.unsent = e.changes != changes
		}
	})
	return nil
}
