package restic

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/xattr"
	"github.com/pannier-io/pannier/structs/errs"
)

// lostAndFound comes with some file systems, and is no data while it is empty.
const lostAndFound = "lost+found"

type inode struct{ device, number uint64 }

// surveyor walks a file system for what restic does not keep, and for a digest of what it does.
type surveyor struct {
	*contents
	digest io.Writer
	// first holds the first path of each file that has several, and sparse those of them that have holes.
	first  map[inode]string
	sparse map[inode]*sparseFile
	reader xattr.Reader
}

// survey fills in the contents from the file system at root.
func (c *contents) survey(ctx context.Context, root string) error {
	digest := sha256.New()
	s := &surveyor{contents: c, digest: digest, first: map[inode]string{}, sparse: map[inode]*sparseFile{}}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		name, _ := filepath.Rel(root, path) // it is below the root
		if name == lostAndFound && isEmptyFolder(path) {
			return nil
		}
		if err := s.visit(path, name); err != nil {
			return &fs.PathError{Op: "read", Path: path, Err: err}
		}
		return nil
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return errs.Failed(errs.ReasonUnreadable, "volume %q cannot be read: %s", c.Name, oneLine(err.Error()))
	}
	c.Digest = hex.EncodeToString(digest.Sum(nil))
	return nil
}

func isEmptyFolder(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

func (s *surveyor) visit(path, name string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return err
	}
	kind := stat.Mode & unix.S_IFMT
	if kind == unix.S_IFSOCK {
		return nil // it means nothing without its process, and restic leaves it out
	}
	s.Files++
	fmt.Fprintf(s.digest, "\n%q %o %d %d %d %d", name, stat.Mode, stat.Uid, stat.Gid, stat.Mtim.Sec, stat.Rdev)
	if kind == unix.S_IFLNK {
		target, err := os.Readlink(path)
		if fmt.Fprintf(s.digest, " %q", target); !utf8.ValidString(target) {
			s.RawLinks = append(s.RawLinks, rawLink{[]byte(name), []byte(target)})
		}
		return err
	}
	attributes, err := s.attributes(path)
	if fmt.Fprintf(s.digest, " %q", attributes); err != nil || kind != unix.S_IFREG {
		return err
	}
	id := inode{stat.Dev, stat.Ino}
	first, seen := s.first[id]
	if fmt.Fprintf(s.digest, " %d %q", stat.Size, first); seen {
		if file := s.sparse[id]; file != nil {
			file.Paths = append(file.Paths, []byte(name))
		}
		return nil
	}
	if s.Bytes += stat.Size; stat.Nlink > 1 {
		s.first[id] = name
	}
	if holes := stat.Size - stat.Blocks*512; holes >= blockSize && hasHole(path, stat.Size) {
		s.sparse[id] = &sparseFile{
			Paths: [][]byte{[]byte(name)}, Size: stat.Size, Holes: holes, Mode: stat.Mode &^ unix.S_IFMT, UID: stat.Uid, GID: stat.Gid,
			Attributes: attributes,
		}
		s.sparse[id].Modified, s.sparse[id].ModifiedNanos = stat.Mtim.Unix()
		s.Sparse = append(s.Sparse, s.sparse[id])
	}
	return nil
}

// hasHole tells a sparse file from a compressed one.
func hasHole(path string, size int64) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return false // restic says that it cannot read it
	}
	defer file.Close()
	hole, err := file.Seek(0, unix.SEEK_HOLE)
	return err == nil && hole < size
}

func (s *surveyor) attributes(path string) (all []attribute, _ error) {
	err := s.reader.Each(path, func(name string, value []byte) { all = append(all, attribute{[]byte(name), bytes.Clone(value)}) })
	return all, err
}
