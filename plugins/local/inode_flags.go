//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// inodeFlags are those of chattr(1).
type inodeFlags uint32

const (
	flagSync      inodeFlags = 0x8
	flagImmutable inodeFlags = 0x10
	flagAppend    inodeFlags = 0x20
	flagNoDump    inodeFlags = 0x40
	flagNoAtime   inodeFlags = 0x80
	flagDirSync   inodeFlags = 0x10000
	flagNoCOW     inodeFlags = 0x800000

	sealingFlags = flagImmutable | flagAppend
	// keptFlags say how a file behaves. The others say how a file system has laid it out.
	keptFlags = sealingFlags | flagSync | flagNoDump | flagNoAtime | flagDirSync | flagNoCOW
)

func allFlagsOf(file *os.File) (inodeFlags, error) {
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if errors.Is(err, unix.ENOTTY) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EINVAL) {
		return 0, nil // the file system has none
	}
	return inodeFlags(flags), os.NewSyscallError("read its flags", err)
}

func flagsOf(file *os.File) (inodeFlags, error) {
	flags, err := allFlagsOf(file)
	return flags & keptFlags, err
}

func setFlags(file *os.File, flags inodeFlags) error {
	present, err := allFlagsOf(file)
	if err != nil || present&keptFlags == flags {
		return err
	}
	if err := unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(present&^keptFlags|flags)); err != nil {
		return fmt.Errorf("give it the chattr flags %#x: %w", flags, err)
	}
	return nil
}

func setFlagsAt(root *os.Root, path string, flags inodeFlags) error {
	file, err := root.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return cmp.Or(setFlags(file, flags), file.Sync())
}

// removeTree also removes immutable and append-only files, as deleting an image would.
func removeTree(dir string) error {
	if err := os.RemoveAll(dir); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err := unseal(unix.AT_FDCWD, dir); err != nil {
		return fmt.Errorf("remove %s: %w", dir, err)
	}
	return os.RemoveAll(dir)
}

func unseal(dir int, name string) error {
	i, err := openInode(dir, name)
	if err != nil {
		return err
	}
	defer i.Close()
	if i.kind() != unix.S_IFDIR && i.kind() != unix.S_IFREG {
		return nil
	}
	file, err := i.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	flags, err := flagsOf(file)
	if err != nil {
		return err
	}
	if err := setFlags(file, flags&^sealingFlags); err != nil || i.kind() == unix.S_IFREG {
		return err
	}
	children, err := file.Readdirnames(0)
	for _, child := range children {
		err = cmp.Or(err, unseal(int(file.Fd()), child))
	}
	return err
}
