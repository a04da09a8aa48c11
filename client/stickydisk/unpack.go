package stickydisk

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"
)

// holeSize is the least run of zeros that is skipped, so that a sparse file stays one.
const holeSize = 64 << 10

type unpacker struct {
	root    *os.Root
	folders []string
	// made are the folders that the archive has made. Each entry has to be right inside one, so none is reached through a link.
	made         map[string]bool
	block, zeros []byte
}

// unpack fills a new folder from another node's archive, which may hold the given folders and nothing else.
func unpack(from io.Reader, into string, folders []string) error {
	if err := os.MkdirAll(into, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	u := unpacker{root, folders, map[string]bool{}, make([]byte, holeSize), make([]byte, holeSize)}
	var dirs []*tar.Header
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = u.create(header, archive)
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			dirs = append(dirs, header)
		}
	}
	// A folder's mode may forbid what goes into it, and that changes its time.
	for _, header := range slices.Backward(dirs) {
		if err := u.setAttributes(header); err != nil {
			return err
		}
	}
	return nil
}

func (u unpacker) inside(name string) bool { return name == path.Clean(name) && u.made[path.Dir(name)] }

func (u unpacker) create(header *tar.Header, content io.Reader) (err error) {
	name := header.Name
	switch {
	case header.Typeflag == tar.TypeDir && slices.Contains(u.folders, name):
		if err := u.root.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
	case !u.inside(name):
		return fmt.Errorf("the archive's entry %.200q is not in one of its folders", name)
	}
	switch header.Typeflag {
	case tar.TypeDir:
		u.made[name] = true
		return u.root.Mkdir(name, 0o700)
	case tar.TypeLink:
		if info, err := u.root.Lstat(header.Linkname); err != nil || !u.inside(header.Linkname) || !info.Mode().IsRegular() {
			return fmt.Errorf("the archive's entry %.200q is not another name of one of its files", name)
		}
		return u.root.Link(header.Linkname, name)
	case tar.TypeSymlink:
		err = u.root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		err = u.writeFile(name, content, header.Size)
	default:
		err = fmt.Errorf("the archive's entry %.200q is not a file, a folder or a link", name)
	}
	if err != nil {
		return err
	}
	return u.setAttributes(header)
}

func (u unpacker) writeFile(name string, content io.Reader, size int64) (err error) {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for at := int64(0); at < size; at += holeSize {
		block := u.block[:min(holeSize, size-at)]
		if _, err := io.ReadFull(content, block); err != nil {
			return err
		}
		if bytes.Equal(block, u.zeros) {
			continue
		}
		if _, err := file.WriteAt(block, at); err != nil {
			return err
		}
	}
	return file.Truncate(size)
}

// setAttributes sets the owner first, as that clears the set-ID bits.
func (u unpacker) setAttributes(header *tar.Header) error {
	err := u.root.Lchown(header.Name, header.Uid, header.Gid)
	// The tasks of an agent that is not root run as its own user.
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		err = nil
	}
	if err != nil || header.Typeflag == tar.TypeSymlink {
		return err
	}
	return errors.Join(u.root.Chtimes(header.Name, time.Time{}, header.ModTime), u.root.Chmod(header.Name, header.FileInfo().Mode()))
}
