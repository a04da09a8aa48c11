package restic

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	blockSize  = 4096
	bufferSize = 1 << 20
)

var zeros = make([]byte, bufferSize)

// splitter sorts a stream into runs of data and of whole blocks of zeros.
type splitter struct {
	data  func(data []byte, at int64) error
	zeros func(at, length int64) error
	// at is the length so far, and pending that of the zeros at its end.
	at, pending int64
}

// split has feed write a stream to the splitter.
func (s *splitter) split(feed func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(s, bufferSize)
	if err := feed(buffered); err != nil {
		return err
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	return s.endZeros()
}

func (s *splitter) Write(all []byte) (int, error) {
	for rest := all; len(rest) > 0; {
		length, zero := s.nextRun(rest)
		if zero {
			s.pending += int64(length)
		} else if err := cmp.Or(s.endZeros(), s.data(rest[:length], s.at)); err != nil {
			return 0, err
		}
		s.at, rest = s.at+int64(length), rest[length:]
	}
	return len(all), nil
}

func (s *splitter) nextRun(data []byte) (length int, zero bool) {
	for length < len(data) {
		size := min(len(data)-length, blockSize-int((s.at+int64(length))%blockSize))
		empty := bytes.Equal(data[length:length+size], zeros[:size])
		if length > 0 && empty != zero {
			break
		}
		length, zero = length+size, empty
	}
	return length, zero
}

func (s *splitter) endZeros() error {
	length := s.pending
	if s.pending = 0; length == 0 {
		return nil
	}
	return s.zeros(s.at-length, length)
}

func writeAt(file *os.File) func([]byte, int64) error {
	return func(data []byte, at int64) error {
		_, err := file.WriteAt(data, at)
		return err
	}
}

func punch(file *os.File, at, length int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, length)
}

// intoHoles fills a file that is one hole so far.
func intoHoles(file *os.File) *splitter {
	return &splitter{data: writeAt(file), zeros: func(int64, int64) error { return nil }}
}

// intoDevice fills a device, whose blocks may hold anything even when it is new. A thin one stays so.
func intoDevice(device *os.File) *splitter {
	return &splitter{data: writeAt(device), zeros: func(at, length int64) error {
		if length >= bufferSize && punch(device, at, length) == nil {
			return nil
		}
		for end := at + length; at < end; at += bufferSize {
			if _, err := device.WriteAt(zeros[:min(end-at, bufferSize)], at); err != nil {
				return err
			}
		}
		return nil
	}}
}

// digHoles frees a file's blocks of zeros, if its file system can.
func digHoles(file *os.File) error {
	s := &splitter{data: func([]byte, int64) error { return nil }, zeros: func(at, length int64) error { return punch(file, at, length) }}
	err := s.split(func(to io.Writer) error {
		_, err := io.Copy(to, file)
		return err
	})
	if errors.Is(err, unix.ENOTSUP) {
		return nil
	}
	return err
}
