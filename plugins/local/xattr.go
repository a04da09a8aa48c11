//go:build linux

package local

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"

	// xattrLimit is the most that Linux returns as a value or as a list of names.
	xattrLimit = 64 << 10
)

// An xattrCopier copies extended attributes, which include ACLs and file capabilities.
type xattrCopier struct{ wanted, present [xattrLimit]byte }

func (c *xattrCopier) copy(from, to string) error {
	size, err := unix.Listxattr(from, c.wanted[:])
	if errors.Is(err, unix.ENOTSUP) {
		return nil
	} else if err != nil {
		return fmt.Errorf("list its extended attributes: %w", err)
	}
	for name := range strings.FieldsFuncSeq(string(c.wanted[:size]), func(r rune) bool { return r == 0 }) {
		if err := c.copyOne(from, to, name); err != nil {
			return fmt.Errorf("keep its extended attribute %q: %w", name, err)
		}
	}
	return nil
}

func (c *xattrCopier) copyOne(from, to, name string) error {
	size, err := unix.Getxattr(from, name, c.wanted[:])
	if errors.Is(err, unix.ENODATA) { // removed meanwhile
		return nil
	} else if err != nil {
		return err
	}
	value := c.wanted[:size]
	// A security module labels each new file, and may forbid setting even the same label.
	if size, err := unix.Getxattr(to, name, c.present[:]); err == nil && bytes.Equal(c.present[:size], value) {
		return nil
	}
	return unix.Setxattr(to, name, value, 0)
}

// dropACLs removes what a new directory has inherited from the one above it.
func dropACLs(dir string) error {
	for _, name := range []string{defaultACL, accessACL} {
		if err := unix.Removexattr(dir, name); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("remove an inherited ACL: %w", err)
		}
	}
	return nil
}
