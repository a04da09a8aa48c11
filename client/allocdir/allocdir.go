// Package allocdir lays out an allocation's folders, writes files in them and removes them.
//
// Tasks can write in these folders, so nothing here follows a link out of one.
// Nothing is removed from a folder that has a mount below it.
package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/drivers"
)

const (
	// SharedName is the folder that all the tasks share.
	SharedName = "alloc"
	// anyUser is the mode of a folder that a task writes in, whoever it runs as.
	anyUser = fs.ModeSticky | 0o777
)

// Dir is the path of one allocation's folder.
type Dir string

// Logs returns the folder of all the tasks' logs.
func (d Dir) Logs() string { return filepath.Join(string(d), SharedName, "logs") }

// Task returns a task's folders.
func (d Dir) Task(name string) drivers.Dirs {
	task := filepath.Join(string(d), name)
	return drivers.Dirs{
		Task: task, Local: filepath.Join(task, "local"), Secrets: filepath.Join(task, secretsName),
		Alloc: filepath.Join(string(d), SharedName),
	}
}

// makeRoot opens the allocation's folder, which it makes if need be.
func (d Dir) makeRoot() (*os.Root, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(string(d))
}

// Create makes what is missing of the folders that a task needs, but for its secrets. passable
// lets other users through, for a task that runs as one of them on the host's paths.
func (d Dir) Create(task string, passable bool) error {
	if task == SharedName || task != filepath.Base(task) || !filepath.IsLocal(task) {
		return fmt.Errorf("a task cannot be named %q", task)
	}
	root, err := d.makeRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	for _, folder := range []struct {
		path string
		mode fs.FileMode
	}{
		{SharedName, anyUser}, {SharedName + "/logs", 0o755}, {SharedName + "/data", anyUser}, {SharedName + "/tmp", anyUser},
		{task, 0o755}, {task + "/local", anyUser}, {task + "/tmp", anyUser},
	} {
		if err := makeFolder(root, folder.path, folder.mode); err != nil {
			return err
		}
	}
	if passable {
		return os.Chmod(string(d), 0o711)
	}
	return nil
}

// makeFolder gives a new folder its mode whatever the umask, and leaves an old one alone.
func makeFolder(root *os.Root, path string, mode fs.FileMode) error {
	switch err := root.Mkdir(path, mode.Perm()); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	folder, err := root.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Chmod(mode)
}

// Remove deletes the allocation's folder, unless anything but its tasks' secrets is mounted in it.
func (d Dir) Remove() error {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != SharedName {
			if err := d.RemoveSecrets(entry.Name()); err != nil {
				return err
			}
		}
	}
	return Remove(string(d))
}

// Remove deletes a folder and all in it, unless anything is mounted at or below it.
func Remove(path string) error {
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	path = filepath.Join(parent, filepath.Base(path))
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	if len(mounts) > 0 {
		return fmt.Errorf("%s is kept, because something is mounted at %s", path, mounts[0].Mountpoint)
	}
	return os.RemoveAll(path)
}
