package allocdir

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/client/internal/owner"
)

// File is a file to write for a task.
type File struct {
	// Path is inside the task's folder, where "alloc" stands for the shared one.
	Path string
	Text string
	Mode fs.FileMode
	// UID and GID may be owner.Unchanged. Unless Owned, they are only tried.
	UID, GID int
	Owned    bool
}

// Readable returns a file that any user can read who can enter its folder.
func Readable(path, text string) File {
	return File{Path: path, Text: text, Mode: 0o644, UID: owner.Unchanged, GID: owner.Unchanged}
}

// enter opens the folder that the path cannot leave, and returns the rest of it.
func (d Dir) enter(task, path string) (root *os.Root, inside string, err error) {
	base := d.Task(task).Task
	if inside, shared := strings.CutPrefix(path, SharedName+"/"); shared {
		base, path = d.Task(task).Alloc, inside
	} else if inside, secret := strings.CutPrefix(path, secretsName+"/"); secret {
		base, path = d.Task(task).Secrets, inside
	}
	root, err = os.OpenRoot(base)
	return root, path, err
}

// Write replaces a file of the task's in one step, so that a running task reads all of the old or all of the new.
func (d Dir) Write(task string, f File) error { return d.write(task, f, strings.NewReader(f.Text)) }

// makeWay is enter for a file that is to be made.
func (d Dir) makeWay(task, path string) (root *os.Root, inside string, err error) {
	if root, inside, err = d.enter(task, path); err != nil {
		return nil, "", err
	}
	for at, letter := range inside {
		if letter != '/' {
			continue
		}
		if err := makeFolder(root, inside[:at], 0o755); err != nil {
			return nil, "", errors.Join(err, root.Close())
		}
	}
	return root, inside, nil
}

func (d Dir) write(task string, f File, content io.Reader) error {
	root, path, err := d.makeWay(task, f.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	draft := filepath.Join(filepath.Dir(path), "."+rand.Text())
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(file, f, content), file.Close()); err == nil {
		if info, err := root.Lstat(path); err == nil && info.IsDir() {
			_ = root.Remove(path) // as docker makes for a file to mount that is missing; if it is not empty, the rename fails
		}
		err = root.Rename(draft, path)
	}
	if err != nil {
		_ = root.Remove(draft) // the first error says more
	}
	return err
}

func fill(file *os.File, f File, content io.Reader) error {
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if f.UID != owner.Unchanged || f.GID != owner.Unchanged {
		if err := file.Chown(f.UID, f.GID); err != nil && f.Owned {
			return err
		}
	}
	return file.Chmod(f.Mode)
}

// Read returns the text of a regular file of the task's, which may be so long at most.
func (d Dir) Read(task, path string, limit int) (string, error) {
	root, inside, err := d.enter(task, path)
	if err != nil {
		return "", err
	}
	defer root.Close()
	notRegular := fmt.Errorf("%s is not a regular file", path)
	// Opening a device may act on it, and a task may put one there at any moment.
	if info, err := root.Stat(inside); err != nil || !info.Mode().IsRegular() {
		return "", cmp.Or(err, notRegular)
	}
	file, err := root.OpenFile(inside, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", cmp.Or(err, notRegular)
	}
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > limit {
		return "", fmt.Errorf("%s is larger than %d MiB, which is the limit", path, limit>>20)
	}
	return string(text), err
}
