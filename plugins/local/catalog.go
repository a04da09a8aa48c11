//go:build linux

package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// catalogFormat is that of the records in a catalog.
	catalogFormat = 1
	recordFile    = "record.json"
	// heldDir has an empty file for each thing that the catalog holds or once held.
	heldDir = ".held"
)

// A catalog keeps things of one type, each in a folder named by its ID. A thing
// exists exactly while its record does: the record is written last and removed
// first. Writers hold the thing's lock; readers need none.
type catalog[T any] struct{ dir, noun string }

func (s catalog[T]) folder(id string) string { return filepath.Join(s.dir, id) }

// data is the path of the thing's directory or image.
func (s catalog[T]) data(id string) string { return filepath.Join(s.dir, id, "data") }

func (s catalog[T]) get(id string) (*T, error) {
	if id == "" {
		return nil, missing("the " + s.noun + " ID")
	}
	thing, err := (*T)(nil), fs.ErrNotExist
	if validID.MatchString(id) {
		thing, err = readRecord[T](filepath.Join(s.folder(id), recordFile), catalogFormat)
	}
	if errors.Is(err, fs.ErrNotExist) {
		// A shared folder that has vanished must not read as "already deleted".
		if _, err := os.Stat(s.dir); err != nil {
			return nil, err
		}
		return nil, status.Errorf(codes.NotFound, "there is no %s %q in %s", s.noun, id, s.dir)
	}
	return thing, err
}

func (s catalog[T]) put(id string, record *T) error {
	return writeRecord(filepath.Join(s.folder(id), recordFile), catalogFormat, record)
}

// ids lists the things, along with what interrupted calls have left.
func (s catalog[T]) ids() (ids []string, err error) {
	dir, err := os.Open(s.dir)
	if err != nil {
		return nil, ignoreAbsent(err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return slices.DeleteFunc(names, func(name string) bool { return !validID.MatchString(name) }), err
}

func (s catalog[T]) heldMark(id string) string { return filepath.Join(s.dir, heldDir, id) }

func (s catalog[T]) markHeld(ids ...string) error {
	for _, id := range ids {
		if err := os.WriteFile(s.heldMark(id), nil, 0o600); err != nil {
			return err
		}
	}
	return syncPath(filepath.Join(s.dir, heldDir))
}

// checkHeld tells a thing that is gone from one that is in some other folder.
func (s catalog[T]) checkHeld(id string) error {
	if !validID.MatchString(id) {
		return nil // no folder can hold it
	}
	_, err := os.Stat(s.heldMark(id))
	if errors.Is(err, fs.ErrNotExist) {
		return refuse("%[1]s has no record of ever holding %[2]s %[3]s, so its data may be elsewhere: "+
			"mount the same folder on each node of this plugin. If the %[2]s is gone, say so with: install -D /dev/null %[4]s",
			s.dir, s.noun, id, s.heldMark(id))
	}
	return err
}

// add makes a thing that does not exist. fill writes its data and syncs it.
func (s catalog[T]) add(id string, record *T, fill func(data string) error) error {
	if err := s.remove(id); err != nil { // what an interrupted call left
		return err
	}
	if err := os.Mkdir(s.folder(id), 0o700); err != nil {
		return err
	}
	if err := fill(s.data(id)); err != nil {
		_ = s.remove(id) // the next add or delete tries again
		return err
	}
	if err := cmp.Or(s.markHeld(id), syncPath(s.dir)); err != nil {
		return err
	}
	return s.put(id, record)
}

func (s catalog[T]) remove(id string) error {
	folder, err := filepath.EvalSymlinks(s.folder(id))
	if err != nil {
		return ignoreAbsent(err)
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(folder))
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return refuse("something is mounted inside %s %s, at %s", s.noun, id, mounts[0].Mountpoint)
	}
	if err := ignoreAbsent(os.Remove(filepath.Join(folder, recordFile))); err != nil {
		return err
	}
	if err := syncPath(folder); err != nil {
		return err
	}
	removeSubvolume(filepath.Join(folder, "data"))
	return removeTree(folder)
}

// page returns up to limit of the things that keep accepts (all if limit is
// zero), in ID order. A token is the next ID, so changes do not shift pages.
func (s catalog[T]) page(token string, limit int32, keep func(*T) bool) (things []*T, next string, err error) {
	if limit < 0 {
		return nil, "", invalid("max_entries is negative")
	}
	if token != "" && !validID.MatchString(token) {
		return nil, "", status.Errorf(codes.Aborted, "%q is not a token of this plugin", token)
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, "", err
	}
	for _, entry := range entries {
		if entry.Name() < token {
			continue
		}
		thing, err := s.get(entry.Name())
		switch {
		case isNotFound(err):
		case err != nil:
			return nil, "", err
		case keep != nil && !keep(thing):
		case limit > 0 && len(things) == int(limit):
			return things, entry.Name(), nil
		default:
			things = append(things, thing)
		}
	}
	return things, "", nil
}

// lock excludes other goroutines, processes and machines. Each ID is one byte of
// one file, so there is nothing to clean up, and a dead holder's lock is freed.
func (s catalog[T]) lock(ctx context.Context, id string) (unlock func(), err error) {
	file, err := os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(id))
	oneByte := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1}
	unlock = func() { _ = file.Close() } // nothing was written
	for {
		// The waiting form of this call could not be cancelled.
		switch err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &oneByte); {
		case err == nil:
			return unlock, nil
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES):
			unlock()
			return nil, fmt.Errorf("lock %s %s: %w", s.noun, id, err)
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-ctx.Done():
			unlock()
			return nil, status.Errorf(codes.Aborted, "another call is busy with %s %s", s.noun, id)
		}
	}
}

// tryLock fails with Aborted if another has the lock.
func (s catalog[T]) tryLock(id string) (unlock func(), err error) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return s.lock(ended, id)
}

// with runs use on a thing under its lock.
func (s catalog[T]) with(ctx context.Context, id string, use func(*T) error) error {
	unlock, err := s.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	thing, err := s.get(id)
	if err != nil {
		return err
	}
	return use(thing)
}

// delete removes a thing if allow agrees. One that is already gone is no error,
// provided that it was here.
func (s catalog[T]) delete(ctx context.Context, id string, allow func(*T) error) error {
	unlock, err := s.lock(ctx, id)
	if err != nil {
		return err
	}
	defer unlock()
	thing, err := s.get(id)
	switch {
	case err == nil:
		err = cmp.Or(allow(thing), s.markHeld(id)) // it may have been moved in by hand
	case isNotFound(err) && !validID.MatchString(id):
		return nil
	case isNotFound(err):
		err = s.checkHeld(id)
	}
	if err != nil {
		return err
	}
	return s.remove(id)
}
