//go:build linux

package local

import (
	"errors"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
)

const untrusted = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// genericFlags are those that mount(8) keeps from the file system, with what each
// sets and takes back on one mount. Many only tell it when to mount, or who may.
var genericFlags = map[string]struct{ set, undo uint64 }{
	"ro":          {set: unix.MOUNT_ATTR_RDONLY},
	"nosuid":      {set: unix.MOUNT_ATTR_NOSUID},
	"suid":        {undo: unix.MOUNT_ATTR_NOSUID},
	"nodev":       {set: unix.MOUNT_ATTR_NODEV},
	"dev":         {undo: unix.MOUNT_ATTR_NODEV},
	"noexec":      {set: unix.MOUNT_ATTR_NOEXEC},
	"exec":        {undo: unix.MOUNT_ATTR_NOEXEC},
	"nosymfollow": {set: unix.MOUNT_ATTR_NOSYMFOLLOW},
	"symfollow":   {undo: unix.MOUNT_ATTR_NOSYMFOLLOW},
	"nodiratime":  {set: unix.MOUNT_ATTR_NODIRATIME},
	"diratime":    {undo: unix.MOUNT_ATTR_NODIRATIME},
	"noatime":     {set: unix.MOUNT_ATTR_NOATIME, undo: unix.MOUNT_ATTR__ATIME},
	"relatime":    {set: unix.MOUNT_ATTR_RELATIME, undo: unix.MOUNT_ATTR__ATIME},
	"strictatime": {set: unix.MOUNT_ATTR_STRICTATIME, undo: unix.MOUNT_ATTR__ATIME},
	"atime":       {undo: unix.MOUNT_ATTR_NOATIME},
	"user":        {set: untrusted | unix.MOUNT_ATTR_NOEXEC},
	"users":       {set: untrusted | unix.MOUNT_ATTR_NOEXEC},
	"owner":       {set: untrusted},
	"group":       {set: untrusted},

	"nostrictatime": {undo: unix.MOUNT_ATTR_STRICTATIME},

	"": {}, "defaults": {}, "rw": {}, "async": {}, "norelatime": {}, "iversion": {}, "noiversion": {}, "silent": {}, "loud": {},
	"_netdev": {}, "nofail": {}, "auto": {}, "noauto": {}, "nouser": {}, "nousers": {}, "noowner": {}, "nogroup": {},
	"loop": {}, "bind": {},
}

// isComment is true of what an fstab holds for other programs. Those for mount(8)
// itself, such as X-mount.subdir, would change what is mounted.
func isComment(flag string) bool {
	flag = strings.ToLower(flag)
	if action, ok := strings.CutPrefix(flag, "x-mount."); ok {
		return strings.HasPrefix(action, "mkdir")
	}
	return strings.HasPrefix(flag, "x-") || strings.HasPrefix(flag, "comment=")
}

// splitFlags separates the flags of one mount from the options of the file system.
func splitFlags(capability *csi.VolumeCapability) (attr unix.MountAttr, options []string) {
	quoted := false
	separates := func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	}
	list, start := strings.Join(capability.GetMount().GetMountFlags(), ",")+",", 0
	for end, r := range list {
		if !separates(r) && end < len(list)-1 {
			continue
		}
		flag := list[start:end]
		start = end + 1
		if known, ok := genericFlags[flag]; ok {
			attr.Attr_set = attr.Attr_set&^known.undo | known.set
			if known.undo == unix.MOUNT_ATTR__ATIME { // the kernel wants to be told that these replace each other
				attr.Attr_clr = known.undo
			}
		} else if !isComment(flag) {
			options = append(options, flag)
		}
	}
	return attr, options
}

// checkFlags says why the data could never be mounted with a capability's flags.
// Flags may hold secrets, so none is named.
func (c contents) checkFlags(capabilities ...*csi.VolumeCapability) error {
	for _, capability := range capabilities {
		_, options := splitFlags(capability)
		switch {
		case len(options) == 0:
		case c.Kind == KindDirectory:
			return invalid("a directory takes no mount flags that are for a file system, only general ones such as ro, noexec and _netdev")
		case c.Filesystem.rejects(options):
			return invalid("one of the mount flags is not known to %s, or has a wrong value", c.Filesystem)
		}
	}
	return nil
}

// rejects has the kernel parse options. A plugin that may not ask leaves it to the mount.
func (f filesystem) rejects(options []string) bool {
	config, err := f.configure(options)
	if err == nil {
		_ = config.Close() // nothing was made
	}
	return errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE)
}

// tryFlags mounts a new image, as the kernel judges some options only together, or against the device.
// A failure that is not about them is left to the real mount.
func (p *plugin) tryFlags(v *volume, capabilities []*csi.VolumeCapability) error {
	var tried []string
	for _, capability := range capabilities {
		_, options := splitFlags(capability)
		if len(options) == 0 || !haveLoopDevices() || slices.Equal(options, tried) {
			continue
		}
		tried = options
		device, err := claimLoop(p.volumes.data(v.ID), v.SectorBytes)
		if err != nil {
			return err
		}
		err = v.Filesystem.mountBriefly(device, options)
		_ = device.Close() // only the mount wrote
		if errors.Is(err, unix.EINVAL) {
			return invalid("%s cannot be mounted with these mount flags: the kernel's log says why", v.Filesystem)
		}
	}
	return nil
}
