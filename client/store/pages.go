package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
)

// bbolt trusts its file. It follows whatever offsets it finds there through a memory map, in Tx.Check too, and a
// wrong one ends the process in ways that cannot be recovered from: a fault in another goroutine, or a loop that
// uses up all memory. So the offsets are checked first, in a copy. This is version 2 of its layout.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2

	pageHeaderSize, elementSize, bucketHeaderSize = 16, 16, 16
	// metaSize is that of the fields before a meta page's checksum.
	metaSize = 56

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
	// longFreelist is the count of a freelist whose first element is its real count.
	longFreelist = 0xFFFF
)

var (
	native     = binary.NativeEndian
	errOverrun = errors.New("an entry runs past the end of its page")
)

type meta struct{ pageSize, root, freelist, pages, commit uint64 }

// readMeta returns the zero value unless the page at the offset is a sound meta page.
func readMeta(file []byte, offset uint64) meta {
	b, ok := cut(file, offset+pageHeaderSize, metaSize+8)
	if !ok || native.Uint32(b) != boltMagic || native.Uint32(b[4:]) != boltVersion {
		return meta{}
	}
	sum := fnv.New64a()
	_, _ = sum.Write(b[:metaSize]) // never fails
	if sum.Sum64() != native.Uint64(b[metaSize:]) {
		return meta{}
	}
	return meta{uint64(native.Uint32(b[8:])), native.Uint64(b[16:]), native.Uint64(b[32:]), native.Uint64(b[40:]), native.Uint64(b[48:])}
}

func cut(b []byte, offset, length uint64) ([]byte, bool) {
	if size := uint64(len(b)); offset > size || length > size-offset {
		return nil, false
	}
	return b[offset : offset+length], true
}

// checkPages returns nil if bbolt can read the file without leaving it, or going round in circles.
func checkPages(file []byte) error {
	newest, pageSize := readMeta(file, 0), uint64(os.Getpagesize())
	if newest.pageSize != 0 {
		pageSize = newest.pageSize
	}
	if second := readMeta(file, pageSize); newest.pageSize == 0 || second.commit > newest.commit {
		newest = second
	}
	switch {
	case newest.pageSize < pageHeaderSize+metaSize:
		return errors.New("it does not begin as a database does")
	case newest.pages > uint64(len(file))/newest.pageSize:
		return fmt.Errorf("it has %d of its %d bytes", len(file), newest.pages*newest.pageSize)
	}
	w := &pageWalk{file: file[:newest.pages*newest.pageSize], pageSize: newest.pageSize, seen: make([]bool, newest.pages)}
	if err := w.freelist(newest.freelist); err != nil {
		return err
	}
	return w.tree(newest.root)
}

type pageWalk struct {
	file     []byte
	pageSize uint64
	seen     []bool
}

func (w *pageWalk) visit(id uint64) error {
	if id < 2 || id >= uint64(len(w.seen)) || w.seen[id] {
		return fmt.Errorf("page %d is out of range, or used twice", id)
	}
	w.seen[id] = true
	return nil
}

// page returns a page with those that it overflows into.
func (w *pageWalk) page(id uint64) ([]byte, error) {
	if err := w.visit(id); err != nil {
		return nil, err
	}
	page := w.file[id*w.pageSize:]
	if native.Uint64(page) != id {
		return nil, fmt.Errorf("page %d has been overwritten", id)
	}
	overflow := uint64(native.Uint32(page[12:]))
	for i := range overflow {
		if err := w.visit(id + 1 + i); err != nil {
			return nil, err
		}
	}
	return page[:(1+overflow)*w.pageSize], nil
}

func kindAndCount(page []byte) (kind uint16, count uint64) {
	return native.Uint16(page[8:]), uint64(native.Uint16(page[10:]))
}

func (w *pageWalk) freelist(id uint64) error {
	page, err := w.page(id)
	if err != nil {
		return err
	}
	kind, count := kindAndCount(page)
	ids := page[pageHeaderSize:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if kind != freelistPage || count > uint64(len(ids))/8 {
		return fmt.Errorf("page %d is no list of free pages", id)
	}
	for i := range count {
		if err := w.visit(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) tree(id uint64) error {
	page, err := w.page(id)
	if err != nil {
		return err
	}
	kind, count := kindAndCount(page)
	if kind != branchPage || count == 0 {
		return w.leaf(page)
	}
	for i := range count {
		at := pageHeaderSize + i*elementSize
		element, ok := cut(page, at, elementSize)
		if ok {
			_, ok = cut(page, at+uint64(native.Uint32(element)), uint64(native.Uint32(element[4:])))
		}
		if !ok {
			return errOverrun
		}
		if err := w.tree(native.Uint64(element[8:])); err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) leaf(page []byte) error {
	kind, count := kindAndCount(page)
	if kind != leafPage {
		return errors.New("a page is of the wrong kind")
	}
	for i := range count {
		at := pageHeaderSize + i*elementSize
		element, ok := cut(page, at, elementSize)
		if !ok {
			return errOverrun
		}
		offset, keySize := uint64(native.Uint32(element[4:])), uint64(native.Uint32(element[8:]))
		value, ok := cut(page, at+offset+keySize, uint64(native.Uint32(element[12:])))
		if !ok || keySize == 0 {
			return errOverrun
		}
		if native.Uint32(element)&bucketElement != 0 {
			if err := w.bucket(value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *pageWalk) bucket(value []byte) error {
	switch {
	case len(value) >= bucketHeaderSize && native.Uint64(value) != 0:
		return w.tree(native.Uint64(value))
	case len(value) >= bucketHeaderSize+pageHeaderSize:
		return w.leaf(value[bucketHeaderSize:]) // a small bucket has no page of its own
	}
	return errOverrun
}
