package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// reportDelay is how long an update that nobody waits for may wait to share a Raft entry.
	reportDelay = 100 * time.Millisecond
	// maxReport bounds the allocations, and the claims, in one report.
	maxReport = 256
	// maxReportSize keeps a report well within a Raft entry. One more allocation, and the claims, may go over it.
	maxReportSize = 4 << 20
)

// outbox holds the latest unsent update of each allocation, claim and volume.
type outbox struct {
	pending, urgent, measured watch.Notifier

	mu     sync.Mutex
	allocs map[structs.AllocID]workload.AllocUpdate
	claims map[structs.ClaimKey]structs.ClaimReport
	usage  map[structs.VolumeKey]structs.VolumeUsage
}

func newOutbox() *outbox {
	return &outbox{
		pending: watch.NewNotifier(), urgent: watch.NewNotifier(), measured: watch.NewNotifier(),
		allocs: map[structs.AllocID]workload.AllocUpdate{},
		claims: map[structs.ClaimKey]structs.ClaimReport{},
		usage:  map[structs.VolumeKey]structs.VolumeUsage{},
	}
}

func (o *outbox) addAlloc(update workload.AllocUpdate, urgent bool) {
	update = update.Shortened()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.allocs[update.ID] = update
	o.notify(urgent)
}

func (o *outbox) addClaim(report structs.ClaimReport) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.claims[report.Claim] = report.Shortened()
	o.notify(report.Step == structs.StepNodeUnpublish && report.Failure == nil)
}

func (o *outbox) addUsage(usage structs.VolumeUsage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.usage[usage.Volume] = usage
	o.measured.Notify()
}

func (o *outbox) notify(urgent bool) {
	o.pending.Notify()
	if urgent {
		o.urgent.Notify()
	}
}

// take empties the outbox into a report, as far as one can hold.
func (o *outbox) take() *wire.ReportRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.urgent.Clear()
	request := &wire.ReportRequest{
		Allocs: takeSome(o.allocs, workload.AllocUpdate.Size),
		Claims: takeSome(o.claims, func(structs.ClaimReport) int { return errs.MaxMessage }),
	}
	if len(o.allocs)+len(o.claims) > 0 {
		o.notify(true)
	}
	return request
}

func takeSome[K comparable, V any](from map[K]V, sizeOf func(V) int) []V {
	var taken []V
	size := 0
	for key, value := range from {
		if len(taken) == maxReport || size >= maxReportSize {
			break
		}
		taken, size = append(taken, value), size+sizeOf(value)
		delete(from, key)
	}
	return taken
}

// putBack keeps what was not committed, unless there is newer word.
func (o *outbox) putBack(request *wire.ReportRequest) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, update := range request.Allocs {
		if _, newer := o.allocs[update.ID]; !newer {
			o.allocs[update.ID] = update
		}
	}
	for _, report := range request.Claims {
		if _, newer := o.claims[report.Claim]; !newer {
			o.claims[report.Claim] = report
		}
	}
	o.notify(true)
}

// report sends one report at a time, so that they arrive in order, and each until it is committed.
func (c *Client) report(ctx context.Context) {
	for retry := (backoff{}); c.awaitRegistered(ctx) == nil; {
		watch.Until(ctx, c.outbox.pending, watch.Never)
		watch.Until(ctx, c.outbox.urgent, time.Now().Add(reportDelay))
		request := c.outbox.take()
		if len(request.Allocs)+len(request.Claims) == 0 {
			continue
		}
		request.Identity = c.identity
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := wire.Report.Call(limited, c.link, request)
		cancel()
		if err == nil {
			retry = backoff{}
			continue
		}
		c.logger.Debug("cannot report", "error", err)
		c.outbox.putBack(request)
		retry.pause(ctx, maxRetryDelay)
	}
}

// reportUsage drops what it cannot send: the next measurement is never far off.
func (c *Client) reportUsage(ctx context.Context) {
	for c.awaitRegistered(ctx) == nil {
		watch.Until(ctx, c.outbox.measured, watch.Never)
		watch.Sleep(ctx, reportDelay)
		c.outbox.mu.Lock()
		volumes := slices.Collect(maps.Values(c.outbox.usage))
		clear(c.outbox.usage)
		c.outbox.mu.Unlock()
		if len(volumes) == 0 {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		if _, err := wire.Usage.Call(limited, c.link, &wire.UsageRequest{Identity: c.identity, Volumes: volumes}); err != nil {
			c.logger.Debug("cannot report usage", "error", err)
		}
		cancel()
	}
}
