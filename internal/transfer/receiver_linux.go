package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// maxTries bounds the attempts at a round that get anywhere. Those that fail at once are bounded by time.
	maxTries   = 5
	shortTry   = 10 * time.Second
	retryDelay = 100 * time.Millisecond
	// maxParallel bounds the volumes that are copied at once.
	maxParallel = 4
)

// Receiver fills volumes that nothing else uses.
type Receiver struct {
	Rsync   string
	Volumes []Volume
	// Socket leads to the sender. Its path has no space.
	Socket string
	Log    *log.Logger

	meter   meter.Meter
	targets []*target
}

// A target is one volume at the receiver.
type target struct {
	*Receiver
	Volume
	index int
	// file is the device or the root. It stays open, so that a sync hears of every write that has failed.
	file *os.File
}

// Open has to come first, and Close last.
func (r *Receiver) Open() error {
	for i, v := range r.Volumes {
		file, err := os.Open(v.Path)
		if err != nil {
			return errs.Failed("", "the new disk for volume %q cannot be opened: %v", v.Name, err)
		}
		r.targets = append(r.targets, &target{Receiver: r, Volume: v, index: i, file: file})
	}
	return nil
}

// Close lets go of the volumes.
func (r *Receiver) Close() {
	for _, t := range r.targets {
		_ = t.file.Close() // each round has synced it
	}
}

// Progress says how far the present round has come. Any goroutine may call it.
func (r *Receiver) Progress() structs.CopyProgress { return r.meter.Progress() }

// Round copies what has changed, and returns once that is on the disks. After the last, the volumes are the same as the
// sender's. It tries again for as long as the patience if the link fails, and returns how long the good attempt took.
func (r *Receiver) Round(ctx context.Context, last bool, patience time.Duration) (took time.Duration, _ error) {
	giveUp, said := time.Now().Add(patience), ""
	for tries := 0; ; {
		began := time.Now()
		err := r.try(ctx, last)
		took = time.Since(began)
		if errs.ClassOf(err) == errs.Stale || took > shortTry {
			tries, giveUp = tries+1, time.Now().Add(patience)
		}
		switch {
		case ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case !errors.Is(err, errLink) && errs.ClassOf(err) != errs.Stale:
			return took, err
		case tries >= maxTries || time.Now().After(giveUp):
			return 0, errs.Failed("", "%v", err)
		case err.Error() != said:
			said = err.Error()
			r.Log.Printf("Trying again, as %s", said)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryDelay):
		}
	}
}

func (r *Receiver) try(ctx context.Context, last bool) error {
	r.meter.Reset()
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxParallel)
	for _, t := range r.targets {
		g.Go(func() error { return t.explain(t.round(ctx, last)) })
	}
	return g.Wait()
}

func (t *target) explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return t.tooSmall(err)
	case errs.ClassOf(err) == errs.Internal && !errors.Is(err, errLink):
		return errs.Failed("", "the new disk for volume %q cannot be written: %v", t.Name, err)
	}
	return err
}

func (t *target) tooSmall(cause error) error {
	return errs.Failed(errs.ReasonVolumeFull, "the new disk for volume %q is full: %v", t.Name, cause)
}

func (t *target) round(ctx context.Context, last bool) error {
	summary, err := t.takeChanges(ctx, last)
	if err != nil {
		return err
	}
	if t.Device {
		if size, err := settleDevice(t.Path, os.O_RDWR); err != nil || size < summary.Unread {
			return cmp.Or(err, t.tooSmall(fmt.Errorf("it has %d bytes, and needs %d", size, summary.Unread)))
		}
	}
	if err := t.runRsync(ctx, summary.Scan, last, t.meter.Add(summary.Unread)); err != nil {
		return err
	}
	var theirs frame
	var ours string
	g, ctx := errgroup.WithContext(ctx)
	g.Go(t.sync)
	g.Go(func() (err error) {
		theirs, err = t.commit(ctx, summary.Scan, last)
		return err
	})
	if last && !t.Device {
		g.Go(func() error {
			copied, err := openTree(t.Path)
			if err == nil {
				ours, err = copied.digest(ctx, nil)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil || ours == theirs.Digest {
		return err
	}
	return errs.Failed(errs.ReasonDiffers, "the copy of volume %q has other names, sizes, owners, modes, times, links or attributes than the volume", t.Name)
}

func (t *target) sync() error {
	if t.Device {
		return t.file.Sync()
	}
	return os.NewSyscallError("syncfs", unix.Syncfs(int(t.file.Fd())))
}

func (t *target) commit(ctx context.Context, scan int, last bool) (frame, error) {
	c, err := ask(ctx, t.Socket, request{Volume: t.index, Step: stepCommit, Scan: scan, Last: last})
	if err != nil {
		return frame{}, err
	}
	defer c.close()
	return c.next()
}
