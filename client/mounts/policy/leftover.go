package policy

import (
	"path/filepath"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// leftover is a staging or target path that existed when the agent started, and that no record covers.
// Its path is all that is known of it. That names no disk, so no plugin can be called for it.
type leftover struct {
	plugin structs.PluginID
	// path is relative to base, which is the plugin's folder or where that was moved to.
	base, path string
	volume     string
	// alloc is empty for a staging path.
	alloc structs.AllocID
	// mounted is false for a bare folder.
	mounted bool
	// failure is that of the last attempt to undo it. The manager's lock guards it.
	failure *structs.Failure
	// stuck is true once it, or another of its volume, could not be undone. The manager's lock guards it.
	stuck bool
}

func (l *leftover) fullPath() string { return filepath.Join(l.base, l.path) }

func (m *Manager) findLeftovers() error {
	m.leftovers = map[string]*leftover{}
	for _, dir := range append([]string{m.config.Dir}, m.config.MovedDirs...) {
		if err := m.findLeftoversIn(dir); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) findLeftoversIn(dir string) error {
	// PLUGIN/staging/NAMESPACE/VOLUME/USAGE and PLUGIN/per-alloc/ALLOC/VOLUME/USAGE
	paths, err := m.config.Kernel.List(dir, 5)
	if err != nil {
		return err
	}
	recorded := map[string]bool{}
	for _, e := range m.all {
		recorded[m.targetOf(e.record)], recorded[m.stagingOf(e.record)] = true, true
	}
	for _, names := range paths {
		l := &leftover{plugin: structs.PluginID(names[0]), base: filepath.Join(dir, names[0]), path: filepath.Join(names[1:]...), volume: names[3]}
		path := l.fullPath()
		if recorded[path] || names[1] != stagingDir && names[1] != TargetsDir {
			continue
		}
		if names[1] == TargetsDir {
			l.alloc = structs.AllocID(names[2])
		}
		presence, err := m.config.Kernel.Look(path)
		if l.mounted = err != nil || presence != Absent; l.mounted {
			m.config.Logger.Warn("found a mount of which the node has no record", "path", path)
		} else if dir != m.config.Dir {
			continue
		}
		m.leftovers[path] = l
		m.config.Plugins.Pin(l.plugin)
	}
	return nil
}

func (m *Manager) anyLeftoverLocked(is func(*leftover) bool) bool {
	for _, l := range m.leftovers {
		if is(l) {
			return true
		}
	}
	return false
}

// hasTargetLocked reports whether a leftover may have been published from a staging of the volume.
func (m *Manager) hasTargetLocked(plugin structs.PluginID, volume string) bool {
	return m.anyLeftoverLocked(func(l *leftover) bool { return l.alloc != "" && l.plugin == plugin && l.volume == volume })
}

func (m *Manager) dropLocked(path string) {
	if l := m.leftovers[path]; l != nil {
		delete(m.leftovers, path)
		m.config.Plugins.Unpin(l.plugin)
	}
}

// unusedLocked reports whether the leftover is known to be of no use to any task or claim.
func (m *Manager) unusedLocked(l *leftover) bool {
	switch {
	case !m.listed, m.hasOrphansLocked():
		return false
	case l.alloc == "":
		return !m.hasTargetLocked(l.plugin, l.volume)
	}
	return !l.mounted || m.holds[l.alloc] == nil
}

// removeLeftover undoes the mount, unless a claim takes it over.
func (m *Manager) removeLeftover(l *leftover) {
	path := l.fullPath()
	for taken := false; ; {
		if m.await(m.ctx, func() bool {
			taken = m.leftovers[path] == nil
			return taken || m.unusedLocked(l)
		}) != nil || taken {
			return
		}
		err := m.undoDirectly(l)
		if err == nil {
			m.monitor.Change(func() { m.dropLocked(path) })
			return
		}
		m.config.Logger.Warn("cannot undo a mount of which the node has no record", "path", path, "error", err)
		failure := structs.Failed(l.failure, err, m.now(), m.config.Runtime.Jitter())
		m.monitor.Change(func() {
			l.failure = failure
			for _, other := range m.leftovers {
				other.stuck = other.stuck || other.plugin == l.plugin && other.volume == l.volume
			}
			m.reportLeftoverLocked(l)
		})
		m.config.Runtime.Wait(m.ctx, nil, failure.NextTry)
	}
}

func (m *Manager) undoDirectly(l *leftover) error {
	path := l.fullPath()
	if err := m.config.Kernel.Detach(path); err != nil {
		return errs.Errorf(errs.Final, "%v", err)
	}
	// This also takes away a device node or a link.
	m.config.Kernel.RemoveEmpty(l.base, l.path)
	switch presence, err := m.config.Kernel.Look(path); {
	case err != nil:
		return err
	case presence != Absent:
		return errs.Errorf(errs.Final, "%s is still mounted", path)
	case l.mounted:
		m.config.Logger.Info("unmounted without its plugin", "path", path)
	}
	return nil
}

// reportLeftoverLocked shows the failure on the claims that the leftover holds up.
func (m *Manager) reportLeftoverLocked(l *leftover) {
	for _, e := range m.all {
		if l.isOf(e) && e.in(structs.ClaimUnpublishing) && !e.confirmed && m.holds[e.key.Alloc] == nil {
			m.config.Report(structs.ClaimReport{Claim: e.key, Step: structs.StepNodeUnpublish, Failure: l.failure})
		}
	}
}

func (l *leftover) isOf(e *entry) bool {
	return l.plugin == e.plugin() && (l.volume == e.key.Volume.ID || e.order != nil && l.volume == e.order.Claim.MountedAs)
}
