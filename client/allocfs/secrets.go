package allocfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxSecrets bounds the search for a file's other names.
const maxSecrets = 10_000

// secretFolders are in each task's folder. That is also an exec task's root, so it has no second copy of them.
var secretFolders = []string{"secrets", "private"}

// isSecret takes a clean path with no links.
func isSecret(name string) bool {
	parts := strings.SplitN(name, "/", 3)
	return len(parts) > 1 && parts[0] != allocdir.SharedName && slices.Contains(secretFolders, parts[1])
}

// checkHardLinks refuses a file that has another name among the secrets.
func (f *FS) checkHardLinks(file *entry) error {
	if stat, ok := file.info.Sys().(*syscall.Stat_t); file.info.IsDir() || ok && stat.Nlink < 2 {
		return nil
	}
	paths, err := f.children(".")
	if err != nil {
		return err
	}
	paths = secretFoldersOf(paths)
	for seen := 0; seen < len(paths); seen++ {
		if len(paths) > maxSecrets {
			return errs.Errorf(errs.Denied, "it has several names, and the tasks have too many secret files to rule those out")
		}
		other, err := f.lookup(paths[seen])
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, errMount) {
			continue // no hard link crosses a mount
		}
		if err != nil {
			return err
		}
		other.close()
		if os.SameFile(file.info, other.info) {
			return errSecret
		}
		if other.info.IsDir() {
			inside, err := f.children(other.path)
			if err != nil {
				return err
			}
			paths = append(paths, inside...)
		}
	}
	return nil
}

func secretFoldersOf(tasks []string) (folders []string) {
	for _, task := range tasks {
		for _, name := range secretFolders {
			if folder := path.Join(task, name); isSecret(folder) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}

// children returns the paths of a folder's entries.
func (f *FS) children(name string) ([]string, error) {
	folder, err := f.lookup(name)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	names, err := folder.names()
	for i := range names {
		names[i] = path.Join(name, names[i])
	}
	return names, err
}
