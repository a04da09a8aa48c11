package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	secretsName = "secrets"
	// secretsSource names a task's tmpfs in the mount table.
	secretsSource = "pannier-secrets"
	// sharedMemory starts the path of the folder that holds a task's secrets if the agent cannot give it a tmpfs.
	sharedMemory = "/dev/shm/pannier-secrets-"
)

// CreateSecrets gives a task a secrets folder in memory, unless it has one. A new one is closed to all but the agent.
// It is a tmpfs of sizeMB or, if the agent may not mount or the task's driver would not see the mount, a link into /dev/shm.
// No run of the task may be left.
func (d Dir) CreateSecrets(task string, sizeMB int64, seen func(mountPoint string) bool) error {
	path := d.Task(task).Secrets
	if _, linked := linkedSecrets(path); linked {
		return nil
	}
	if mounted, err := secretsMounted(path); mounted || err != nil {
		return err
	}
	// What a reboot has left, or the files of an agent that kept secrets on disk.
	if err := Remove(path); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	switch err := mountSecrets(path, sizeMB); {
	case err == nil && seen(path):
		return nil
	case err != nil && !errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("mount the task's secrets: %w", err)
	}
	if err := d.RemoveSecrets(task); err != nil {
		return err
	}
	return linkSecrets(path)
}

// linkSecrets makes two levels, as in the task's own folder, so that a driver can close either.
func linkSecrets(path string) error {
	outer, err := os.MkdirTemp(filepath.Split(sharedMemory))
	if err != nil {
		return fmt.Errorf("keep the task's secrets in memory: %w", err)
	}
	inner := filepath.Join(outer, secretsName)
	if err := errors.Join(os.Mkdir(inner, 0o700), os.Chmod(outer, 0o711), os.Symlink(inner, path)); err != nil {
		return errors.Join(err, os.RemoveAll(outer))
	}
	return nil
}

// linkedSecrets returns the folder that linkSecrets made. After a reboot, another user may have taken its name.
func linkedSecrets(path string) (outer string, ok bool) {
	inner, err := os.Readlink(path)
	outer = filepath.Dir(inner)
	if err != nil || !strings.HasPrefix(outer, sharedMemory) || filepath.Dir(outer) != filepath.Dir(sharedMemory) {
		return "", false
	}
	return outer, isOwnFolder(outer)
}

// RemoveSecrets deletes a task's secrets, wherever they are kept.
func (d Dir) RemoveSecrets(task string) error {
	path := d.Task(task).Secrets
	mounted, err := secretsMounted(path)
	if outer, linked := linkedSecrets(path); linked {
		err = Remove(outer)
	} else if mounted {
		err = unmountSecrets(path)
	}
	if err != nil {
		return err
	}
	return Remove(path)
}
