//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	folderFormat = 2
	folderFile   = "folder.json"
	// folderLock is among the nodes' locks, and is no node's ID.
	folderLock = "folder"
)

// A folderID tells the plugin's folder from the bare mount point below it, and
// from every other folder. A folder gets one with its first volume: until then
// there is nothing to lose, and another may take its place.
type folderID string

// A folderRecord is in the folder, and in each place where the plugin remembers it.
type folderRecord struct {
	ID folderID `json:"id"`
}

// readFolderID returns no ID and no error if there is no such file.
func readFolderID(path string) (folderID, error) {
	record, err := readRecord[folderRecord](path, folderFormat)
	switch {
	case err != nil:
		return "", ignoreAbsent(err)
	case record.ID == "":
		return "", fmt.Errorf("the record %s is damaged", path)
	}
	return record.ID, nil
}

func writeFolderID(path string, id folderID) error {
	return writeRecord(path, folderFormat, &folderRecord{id})
}

// A folder keeps the plugin from working anywhere but where its volumes are.
type folder struct {
	dir, fstab string
	memory     memory
	volumes    catalog[volume]
	snapshots  catalog[snapshot]
	nodes      catalog[node]
	logger     hclog.Logger
	// own is true for a node's own disk.
	own bool
	// join runs whenever the folder is new to this process, or has been mounted anew.
	join func(context.Context) error

	mu      sync.Mutex
	served  folderID    // empty until the folder has one
	joined  fs.FileInfo // of the nodes' catalog
	trouble string      // as last logged
}

// check fails with Unavailable while the folder is not in its place, and writes nothing then.
func (f *folder) check(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.checkLocked(ctx)
	switch {
	case err != nil && err.Error() != f.trouble:
		f.trouble = err.Error()
		f.logger.Error("cannot serve the folder", "error", status.Convert(err).Message())
	case err == nil && f.trouble != "":
		f.trouble = ""
		f.logger.Info("serving the folder again", "dir", f.dir)
	}
	return err
}

// identify returns the folder's ID, and gives it one if need be.
func (f *folder) identify(ctx context.Context) (folderID, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.checkLocked(ctx)
	if err == nil && f.served == "" {
		err = f.adopt(ctx)
	}
	return f.served, err
}

func (f *folder) checkLocked(ctx context.Context) error {
	seen, err := f.look()
	if err != nil {
		return err
	}
	if err := seen.judge(); err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	if f.own && !seen.found.isOwnDisk() && (seen.found != "" || seen.occupied) {
		return status.Errorf(codes.Unavailable, "%s is the folder of a `pannier plugin local`: give the disk block another", f.dir)
	}
	if now, err := os.Stat(f.nodes.dir); err != nil || !os.SameFile(now, f.joined) {
		if err := f.prepare(ctx); err != nil {
			return err
		}
	}
	if f.served == "" && (seen.found != "" || seen.occupied) {
		return f.adopt(ctx)
	}
	return nil
}

func (f *folder) look() (seen folderFacts, err error) {
	seen = folderFacts{dir: f.dir, served: f.served}
	if seen.found, err = readFolderID(filepath.Join(f.dir, folderFile)); err != nil {
		return seen, err
	}
	if f.served == "" || f.served != seen.found {
		if seen.remembered, err = f.memory.read(); err != nil {
			return seen, err
		}
		// Another plugin may have given the folder its ID meanwhile. It writes the folder first, so that is read last.
		if seen.found, err = readFolderID(filepath.Join(f.dir, folderFile)); err != nil {
			return seen, err
		}
	}
	if seen.found != "" {
		for _, dir := range []string{f.volumes.dir, f.snapshots.dir} {
			if _, err := os.Stat(filepath.Join(dir, heldDir)); errors.Is(err, fs.ErrNotExist) {
				seen.lostCatalog = dir
			} else if err != nil {
				return seen, err
			}
		}
		return seen, nil
	}
	volumes, volumesErr := f.volumes.ids()
	snapshots, snapshotsErr := f.snapshots.ids()
	if seen.occupied = len(volumes)+len(snapshots) > 0; !seen.occupied {
		seen.awaitedMount, err = awaitedMount(f.fstab, f.dir)
	}
	return seen, cmp.Or(volumesErr, snapshotsErr, err)
}

func (f *folder) prepare(ctx context.Context) (err error) {
	for _, dir := range []string{f.volumes.dir, f.snapshots.dir, f.nodes.dir} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if err := f.join(ctx); err != nil {
		return err
	}
	f.joined, err = os.Stat(f.nodes.dir)
	return err
}

// adopt commits this process, and those after it, to the folder.
func (f *folder) adopt(ctx context.Context) error {
	unlock, err := f.nodes.lock(ctx, folderLock)
	if err != nil {
		return err
	}
	defer unlock()
	// Opening the directory makes NFS forget that it had no such file, which another node may have just written.
	if err := syncPath(f.dir); err != nil {
		return err
	}
	path := filepath.Join(f.dir, folderFile)
	id, err := readFolderID(path)
	if err != nil {
		return err
	}
	if id == "" {
		if err := cmp.Or(markAllHeld(f.volumes), markAllHeld(f.snapshots)); err != nil {
			return err
		}
		if id = folderID(uuid.NewString()); f.own {
			id = newOwnDiskID()
		}
		if err := writeFolderID(path, id); err != nil {
			return err
		}
	}
	if err := f.memory.write(id, f.logger); err != nil {
		return err
	}
	f.served = id
	return nil
}

func markAllHeld[T any](s catalog[T]) error {
	ids, err := s.ids()
	if err := cmp.Or(err, os.MkdirAll(filepath.Join(s.dir, heldDir), 0o700)); err != nil {
		return err
	}
	return cmp.Or(s.markHeld(ids...), syncPath(s.dir))
}
