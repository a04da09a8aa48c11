package restic

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Places says where volumes are. Whoever has mounted them sees to it that no link in one can be followed.
type Places struct {
	// Root has each file system at volumes/NAME, and Devices each device at NAME.
	Root, Devices string
	// InUse is true if a task has the file systems too, and so has a use for what is cached of them.
	InUse bool
}

func filesPath(name string) string  { return path.Join("volumes", name) }
func deviceFile(name string) string { return name + ".img" }

// Draft reads volumes that are in use, so that the Write that follows has little to send.
func (r *Repository) Draft(ctx context.Context, m *structs.Manifest, at Places) (added int64, err error) {
	t := r.newTake(m, true)
	err = r.writeVolumes(ctx, t, at)
	return t.added.Load(), err
}

// Write reads all of the manifest's volumes, which nothing may change meanwhile.
func (r *Repository) Write(ctx context.Context, m *structs.Manifest, at Places) (*Take, error) {
	t := r.newTake(m, false)
	return t, r.writeVolumes(ctx, t, at)
}

func (r *Repository) writeVolumes(ctx context.Context, t *Take, at Places) error {
	var parts, surveys []func(context.Context) error
	var folders []string
	for _, v := range t.Volumes {
		c := &contents{Name: v.ID, Device: v.Attachment == structs.BlockDevice}
		if t.Contents = append(t.Contents, c); !c.Device {
			folders = append(folders, filesPath(c.Name))
			surveys = append(surveys, func(ctx context.Context) error { return c.survey(ctx, filepath.Join(at.Root, filesPath(c.Name))) })
			continue
		}
		device, size, err := openDevice(filepath.Join(at.Devices, c.Name), os.O_RDONLY)
		if err != nil {
			return errs.Failed(errs.ReasonUnreadable, "volume %q cannot be read: %v", c.Name, err)
		}
		defer device.Close()
		g := r.meter.Add(size)
		parts = append(parts, func(ctx context.Context) error {
			return r.writeStream(ctx, t, c, deviceFile(c.Name), io.NewSectionReader(device, 0, size), g)
		})
	}
	if len(folders) > 0 {
		g := r.meter.Add(0)
		parts = slices.Insert(parts, 0, func(ctx context.Context) error {
			c, stop := call{args: append(t.flags(t.partTag(filesPart)), folders...), dir: at.Root}, func() {}
			if !at.InUse {
				c, stop = sparingCache(c, filepath.Join(at.Root, filesPath("")))
			}
			defer stop()
			err := r.write(ctx, t, c, g)
			if t.draft && errs.ReasonOf(err) == errs.ReasonUnreadable {
				return nil // files come and go
			}
			return err
		})
	}
	if t.draft {
		surveys = nil
	}
	return together(ctx, append(parts, surveys...))
}

// openDevice drops what the kernel has cached of it, which a writer that bypasses the cache may have outdated.
func openDevice(path string, mode int) (*os.File, int64, error) {
	device, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return nil, 0, err
	}
	size, err := device.Seek(0, io.SeekEnd)
	if err = cmp.Or(err, unix.Fadvise(int(device.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		_ = device.Close()
		return nil, 0, err
	}
	return device, size, nil
}
