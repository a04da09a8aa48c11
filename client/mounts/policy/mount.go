package policy

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// callTimeout bounds a step's node calls. Making a file system can be slow.
const callTimeout = 2 * time.Minute

// mounting is one attempt to mount for a claim.
type mounting struct {
	*Manager
	entry  *entry
	order  *wire.ClaimOrder
	record *Record
	block  *workload.VolumeRequest
	// stillMounted is true if the attempt only repeats a mount that is still there.
	stillMounted bool
}

func (m *Manager) mount(e *entry) {
	attempt := m.beginMount(e)
	if attempt == nil {
		return
	}
	attempt.stillMounted = m.isLive(attempt.record)
	var took time.Duration
	err := m.config.Plugins.Call(m.ctx, attempt.order.Claim.Plugin, callTimeout, func(ctx context.Context, use Plugin) error {
		if err := attempt.save(); err != nil {
			return err
		}
		before, err := m.config.Kernel.Table()
		if err != nil {
			return err
		}
		began := m.now()
		err = attempt.stageAndPublish(ctx, use)
		took = m.now().Sub(began)
		// A call that has failed may have mounted something too.
		return cmp.Or(err, attempt.remember(before))
	})
	if err == nil {
		err = attempt.finish()
	}
	m.monitor.Change(func() { attempt.concludeLocked(err, took) })
}

// beginMount returns nil if no mount is due after all. It first probes what an earlier attempt or agent has
// left: a plugin would take a dead mount for a finished one, or replace it while tasks stay on it.
func (m *Manager) beginMount(e *entry) *mounting {
	m.monitor.Lock()
	r := e.record
	m.monitor.Unlock()
	var results []examination
	if r != nil {
		results = m.examine(m.ctx, r)
	}
	if results != nil && r.Done && !results[0].stands() {
		m.pause(m.ctx, secondLook)
		results = m.examine(m.ctx, r)
	}
	m.monitor.Lock()
	defer m.monitor.Unlock()
	if results != nil && e.death == nil {
		m.judgeLocked(e, results[0])
	}
	if next, _ := m.nextLocked(e); next != mount || m.ctx.Err() != nil {
		return nil
	}
	e.death = nil
	return &mounting{Manager: m, entry: e, order: e.order, record: r, block: m.holds[e.key.Alloc].block(e.order.Claim.Block)}
}

// save puts the mount on disk before anything can come of it.
func (a *mounting) save() error {
	if a.record == nil {
		a.record = NewRecord(a.order.Claim)
		a.record.Writable = slices.ContainsFunc(a.sharers(a.record), func(s sharer) bool { return s.record.Writable })
		a.config.Plugins.Pin(a.record.Mount.Plugin)
		a.monitor.Change(func() { a.entry.record, a.entry.recorded = a.record, true })
		a.config.File.PutRecord(RowKey(a.entry.key), a.record)
	}
	a.rememberUse(a.order.Claim, a.block)
	return a.config.File.Sync()
}

// remember adds the volume's signature to the record.
func (a *mounting) remember(before MountTable) error {
	after, err := a.config.Kernel.Table()
	if err == nil {
		a.record = a.updateSignature(a.entry, a.record, before, after)
	}
	return err
}

func (a *mounting) stageAndPublish(ctx context.Context, use Plugin) error {
	request := a.requestFor(a.record, use)
	request.Options, request.Secrets = a.order.MountOptions, a.order.Secrets
	request.Context, request.PublishContext = a.order.Context, a.order.PublishContext

	// What stands was made with the options of its day, which the plugin may hold against today's.
	if sharer, verified := a.liveSharer(); request.Staging != "" && !verified {
		if err := a.config.Kernel.MakeFolder(a.stagingOf(a.record)); err != nil {
			return err
		}
		if err := use.Stage(ctx, request); err != nil && (!errors.Is(err, csi.ErrAlreadyExists) || !a.stillMounted && !sharer) {
			return err
		}
	}
	if err := a.config.Kernel.MakeFolder(filepath.Dir(a.targetOf(a.record))); err != nil {
		return err
	}
	if err := use.Publish(ctx, request); err != nil && (!errors.Is(err, csi.ErrAlreadyExists) || !a.stillMounted) {
		return err
	}
	return nil
}

// liveSharer reports whether another claim has a live mount from the same
// staging, and whether this run of the agent has made or repeated that mount.
func (a *mounting) liveSharer() (found, verified bool) {
	for _, sharer := range a.sharers(a.record) {
		if a.isLive(sharer.record) {
			if sharer.verified {
				return true, true
			}
			found = true
		}
	}
	return found, false
}

// sharer is another claim whose mount uses the same staging.
type sharer struct {
	record *Record
	// undone is true if its mount has died, and is no longer published.
	verified, undone bool
}

func (m *Manager) sharers(r *Record) (sharers []sharer) {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	for _, e := range m.all {
		if e.shares(r) {
			sharers = append(sharers, sharer{record: e.record, verified: e.verified, undone: e.death != nil && e.death.undone})
		}
	}
	return sharers
}

// finish makes sure that a task would find the volume, and not the bare folder or a dead mount.
func (a *mounting) finish() error {
	target, made := a.targetOf(a.record), *a.record
	if !a.stillMounted && hasOption(strings.Join(a.order.MountOptions.Flags, ","), "ro") {
		made.Writable = false
	}
	results := a.examine(a.ctx, &made)
	if results == nil {
		return errs.Errorf(errs.Internal, "cannot probe the mount at %s", target)
	}
	switch found := results[0].target; found.health {
	case missing:
		return errs.Errorf(errs.Final, "plugin %q says that it has mounted the volume, but no working mount is at %s; a plugin in a container needs bidirectional mount propagation", a.record.Mount.Plugin, target)
	case dead:
		return errs.Errorf(errs.Final, "plugin %q has mounted the volume, but %s", a.record.Mount.Plugin, found.reason)
	default:
		made.Writable = made.Writable || found.mount != nil && !isReadOnly(found.mount)
	}
	a.record = &made
	access := a.record.Mount.Access
	if a.stillMounted || a.block == nil || access.ReadOnly || access.Capability.AttachmentMode == structs.BlockDevice {
		return nil
	}
	if err := a.config.Kernel.SetRoot(target, a.block); err != nil {
		return errs.Errorf(errs.Final, "set the owner, group and mode of the volume's root: %v", err)
	}
	return nil
}

func (a *mounting) concludeLocked(err error, took time.Duration) {
	e := a.entry
	if e.death != nil {
		return // a sharer has found the file system dead meanwhile
	}
	if err != nil {
		// A running task has lost nothing by a repeat that could not be sent.
		quiet := a.stillMounted && errs.ClassOf(err) == errs.Unavailable
		a.failLocked(e, structs.StepNodePublish, err, quiet)
		return
	}
	done := *a.record
	done.Done = true
	a.config.File.PutRecord(RowKey(e.key), &done)
	e.healedFrom, e.mountedAt = e.failureOf(structs.StepNodePublish), a.now()
	e.record, e.verified, e.failure, e.inspectAt = &done, true, nil, a.now().Add(firstInspection)
	a.config.Logger.Info("mounted", "volume", e.key.Volume, "alloc", e.key.Alloc.Short())
	a.config.Report(structs.ClaimReport{Claim: e.key, Step: structs.StepNodePublish, Took: took})
}
