package allocfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxLinks is how many symbolic links a path may pass through, as in Linux.
const maxLinks = 40

var (
	errOutside   = errs.Errorf(errs.Denied, "it leads outside the allocation's folder")
	errMount     = errs.Errorf(errs.Denied, "it leads into a volume or another mount, whose files are not shown")
	errSecret    = errs.Errorf(errs.Denied, "a task's secrets and private files are never shown")
	errNotFolder = errs.Errorf(errs.Invalid, "it is not a folder")
)

// entry holds a file of any kind without having opened it.
type entry struct {
	handle *os.File
	info   fs.FileInfo
	// path is from the allocation's folder, and has no links.
	path string
}

func (e *entry) close() { _ = e.handle.Close() }

// open opens the very file that the entry holds, which must be a regular one or a folder.
func (e *entry) open() (*os.File, error) {
	// O_NONBLOCK keeps a task's lease on the file from blocking the open.
	return os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", e.handle.Fd()), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func (e *entry) names() ([]string, error) {
	if !e.info.IsDir() {
		return nil, errNotFolder
	}
	folder, err := e.open()
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	switch names, err := folder.Readdirnames(wire.MaxFolderEntries + 1); {
	case len(names) > wire.MaxFolderEntries:
		return nil, errs.Errorf(errs.Invalid, "it has more than %d entries", wire.MaxFolderEntries)
	case errors.Is(err, io.EOF):
		return nil, nil
	default:
		return names, err
	}
}

// lookup finds a path that has no link before its last part.
func (f *FS) lookup(name string) (*entry, error) {
	handle, err := openBeneath(f.root, name)
	if err != nil {
		return nil, err
	}
	info, err := handle.Stat()
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return &entry{handle, info, name}, nil
}

// find returns what a user's path leads to, if that may be shown.
func (f *FS) find(name string) (*entry, error) {
	found, err := f.resolve(name)
	if err != nil {
		return nil, explain(name, err)
	}
	if err := f.checkHardLinks(found); err != nil {
		found.close()
		return nil, explain(name, err)
	}
	return found, nil
}

// resolve follows links itself, so that it knows where each step is.
func (f *FS) resolve(name string) (*entry, error) {
	at, rest, links := ".", strings.Split(name, "/"), 0
	for len(rest) > 0 {
		next := path.Join(at, rest[0])
		switch rest = rest[1:]; {
		case next == "..":
			return nil, errOutside
		case isSecret(next):
			return nil, errSecret
		case next == at:
			continue
		}
		target, err := f.linkTarget(next)
		switch {
		case err != nil:
			return nil, err
		case target == "":
			at = next
			continue
		case path.IsAbs(target):
			inside, ok := strings.CutPrefix(target+"/", f.root.Name()+"/")
			if !ok {
				return nil, errOutside
			}
			at, target = ".", inside
		}
		if links++; links > maxLinks {
			return nil, syscall.ELOOP
		}
		rest = slices.Concat(strings.Split(target, "/"), rest)
	}
	return f.lookup(at)
}

// linkTarget returns "" for what is not a symbolic link.
func (f *FS) linkTarget(name string) (string, error) {
	found, err := f.lookup(name)
	if err != nil {
		return "", err
	}
	defer found.close()
	if found.info.Mode().Type() != fs.ModeSymlink {
		return "", nil
	}
	return readLink(found.handle)
}

// explain gives an error its class and the user's path, in place of the node's own.
func explain(name string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	class := errs.ClassOf(err)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		class = errs.NotFound
	case errors.Is(err, fs.ErrPermission):
		class = errs.Denied
	case errors.Is(err, syscall.ELOOP), errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, syscall.EINVAL):
		class = errs.Invalid
	}
	return errs.Errorf(class, "%.200q: %v", name, err)
}
