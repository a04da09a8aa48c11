//go:build linux

package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

// memory keeps a folder's ID where it can still be read when the folder cannot:
// beside the folder, and beside each mount point above it. The socket's folder
// would not do, as it is gone after a reboot, just when a mount is late.
type memory struct{ dir, stateDir string }

func (m memory) fileIn(place string) string {
	return filepath.Join(place, ".pannier-local-"+idFor(m.dir)+".json")
}

// read looks in every directory above the folder, since a mount point does not show once it is bare.
func (m memory) read() (map[string]folderID, error) {
	places := []string{m.stateDir}
	if m.stateDir == "" {
		places = append(parents(m.dir), parents(resolve(m.dir))...)
	}
	remembered := map[string]folderID{}
	for _, place := range places {
		if id, err := readFolderID(m.fileIn(place)); err != nil {
			return nil, fmt.Errorf("%w: check that the right folder is at %s, then remove the record", err, m.dir)
		} else if id != "" {
			remembered[m.fileIn(place)] = id
		}
	}
	return remembered, nil
}

func (m memory) write(id folderID, logger hclog.Logger) error {
	if m.stateDir != "" {
		if err := os.MkdirAll(m.stateDir, 0o700); err != nil {
			return err
		}
		return m.writeIn(m.stateDir, id)
	}
	mounts, err := mountsAbove(resolve(m.dir))
	if err != nil {
		return err
	}
	for _, place := range placesToRemember(m.dir, mounts) {
		err := m.writeIn(place, id)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
			// Such a plugin can seldom make a new folder on the bare mount point either.
			logger.Warn("cannot remember the folder in this place; -state-dir names another", "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m memory) writeIn(place string, id folderID) error {
	if stored, err := readFolderID(m.fileIn(place)); err != nil || stored == id {
		return err
	}
	return writeFolderID(m.fileIn(place), id)
}

func placesToRemember(dir string, mounts []string) []string {
	// What is in these is not meant to last, and must leave no files above them.
	passing := []string{os.TempDir(), "/tmp", "/run", "/dev", "/dev/shm"}
	places := []string{filepath.Dir(dir)}
	for _, mount := range mounts {
		if mount != "/" && !slices.Contains(passing, mount) {
			places = append(places, filepath.Dir(mount))
		}
	}
	return places
}

func parents(path string) (all []string) {
	for path != "/" {
		path = filepath.Dir(path)
		all = append(all, path)
	}
	return all
}

// resolve follows the links in a path, even those that lead to nothing while a mount is missing.
func resolve(path string) string {
	const mostLinks = 40
	return resolveWithin(path, mostLinks)
}

func resolveWithin(path string, links int) string {
	if path == "/" {
		return path
	}
	parent := resolveWithin(filepath.Dir(path), links)
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil || links == 0 {
		return path
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	return resolveWithin(filepath.Clean(target), links-1)
}
