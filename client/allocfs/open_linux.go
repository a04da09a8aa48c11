package allocfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// openBeneath returns a handle that can be asked about but not read, so a FIFO or a device is not opened.
// os.Root would cross mounts, and follow links into the secrets.
func openBeneath(root *os.File, name string) (*os.File, error) {
	fd, err := unix.Openat2(int(root.Fd()), name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	switch {
	case errors.Is(err, unix.EXDEV):
		return nil, errMount
	case errors.Is(err, unix.ENOSYS):
		return nil, errors.New("reading an allocation's files needs Linux 5.6")
	case err != nil:
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func readLink(link *os.File) (string, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(link.Fd()), "", target)
	return string(target[:max(n, 0)]), err
}
