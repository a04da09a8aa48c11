package policy

import (
	"context"
	"errors"
	"slices"

	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func (m *Manager) unmount(e *entry) {
	began := m.now()
	m.forceIfStalled(e)
	r, unstaged, err := m.takeDown(e)
	if err != nil {
		m.monitor.Change(func() { m.failLocked(e, structs.StepNodeUnpublish, err, false) })
		return
	}
	took := m.now().Sub(began)
	// If a crash loses this write, the calls are repeated, which does no harm.
	m.config.File.PutRecord(RowKey(e.key), nil)
	if !unstaged {
		// But a record that came back after its claim was freed would keep the last claim from unstaging before the detach.
		if err := m.config.File.Sync(); err != nil {
			m.config.Logger.Error("cannot record an unmount", "volume", e.key.Volume, "error", err)
		}
	}
	m.monitor.Change(func() { e.record, e.failure, e.death, e.took = nil, nil, nil, took })
	m.config.Plugins.Unpin(r.Mount.Plugin)
	m.config.Logger.Info("unmounted", "volume", e.key.Volume, "alloc", e.key.Alloc.Short())
}

// takeDown unpublishes, and unstages unless another claim may be published from the staging. It returns the entry's record.
func (m *Manager) takeDown(e *entry) (r *Record, unstaged bool, err error) {
	m.monitor.Lock()
	r, e.verified = e.record, false
	m.monitor.Unlock()
	err = m.config.Plugins.Call(m.ctx, r.Mount.Plugin, callTimeout, func(ctx context.Context, use Plugin) (err error) {
		if r, err = m.unpublish(ctx, use, e, r); err != nil {
			return err
		}
		if m.stagingIsShared(r) {
			return nil
		}
		unstaged = true
		return m.unstage(ctx, use, r)
	})
	return r, unstaged, err
}

func (m *Manager) stagingIsShared(r *Record) bool {
	return slices.ContainsFunc(m.sharers(r), func(sharer sharer) bool { return !sharer.undone })
}

// unpublish returns the record, which may have gained its signature.
func (m *Manager) unpublish(ctx context.Context, use Plugin, e *entry, r *Record) (*Record, error) {
	table, err := m.config.Kernel.Table()
	if err != nil {
		return r, err
	}
	// A block device may have been partitioned since it was mounted.
	isBlock := r.Mount.Access.Capability.AttachmentMode == structs.BlockDevice
	if was := r; !r.Signature.current(m.config.Kernel) || isBlock && m.isLive(r) {
		if r = m.updateSignature(e, r, table, table); r != was {
			if err := m.config.File.Sync(); err != nil {
				return r, err
			}
		}
	}
	paths := m.pathsOf(r)
	if err := r.Signature.unmountInside(m.config.Kernel, table, paths.target, paths); err != nil {
		return r, err
	}
	if err := m.undo(ctx, r, paths.target, func() error { return use.Unpublish(ctx, m.requestFor(r, use)) }); err != nil {
		if ctx.Err() == nil {
			dropMountCopies(m.config.Kernel, paths.target, r.Target)
		}
		return r, err
	}
	m.config.Kernel.RemoveEmpty(m.PluginDir(r.Mount.Plugin), r.Target)
	return r, nil
}

// unstage returns nil once the kernel has no mount of the volume.
func (m *Manager) unstage(ctx context.Context, use Plugin, r *Record) error {
	paths := m.pathsOf(r)
	table, err := m.config.Kernel.Table()
	if err != nil {
		return err
	}
	// Below a bare staging folder are the plugin's own mounts, which it gets the chance to undo.
	if table.at(paths.staging) != nil {
		if err := r.Signature.unmountInside(m.config.Kernel, table, paths.staging, paths); err != nil {
			return err
		}
	}
	if err := r.Signature.refuseUnstage(m.config.Kernel, table, paths); err != nil {
		return err
	}
	if err := m.undo(ctx, r, paths.staging, func() error { return use.Unstage(ctx, m.requestFor(r, use)) }); err != nil {
		if ctx.Err() == nil && table.at(paths.staging) != nil {
			dropMountCopies(m.config.Kernel, paths.staging, r.Staging)
		}
		return err
	}
	if table, err = r.Signature.unmountRemaining(m.config.Kernel, paths); err != nil {
		return err
	}
	m.config.Kernel.RemoveEmpty(m.PluginDir(r.Mount.Plugin), r.Staging)
	return r.Signature.confirmGone(m.config.Kernel, table, paths)
}

// undone checks a plugin's answer to an undoing against the kernel's. A plugin
// that does not know the volume has nothing to undo if nothing is mounted.
func (m *Manager) undone(answer error, r *Record, path string) error {
	if answer != nil && !errors.Is(answer, csi.ErrNotFound) {
		return answer
	}
	presence, err := m.config.Kernel.Look(path)
	switch {
	case err != nil || presence == Absent:
		return err
	case answer != nil:
		return answer
	}
	return errs.Errorf(errs.Final, "plugin %q says that it has unmounted %s, but it is still mounted", r.Mount.Plugin, path)
}

// confirm tells the servers that nothing is mounted for the claim, or ever will be.
func (m *Manager) confirm(e *entry) {
	m.monitor.Lock()
	m.released.add(e.key)
	e.confirmed = true
	recorded, took := e.recorded, e.took
	m.monitor.Unlock()
	// A claim that was mounted here belongs to an allocation that the node knows to have ended.
	if !recorded {
		if err := m.config.File.Sync(); err != nil {
			m.config.Logger.Error("cannot record a released claim", "volume", e.key.Volume, "error", err)
		}
	}
	m.config.Report(structs.ClaimReport{Claim: e.key, Step: structs.StepNodeUnpublish, Took: took})
}
