//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	ioctlFreeze = 0xc0045877 // FIFREEZE
	ioctlThaw   = 0xc0045878 // FITHAW

	// frozenMark is in a volume's folder while its file system may be frozen.
	frozenMark = "frozen"
)

// copyVolume copies a volume's data, on whichever machine can make the copy one of an instant.
func (p *plugin) copyVolume(v *volume, to string) error {
	if v.Kind == KindDirectory {
		return copyData(p.volumes.data(v.ID), to, v.Kind)
	}
	device, err := claimLoop(p.volumes.data(v.ID), unix.LO_FLAGS_AUTOCLEAR)
	if _, elsewhere := errors.AsType[elsewhereError](err); elsewhere {
		if err = p.askForCopy(v, to); !errors.Is(err, errUnanswered) {
			return err
		}
		// The other machine may have let go meanwhile.
		device, err = claimLoop(p.volumes.data(v.ID), unix.LO_FLAGS_AUTOCLEAR)
		if _, still := errors.AsType[elsewhereError](err); still {
			return refuse("volume %s is in use on another machine, and %v", v.ID, errUnanswered)
		}
	}
	if err != nil {
		return err
	}
	defer device.Close()
	return p.copyImage(v, device, to)
}

// copyImage copies an image that this machine has on a device. A mounted one is frozen meanwhile.
func (p *plugin) copyImage(v *volume, device *loop, to string) error {
	copyIt := func() error { return copyData(p.volumes.data(v.ID), to, v.Kind) }
	if device.isNew || v.BlockUser != "" || v.Filesystem == "" {
		return cmp.Or(device.Sync(), copyIt())
	}
	root, err := v.Filesystem.open(device, nil)
	if err != nil {
		return err
	}
	defer root.Close()
	return p.whileFrozen(v, root, copyIt)
}

// freezeLock is not the volume's own, which stays with the plugin that asked for the copy.
func freezeLock(id string) string { return id + "/" + frozenMark }

func (p *plugin) frozenMark(id string) string { return filepath.Join(p.volumes.folder(id), frozenMark) }

// whileFrozen succeeds only if nothing could write to the file system while do ran.
func (p *plugin) whileFrozen(v *volume, root *os.File, do func() error) error {
	unlock, err := p.volumes.lock(context.Background(), freezeLock(v.ID))
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.thawIfMarked(v, root); err != nil {
		return err
	}
	dismiss, err := startThawer(root)
	if err != nil {
		return err
	}
	defer dismiss()
	if err := os.WriteFile(p.frozenMark(v.ID), nil, 0o600); err != nil {
		return err
	}
	if err := unix.IoctlSetInt(int(root.Fd()), ioctlFreeze, 0); err != nil {
		_ = os.Remove(p.frozenMark(v.ID)) // the freeze's error says more
		if errors.Is(err, unix.EBUSY) {
			return refuse("another program has frozen the file system of volume %s", v.ID)
		}
		return os.NewSyscallError("freeze", err)
	}
	err = do()
	wasFrozen, thawErr := thaw(root)
	if thawErr != nil {
		return errors.Join(err, thawErr)
	}
	if !wasFrozen {
		err = fmt.Errorf("the file system of volume %s was thawed during the copy", v.ID)
	}
	return errors.Join(err, ignoreAbsent(os.Remove(p.frozenMark(v.ID))))
}

func thaw(root *os.File) (wasFrozen bool, err error) {
	if err = unix.IoctlSetInt(int(root.Fd()), ioctlThaw, 0); errors.Is(err, unix.EINVAL) {
		return false, nil
	}
	return true, os.NewSyscallError("thaw", err)
}

func (p *plugin) thawIfMarked(v *volume, root *os.File) error {
	if _, err := os.Stat(p.frozenMark(v.ID)); err != nil {
		return ignoreAbsent(err)
	}
	if _, err := thaw(root); err != nil {
		return err
	}
	return ignoreAbsent(os.Remove(p.frozenMark(v.ID)))
}

// thawAbandoned frees the writers that a plugin left frozen when it died in mid-copy, and its thawer with it.
func (p *plugin) thawAbandoned() error {
	ids, err := p.volumes.ids()
	for _, id := range ids {
		if _, err := os.Stat(p.frozenMark(id)); err != nil {
			continue
		}
		if err := p.thawIfHere(id); err != nil && status.Code(err) != codes.Aborted { // a living plugin is copying
			p.config.Logger.Error("cannot thaw a file system", "volume", id, "error", err)
		}
	}
	return err
}

func (p *plugin) thawIfHere(id string) error {
	unlock, err := p.volumes.tryLock(freezeLock(id))
	if err != nil {
		return err
	}
	defer unlock()
	v, err := p.volumes.get(id)
	if err != nil || v.BlockUser != "" {
		return err
	}
	return eachLoop(p.volumes.data(v.ID), func(device *loop) error {
		root, err := v.Filesystem.open(device, nil)
		if err != nil {
			return err
		}
		defer root.Close()
		return p.thawIfMarked(v, root)
	})
}
