//go:build linux

package local

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A round of catching up that takes less than quickRound leaves little for the freeze. After maxRounds the writers are too fast for that.
	quickRound = 50 * time.Millisecond
	maxRounds  = 8
)

// An imageCopy is made while the image is written, and is then brought up to date while its file system is frozen.
type imageCopy struct {
	copyJob
	*mirror
	// root is that of the file system, or nil if none is mounted.
	root *os.File
	// writes is nil if the kernel does not say what is written. The mirror then has to find that.
	writes *writeLog
}

// copyImages copies images that this machine has on devices, all the mounted ones at one instant.
func (p *plugin) copyImages(mode copyMode, jobs []copyJob) error {
	var copies []*imageCopy
	var mounted []*mountedImage
	for _, job := range jobs {
		hasMount := !job.device.isNew && job.BlockUser == "" && job.Filesystem != ""
		if mode == wholeCopy && !hasMount {
			// One clone is the only way to one instant of a block device.
			if err := cmp.Or(job.device.Sync(), copyData(p.volumes.data(job.ID), job.to, KindImage)); err != nil {
				return err
			}
			continue
		}
		c := &imageCopy{copyJob: job}
		defer c.close()
		if err := p.openCopy(c, hasMount, mode); err != nil {
			return err
		}
		if copies = append(copies, c); hasMount {
			mounted = append(mounted, &mountedImage{volume: job.volume, root: c.root})
		}
	}
	var err error
	if mode != finalCopy {
		err = copyAhead(copies)
	}
	if err == nil && mode != draftCopy {
		err = p.whileFrozen(mounted, func() error { return atOnce(copies, p.finishCopy) })
	}
	if err != nil {
		return err
	}
	return atOnce(copies, func(c *imageCopy) error { return c.mirror.to.Sync() })
}

func (p *plugin) openCopy(c *imageCopy, hasMount bool, mode copyMode) (err error) {
	if hasMount {
		if c.root, err = c.Filesystem.open(c.device, nil); err != nil {
			return err
		}
	}
	if mode == wholeCopy && !p.config.noWriteLog {
		if c.writes, err = logWrites(c.device); err != nil {
			p.config.Logger.Info("cannot follow an image's writes, so it is frozen for longer", "volume", c.ID, "error", err)
		}
	}
	from, err := os.Open(p.volumes.data(c.ID))
	if err != nil {
		return err
	}
	to, err := os.OpenFile(c.copyJob.to, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	c.mirror, err = newMirror(from, to)
	return err
}

func (c *imageCopy) close() {
	if c.writes != nil {
		c.writes.close()
	}
	if c.mirror != nil {
		_, _ = c.from.Close(), c.mirror.to.Close() // a copy that counts has been synced
	}
	if c.root != nil {
		_ = c.root.Close() // nothing was written
	}
}

// copyAhead does all that it can while the writers run. Each round copies what was written during the last.
func copyAhead(copies []*imageCopy) error {
	for round := range maxRounds {
		began := time.Now()
		if err := atOnce(copies, func(c *imageCopy) error { return c.copyRound(round == 0) }); err != nil {
			return err
		}
		if round > 0 && time.Since(began) < quickRound {
			break
		}
	}
	return nil
}

func (c *imageCopy) copyRound(first bool) error {
	c.live = true
	// The freeze has to wait for whatever is still cached.
	if err := c.flush(); err != nil {
		return err
	}
	var written []span
	if c.writes != nil {
		written, _ = c.writes.take() // whether any is missing shows at the end
	}
	switch {
	case first || c.writes == nil && c.mapped:
		return c.catchUp()
	case c.writes != nil:
		return c.update(written)
	}
	return nil // comparing it all again would leave as much
}

func (c *imageCopy) flush() error {
	if c.root != nil {
		return os.NewSyscallError("syncfs", unix.Syncfs(int(c.root.Fd())))
	}
	return c.device.Sync()
}

// finishCopy runs while nothing writes to the image.
func (p *plugin) finishCopy(c *imageCopy) error {
	if c.live = false; c.root == nil {
		return cmp.Or(c.flush(), c.catchUp())
	}
	if c.writes != nil {
		if written, whole := c.writes.take(); whole {
			return c.update(written)
		}
		p.config.Logger.Info("missed some of an image's writes, so it is frozen for longer", "volume", c.ID)
	}
	return c.catchUp()
}

// atOnce does the same to each, and returns the first error.
func atOnce[T any](all []T, do func(T) error) error {
	failures := make([]error, len(all))
	var doing sync.WaitGroup
	for i, one := range all {
		doing.Go(func() { failures[i] = do(one) })
	}
	doing.Wait()
	return cmp.Or(failures...)
}
