// Package xattr reads files' extended attributes.
package xattr

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// Reader has room for any list and any value. It is for one goroutine.
type Reader struct{ buffer [1 << 16]byte }

// Each visits the attributes of the file or link by name, but for the label that each mount gives it anew. The value lasts for the visit.
func (r *Reader) Each(path string, visit func(name string, value []byte)) error {
	size, err := unix.Llistxattr(path, r.buffer[:])
	if errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil
	} else if err != nil {
		return err
	}
	names := bytes.Split(bytes.Clone(r.buffer[:size-1]), []byte{0})
	slices.SortFunc(names, bytes.Compare)
	for _, name := range names {
		if string(name) == "security.selinux" {
			continue
		}
		if size, err = unix.Lgetxattr(path, string(name), r.buffer[:]); err != nil {
			return err
		}
		visit(string(name), r.buffer[:size])
	}
	return nil
}
