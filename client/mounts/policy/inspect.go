package policy

import (
	"cmp"
	"context"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// firstInspection lets the task start before its volume is measured.
	firstInspection = 250 * time.Millisecond
	inspectInterval = 30 * time.Second
	inspectTimeout  = 10 * time.Second
)

// inspect measures the mount, unless the plugin would hang on it.
func (m *Manager) inspect(e *entry) {
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	m.monitor.Lock()
	r, wanted := e.record, m.watchedLocked(e) && e.silentSince.IsZero()
	e.inspectAt, e.endInspection = m.now().Add(inspectInterval), cancel
	m.monitor.Unlock()
	if !wanted {
		return
	}
	err := m.config.Plugins.Call(ctx, r.Mount.Plugin, inspectTimeout, func(ctx context.Context, use Plugin) error {
		usage, err := use.Measure(ctx, m.requestFor(r, use))
		if usage != nil {
			usage.Volume, usage.At = e.key.Volume, m.now()
			m.config.Usage(*usage)
		}
		return err
	})
	if err != nil {
		m.config.Logger.Debug("cannot measure", "volume", e.key.Volume, "error", err)
	}
}

// Expand grows the file system of a claim's mount. It returns an errs.Unavailable
// if there is no such mount yet. Once made, the call outlasts the context.
func (m *Manager) Expand(ctx context.Context, call *structs.NodeExpandCall) error {
	var e *entry
	var was entry
	volume := call.Claim.Volume
	if m.await(ctx, func() bool {
		if m.busy.mustWait(volume) {
			return false
		}
		m.busy.take(volume)
		if e = m.findLocked(call.Claim); e != nil {
			was = *e
		}
		return true
	}) != nil {
		return errs.Errorf(errs.Busy, "an earlier call for volume %s is still running on the node", volume)
	}
	defer m.freeVolume(volume)
	if !was.verified || was.order == nil {
		return errs.Errorf(errs.Unavailable, "volume %s is not mounted for allocation %s", volume, call.Claim.Alloc.Short())
	}
	err := m.config.Plugins.Call(m.ctx, was.record.Mount.Plugin, cmp.Or(call.Timeout, callTimeout), func(ctx context.Context, use Plugin) error {
		request := m.requestFor(was.record, use)
		request.Options, request.Secrets = was.order.MountOptions, call.Secrets
		_, err := use.Expand(ctx, request, call.CapacityMin, call.CapacityMax)
		return err
	})
	if err == nil {
		m.monitor.Change(func() { e.inspectAt = m.now() })
	}
	return err
}

// isLive reports whether the record, which may be nil, was mounted and still is.
func (m *Manager) isLive(r *Record) bool {
	if r == nil || !r.Done {
		return false
	}
	presence, _ := m.config.Kernel.Look(m.targetOf(r))
	return presence == Live
}
