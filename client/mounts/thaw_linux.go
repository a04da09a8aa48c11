package mounts

import (
	"errors"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs"
)

const ioctlThaw = 0xc0045878 // FITHAW

// Thaw frees the writers of a plugin's volumes, in case it went while it had one frozen.
func (m *Manager) Thaw(plugin structs.PluginID) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(m.PluginDir(plugin)))
	if err != nil {
		m.config.Logger.Error("cannot look for frozen volumes", "plugin", plugin, "error", err)
	}
	seen := map[string]bool{}
	for _, mount := range mounts {
		// Only a whole image is the volume's own file system, and can be opened with no risk of a hang.
		if !strings.HasPrefix(mount.Source, "/dev/loop") || mount.Root != "/" || seen[mount.Source] {
			continue
		}
		seen[mount.Source] = true
		if thaw(mount) == nil {
			m.config.Logger.Warn("thawed a volume that its plugin left frozen", "plugin", plugin, "path", mount.Mountpoint)
		}
	}
}

func thaw(mount *mountinfo.Info) error {
	root, err := os.Open(mount.Mountpoint)
	if err != nil {
		return err
	}
	defer root.Close()
	var at unix.Stat_t
	if unix.Fstat(int(root.Fd()), &at) != nil || at.Dev != unix.Mkdev(uint32(mount.Major), uint32(mount.Minor)) {
		return errors.New("it has been unmounted")
	}
	return unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0)
}
