//go:build linux

package local

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// reserveInterval is how soon a node acts on a volume that another machine has made preallocated.
const reserveInterval = 5 * time.Second

// discardOptions have a file system give the room of deleted files back to the disk, or keep it.
func (v *volume) discardOptions(asked []string) []string {
	if v.Settings.Preallocate {
		return slices.DeleteFunc(slices.Clone(asked), func(option string) bool { return option == "discard" })
	}
	if slices.Contains(asked, "nodiscard") {
		return asked
	}
	return append([]string{"discard"}, asked...)
}

// reserve allocates all of a preallocated image, and keeps trims on this machine from undoing that.
func (p *plugin) reserve(v *volume) error {
	if !v.Settings.Preallocate {
		return nil
	}
	path := p.volumes.data(v.ID)
	device, err := findLoop(path, false)
	if err != nil {
		return err
	}
	if device != nil {
		if err := errors.Join(device.refuseDiscards(), device.Close()); err != nil {
			return err
		}
	}
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer image.Close()
	return os.NewSyscallError("preallocate", unix.Fallocate(int(image.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, v.Bytes))
}

func (p *plugin) isReserved(v *volume) bool {
	var image unix.Stat_t
	return unix.Stat(p.volumes.data(v.ID), &image) == nil && image.Blocks*sectorBytes >= v.Bytes
}

// lacksRoom reports whether writes to the volume may fail for want of room below it.
func (p *plugin) lacksRoom(v *volume) bool {
	bytes, _, err := usage(p.volumes.dir)
	return err == nil && bytes.GetAvailable() == 0 && (!v.Settings.Preallocate || !p.isReserved(v))
}

// keepReserved looks after the preallocated images on this machine's devices. A loop device also makes
// holes when it is told to write zeros, and a plugin with a read-only /sys cannot stop discards.
func (p *plugin) keepReserved(ctx context.Context) {
	renewStrayLoops()
	for _, name := range loopNames() {
		id, _ := name.image()
		if id == "" {
			continue
		}
		v, err := p.volumes.get(id)
		if err != nil || !v.Settings.Preallocate && !name.refusesDiscards() {
			continue
		}
		soon, cancel := context.WithTimeout(ctx, reserveInterval/10)
		if err = p.folder.check(soon); err == nil {
			err = p.volumes.with(soon, id, func(v *volume) error {
				if name.refusesDiscards() && p.isReserved(v) {
					return p.retireIfIdle(v)
				}
				return cmp.Or(p.reserve(v), p.retireIfIdle(v))
			})
		}
		if cancel(); err != nil {
			p.config.Logger.Debug("cannot reserve an image's room", "volume", id, "error", err)
		}
	}
}

// retireIfIdle lets go of a device that was kept only because it refuses discards.
func (p *plugin) retireIfIdle(v *volume) error {
	if v.Kind != KindImage || v.BlockUser != "" {
		return nil
	}
	return ignoreAbsent(retireLoop(p.volumes.data(v.ID)))
}
