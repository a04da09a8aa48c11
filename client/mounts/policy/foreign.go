package policy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func (m *Manager) pathsOf(r *Record) claimPaths {
	return claimPaths{staging: m.stagingOf(r), target: m.targetOf(r), own: r.Target}
}

// current reports whether there is a signature, and of this boot.
func (s *Signature) current(k Kernel) bool { return s != nil && s.Boot == k.Boot() }

// signatureOf returns the signature of what is mounted for the record now or, failing that, the last one known. It may be nil.
func (m *Manager) signatureOf(r *Record, before, after MountTable) *Signature {
	known := r.Signature
	for _, sharer := range m.sharers(r) {
		if !known.current(m.config.Kernel) {
			known = sharer.record.Signature
		}
	}
	if !known.current(m.config.Kernel) {
		known = nil
	}
	var device []Origin
	if r.Mount.Access.Capability.AttachmentMode == structs.BlockDevice {
		device = m.config.Kernel.DeviceOrigins(m.targetOf(r))
	}
	if known != nil && device == nil && after.at(m.targetOf(r)) == nil {
		return known
	}
	s := newSignature(before, after, m.pathsOf(r), device, known)
	if s.Boot = m.config.Kernel.Boot(); len(s.Origins) == 0 {
		return nil
	}
	return &s
}

// updateSignature returns the entry's record, which is a new one if its signature has changed.
func (m *Manager) updateSignature(e *entry, r *Record, before, after MountTable) *Record {
	s := m.signatureOf(r, before, after)
	if s == nil || reflect.DeepEqual(s, r.Signature) {
		return r
	}
	next := *r
	next.Signature = s
	m.config.File.PutRecord(RowKey(e.key), &next)
	m.monitor.Change(func() { e.record = &next })
	return &next
}

// unmountInside unmounts what a task or the plugin has left inside one of a claim's folders. It is never lazy.
func (s *Signature) unmountInside(k Kernel, table MountTable, dir string, paths claimPaths) error {
	inside := table.Below(dir)
	if len(inside) == 0 {
		return nil
	}
	// An unmount reaches every copy of the folder, which only the volume's last user may want.
	if table.at(dir) != nil && (!s.current(k) || s.usedBeyond(table, paths)) {
		if err := k.MakePrivate(dir); err != nil {
			return err
		}
	}
	for _, mount := range inside {
		if err := k.Unmount(mount.Mountpoint); err != nil {
			return errs.Errorf(errs.Final, "cannot unmount %s, which lies in the volume's folder: %v", mount.Mountpoint, err)
		}
		if table.at(dir) == nil { // then the mount point is no part of the volume
			k.RemoveEmpty(filepath.Dir(dir), filepath.Base(dir)+strings.TrimPrefix(mount.Mountpoint, dir))
		}
	}
	return nil
}

// dropMountCopies follows a plugin's failure to unmount an emptied folder. In its own namespace the folder may still have
// a mount inside, which goes only with the folder itself. The plugin is then asked again.
func dropMountCopies(k Kernel, dir, end string) {
	if len(k.OtherNamespaces("/"+end+"/")) > 0 && k.Unmount(dir) == nil {
		_ = k.Remove(dir) // the plugin's next answer says whether this helped
	}
}

// unmountRemaining clears up after the plugin's last call, and returns the table that results.
func (s *Signature) unmountRemaining(k Kernel, paths claimPaths) (MountTable, error) {
	table, err := k.Table()
	if err != nil || !slices.ContainsFunc(table, paths.hold) {
		return table, err
	}
	if err := cmp.Or(s.unmountInside(k, table, paths.target, paths), s.unmountInside(k, table, paths.staging, paths)); err != nil {
		return nil, err
	}
	if table, err = k.Table(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(table, paths.hold); i >= 0 {
		return nil, stillMounted(table[i].Mountpoint)
	}
	return table, nil
}

// refuseUnstage keeps the plugin from taking the device away under someone else's mount.
func (s *Signature) refuseUnstage(k Kernel, table MountTable, paths claimPaths) error {
	if !s.current(k) {
		return nil
	}
	for _, mount := range s.foreignMounts(table, paths) {
		if !slices.Contains(s.Plugins, mount.Mountpoint) {
			return stillMounted(mount.Mountpoint)
		}
	}
	return nil
}

// confirmGone is the last word on an unmount, and looks in every mount namespace. The
// claim's folders must have been removed, which takes the copies of their mounts along.
func (s *Signature) confirmGone(k Kernel, table MountTable, paths claimPaths) error {
	if !s.current(k) {
		return nil
	}
	everywhere, seenBy := slices.Clone(table), map[*mountinfo.Info]int{}
	// A copy of the machine's own mount may be at any path in a container.
	if len(s.Earlier) == 0 {
		var devices []string
		for _, o := range s.Origins {
			devices = append(devices, fmt.Sprintf(" %d:%d ", o.Major, o.Minor))
		}
		for pid, theirs := range k.OtherNamespaces(devices...) {
			for _, mount := range theirs {
				everywhere, seenBy[mount] = append(everywhere, mount), pid
			}
		}
	}
	foreign := s.foreignMounts(everywhere, paths)
	if len(foreign) == 0 {
		return nil
	}
	if pid, elsewhere := seenBy[foreign[0]]; elsewhere {
		return stillMounted(fmt.Sprintf("%s, as process %d sees it", foreign[0].Mountpoint, pid))
	}
	return stillMounted(foreign[0].Mountpoint)
}

func stillMounted(where string) error {
	return errs.Errorf(errs.Final, "the volume is still mounted at %s; it is released once that is unmounted", where)
}
