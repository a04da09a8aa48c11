package mounts

import (
	"fmt"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs"
)

// Share makes the plugin's folder one from which the mounts of an isolated plugin
// reach the host. Under systemd every folder is; elsewhere it becomes a mount of its own.
func (m *Manager) Share(plugin structs.PluginID) error {
	folders.Lock()
	defer folders.Unlock()
	dir := m.PluginDir(plugin)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	nearest := &mountinfo.Info{}
	for _, mount := range table {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/") && len(mount.Mountpoint) >= len(nearest.Mountpoint) {
			nearest = mount
		}
	}
	if strings.Contains(nearest.Optional, "shared:") {
		return nil
	}
	if nearest.Mountpoint != dir {
		if err := unix.Mount(dir, dir, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("make %s a mount of its own: %w", dir, err)
		}
	}
	if err := unix.Mount("", dir, "", unix.MS_SHARED|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("make %s a shared mount: %w", dir, err)
	}
	return nil
}

// Unshare undoes Share, if the plugin has left the node.
func (m *Manager) Unshare(plugin structs.PluginID) {
	folders.Lock()
	defer folders.Unlock()
	if m.config.Plugins.Unused(plugin) {
		_ = unix.Unmount(m.PluginDir(plugin), 0) // refused if it is no mount, or has any below it
	}
}
