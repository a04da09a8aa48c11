//go:build linux

package local

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// copyData copies a directory or an image to a new path, durably.
func copyData(from, to string, kind Kind) error {
	if kind == KindDirectory {
		return copyTree(from, to)
	}
	image, err := os.Open(from)
	if err != nil {
		return err
	}
	defer image.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer copied.Close()
	if err := copyBytes(image, copied); err != nil {
		return fmt.Errorf("copy %s: %w", from, err)
	}
	return copied.Sync()
}

// copyBytes shares the blocks where the disk can, and keeps the holes elsewhere.
func copyBytes(from, to *os.File) error {
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}
	return copySparse(from, to)
}

func copySparse(from, to *os.File) error {
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	spans, err := dataSpans(from, span{0, size})
	if err != nil {
		return err
	}
	for _, s := range spans {
		if _, err := io.Copy(io.NewOffsetWriter(to, s.start), io.NewSectionReader(from, s.start, s.size())); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}
