//go:build linux

package local

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ext4State is what an ext4 superblock says of its file system.
type ext4State struct{ hasErrors, needsReplay bool }

func readExt4State(image io.ReaderAt) (ext4State, error) {
	const (
		start                          = 1024
		magicAt, stateAt, featuresAt   = 0x38, 0x3a, 0x60
		magic, errorsBit, needsRecover = 0xef53, 2, 4
	)
	super := make([]byte, 1024)
	if _, err := image.ReadAt(super, start); err != nil {
		return ext4State{}, err
	}
	field := func(at int) uint16 { return binary.LittleEndian.Uint16(super[at:]) }
	if field(magicAt) != magic {
		return ext4State{hasErrors: true}, nil
	}
	return ext4State{hasErrors: field(stateAt)&errorsBit != 0, needsReplay: field(featuresAt)&needsRecover != 0}, nil
}

// checkExt4 repairs an unmounted file system in which the kernel has met errors,
// as far as that is safe with nobody to ask.
func (p *plugin) checkExt4(v *volume, device *loop) error {
	state, err := readExt4State(device)
	if err == nil && state.needsReplay {
		// The kernel keeps a journal that it cannot replay, as on a full disk. The journal may also tell of errors.
		if err := ext4.mountBriefly(device, nil); err != nil && !isCorrupt(err) {
			return err
		}
		state, err = readExt4State(device)
	}
	if err != nil || !state.hasErrors {
		return err
	}
	if p.lacksRoom(v) {
		return refuse("the file system of volume %s has errors, and cannot be checked while the disk of %s is full", v.ID, p.config.Dir)
	}
	p.config.Logger.Warn("checking a file system that has errors", "volume", v.ID)
	err = repairExt4(device.Name())
	if exitCode(err)&fsckLeftErrors != 0 {
		return p.needsRepair(v, err)
	}
	return err
}

// The bits of e2fsck's exit code.
const fsckRepaired, fsckLeftErrors = 1, 4 | 8

func repairExt4(device string) error {
	if err := run("e2fsck", "-f", "-p", device); exitCode(err) != fsckRepaired {
		return err
	}
	return nil
}

// exitCode is zero unless err is that of a program that ran.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

func isCorrupt(err error) bool { return errors.Is(err, unix.EUCLEAN) || errors.Is(err, unix.EBADMSG) }

func (p *plugin) needsRepair(v *volume, cause error) error {
	return refuse("the file system of volume %s is damaged: %s (%v)", v.ID, p.repairAdvice(v), cause)
}

func (p *plugin) repairAdvice(v *volume) string {
	program := "e2fsck -f "
	if v.Filesystem == xfs {
		program = "xfs_repair -f "
	}
	return "stop its jobs, take a snapshot, and run " + program + p.volumes.data(v.ID)
}

// hasErrors reports whether the kernel has met damage in the file system. Only
// ext4 notes that on the disk; XFS is asked through its mount, if one is given.
func (p *plugin) hasErrors(v *volume, mount string) bool {
	if v.Filesystem == "" || v.BlockUser != "" {
		return false
	}
	if v.Filesystem == xfs {
		return mount != "" && xfsIsSick(mount)
	}
	image, err := os.Open(p.volumes.data(v.ID))
	if err != nil {
		return false
	}
	defer image.Close()
	state, _ := readExt4State(image)
	return state.hasErrors
}

func xfsIsSick(mount string) bool {
	const (
		ioctlGeometry, groupCountAt, sickAt = 0x8100587e, 3, 28 // XFS_IOC_FSGEOMETRY, in words
		ioctlGroup, groupSickAt             = 0xc080583d, 5     // XFS_IOC_AG_GEOMETRY
	)
	root, err := os.Open(mount)
	if err != nil {
		return isCorrupt(err)
	}
	defer root.Close()
	ask := func(request uintptr, words [64]uint32) [64]uint32 {
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, root.Fd(), request, uintptr(unsafe.Pointer(&words))) // no answer reads as healthy
		return words
	}
	whole := ask(ioctlGeometry, [64]uint32{})
	for group := range whole[groupCountAt] {
		if ask(ioctlGroup, [64]uint32{group})[groupSickAt] != 0 {
			return true
		}
	}
	return whole[sickAt] != 0
}

// dropLostAndFound removes the folder that mkfs.ext4 and e2fsck make, unless it
// holds anything. Programs such as initdb refuse a volume that is not empty.
func dropLostAndFound(mount string) {
	_ = unix.Rmdir(filepath.Join(mount, "lost+found"))
}
