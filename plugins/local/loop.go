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
	"google.golang.org/grpc/status"
)

const loopControl = "/dev/loop-control"

// A loop is an open loop device, which cannot go away until it is closed.
type loop struct {
	*os.File
	flags uint32
	// isNew means that this process just set it up, so nothing is mounted from it.
	isNew bool
}

func haveLoopDevices() bool {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	return err == nil && control.Close() == nil
}

// claimLoop returns the image's one writable loop device, set up with sectors of that size if
// there is none. Two devices on one image would each cache it and corrupt it.
// So nodes on one machine share the device, and other machines are kept out by
// a lock on the open image, which the kernel holds for as long as the device.
func claimLoop(image string, sector uint32) (*loop, error) {
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A device that is being torn down holds the lock for a moment after it has vanished.
	for range 100 {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return newLoop(file, sector, unix.LO_FLAGS_AUTOCLEAR)
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("lock %s: %w", image, err)
		}
		if device, err := findLoop(image, false); device != nil || err != nil {
			return device, err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, elsewhereError{refuse("%s is in use on another machine", image)}
}

// An elsewhereError says that another machine has the image on a loop device.
type elsewhereError struct{ error }

func (e elsewhereError) GRPCStatus() *status.Status { return status.Convert(e.error) }

// readOnlyLoop exists because a read-only mount of a device node does not stop
// writes to the device.
func readOnlyLoop(image string, sector uint32) (*loop, error) {
	if device, err := findLoop(image, true); device != nil || err != nil {
		return device, err
	}
	file, err := os.Open(image)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return newLoop(file, sector, unix.LO_FLAGS_READ_ONLY)
}

func newLoop(image *os.File, sector, flags uint32) (*loop, error) {
	control, err := os.OpenFile(loopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(image.Fd()), Size: sector, Info: unix.LoopInfo64{Flags: flags}}
	var last error
	for attempt := range 100 { // others may take the free device first
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("find a free loop device: %w", err)
		}
		name := loopName(fmt.Sprint("loop", number))
		if attempt < 50 && name.isSpent() { // in the end a spent one will do
			name.renew()
			time.Sleep(10 * time.Millisecond)
			continue
		}
		device, err := os.OpenFile(name.path(), os.O_RDWR, 0)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENXIO) { // it is being renewed
			last = err
			time.Sleep(10 * time.Millisecond)
			continue
		} else if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			bypassCache(device, image)
			return &loop{File: device, flags: flags, isNew: true}, nil
		}
		_ = device.Close() // nothing was written
		if last = fmt.Errorf("set up %s: %w", device.Name(), err); !errors.Is(err, unix.EBUSY) {
			break
		}
	}
	return nil, last
}

// bypassCache keeps the kernel from caching a volume twice, as its files and as its image. That is only for XFS: on ext4 a snapshot
// reads the image while it is frozen, and btrfs fails its checksums if a page changes while it is written directly.
func bypassCache(device, image *os.File) {
	if isOn(image, unix.XFS_SUPER_MAGIC) {
		// Unlike the flag at set-up, this never changes the size of a sector. It fails if the disk's are larger, or they are smaller than a block that the image shares.
		_ = unix.IoctlSetInt(int(device.Fd()), unix.LOOP_SET_DIRECT_IO, 1)
	}
}

const (
	// largeSector is a block of XFS. Only whole ones can be written directly once an image shares them with a snapshot.
	largeSector = 4096
	// leastForLargeSectors is the size from which mkfs.ext4 makes blocks of that size.
	leastForLargeSectors = 512 << 20
)

// sectorFor leaves a bare block device the sectors that every program expects.
func sectorFor(image contents, folder string) uint32 {
	var fs unix.Statfs_t
	if image.Filesystem != "" && image.Bytes >= leastForLargeSectors && unix.Statfs(folder, &fs) == nil && fs.Type == unix.XFS_SUPER_MAGIC {
		return largeSector
	}
	return 0
}

// findLoop returns nil if the image has no such device on this machine.
func findLoop(image string, readOnly bool) (*loop, error) {
	var backing unix.Stat_t
	if err := unix.Stat(image, &backing); err != nil {
		return nil, &os.PathError{Op: "stat", Path: image, Err: err}
	}
	paths, err := filepath.Glob("/dev/loop[0-9]*")
	for _, path := range paths {
		device, err := os.Open(path)
		if err != nil {
			continue
		}
		info, err := unix.IoctlLoopGetStatus64(int(device.Fd()))
		if err == nil && info.Device == backing.Dev && info.Inode == backing.Ino && (info.Flags&unix.LO_FLAGS_READ_ONLY != 0) == readOnly {
			return &loop{File: device, flags: info.Flags}, nil
		}
		_ = device.Close() // opened only to ask
	}
	return nil, err
}

// eachLoop visits the image's read-only device and its writable one, if they exist.
func eachLoop(image string, visit func(*loop) error) error {
	for _, readOnly := range []bool{true, false} {
		device, err := findLoop(image, readOnly)
		if device != nil {
			if err = visit(device); err == nil {
				err = device.Close()
			} else {
				_ = device.Close() // the visit's error says more
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// releaseLoops has the kernel remove the image's devices once nothing uses them.
func releaseLoops(image string) error {
	err := eachLoop(image, func(device *loop) error {
		if device.name().refusesDiscards() {
			return nil
		}
		return device.release()
	})
	return cmp.Or(err, retireLoop(image))
}

// retireLoop ends the image's device if it refuses discards and nothing is mounted from it.
func retireLoop(image string) error {
	device, err := findLoop(image, false)
	if device == nil {
		return err
	}
	_ = device.Close() // opened only to find its name
	if !device.name().refusesDiscards() {
		return nil
	}
	return device.name().retire()
}

func (l *loop) release() error { return l.ioctl("release", unix.LOOP_CLR_FD) }

// keep makes the device stay when nothing has it open.
func (l *loop) keep() error {
	if l.flags&unix.LO_FLAGS_AUTOCLEAR == 0 {
		return nil
	}
	return os.NewSyscallError("keep "+l.Name(), unix.IoctlLoopSetStatus64(int(l.Fd()), &unix.LoopInfo64{}))
}

func (l *loop) refreshSize() error { return l.ioctl("resize", unix.LOOP_SET_CAPACITY) }

func (l *loop) ioctl(verb string, request uint) error {
	return os.NewSyscallError(verb+" "+l.Name(), unix.IoctlSetInt(int(l.Fd()), request, 0))
}
