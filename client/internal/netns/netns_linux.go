// Package netns makes and enters network namespaces, each of which is kept alive by a mount on a file.
package netns

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// onThread runs work on a thread that then ends, so that it may change its namespace.
func onThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The first thread never ends, and stands for the process. While it is held here, another is taken.
		defer runtime.UnlockOSThread()
		done <- onThread(work)
	}()
	return <-done
}

// Make mounts a new one at the path, with its loopback interface up.
func Make(path string) error {
	if err := os.WriteFile(path, nil, 0o400); err != nil {
		return err
	}
	return onThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := raiseLoopback(); err != nil {
			return err
		}
		return os.NewSyscallError("mount", unix.Mount("/proc/thread-self/ns/net", path, "", unix.MS_BIND, ""))
	})
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(socket)          //nolint:errcheck // nothing was written
	request, _ := unix.NewIfreq("lo") // the name is short enough
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("raise lo", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

// Exists is false after a reboot, which leaves only the file.
func Exists(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.NSFS_MAGIC
}

// Remove may be repeated. The namespace ends with its last process.
func Remove(path string) error {
	if Exists(path) {
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Enter moves the calling thread, which has to be locked.
func Enter(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("enter the allocation's network: %w", err)
	}
	return nil
}

// Within runs work in the namespace or, for "", as it is. The processes that it starts stay there.
func Within(path string, work func() error) error {
	if path == "" {
		return work()
	}
	return onThread(func() error {
		if err := Enter(path); err != nil {
			return err
		}
		return work()
	})
}
