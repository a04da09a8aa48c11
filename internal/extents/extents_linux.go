package extents

import (
	"cmp"
	"math"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Span is the bytes of a file from Start up to End.
type Span struct{ Start, End int64 }

// Differences returns, in order, where two files of one file system are not known to share their blocks. A shared block is never
// written in place, so those are all the places in which a file can have changed since it was cloned.
func Differences(a, b *os.File) ([]Span, error) {
	var ofB []extent
	var errB error
	var mapping sync.WaitGroup
	mapping.Go(func() { ofB, errB = extentsOf(b) })
	ofA, err := extentsOf(a)
	if mapping.Wait(); err != nil || errB != nil {
		return nil, cmp.Or(err, errB)
	}
	return differences(ofA, ofB), nil
}

// An extent says where on the disk a part of a file is. It is a struct fiemap_extent.
type extent struct {
	logical, physical, length int64
	_                         [2]uint64
	flags                     uint32
	_                         [3]uint32
}

const (
	extentLast      = 0x1
	extentEncoded   = 0x8
	extentUnwritten = 0x800
	extentMerged    = 0x1000
	extentShared    = 0x2000
	// plainFlags leave each byte of an extent at its own address.
	plainFlags = extentLast | extentMerged | extentShared
)

func (e extent) end() int64 { return e.logical + e.length }

// sameAs reports whether two extents that overlap are the same blocks where they do.
func (e extent) sameAs(other extent) bool {
	switch (e.flags | other.flags) &^ plainFlags {
	case 0:
		return e.physical-e.logical == other.physical-other.logical
	case extentEncoded: // compressed, so that only the whole has an address
		return e.logical == other.logical && e.physical == other.physical && e.length == other.length
	}
	return false
}

// extentsOf writes out the file's cached changes, and returns its extents in order. It leaves out those that read as zeros.
func extentsOf(file *os.File) (all []extent, _ error) {
	const ioctlFiemap, flagSync = 0xc020660b, 1
	request := new(struct {
		start, length           uint64
		flags, mapped, count, _ uint32
		extents                 [1024]extent
	})
	for request.flags = flagSync; ; request.flags = 0 {
		request.length, request.count = math.MaxInt64-request.start, uint32(len(request.extents))
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), ioctlFiemap, uintptr(unsafe.Pointer(request))); errno != 0 {
			return nil, os.NewSyscallError("fiemap", errno)
		}
		if request.mapped == 0 {
			return all, nil
		}
		for _, e := range request.extents[:request.mapped] {
			if e.flags&^plainFlags != extentUnwritten {
				all = append(all, e)
			}
			request.start = uint64(e.end())
		}
	}
}

func differences(a, b []extent) (spans []Span) {
	for at := int64(0); len(a)+len(b) > 0; {
		inA, inB := len(a) > 0 && a[0].logical <= at, len(b) > 0 && b[0].logical <= at
		next := min(nextEdge(a, at), nextEdge(b, at))
		switch last := len(spans) - 1; {
		case inA == inB && (!inA || a[0].sameAs(b[0])):
		case last >= 0 && spans[last].End == at:
			spans[last].End = next
		default:
			spans = append(spans, Span{at, next})
		}
		at = next
		a, b = after(a, at), after(b, at)
	}
	return spans
}

// nextEdge returns where the first extent starts or, if it has started, where it ends.
func nextEdge(extents []extent, at int64) int64 {
	switch {
	case len(extents) == 0:
		return math.MaxInt64
	case extents[0].logical > at:
		return extents[0].logical
	}
	return extents[0].end()
}

func after(extents []extent, at int64) []extent {
	for len(extents) > 0 && extents[0].end() <= at {
		extents = extents[1:]
	}
	return extents
}
