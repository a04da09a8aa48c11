package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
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
	// root and tree are not for a device.
	root *os.Root
	tree tree
	// blockSize is settled in the first round, which lists everything.
	blockSize int64
	// sums go by the files' names. sumsMu guards them during a comparison.
	sums   map[string]keptSums
	sumsMu sync.Mutex
}

// Open has to come first, and Close last.
func (r *Receiver) Open() error {
	for i, v := range r.Volumes {
		t := &target{Receiver: r, Volume: v, index: i, sums: map[string]keptSums{}}
		r.targets = append(r.targets, t)
		if err := t.open(); err != nil {
			return errs.Failed("", "the new disk for volume %q cannot be opened: %v", v.Name, err)
		}
	}
	return nil
}

func (t *target) open() (err error) {
	if t.file, err = os.Open(t.Path); err != nil || t.Device {
		return err
	}
	if t.root, err = os.OpenRoot(t.Path); err != nil {
		return err
	}
	t.tree, err = openTree(t.Path)
	return err
}

// Close lets go of the volumes.
func (r *Receiver) Close() {
	for _, t := range r.targets {
		if _ = t.file.Close(); t.root != nil { // each round has synced it
			_ = t.root.Close()
		}
	}
}

// Progress says how far the present round has come. Any goroutine may call it.
func (r *Receiver) Progress() structs.CopyProgress { return r.meter.Progress() }

// Round copies what has changed, and returns once that is on the disks. After the last, the volumes are the same as the
// sender's. It tries again for as long as the patience if the link fails, and reports on the good attempt.
func (r *Receiver) Round(ctx context.Context, last bool, patience time.Duration) (report structs.RoundReport, _ error) {
	defer r.meter.Reset()
	giveUp, said := time.Now().Add(patience), ""
	for tries := 0; ; {
		began := time.Now()
		err := r.try(ctx, last)
		report.Took, report.Bytes = time.Since(began), r.Progress().Total
		if errs.ClassOf(err) == errs.Stale || report.Took > shortTry {
			tries, giveUp = tries+1, time.Now().Add(patience)
		}
		switch {
		case ctx.Err() != nil:
			return report, context.Cause(ctx)
		case !errors.Is(err, errLink) && errs.ClassOf(err) != errs.Stale:
			return report, err
		case tries >= maxTries || time.Now().After(giveUp):
			return report, errs.Failed("", "%v", err)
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
	p, err := t.takeChanges(ctx, last)
	if err != nil {
		return err
	}
	if t.blockSize = cmp.Or(t.blockSize, blockSizeFor(p.Unread)); t.Device {
		return t.copyDevice(ctx, p)
	}
	compared, missing := t.meter.Add(sizeOf(p.compared)), t.meter.Add(sizeOf(p.missing))
	if len(p.compared) > 0 {
		if err := t.compare(ctx, p.Scan, p.compared, compared); err != nil {
			return err
		}
	}
	if last {
		clear(t.sums) // rsync may write to any file now
	}
	if err := t.runRsync(ctx, p, last, missing); err != nil {
		return err
	}
	return t.conclude(ctx, p, last)
}

func sizeOf(changes []*change) (size int64) {
	for _, c := range changes {
		size += c.Size
	}
	return size
}

func (t *target) copyDevice(ctx context.Context, p plan) error {
	size, err := t.file.Seek(0, io.SeekEnd)
	if err != nil || size < p.Unread {
		return cmp.Or(err, t.tooSmall(fmt.Errorf("it has %d bytes, and needs %d", size, p.Unread)))
	}
	if err := t.compare(ctx, p.Scan, []*change{{Size: p.Unread}}, t.meter.Add(p.Unread)); err != nil {
		return err
	}
	return t.file.Sync()
}

// conclude syncs a file system, and after the last round compares it with the sender's.
func (t *target) conclude(ctx context.Context, p plan, last bool) error {
	var theirs frame
	var ours string
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return os.NewSyscallError("syncfs", unix.Syncfs(int(t.file.Fd()))) })
	g.Go(func() (err error) {
		theirs, err = t.commit(ctx, p.Scan, last)
		return err
	})
	g.Go(func() (err error) {
		if last {
			ours, err = t.tree.digest(ctx, nil)
		} else if !p.Snapshot {
			err = t.sumNewFiles(ctx, p.missing)
		}
		return err
	})
	if err := g.Wait(); err != nil || ours == theirs.Digest {
		return err
	}
	return errs.Failed(errs.ReasonDiffers, "the copy of volume %q has other names, sizes, owners, modes, times, links or attributes than the volume", t.Name)
}

func (t *target) commit(ctx context.Context, scan int, last bool) (frame, error) {
	c, err := ask(ctx, t.Socket, request{Volume: t.index, Step: stepCommit, Scan: scan, Last: last})
	if err != nil {
		return frame{}, err
	}
	defer c.close()
	return c.next()
}
