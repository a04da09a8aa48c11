package artifacts

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"

	getter "github.com/hashicorp/go-getter/v2"
)

// decompressors are the library's, which turn an archive's links into files, with those links mended.
func decompressors(limits Limits) map[string]getter.Decompressor {
	// A single compressed file is cut short at the limit, so that is one byte beyond the one that counts.
	all := getter.LimitedDecompressors(limits.MaxFiles, limits.MaxUnpacked+min(limits.MaxUnpacked, 1))
	plain := all["tar"]
	for kind, compression := range map[string]string{
		"tar": "", "tar.gz": "gz", "tgz": "gz", "tar.bz2": "bz2", "tbz2": "bz2", "tar.xz": "xz", "txz": "xz", "tar.zst": "zst", "tzst": "zst",
	} {
		all[kind] = tarWithLinks{all[compression], plain, limits.MaxUnpacked}
	}
	all["zip"] = zipWithLinks{all["zip"]}
	return all
}

type tarWithLinks struct {
	// compression is nil for none.
	compression, plain getter.Decompressor
	limit              int64
}

func (t tarWithLinks) Decompress(folder, archive string, isFolder bool, umask os.FileMode) error {
	if t.compression != nil {
		if err := t.compression.Decompress(archive+".tar", archive, false, umask); err != nil {
			return err
		}
		archive += ".tar"
	}
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	if size, _ := file.Seek(0, io.SeekEnd); t.limit > 0 && size > t.limit {
		return tooLarge(t.limit)
	}
	if err := t.plain.Decompress(folder, archive, isFolder, umask); err != nil || !isFolder {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for entries := tar.NewReader(file); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil && (entry.Typeflag == tar.TypeSymlink || entry.Typeflag == tar.TypeLink) {
			err = link(folder, entry.Name, entry.Linkname, entry.Typeflag == tar.TypeLink)
		}
		if err != nil {
			return err
		}
	}
}

type zipWithLinks struct{ plain getter.Decompressor }

func (z zipWithLinks) Decompress(folder, archive string, isFolder bool, umask os.FileMode) error {
	if err := z.plain.Decompress(folder, archive, isFolder, umask); err != nil || !isFolder {
		return err
	}
	entries, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer entries.Close()
	for _, entry := range entries.File {
		if entry.Mode().Type() != fs.ModeSymlink {
			continue
		}
		target, err := fs.ReadFile(entries, entry.Name)
		if err = cmp.Or(err, link(folder, entry.Name, string(target), false)); err != nil {
			return err
		}
	}
	return nil
}

func link(folder, name, target string, hard bool) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	switch err := root.Remove(name); {
	case err != nil:
		return err
	case hard:
		return root.Link(target, name)
	}
	return root.Symlink(target, name)
}
