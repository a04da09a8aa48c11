package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// Presence is what is at the path of a mount.
type Presence int

// The answers.
const (
	// Absent is nothing, or a bare folder or file.
	Absent Presence = iota
	// Live is a volume.
	Live
	// Dead is a mount whose server process has gone.
	Dead
)

// look reads the mount table in preference to touching the path, which would hang with an unreachable file server.
func look(path string) (Presence, error) {
	found, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) { return mount.Mountpoint != path, false })
	if err != nil {
		return Absent, fmt.Errorf("read the mount table: %w", err)
	}
	if len(found) > 0 {
		if strings.HasPrefix(found[len(found)-1].FSType, "fuse") && errors.Is(syscall.Statfs(path, new(syscall.Statfs_t)), syscall.ENOTCONN) {
			return Dead, nil
		}
		return Live, nil
	}
	// Some plugins publish by making a device node or a link.
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&(fs.ModeDevice|fs.ModeSymlink) == 0 {
		return Absent, nil
	}
	if _, err := os.Stat(path); err != nil {
		return Absent, nil
	}
	return Live, nil
}

// isLive reports whether the record, which may be nil, was mounted and still is.
func (m *Manager) isLive(r *record) bool {
	if r == nil || !r.Done {
		return false
	}
	presence, _ := m.config.Look(m.targetOf(r))
	return presence == Live
}

// folders keeps one volume's tidying from removing a parent that another has just made.
var folders sync.Mutex

// makeFolder does not look into a folder that exists, as it may be a dead mount for the plugin to mend.
func makeFolder(path string) error {
	folders.Lock()
	defer folders.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// removeEmpty removes a path below base, and its parents, for as long as they are empty. It is never recursive.
func removeEmpty(base, path string) {
	folders.Lock()
	defer folders.Unlock()
	for ; filepath.Dir(path) != "."; path = filepath.Dir(path) {
		if err := os.Remove(filepath.Join(base, path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}
