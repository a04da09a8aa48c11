package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// kernel is the real policy.Kernel.
type kernel struct {
	*prober
	// ctx ends the waits for the helper.
	ctx    context.Context
	helper *helper
	look   func(path string) (Presence, error)
	// detach may be nil.
	detach func(path string) error
}

func newKernel(ctx context.Context, config Config) kernel {
	k := kernel{ctx: ctx, helper: &helper{patience: helperPatience}, look: config.Look, detach: config.Detach}
	if k.look == nil {
		k.look = look
	}
	if config.Ask == nil {
		config.Ask = k.helper.ask
	}
	k.prober = newProber(config.Ask)
	return k
}

func (kernel) Boot() string             { return drivers.BootID() }
func (kernel) Remove(path string) error { return os.Remove(path) }

func (k kernel) Look(path string) (Presence, error) {
	if k.helper.unmounting(path) {
		return Live, nil
	}
	return k.look(path)
}

// look reads the mount table in preference to touching the path, which would hang with an unreachable file server.
func look(path string) (Presence, error) {
	found, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) { return mount.Mountpoint != path, false })
	if err != nil {
		return Absent, fmt.Errorf("read the mount table: %w", err)
	}
	if len(found) > 0 {
		return Live, nil
	}
	if !isLinkOrDevice(path) {
		return Absent, nil
	}
	if to, err := os.Readlink(path); err == nil && filepath.IsAbs(to) && reachesServer(filepath.Clean(to)) {
		return Live, nil
	}
	if _, err := os.Stat(path); err != nil {
		return Absent, nil
	}
	return Live, nil
}

// isLinkOrDevice is true of the targets of plugins that publish without a mount.
func isLinkOrDevice(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&(fs.ModeDevice|fs.ModeSymlink) != 0
}

// folders keeps one volume's tidying from removing a parent that another has just made.
var folders sync.Mutex

// MakeFolder does not look into a folder that exists, as it may be a dead mount for the plugin to mend.
func (kernel) MakeFolder(path string) error {
	folders.Lock()
	defer folders.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// RemoveEmpty is never recursive.
func (kernel) RemoveEmpty(base, path string) {
	folders.Lock()
	defer folders.Unlock()
	for ; filepath.Dir(path) != "."; path = filepath.Dir(path) {
		if err := os.Remove(filepath.Join(base, path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

func (kernel) Table() (policy.MountTable, error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	return table, nil
}

// AllocsIn returns the allocations that have a target in a folder like Config.Dir.
func AllocsIn(dir string) (allocs []structs.AllocID) {
	paths, _ := kernel{}.List(dir, 3) // then it is no such folder
	for _, names := range paths {
		if names[1] == policy.TargetsDir {
			allocs = append(allocs, structs.AllocID(names[2]))
		}
	}
	return allocs
}

// List does not touch the last name of a path, which may be a mount that hangs.
func (k kernel) List(dir string, depth int) (paths [][]string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if depth == 1 {
			paths = append(paths, []string{entry.Name()})
		} else if entry.IsDir() {
			below, err := k.List(filepath.Join(dir, entry.Name()), depth-1)
			if err != nil {
				return nil, err
			}
			for _, names := range below {
				paths = append(paths, slices.Insert(names, 0, entry.Name()))
			}
		}
	}
	return paths, nil
}

// Detach is never lazy: a mount that is in use has to stay in sight.
func (k kernel) Detach(path string) error {
	if k.detach != nil {
		return k.detach(path)
	}
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	slices.SortFunc(found, func(a, b *mountinfo.Info) int { return strings.Compare(b.Mountpoint, a.Mountpoint) })
	// One that is covered by another, or has gone with its peer, cannot be unmounted. So the table decides.
	var refusal error
	for _, mount := range found {
		if err := k.change(Call{Kind: callUnmount, Path: mount.Mountpoint}); err != nil && refusal == nil {
			refusal = &os.PathError{Op: "unmount", Path: mount.Mountpoint, Err: err}
		}
	}
	if left, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path)); err != nil || len(left) > 0 {
		return errors.Join(fmt.Errorf("%s is still mounted", path), refusal, err)
	}
	return nil
}

func (k kernel) SetRoot(root string, block *workload.VolumeRequest) error {
	if block.Owner != "" || block.Group != "" {
		uid, gid, err := owner.Lookup(block.Owner, block.Group)
		if err != nil {
			return err
		}
		if err := k.change(Call{Kind: callChown, Path: root, UID: uid, GID: gid}); err != nil {
			return err
		}
	}
	if block.Mode == "" {
		return nil
	}
	mode, err := strconv.ParseUint(block.Mode, 8, 12)
	if err != nil {
		return fmt.Errorf("mode %q is not octal", block.Mode)
	}
	return k.change(Call{Kind: callChmod, Path: root, Mode: uint32(mode)})
}
