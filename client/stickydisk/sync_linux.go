package stickydisk

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem takes one wait for the disk, however many files have arrived.
func syncFileSystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
