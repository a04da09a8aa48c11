package restic

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs/errs"
)

// restic 0.14 writes a file's holes out as zeros, and later versions some of them. So a file whose holes are
// large, or would not fit, is kept from restic and filled from a stream. In the others they are dug afterwards.
const (
	largeHoles = 256 << 20
	// maxSingly is how many files are worth a run of restic each. More are picked from one stream of their volume.
	maxSingly = 4
)

// streamed returns the files to keep from restic, if a volume has that many bytes free.
func (c *contents) streamed(free int64) (files []*sparseFile) {
	needed := c.Bytes + c.Files*blockSize
	for _, file := range slices.SortedStableFunc(slices.Values(c.Sparse), func(a, b *sparseFile) int { return cmp.Compare(b.Holes, a.Holes) }) {
		if file.Holes < largeHoles && needed < free/10*9 {
			break
		}
		files, needed = append(files, file), needed-file.Holes
	}
	return files
}

func (f *sparseFile) path() string { return string(f.Paths[0]) }

// create makes the file as one hole, with all its names. That is ahead of restic, which then gives the folders their times.
func (f *sparseFile) create(root *os.Root) error {
	for _, name := range f.Paths {
		if err := root.MkdirAll(path.Dir(string(name)), 0o700); err != nil {
			return err
		}
	}
	file, err := root.OpenFile(f.path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(file.Truncate(f.Size), file.Close())
	for _, name := range f.Paths[1:] {
		err = cmp.Or(err, root.Link(f.path(), string(name)))
	}
	return err
}

// change has edit write to the file, and then gives it all that a write may have taken.
func (f *sparseFile) change(root *os.Root, edit func(*os.File) error) error {
	if info, err := root.Lstat(f.path()); err != nil || !info.Mode().IsRegular() {
		return errs.Failed(errs.ReasonDamaged, "the backup lacks %.200q, which its manifest lists", f.path())
	}
	file, err := root.OpenFile(f.path(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := edit(file); err != nil {
		return err
	}
	fd, modified := int(file.Fd()), unix.Timespec{Sec: f.Modified, Nsec: f.ModifiedNanos}
	err = cmp.Or(unix.Fchown(fd, int(f.UID), int(f.GID)), unix.Fchmod(fd, f.Mode))
	for _, a := range f.Attributes {
		if problem := unix.Fsetxattr(fd, string(a.Name), a.Value, 0); !errors.Is(problem, unix.ENOTSUP) { // as restic has it
			err = cmp.Or(err, problem)
		}
	}
	return cmp.Or(err, unix.UtimesNanoAt(unix.AT_FDCWD, fdPath(file), []unix.Timespec{modified, modified}, 0), file.Close())
}

// fill gives a file from create its data.
func (v *filling) fill(f *sparseFile, feed func(io.Writer) error) error {
	return f.change(v.root, func(file *os.File) error {
		sent := &tally{gauge: v.gauge}
		if err := intoHoles(file).split(func(to io.Writer) error { return feed(io.MultiWriter(to, sent)) }); err != nil {
			return err
		}
		if sent.size != f.Size {
			return errs.Failed(errs.ReasonDamaged, "the backup has %d bytes of %.200q, and its manifest says %d", sent.size, f.path(), f.Size)
		}
		if v.verify {
			return compare(file, f.path(), sent.size, sent.sum)
		}
		return nil
	})
}

// compare reads back what has been written.
func compare(file *os.File, name string, size int64, sum uint32) error {
	if err := cmp.Or(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	var found tally
	if _, err := io.CopyBuffer(&found, io.NewSectionReader(file, 0, size), make([]byte, bufferSize)); err != nil {
		return err
	}
	if found.size != size || found.sum != sum {
		return errs.Failed(errs.ReasonDiffers, "%.200q does not read back as it is in the backup", name)
	}
	return nil
}

// streamFiles fills the files that were kept from restic.
func (r *Repository) streamFiles(ctx context.Context, d *document, v *filling) error {
	folder := "/" + filesPath(v.Name)
	if len(v.kept) <= maxSingly {
		for _, f := range v.kept {
			if err := v.fill(f, func(to io.Writer) error { return r.dump(ctx, d, filesPart, folder+"/"+f.path(), to) }); err != nil {
				return err
			}
		}
		return nil
	}
	archive, toArchive := io.Pipe()
	return together(ctx, []func(context.Context) error{
		func(ctx context.Context) error {
			err := r.dump(ctx, d, filesPart, folder, toArchive)
			_ = toArchive.CloseWithError(err)
			return err
		},
		func(context.Context) error {
			err := v.pickFiles(archive, folder)
			_ = archive.CloseWithError(err)
			return err
		},
	})
}

func (v *filling) pickFiles(archive io.Reader, folder string) error {
	wanted := map[string]*sparseFile{}
	for _, f := range v.kept {
		wanted[folder+"/"+f.path()] = f
	}
	entries := tar.NewReader(archive)
	for len(wanted) > 0 {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return errs.Failed(errs.ReasonDamaged, "the backup lacks %d files of volume %q that its manifest lists", len(wanted), v.Name)
		} else if err != nil {
			return err
		}
		name := "/" + strings.TrimPrefix(entry.Name, "/")
		if f := wanted[name]; f != nil {
			delete(wanted, name)
			if err := v.fill(f, func(to io.Writer) error { _, err := io.Copy(to, entries); return err }); err != nil {
				return err
			}
		}
	}
	_, err := io.Copy(io.Discard, archive)
	return err
}

// mend gives a link the target that restic has garbled, and leaves its owner and all times as they are.
func (l rawLink) mend(root *os.Root) error {
	folder, err := root.Open(path.Dir(string(l.Path)))
	if err != nil {
		return err
	}
	defer folder.Close()
	var link, parent unix.Stat_t
	fd, name := int(folder.Fd()), path.Base(string(l.Path))
	if err := cmp.Or(unix.Fstat(fd, &parent), unix.Fstatat(fd, name, &link, unix.AT_SYMLINK_NOFOLLOW)); err != nil {
		return err
	}
	if link.Mode&unix.S_IFMT != unix.S_IFLNK {
		return errs.Failed(errs.ReasonDamaged, "%.200q is not the link that the backup's manifest lists", l.Path)
	}
	return cmp.Or(
		unix.Unlinkat(fd, name, 0), unix.Symlinkat(string(l.Target), fd, name),
		unix.Fchownat(fd, name, int(link.Uid), int(link.Gid), unix.AT_SYMLINK_NOFOLLOW),
		unix.UtimesNanoAt(fd, name, []unix.Timespec{link.Atim, link.Mtim}, unix.AT_SYMLINK_NOFOLLOW),
		unix.UtimesNanoAt(fd, ".", []unix.Timespec{parent.Atim, parent.Mtim}, 0),
	)
}
