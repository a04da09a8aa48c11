package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/structs/errs"
)

// DataFolders returns the paths, within an allocation's folder, that make up its ephemeral disk.
func DataFolders(tasks []string) ([]string, error) {
	folders := []string{SharedName + "/data"}
	for _, task := range tasks {
		if task == SharedName || task == "." || task != filepath.Base(task) || !filepath.IsLocal(task) {
			return nil, fmt.Errorf("a task cannot be named %q", task)
		}
		folders = append(folders, task+"/local")
	}
	return folders, nil
}

// HasData reports whether one of the DataFolders is there, and is not a link. While something
// is mounted in it the error is errs.Busy: a volume's files are no part of the disk.
func (d Dir) HasData(folder string) (bool, error) {
	path := filepath.Join(string(d), folder)
	for _, part := range []string{filepath.Dir(path), path} {
		switch info, err := os.Lstat(part); {
		case errors.Is(err, fs.ErrNotExist), err == nil && !info.IsDir():
			return false, nil
		case err != nil:
			return false, err
		}
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err == nil && len(mounts) > 0 {
		err = errs.Errorf(errs.Busy, "something is mounted at %s", mounts[0].Mountpoint)
	}
	return err == nil, err
}

// TakeData moves one of the DataFolders here from another folder of that layout. No task may have started.
func (d Dir) TakeData(folder string, from Dir) error {
	root, err := d.makeRoot()
	if err != nil {
		return err
	}
	defer root.Close()
	parent, mode := filepath.Dir(folder), fs.FileMode(0o755)
	if parent == SharedName {
		mode = anyUser
	}
	path := filepath.Join(string(d), folder)
	if err := errors.Join(makeFolder(root, parent, mode), Remove(path)); err != nil {
		return err
	}
	return os.Rename(filepath.Join(string(from), folder), path)
}
