package supervised

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
)

// Key returns a short name for the task in a state folder, unique on the machine.
// What is named by it can be found again with nothing recorded.
func Key(stateDir string) string {
	sum := sha256.Sum256([]byte(filepath.Clean(stateDir)))
	return fmt.Sprintf("%x", sum[:10])
}

// Environ returns the task's environment as KEY=VALUE.
func Environ(spec *drivers.TaskSpec) []string {
	variables := make([]string, 0, len(spec.Env))
	for _, key := range slices.Sorted(maps.Keys(spec.Env)) {
		variables = append(variables, key+"="+spec.Env[key])
	}
	return variables
}

// Beneath returns path relative to dir, if it is dir or lies below it. It follows no link.
func Beneath(dir, path string) (string, bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}

// CloneTree returns a mount, not attached anywhere yet, of the part of a source
// that a task is to see. No later change to a link can alter what it shows.
// create makes a sub-path that is missing.
func CloneTree(source, subPath string, create bool) (*os.File, error) {
	path := source
	if subPath != "" {
		part, err := openSubPath(source, filepath.Clean(subPath), create)
		if err != nil {
			return nil, fmt.Errorf("sub_path %q: %w", subPath, err)
		}
		defer part.Close()
		path = fmt.Sprintf("/proc/self/fd/%d", part.Fd())
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, &os.PathError{Op: "bind", Path: source, Err: err}
	}
	return os.NewFile(uintptr(tree), source), nil
}

func openSubPath(source, subPath string, create bool) (*os.File, error) {
	if !filepath.IsLocal(subPath) {
		return nil, errs.Errorf(errs.Invalid, "it leads out of the volume")
	}
	root, err := os.OpenRoot(source)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if create {
		if err := makeLikeRoot(root, subPath); err != nil {
			return nil, err
		}
	}
	// Asked first, as even opening a device can act on it, and again, as a task may have swapped it since.
	if err := checkSubPath(root.Stat(subPath)); err != nil {
		return nil, err
	}
	part, err := root.OpenFile(subPath, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if err := checkSubPath(part.Stat()); err != nil {
		return nil, errors.Join(err, part.Close())
	}
	return part, nil
}

// checkSubPath refuses a device file, which would pass for a block volume.
func checkSubPath(info fs.FileInfo, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it does not exist, and is made only for a mount that may write")
	case err == nil && info.Mode()&fs.ModeDevice != 0:
		return errs.Errorf(errs.Denied, "it is a device file")
	}
	return err
}

// makeLikeRoot makes the missing folders of a path, so that whoever may write to the root may write to them.
func makeLikeRoot(root *os.Root, path string) error {
	model, err := root.Stat(".")
	if err != nil {
		return err
	}
	var dir string
	for part := range strings.SplitSeq(path, "/") {
		dir = filepath.Join(dir, part)
		if err := root.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return err
		}
		made, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		owner := model.Sys().(*syscall.Stat_t)
		_ = made.Chown(int(owner.Uid), int(owner.Gid)) // a user namespace or a file server may forbid it
		if err := errors.Join(made.Chmod(model.Mode()), made.Close()); err != nil {
			return err
		}
	}
	return nil
}
