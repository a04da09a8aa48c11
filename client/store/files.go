package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const lockWait = time.Second

func errLocked(path string) error {
	return errs.Errorf(errs.Busy, "%s is locked: another agent is using this data folder", path)
}

// lock takes the lock that bbolt takes, until the file is closed.
func lock(file *os.File) error {
	for giveUp := time.Now().Add(lockWait); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
		if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
	}
	return errLocked(file.Name())
}

// LockFolder keeps other agents out of a folder even if the file in it is removed or replaced. It returns an errs.Busy if one is there.
func LockFolder(dir string) (io.Closer, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	// A file system that cannot lock a folder, such as NFS, is left with the file's own lock.
	if err := lock(folder); errs.ClassOf(err) == errs.Busy {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// SetAside moves a closed file, and the other things named, to a new folder beside it, which it returns.
// What is missing is skipped.
func SetAside(path, label string, others ...string) (string, error) {
	dir := filepath.Dir(path)
	aside, err := os.MkdirTemp(dir, fmt.Sprintf("%s-%s-", label, time.Now().UTC().Format("20060102T150405Z")))
	if err != nil {
		return "", err
	}
	for _, old := range append([]string{path, commitPath(path)}, others...) {
		if err := os.Rename(old, filepath.Join(aside, filepath.Base(old))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return aside, errors.Join(syncFolder(aside), syncFolder(dir))
}

// WriteFile replaces a small private file, whole or not at all, and returns once it is on disk.
func WriteFile(path string, content []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
