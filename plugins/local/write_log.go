//go:build linux

package local

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// writeLogUnit is what logged writes are widened to. No file system that clones has larger blocks.
	writeLogUnit  = 64 << 10
	drainInterval = 10 * time.Millisecond
)

// A writeLog knows where a loop device has been written, from the kernel's tracepoint for completed
// requests. That may miss some, so the log counts for something only if it adds up to the device's own counters.
type writeLog struct {
	counters string
	point    tracepoint
	rings    []*ring
	stop     context.CancelFunc
	draining sync.WaitGroup

	mu    sync.Mutex
	spans []span
	// sectors is what the counters would be if the log has every write.
	sectors uint64
}

// logWrites fails where the kernel has no tracepoints, or does not let this process see them.
func logWrites(device *loop) (_ *writeLog, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(device.Fd()), &stat); err != nil {
		return nil, err
	}
	major, minor := unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	l := &writeLog{counters: fmt.Sprintf("/sys/dev/block/%d:%d/stat", major, minor)}
	if l.point, err = completedRequests(); err != nil {
		return nil, err
	}
	if l.rings, err = l.point.follow(fmt.Sprintf(`dev == %d && !(rwbs ~ "R*")`, major<<20|minor)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	if err := l.startCounting(); err != nil {
		l.close()
		return nil, err
	}
	l.draining.Go(func() { every(ctx, drainInterval, func(context.Context) { l.drain() }) })
	return l, nil
}

// startCounting needs a moment in which no write completes.
func (l *writeLog) startCounting() error {
	for range 1000 {
		before, err := l.counted()
		if err != nil {
			return err
		}
		l.drain()
		if l.sectors, err = l.counted(); err != nil || l.sectors == before {
			return err
		}
	}
	return errors.New("the device is never idle")
}

// counted returns the sectors that have been written or discarded.
func (l *writeLog) counted() (sectors uint64, _ error) {
	const written, discarded = 6, 13
	text, err := os.ReadFile(l.counters)
	fields := strings.Fields(string(text))
	if err != nil || len(fields) <= discarded {
		return 0, errors.Join(err, fmt.Errorf("%s has no counters", l.counters))
	}
	for _, field := range []int{written, discarded} {
		n, err := strconv.ParseUint(fields[field], 10, 64)
		if err != nil {
			return 0, err
		}
		sectors += n
	}
	return sectors, nil
}

func (l *writeLog) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.rings {
		r.drain(func(sample []byte) {
			if len(sample) < max(l.point.sectorAt+8, l.point.countAt+4) {
				return
			}
			first, count := binary.NativeEndian.Uint64(sample[l.point.sectorAt:]), uint64(binary.NativeEndian.Uint32(sample[l.point.countAt:]))
			if l.sectors += count; count > 0 {
				start, end := int64(first)*sectorBytes, int64(first+count)*sectorBytes
				l.spans = append(l.spans, span{start &^ (writeLogUnit - 1), (end + writeLogUnit - 1) &^ (writeLogUnit - 1)})
			}
		})
	}
}

// take returns what has been written since it last did. whole is true if the log has missed nothing
// since it began, which it can tell only of an idle device.
func (l *writeLog) take() (spans []span, whole bool) {
	l.drain()
	l.mu.Lock()
	defer l.mu.Unlock()
	counted, err := l.counted()
	spans, l.spans = merged(l.spans), nil
	return spans, err == nil && counted == l.sectors
}

func (l *writeLog) close() {
	l.stop()
	l.draining.Wait()
	closeRings(l.rings)
}
