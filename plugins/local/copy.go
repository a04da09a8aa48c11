//go:build linux

package local

import (
	"errors"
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
	for end := int64(0); end < size; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) { // only a hole is left
			break
		} else if err != nil {
			return err
		}
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}
