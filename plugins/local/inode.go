//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An inode is a handle on a file of any kind. Taking one follows no link, and
// opens no pipe or device.
type inode struct {
	*os.File
	stat unix.Statx_t
}

func openInode(dir int, name string) (*inode, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	i := &inode{File: os.NewFile(uintptr(fd), name)}
	if err := i.refresh(); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	return i, nil
}

func (i *inode) refresh() error {
	return os.NewSyscallError("stat", unix.Statx(int(i.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &i.stat))
}

func (i *inode) kind() uint32 { return uint32(i.stat.Mode) & unix.S_IFMT }

// path leads to this very inode, even if it is a link, for calls that take no such handle.
func (i *inode) path() string { return fmt.Sprint("/proc/self/fd/", i.Fd()) }

// open leaves the time of access alone, if this process is allowed to.
func (i *inode) open(access int) (*os.File, error) {
	file, err := os.OpenFile(i.path(), access|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) {
		return os.OpenFile(i.path(), access, 0)
	}
	return file, err
}

func (i *inode) setTimes(accessed, modified unix.StatxTimestamp) error {
	atime, atimeErr := unix.TimeToTimespec(timeOf(accessed))
	mtime, mtimeErr := unix.TimeToTimespec(timeOf(modified))
	if err := cmp.Or(atimeErr, mtimeErr); err != nil {
		return err
	}
	return unix.UtimesNano(i.path(), []unix.Timespec{atime, mtime})
}

func timeOf(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
