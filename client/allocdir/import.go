package allocdir

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/client/internal/owner"
)

// Import copies the file or tree of that name in a folder, which need not be trusted, to a path as in File. It
// keeps no owner, and no bit of a mode beyond the permissions. uid and gid may be owner.Unchanged.
func (d Dir) Import(task, destination, folder, name string, uid, gid int) error {
	from, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer from.Close()
	return fs.WalkDir(from.FS(), name, func(source string, entry fs.DirEntry, err error) error {
		target := File{Path: path.Join(destination, strings.TrimPrefix(source, name)), UID: uid, GID: gid}
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return d.importFolder(task, target)
		case entry.Type() == fs.ModeSymlink:
			link, err := from.Readlink(source)
			return cmp.Or(err, d.importLink(task, target, link))
		}
		file, err := from.OpenFile(source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return cmp.Or(err, fmt.Errorf("%s is not a regular file", target.Path))
		}
		// The task's user is not the files' owner, and has to read and run them all the same.
		if target.Mode = info.Mode().Perm() &^ 0o022; uid == owner.Unchanged {
			target.Mode |= 0o044 | target.Mode&0o100>>3 | target.Mode&0o100>>6
		}
		return d.write(task, target, file)
	})
}

func (d Dir) importFolder(task string, f File) error {
	root, inside, err := d.makeWay(task, f.Path+"/")
	if err != nil {
		return err
	}
	defer root.Close()
	if isTaskFolder := !strings.Contains(f.Path, "/"); f.UID != owner.Unchanged && !isTaskFolder {
		_ = root.Lchown(filepath.Clean(inside), f.UID, f.GID) // an agent that is not root has only one user to give it to
	}
	return nil
}

func (d Dir) importLink(task string, f File, link string) error {
	root, inside, err := d.makeWay(task, f.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	if !filepath.IsLocal(filepath.Join(filepath.Dir(inside), link)) || filepath.IsAbs(link) {
		return fmt.Errorf("the link %s leads out of the task's folder", f.Path)
	}
	_ = root.Remove(inside) // an earlier attempt's, or none
	return root.Symlink(link, inside)
}
