package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// stdio is a command's three pipes, or its terminal. The command never holds a file
// of the agent's, so nothing that it leaves behind can keep its caller waiting.
type stdio struct {
	// theirs are the command's standard files, and ours the other ends. A terminal has one of each.
	theirs, ours []*os.File
	copying      sync.WaitGroup
	// stopFeeding is nil until the start.
	stopFeeding func()
}

func newStdio(exec Exec, user *syscall.Credential) (s *stdio, err error) {
	if s = new(stdio); exec.TTY {
		err = s.openTerminal(exec.Size)
	} else {
		err = s.openPipes()
	}
	for _, file := range s.theirs {
		if err == nil && user != nil {
			// Only the owner can open it again, as /dev/stdout.
			err = file.Chown(int(user.Uid), int(user.Gid))
		}
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("make the command's standard files: %w", err)
	}
	return s, nil
}

func (s *stdio) openPipes() error {
	for fd := range 3 {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		if fd == unix.Stdin {
			ours, theirs = theirs, ours
		}
		s.ours, s.theirs = append(s.ours, ours), append(s.theirs, theirs)
	}
	return nil
}

// openTerminal uses the task's own /dev/pts. It does the work of creack/pty, which
// imports os/exec, as this package cannot.
func (s *stdio) openTerminal(size TerminalSize) error {
	master, err := os.OpenFile("/dev/pts/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if errors.Is(err, os.ErrPermission) { // a host's is often for root alone
		master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		return err
	}
	s.ours = []*os.File{master}
	return errors.Join(resize(master, size), withFD(master, func(fd int) error {
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			return err
		}
		slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			return errno
		}
		s.theirs = []*os.File{os.NewFile(slave, "terminal")}
		return nil
	}))
}

func resize(terminal *os.File, size TerminalSize) error {
	return withFD(terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

// withFD leaves the file non-blocking, which File.Fd would not.
func withFD(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}

func (s *stdio) fds() (fds []uintptr) {
	for fd := range 3 {
		fds = append(fds, s.theirs[fd%len(s.theirs)].Fd())
	}
	return fds
}

// start begins to copy, once the command has its files.
func (s *stdio) start(exec Exec) {
	closeAll(s.theirs)
	input := s.ours[0]
	s.stopFeeding = exec.Feed(input, input.Close, func(_ context.Context, size TerminalSize) {
		_ = resize(input, size) // the command may have ended
	})
	if exec.TTY {
		s.copying.Go(func() { copyOutput(exec.Stdout, input) })
		return
	}
	s.copying.Go(func() { copyOutput(exec.Stdout, s.ours[unix.Stdout]) })
	s.copying.Go(func() { copyOutput(exec.Stderr, s.ours[unix.Stderr]) })
}

// drain returns when all that the command wrote has been passed on. What it has left
// behind may hold its files open, and is not waited for long.
func (s *stdio) drain() {
	for _, file := range s.ours {
		_ = file.SetReadDeadline(time.Now().Add(KillGrace / 2)) // the input may be closed
	}
	s.copying.Wait()
}

// copyOutput takes, at the deadline, what a slow reader has left in the file.
func copyOutput(to io.Writer, from *os.File) {
	if _, err := io.Copy(to, from); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	const largestPipe = 1 << 20
	_ = withFD(from, func(fd int) error {
		_, err := io.CopyN(to, nonBlocking(fd), largestPipe)
		return err // it ends at EAGAIN
	})
}

type nonBlocking int

func (fd nonBlocking) Read(data []byte) (int, error) {
	n, err := unix.Read(int(fd), data)
	if n <= 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

func (s *stdio) close() {
	closeAll(slices.Concat(s.theirs, s.ours))
	if s.stopFeeding != nil {
		s.stopFeeding()
	}
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // perhaps not for the first time
	}
}
