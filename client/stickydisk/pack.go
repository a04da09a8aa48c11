package stickydisk

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

type packer struct {
	archive *tar.Writer
	// firstNames holds the files that have several names.
	firstNames map[uint64]string
}

// pack writes the folders as a tar archive. It follows no link, and leaves out pipes, sockets and devices.
func pack(to io.Writer, folders []source) error {
	p := packer{tar.NewWriter(to), map[uint64]string{}}
	for _, s := range folders {
		if err := p.addFolder(s); err != nil {
			return fmt.Errorf("in %s: %w", filepath.Join(string(s.dir), s.folder), err)
		}
	}
	return p.archive.Close()
}

func (p packer) addFolder(s source) error {
	root, err := os.OpenRoot(filepath.Join(string(s.dir), s.folder))
	if err != nil {
		return err
	}
	defer root.Close()
	return p.add(root, s.folder, ".")
}

func (p packer) add(root *os.Root, folder, name string) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{
		Name: path.Join(folder, name), Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid),
		ModTime: info.ModTime(), Format: tar.FormatPAX,
	}
	switch first := p.firstNames[stat.Ino]; {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
	case !info.Mode().IsRegular():
		return nil
	case first != "":
		header.Typeflag, header.Linkname = tar.TypeLink, first
	default:
		if header.Typeflag, header.Size = tar.TypeReg, info.Size(); stat.Nlink > 1 {
			p.firstNames[stat.Ino] = header.Name
		}
	}
	if err := p.archive.WriteHeader(header); err != nil || header.Linkname != "" {
		return err
	}
	return p.addContent(root, folder, name, info.IsDir())
}

func (p packer) addContent(root *os.Root, folder, name string, isDir bool) error {
	file, err := root.Open(name)
	if err != nil {
		return err
	}
	if !isDir {
		defer file.Close()
		_, err := io.Copy(p.archive, file)
		return err
	}
	children, err := file.Readdirnames(0)
	_ = file.Close() // it was only read
	for i := 0; err == nil && i < len(children); i++ {
		err = p.add(root, folder, path.Join(name, children[i]))
	}
	return err
}
