package transfer

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/internal/meter"
)

const (
	// leastKept is the size below which a file's sums are not worth keeping.
	leastKept = 1 << 20
	// segmentsAhead is how many are asked about before the first has been answered.
	segmentsAhead = 64
)

// keptSums are those of a copy's blocks, for as long as it has the stamp.
type keptSums struct {
	stamp stamp
	sums  []uint64
}

// takeSums returns those that have been kept of the copy, if any, up to its last block that the change leaves as it is.
// They are no longer kept, as the copy is about to change.
func (t *target) takeSums(c *change) []uint64 {
	t.sumsMu.Lock()
	defer t.sumsMu.Unlock()
	kept := t.sums[c.Path]
	if delete(t.sums, c.Path); t.Device {
		return kept.sums
	}
	if now, _, err := t.tree.stat(c.Path); err != nil || !now.sameAs(kept.stamp) {
		return nil
	}
	return kept.sums[:min(c.Size, kept.stamp.size)/t.blockSize]
}

func (t *target) keepSums(name string, sums []uint64) {
	t.sumsMu.Lock()
	defer t.sumsMu.Unlock()
	if t.Device {
		t.sums[name] = keptSums{sums: sums}
	} else if now, _, err := t.tree.stat(name); err == nil && now.size >= leastKept && t.tree.notesWrites {
		t.sums[name] = keptSums{now, sums}
	}
}

// tooLarge reports whether the sums of a file, which may be one large hole, would take more memory than they are worth.
func (t *target) tooLarge(size int64) bool { return t.blockSize > 0 && size/t.blockSize > 4*maxBlocks }

func (t *target) newSums(size int64) []uint64 {
	return make([]uint64, (size+t.blockSize-1)/t.blockSize)
}

func (t *target) readSums(ctx context.Context, file *os.File, s span, sums []uint64) error {
	return eachChunk(file, s, t.blockSize, func(offset int64, data []byte) error {
		sumBlocks(sums, t.blockSize, offset, data)
		return ctx.Err()
	})
}

// sumNewFiles reads those that rsync has made, so that the last round need not. It forgets those that it has removed.
func (t *target) sumNewFiles(ctx context.Context, made []*change) error {
	for name := range t.sums {
		if _, _, err := t.tree.stat(name); err != nil {
			delete(t.sums, name)
		}
	}
	for _, c := range made {
		now, _, err := t.tree.stat(c.Path)
		if err != nil || !now.isFile() || now.size < leastKept || t.tooLarge(now.size) || !t.tree.notesWrites {
			continue
		}
		file, err := t.root.Open(c.Path)
		if err != nil {
			return err
		}
		sums := t.newSums(now.size)
		if err := errors.Join(t.readSums(ctx, file, span{0, now.size}, sums), file.Close()); err != nil {
			return err
		}
		t.keepSums(c.Path, sums)
	}
	return nil
}

// A question is a segment that has been asked about. sums are those of its whole file.
type question struct {
	copy *openCopy
	span
	sums []uint64
}

// compare brings the copies up to date, block by block. It asks ahead, so that a long link is kept full.
func (t *target) compare(ctx context.Context, scan int, changes []*change, g *meter.Gauge) error {
	group, ctx := errgroup.WithContext(ctx)
	c, err := ask(ctx, t.Socket, request{Volume: t.index, Step: stepBlocks, Scan: scan})
	if err != nil {
		return err
	}
	defer c.close()
	asked := make(chan question, segmentsAhead)
	group.Go(func() error {
		defer close(asked)
		for _, changed := range changes {
			if err := t.askAbout(ctx, c, changed, asked); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		for q := range asked {
			if err := t.takeBlocks(c, q, g); err != nil {
				q.copy.abandon()
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	for q := range asked {
		q.copy.abandon()
	}
	return err
}

// askAbout asks about each segment of the file, and about an empty one if it is empty.
func (t *target) askAbout(ctx context.Context, c *call, changed *change, asked chan<- question) (err error) {
	kept, sums := t.takeSums(changed), t.newSums(changed.Size)
	summed := int64(copy(sums, kept)) * t.blockSize
	opened, err := t.openCopy(changed)
	defer func() {
		if err != nil {
			opened.abandon()
		}
	}()
	for at := int64(0); err == nil && (at == 0 || at < changed.Size); at += segmentBlocks * t.blockSize {
		end := min(at+segmentBlocks*t.blockSize, changed.Size)
		if from := max(at, summed); from < end {
			if err := t.readSums(ctx, opened.File, span{from, end - from}, sums); err != nil {
				return err
			}
		}
		own := sums[at/t.blockSize : (end+t.blockSize-1)/t.blockSize]
		if err := c.out.Encode(segment{Path: changed.Path, Offset: at, Length: end - at, BlockSize: t.blockSize, Sums: own}); err != nil {
			return linkError(err)
		}
		select {
		case asked <- question{opened, span{at, end - at}, sums}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

func (t *target) takeBlocks(c *call, q question, g *meter.Gauge) error {
	for at, end := q.offset, q.offset+q.length; ; {
		f, err := c.next()
		if err != nil {
			return err
		}
		if f.Done {
			g.Done.Add(end - at)
			break
		}
		size := f.Zeros + int64(len(f.Data))
		if f.Offset < at || f.Offset%t.blockSize != 0 || size != min(t.blockSize, end-f.Offset) {
			return errors.New("the sender answers with no block of the segment")
		}
		if err := q.copy.write(f); err != nil {
			return err
		}
		if f.Zeros > 0 {
			f.Data = make([]byte, f.Zeros)
		}
		sumBlocks(q.sums, t.blockSize, f.Offset, f.Data)
		g.Done.Add(f.Offset + size - at)
		at = f.Offset + size
	}
	if q.offset+q.length < q.copy.Size {
		return nil
	}
	err := q.copy.finish()
	if err == nil {
		t.keepSums(q.copy.Path, q.sums)
	}
	return err
}
