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

// freezeLock is not the volume's own, which stays with the plugin that asked for the copy.
func freezeLock(id string) string { return id + "/" + frozenMark }

func (p *plugin) frozenMark(id string) string { return filepath.Join(p.volumes.folder(id), frozenMark) }

// A mountedImage is a volume with the root of its file system.
type mountedImage struct {
	*volume
	root *os.File
	// frozen is true once this process has frozen it.
	frozen bool
}

// whileFrozen succeeds only if nothing could write to any of the file systems while do ran.
func (p *plugin) whileFrozen(images []*mountedImage, do func() error) (err error) {
	for _, image := range images {
		done, err := p.readyToFreeze(image)
		if err != nil {
			return err
		}
		defer done()
	}
	if err = atOnce(images, p.freeze); err == nil {
		err = do()
	}
	return cmp.Or(atOnce(images, p.endFreeze), err)
}

// readyToFreeze does what is slow, ahead of any freeze.
func (p *plugin) readyToFreeze(image *mountedImage) (done func(), err error) {
	unlock, err := p.volumes.lock(context.Background(), freezeLock(image.ID))
	if err != nil {
		return nil, err
	}
	var dismiss func()
	if err = p.thawIfMarked(image.volume, image.root); err == nil {
		dismiss, err = startThawer(image.root)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return func() { dismiss(); unlock() }, nil
}

func (p *plugin) freeze(image *mountedImage) error {
	if err := os.WriteFile(p.frozenMark(image.ID), nil, 0o600); err != nil {
		return err
	}
	err := unix.IoctlSetInt(int(image.root.Fd()), ioctlFreeze, 0)
	if image.frozen = err == nil; err != nil {
		_ = os.Remove(p.frozenMark(image.ID)) // the freeze's error says more
	}
	if errors.Is(err, unix.EBUSY) {
		return refuse("another program has frozen the file system of volume %s", image.ID)
	}
	return os.NewSyscallError("freeze", err)
}

func (p *plugin) endFreeze(image *mountedImage) error {
	if !image.frozen {
		return nil
	}
	wasFrozen, err := thaw(image.root)
	if err != nil {
		return err
	}
	if !wasFrozen {
		err = fmt.Errorf("the file system of volume %s was thawed during the copy", image.ID)
	}
	return errors.Join(err, ignoreAbsent(os.Remove(p.frozenMark(image.ID))))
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
