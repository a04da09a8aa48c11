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
func (f *Signature) current(k Kernel) bool { return f != nil && f.Boot == k.Boot() }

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
	f := trace(before, after, m.pathsOf(r), device, known)
	if f.Boot = m.config.Kernel.Boot(); len(f.Origins) == 0 {
		return nil
	}
	return &f
}

// traced returns the entry's record with its signature brought up to date.
func (m *Manager) traced(e *entry, r *Record, before, after MountTable) *Record {
	f := m.signatureOf(r, before, after)
	if f == nil || reflect.DeepEqual(f, r.Signature) {
		return r
	}
	next := *r
	next.Signature = f
	m.config.File.PutRecord(RowKey(e.key), &next)
	m.monitor.Change(func() { e.record = &next })
	return &next
}

// sweep unmounts what a task or the plugin has left inside one of a claim's folders. It is never lazy.
func (f *Signature) sweep(k Kernel, table MountTable, dir string, paths claimPaths) error {
	inside := table.Below(dir)
	if len(inside) == 0 {
		return nil
	}
	// An unmount reaches every copy of the folder, which only the volume's last user may want.
	if table.at(dir) != nil && (!f.current(k) || f.usedBeyond(table, paths)) {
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

// dropCopies follows a plugin's failure to unmount a swept folder. In its own namespace the folder may still have
// a mount inside, which goes only with the folder itself. The plugin is then asked again.
func dropCopies(k Kernel, dir, end string) {
	if len(k.OtherNamespaces("/"+end+"/")) > 0 && k.Unmount(dir) == nil {
		_ = k.Remove(dir) // the plugin's next answer says whether this helped
	}
}

// sweepAll clears up after the plugin's last call, and returns the table that results.
func (f *Signature) sweepAll(k Kernel, paths claimPaths) (MountTable, error) {
	table, err := k.Table()
	if err != nil || !slices.ContainsFunc(table, paths.hold) {
		return table, err
	}
	if err := cmp.Or(f.sweep(k, table, paths.target, paths), f.sweep(k, table, paths.staging, paths)); err != nil {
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
func (f *Signature) refuseUnstage(k Kernel, table MountTable, paths claimPaths) error {
	if !f.current(k) {
		return nil
	}
	for _, stray := range f.strays(table, paths) {
		if !slices.Contains(f.Plugins, stray.Mountpoint) {
			return stillMounted(stray.Mountpoint)
		}
	}
	return nil
}

// confirmGone is the last word on an unmount, and looks in every mount namespace. The
// claim's folders must have been removed, which takes the copies of their mounts along.
func (f *Signature) confirmGone(k Kernel, table MountTable, paths claimPaths) error {
	if !f.current(k) {
		return nil
	}
	everywhere, seenBy := slices.Clone(table), map[*mountinfo.Info]int{}
	// A copy of the machine's own mount may be at any path in a container.
	if len(f.Earlier) == 0 {
		var devices []string
		for _, o := range f.Origins {
			devices = append(devices, fmt.Sprintf(" %d:%d ", o.Major, o.Minor))
		}
		for pid, theirs := range k.OtherNamespaces(devices...) {
			for _, mount := range theirs {
				everywhere, seenBy[mount] = append(everywhere, mount), pid
			}
		}
	}
	strays := f.strays(everywhere, paths)
	if len(strays) == 0 {
		return nil
	}
	if pid, elsewhere := seenBy[strays[0]]; elsewhere {
		return stillMounted(fmt.Sprintf("%s, as process %d sees it", strays[0].Mountpoint, pid))
	}
	return stillMounted(strays[0].Mountpoint)
}

func stillMounted(where string) error {
	return errs.Errorf(errs.Final, "the volume is still mounted at %s; it is released once that is unmounted", where)
}
