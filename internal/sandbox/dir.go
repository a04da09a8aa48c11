package sandbox

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
)

// TempDir makes a folder with a path short enough for Unix sockets, which
// unprivileged tasks can pass through.
func TempDir() (string, error) {
	const longestBase = 20
	base := os.TempDir()
	if len(base) > longestBase {
		base = "/tmp"
	}
	dir, err := os.MkdirTemp(base, "pn")
	if err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// RemoveAll unmounts everything below dir and then removes it. It removes
// nothing while a mount is left, since that could reach data outside dir.
func RemoveAll(dir string) error {
	if err := UnmountAll(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// UnmountAll unmounts everything at or below dir.
func UnmountAll(dir string) error {
	// One unmount can take others with it or uncover more, so look again each time.
	for {
		mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
		if err != nil || len(mounts) == 0 {
			return err
		}
		progress := false
		for _, mount := range mounts {
			if err = detach(mount.Mountpoint); err == nil {
				progress = true
			}
		}
		if !progress {
			return fmt.Errorf("unmount below %s: %w", dir, err)
		}
	}
}
