package restic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/meter"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// restoreTick is how often a restore is measured, and its data sent on to the disks so that the last sync is short.
const restoreTick = 250 * time.Millisecond

// filling is a volume that is being restored.
type filling struct {
	*contents
	verify bool
	gauge  *meter.Gauge
	// file is the device, or the root of the file system.
	file *os.File
	root *os.Root
	// kept are the files that restic is not to write.
	kept []*sparseFile
}

// Restore fills empty volumes from a backup, and returns once that is on their disks. With verify, it reads them back and compares.
func (r *Repository) Restore(ctx context.Context, id string, volumes []structs.CopierVolume, at Places, verify bool) (result structs.CopyResult, err error) {
	d, err := r.document(ctx, id)
	if err != nil {
		return result, err
	}
	r.meter.Reset()
	var all, folders []*filling
	var parts []func(context.Context) error
	for _, wanted := range volumes {
		v := &filling{contents: d.contentsOf(wanted.Name), verify: verify}
		if v.contents == nil || v.Device != wanted.IsDevice() {
			return result, errs.Errorf(errs.Invalid, "backup %s has no volume %q as a %s", id, wanted.Name, wanted.Capability.AttachmentMode)
		}
		defer v.close()
		if err := v.open(at); err != nil {
			return result, volumeError(v.Name, err)
		}
		all, result.Bytes, result.Files = append(all, v), result.Bytes+v.Bytes, result.Files+v.Files
		if v.gauge = r.meter.Add(v.streamedBytes()); v.Device {
			parts = append(parts, func(ctx context.Context) error { return volumeError(v.Name, r.restoreDevice(ctx, d, v)) })
			continue
		}
		if folders = append(folders, v); len(v.kept) > 0 {
			parts = append(parts, func(ctx context.Context) error { return volumeError(v.Name, r.streamFiles(ctx, d, v)) })
		}
	}
	if len(folders) > 0 {
		parts = slices.Insert(parts, 0, func(ctx context.Context) error { return r.restoreFiles(ctx, d, folders, at.Root) })
	}
	stop := every(restoreTick, func() {
		for _, v := range all {
			v.syncEarly()
		}
	})
	err = together(ctx, parts)
	if stop(); err != nil {
		return result, err
	}
	for _, v := range all {
		if err := v.finish(ctx, at); err != nil {
			return result, volumeError(v.Name, err)
		}
	}
	return result, nil
}

// every calls tick until stop is called, which waits for it.
func every(interval time.Duration, tick func()) (stop func()) {
	ticker, stopped := time.NewTicker(interval), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ticker.C:
				tick()
			case <-stopped:
				return
			}
		}
	})
	return func() { close(stopped); running.Wait() }
}

func volumeError(name string, err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return errs.Failed(errs.ReasonVolumeFull, "the volume is too small for %q in the backup: %s", name, oneLine(err.Error()))
	case errs.ClassOf(err) == errs.Internal && !errors.Is(err, context.Canceled):
		return errs.Failed("", "volume %q cannot be restored: %s", name, oneLine(err.Error()))
	}
	return err
}

