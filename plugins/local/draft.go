//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A directory's draft is a folder with the content of each regular file, named after its inode. The copy
// that follows moves these into its tree, and so reads only the files that may have changed.
//
// That goes by the time of change, which unlike that of modification no program can set. A draft file has it
// as its own time of modification if any later write is sure to alter it, and otherwise has zero.

func (id inodeID) String() string {
	return fmt.Sprintf("%d.%d.%d.%d.%d", id.major, id.minor, id.number, id.born.Sec, id.born.Nsec)
}

// draftTree takes a file for settled if it last changed longer ago than any write can take.
func draftTree(from, to string, settled time.Duration) error {
	original, err := openInode(unix.AT_FDCWD, from+"/.")
	if err != nil {
		return fmt.Errorf("copy %s: %w", from, err)
	}
	defer original.Close()
	if err := cmp.Or(os.Mkdir(to, 0o700), dropACLs(to)); err != nil {
		return err
	}
	var draft func(from *inode, path string) error
	draft = func(from *inode, path string) error {
		if from.kind() != unix.S_IFDIR && from.kind() != unix.S_IFREG {
			return nil
		}
		reader, err := from.open(os.O_RDONLY)
		if err != nil {
			return err
		}
		defer reader.Close()
		if from.kind() == unix.S_IFDIR {
			return eachChild(reader, path, draft)
		}
		return draftFile(from, reader, filepath.Join(to, from.id().String()), settled)
	}
	return cmp.Or(draft(original, filepath.Base(to)), syncFilesystem(to))
}

func draftFile(from *inode, reader *os.File, path string, settled time.Duration) error {
	writer, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil // it has several names
	} else if err != nil {
		return err
	}
	defer writer.Close()
	stamp := time.Unix(0, 0)
	// The sync makes the next store through a mapping of the file count as a change. Other file systems may not note that.
	if changed := timeOf(from.stat.Ctime); time.Since(changed) > settled &&
		isOn(reader, unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC) && reader.Sync() == nil {
		stamp = changed
	}
	flags, err := flagsOf(reader)
	if err != nil {
		return err
	}
	if err := setFlags(writer, flags&flagNoCOW); err != nil { // it takes effect only on an empty file
		return err
	}
	m, err := newMirror(reader, writer)
	if m.live = true; err != nil {
		return err
	}
	return cmp.Or(m.catchUp(), os.Chtimes(path, stamp, stamp))
}

// finishTree is copyTree with the help of a draft, which it uses up.
func finishTree(from, to, draft string) error {
	return cmp.Or((&treeCopy{draft: draft}).run(from, to), syncFilesystem(to))
}

// takeDraft moves a regular file's draft into the directory, and reports whether it had one.
func (t *treeCopy) takeDraft(from *inode, dir int, name string) bool {
	return t.draft != "" && from.kind() == unix.S_IFREG && unix.Renameat(unix.AT_FDCWD, filepath.Join(t.draft, from.id().String()), dir, name) == nil
}

// finishFile fills a file that is new, or comes from a draft.
func finishFile(from, to *inode, reader, writer *os.File) error {
	switch stamp := to.stat.Mtime; {
	case to.stat.Size == 0:
		return copyBytes(reader, writer)
	case stamp == from.stat.Ctime && stamp.Sec != 0:
		return nil
	}
	m, err := newMirror(reader, writer)
	if err != nil {
		return err
	}
	return m.catchUp()
}

func syncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
