package policy

import (
	"fmt"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/structs"
)

// forceIfStalled unmounts by force what has long been silent, once the plugin has failed to release it.
// The plugin and the kernel have to confirm the release afterwards, as any other.
func (m *Manager) forceIfStalled(e *entry) {
	m.monitor.Lock()
	r, failed := e.record, e.failureOf(structs.StepNodeUnpublish) != nil
	m.monitor.Unlock()
	if !failed {
		return
	}
	table, err := m.config.Kernel.Table()
	if err != nil {
		return // the release reports that
	}
	own := table.outermost(m.targetOf(r))
	if !m.stagingIsShared(r) {
		own = append(own, table.outermost(m.stagingOf(r))...)
	}
	// One that answers, if only slowly, may be saving its data.
	own = slices.DeleteFunc(own, func(mount *mountinfo.Info) bool {
		return diagnose(r, mount, m.config.Kernel.Probe(m.ctx, table, mount.Mountpoint)[0]).health != silent
	})
	m.monitor.Lock()
	e.noteAnswer(len(own) == 0, m.now())
	stalled := e.stalled(m.now())
	m.monitor.Unlock()
	if !stalled || m.ctx.Err() != nil {
		return
	}
	for _, mount := range own {
		if m.othersUse(r, mount, table) {
			return
		}
		err := m.config.Kernel.ForceUnmount(mount.Mountpoint)
		m.config.Logger.Warn("forced the unmount of a mount that does not answer", "volume", e.key.Volume, "path", mount.Mountpoint, "error", err)
	}
}

// outermost returns the mount at a folder or, failing that, those inside it.
func (t MountTable) outermost(dir string) MountTable {
	if mount := t.at(dir); mount != nil {
		return MountTable{mount}
	}
	return t.Below(dir)
}

// othersUse reports whether force would hurt anyone, as it cuts off every mount of the file system.
// Claims with no running task lose nothing: theirs is released too, or heals.
func (m *Manager) othersUse(r *Record, stalled *mountinfo.Info, table MountTable) bool {
	isForeign := func(mount *mountinfo.Info) bool {
		return sameFileSystem(mount, stalled) && (r.Signature == nil || !slices.Contains(r.Signature.Plugins, mount.Mountpoint))
	}
	for _, theirs := range m.config.Kernel.OtherNamespaces(fmt.Sprintf(" %d:%d ", stalled.Major, stalled.Minor)) {
		if slices.ContainsFunc(theirs, func(mount *mountinfo.Info) bool { return isForeign(mount) && !isClaims(mount) }) {
			return true
		}
	}
	m.monitor.Lock()
	defer m.monitor.Unlock()
	var unused []claimPaths
	for _, e := range m.all {
		switch {
		case e.record == nil:
		case !m.inUseLocked(e):
			unused = append(unused, m.pathsOf(e.record))
		case e.shares(r):
			return true
		}
	}
	return m.hasOrphansLocked() || slices.ContainsFunc(table, func(mount *mountinfo.Info) bool {
		return isForeign(mount) && !slices.ContainsFunc(unused, func(paths claimPaths) bool { return paths.hold(mount) })
	})
}
