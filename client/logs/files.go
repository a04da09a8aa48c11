// Package logs writes a task's output to rotated files, and reads it back.
//
// A stream is the files TASK.STREAM.0, TASK.STREAM.1 and so on. Only the highest
// is written to, and it is complete before the next one appears. Tasks can reach
// the folder, so neither it nor a file in it is opened through a symbolic link.
package logs

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Stream is one of a task's two outputs.
type Stream string

// The streams, as the API and the file names spell them.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// OpenDir opens a folder of logs.
func OpenDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// series names the files of one stream. It reaches them through the open folder,
// as a sandboxed supervisor has no path to it.
type series struct {
	dir    *os.File
	prefix string
}

func newSeries(dir *os.File, task string, stream Stream) (series, error) {
	prefix := task + "." + string(stream) + "."
	if strings.Contains(prefix, "/") {
		return series{}, fmt.Errorf("log name %q contains a slash", prefix)
	}
	return series{dir, prefix}, nil
}

func (s series) name(index int) string { return s.prefix + strconv.Itoa(index) }

func (s series) openAt(name string, flags int) (*os.File, error) {
	// O_NONBLOCK keeps a FIFO from blocking the open.
	fd, err := unix.Openat(int(s.dir.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// open opens one of the files and returns its size.
func (s series) open(index, flags int) (*os.File, int64, error) {
	file, err := s.openAt(s.name(index), flags)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("log %s is not a regular file", file.Name())
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

// indexes lists the files that exist, oldest first.
func (s series) indexes() ([]int, error) {
	dir, err := s.openAt(".", os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	var found []int
	for _, name := range names {
		index, err := strconv.Atoi(strings.TrimPrefix(name, s.prefix))
		if err == nil && index >= 0 && name == s.name(index) {
			found = append(found, index)
		}
	}
	slices.Sort(found)
	return found, err
}