func (v *filling) open(at Places) (err error) {
	if v.Device {
		var size int64
		if v.file, size, err = openDevice(filepath.Join(at.Devices, v.Name), os.O_RDWR); err == nil && size < v.Bytes {
			return fmt.Errorf("it has %d bytes, and needs %d: %w", size, v.Bytes, unix.ENOSPC)
		}
		return err
	}
	folder := filepath.Join(at.Root, filesPath(v.Name))
	if v.root, err = os.OpenRoot(folder); err != nil {
		return err
	}
	if v.file, err = v.root.Open("."); err != nil {
		return err
	}
	names, err := v.file.Readdirnames(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if i := slices.IndexFunc(names, func(name string) bool { return name != lostAndFound || !isEmptyFolder(filepath.Join(folder, name)) }); i >= 0 {
		return errs.Errorf(errs.Conflict, "the volume for %q is not empty: it has %.200q", v.Name, names[i])
	}
	var room unix.Statfs_t
	if err := unix.Fstatfs(int(v.file.Fd()), &room); err != nil {
		return err
	}
	v.kept = v.streamed(int64(room.Bavail) * room.Bsize)
	for _, f := range v.kept {
		if err := f.create(v.root); err != nil {
			return err
		}
	}
	return nil
}

func (v *filling) close() {
	_ = v.file.Close() // finish has synced it, or failed
	if v.root != nil {
		_ = v.root.Close()
	}
}

// streamedBytes is how much of the volume passes through this process.
func (v *filling) streamedBytes() (total int64) {
	if v.Device {
		return v.Bytes
	}
	for _, f := range v.kept {
		total += f.Size
	}
	return total
}

func (r *Repository) restoreDevice(ctx context.Context, d *document, v *filling) error {
	return intoDevice(v.file).split(func(to io.Writer) error { return r.readStream(ctx, d, v.contents, deviceFile(v.Name), to, v.gauge) })
}

// globEscaper makes a pattern that matches only its text.
var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// maxExcluded is well within the kernel's limit on a command line.
const maxExcluded = 1 << 20

func (r *Repository) restoreFiles(ctx context.Context, d *document, folders []*filling, root string) error {
	args := []string{"restore", "--no-lock", "--tag=" + d.partTag(filesPart), "--target=" + root, "latest"}
	var total, length int64
	exclude := func(path string) {
		args = append(args, "--exclude=/"+globEscaper.Replace(path))
		length += int64(len(args[len(args)-1]))
	}
	for _, c := range d.Contents {
		if !c.Device && !slices.ContainsFunc(folders, func(v *filling) bool { return v.contents == c }) {
			exclude(filesPath(c.Name))
		}
	}
	for _, v := range folders {
		total += v.Bytes - v.streamedBytes()
		for _, f := range v.kept {
			for _, name := range f.Paths {
				exclude(filesPath(v.Name) + "/" + string(name))
			}
		}
	}
	if length > maxExcluded {
		return errs.Failed(errs.ReasonVolumeFull, "the backup has too many files with holes for a volume this small: restore it to a larger one")
	}
	if folders[0].verify {
		args = append(args, "--verify")
	}
	// restic 0.14 does not say how far a restore has come, but the kernel counts what it writes.
	var pid atomic.Int64
	g := r.meter.Add(total)
	stop := every(restoreTick, func() { g.Done.Store(max(g.Done.Load(), min(total, bytesWritten(pid.Load())))) })
	c, stopSparing := sparingCache(call{args: args, fills: true, started: func(id int) { pid.Store(int64(id)) }}, filepath.Join(root, filesPath("")))
	defer stopSparing()
	err := r.readPart(ctx, d, c)
	if stop(); err == nil {
		g.Done.Store(total)
	}
	return err
}

func bytesWritten(pid int64) (written int64) {
	counts, _ := os.ReadFile("/proc/" + strconv.FormatInt(pid, 10) + "/io") // it may not have started yet
	var read int64
	_, _ = fmt.Sscanf(string(counts), "rchar: %d\nwchar: %d", &read, &written)
	return written
}

func fdPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

func (v *filling) sync(file *os.File) error {
	if v.Device {
		return file.Sync()
	}
	return unix.Syncfs(int(file.Fd()))
}

// syncEarly uses a file of its own, since each is told of a failed write only once, and finish has to hear of it.
func (v *filling) syncEarly() {
	if file, err := os.Open(fdPath(v.file)); err == nil {
		_, _ = v.sync(file), file.Close()
	}
}

// finish does what restic cannot, syncs the volume, and compares it if asked.
func (v *filling) finish(ctx context.Context, at Places) error {
	kept := map[*sparseFile]bool{}
	for _, f := range v.kept {
		kept[f] = true
	}
	for _, f := range v.Sparse {
		if !kept[f] {
			if err := cmp.Or(ctx.Err(), f.change(v.root, digHoles)); err != nil {
				return err
			}
		}
	}
	for _, link := range v.RawLinks {
		if err := link.mend(v.root); err != nil {
			return err
		}
	}
	switch err := v.sync(v.file); {
	case err != nil || !v.verify:
		return err
	case v.Device:
		return compare(v.file, v.Name, v.Bytes, v.Sum)
	}
	found := &contents{Name: v.Name}
	if err := found.survey(ctx, filepath.Join(at.Root, filesPath(v.Name))); err != nil || found.Digest == v.Digest {
		return err
	}
	return errs.Failed(errs.ReasonDiffers, "volume %q came back with other names, owners, modes, times, links or attributes than it had: %d files and %d bytes, for %d and %d",
		v.Name, found.Files, found.Bytes, v.Files, v.Bytes)
}
