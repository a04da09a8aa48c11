//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	ioctlFreeze = 0xc0045877 // FIFREEZE
	ioctlThaw   = 0xc0045878 // FITHAW

	// frozenMark is in a volume's folder while its file system may be frozen.
	frozenMark = "frozen"
)

// copyVolume copies a volume's data. A mounted image is frozen meanwhile, so
// the copy is of one instant.
func (p *plugin) copyVolume(v *volume, to string) error {
	from := p.volumes.data(v.ID)
	if v.Kind == KindDirectory {
		return copyData(from, to, v.Kind)
	}
	device, err := claimLoop(from, unix.LO_FLAGS_AUTOCLEAR)
	if err != nil {
		return err
	}
	defer device.Close()
	if device.isNew || v.BlockUser != "" || v.Filesystem == "" {
		return cmp.Or(device.Sync(), copyData(from, to, v.Kind))
	}

	root, err := openFilesystem(device, v.Filesystem)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := os.WriteFile(filepath.Join(p.volumes.folder(v.ID), frozenMark), nil, 0o600); err != nil {
		return err
	}
	if err = os.NewSyscallError("freeze", unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0)); err == nil {
		err = copyData(from, to, v.Kind)
	}
	return errors.Join(err, p.thaw(v, root))
}

func (p *plugin) thaw(v *volume, root *os.File) error {
	if err := unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0); err != nil && !errors.Is(err, unix.EINVAL) { // not frozen
		return os.NewSyscallError("thaw", err)
	}
	return ignoreAbsent(os.Remove(filepath.Join(p.volumes.folder(v.ID), frozenMark)))
}

// thawAbandoned frees the writers that a plugin left frozen when it died in mid-copy.
func (p *plugin) thawAbandoned(ctx context.Context) error {
	entries, err := os.ReadDir(p.volumes.dir)
	for _, entry := range entries {
		id := entry.Name()
		if _, err := os.Stat(filepath.Join(p.volumes.folder(id), frozenMark)); err != nil {
			continue
		}
		if err := p.volumes.with(ctx, id, p.thawIfHere); err != nil {
			p.config.Logger.Error("cannot thaw a file system", "volume", id, "error", err)
		}
	}
	return err
}

func (p *plugin) thawIfHere(v *volume) error {
	if v.BlockUser != "" {
		return nil
	}
	return eachLoop(p.volumes.data(v.ID), func(device *loop) error {
		root, err := openFilesystem(device, v.Filesystem)
		if err != nil {
			return err
		}
		defer root.Close()
		return p.thaw(v, root)
	})
}

// openFilesystem opens the root of a mounted device through a mount that has no
// path, since the node that mounted it may be in another mount namespace.
func openFilesystem(device *loop, fs filesystem) (*os.File, error) {
	config, err := unix.Fsopen(string(fs), unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer os.NewFile(uintptr(config), "").Close()
	err = unix.FsconfigSetString(config, "source", device.Name())
	for _, option := range fs.options() {
		err = cmp.Or(err, unix.FsconfigSetFlag(config, option))
	}
	if err := cmp.Or(err, unix.FsconfigCreate(config)); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	defer os.NewFile(uintptr(mount), "").Close()
	root, err := unix.Openat(mount, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("openat", err)
	}
	return os.NewFile(uintptr(root), device.Name()), nil
}
