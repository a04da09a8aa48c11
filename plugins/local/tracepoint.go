//go:build linux

package local

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tracepoint is block_rq_complete as this kernel has it: its number, and where its samples have the first sector and the count.
type tracepoint struct{ id, sectorAt, countAt int }

var completedRequests = sync.OnceValues(func() (tracepoint, error) {
	const path = "/events/block/block_rq_complete/format"
	format, err := os.ReadFile("/sys/kernel/tracing" + path)
	if errors.Is(err, os.ErrNotExist) {
		var root *os.File
		if root, err = filesystem("tracefs").openRoot(nil); err == nil {
			defer root.Close()
			format, err = os.ReadFile(fmt.Sprint("/proc/self/fd/", root.Fd(), path))
		}
	}
	if err != nil {
		return tracepoint{}, err
	}
	return parseTracepoint(format)
})

func parseTracepoint(format []byte) (t tracepoint, err error) {
	number := func(pattern string) (n int) {
		if match := regexp.MustCompile(pattern).FindSubmatch(format); match != nil {
			n, _ = strconv.Atoi(string(match[1])) // these are few digits
		} else {
			err = errors.New("the kernel's tracepoint for block requests has an unknown format")
		}
		return n
	}
	t = tracepoint{number(`ID: (\d{1,9})\n`), number(` sector;\s+offset:(\d{1,4});\s+size:8;`), number(` nr_sector;\s+offset:(\d{1,4});\s+size:4;`)}
	return t, err
}

// A ring is where the kernel puts one processor's samples. It goes with the process.
type ring struct {
	fd     int
	memory []byte
}

// ringPages has room for some thousands of samples.
const ringPages = 64

// follow returns a ring for each processor, of the samples that pass the filter.
func (t tracepoint) follow(filter string) (rings []*ring, _ error) {
	attr := &unix.PerfEventAttr{
		Type: unix.PERF_TYPE_TRACEPOINT, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})), Config: uint64(t.id),
		Sample: 1, Sample_type: unix.PERF_SAMPLE_RAW, Bits: unix.PerfBitDisabled,
	}
	for cpu := 0; ; cpu++ {
		fd, err := unix.PerfEventOpen(attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINVAL) && len(rings) > 0: // past the last one
			return rings, nil
		case errors.Is(err, unix.ENODEV) && cpu < 1<<13: // it is offline
			continue
		case err == nil:
			r := &ring{fd: fd}
			rings = append(rings, r)
			r.memory, err = unix.Mmap(fd, 0, (1+ringPages)*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
			err = cmp.Or(err, setFilter(fd, filter), unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_ENABLE, 0))
		}
		if err != nil {
			closeRings(rings)
			return nil, os.NewSyscallError("perf_event_open", err)
		}
	}
}

func setFilter(fd int, filter string) error {
	text := []byte(filter + "\x00")
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.PERF_EVENT_IOC_SET_FILTER, uintptr(unsafe.Pointer(&text[0]))); errno != 0 {
		return errno
	}
	return nil
}

func closeRings(rings []*ring) {
	for _, r := range rings {
		_, _ = unix.Munmap(r.memory), unix.Close(r.fd) // nothing was written
	}
}

// drain visits each new sample.
func (r *ring) drain(visit func(sample []byte)) {
	const headerSize, sizeAt, sampleAt = 8, 6, 12
	page, data := (*unix.PerfEventMmapPage)(unsafe.Pointer(&r.memory[0])), r.memory[os.Getpagesize():]
	head := atomic.LoadUint64(&page.Data_head)
	for tail := page.Data_tail; tail < head; {
		record := data[tail%uint64(len(data)):]
		size := max(int(binary.NativeEndian.Uint16(record[sizeAt:])), headerSize)
		if size > len(record) {
			record = slices.Concat(record, data[:size-len(record)])
		}
		if binary.NativeEndian.Uint32(record) == unix.PERF_RECORD_SAMPLE && size >= sampleAt {
			visit(record[sampleAt:size])
		}
		tail += uint64(size)
	}
	atomic.StoreUint64(&page.Data_tail, head)
}
