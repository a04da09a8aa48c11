package transfer

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

const (
	// leastBlock is a database's page. A larger volume has larger blocks, so that it has no more than maxBlocks.
	leastBlock, maxBlocks = 8 << 10, 16 << 20
	// segmentBlocks is how many are asked about at once.
	segmentBlocks = 4096
)

func blockSizeFor(volume int64) int64 {
	size := int64(leastBlock)
	for volume/size > maxBlocks {
		size *= 2
	}
	return size
}

func isZero(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

// eachChunk reads a part of a file in whole blocks, but for the last. It stops early where the file does.
func eachChunk(file io.ReaderAt, s span, blockSize int64, visit func(offset int64, data []byte) error) error {
	buffer := make([]byte, min(max(chunkSize, blockSize), s.length))
	for at, end := s.offset, s.offset+s.length; at < end; at += int64(len(buffer)) {
		n, err := file.ReadAt(buffer[:min(end-at, int64(len(buffer)))], at)
		if errors.Is(err, io.EOF) {
			err, end = nil, at
		}
		if err == nil {
			err = visit(at, buffer[:n])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sumBlocks puts the sum of each block of the data in its place. The data begins at a block's start.
func sumBlocks(sums []uint64, blockSize, offset int64, data []byte) {
	i := offset / blockSize
	for block := range slices.Chunk(data, int(blockSize)) {
		sums[i], i = xxhash.Sum64(block), i+1
	}
}

// sendBlocks answers segments until the receiver hangs up.
func (s *source) sendBlocks(in *gob.Decoder, out frameWriter) error {
	for {
		var wanted segment
		if err := in.Decode(&wanted); err != nil {
			return err
		}
		if wanted.BlockSize < leastBlock || wanted.BlockSize > 1<<30 || wanted.Length < 0 || (wanted.Length+wanted.BlockSize-1)/wanted.BlockSize != int64(len(wanted.Sums)) {
			return errors.New("the receiver asks for a malformed segment")
		}
		if err := s.sendSegment(wanted, out); err != nil {
			return err
		}
		if err := out.send(frame{Done: true}); err != nil {
			return err
		}
	}
}

// sendSegment sends nothing of a file that has gone or shrunk since the scan. The next one finds that changed.
func (s *source) sendSegment(wanted segment, out frameWriter) error {
	file, err := s.open(wanted.Path)
	if file == nil {
		return err
	}
	defer file.Close()
	size := int(wanted.BlockSize)
	return eachChunk(file, span{wanted.Offset, wanted.Length}, wanted.BlockSize, func(offset int64, data []byte) error {
		sums := wanted.Sums[(offset-wanted.Offset)/wanted.BlockSize:]
		for at := 0; at < len(data); at += size {
			block := data[at:min(at+size, len(data))]
			// A block that the file now ends in would give the receiver a wrong sum.
			whole := len(block) == size || offset+int64(len(data)) == wanted.Offset+wanted.Length
			if !whole || xxhash.Sum64(block) == sums[at/size] {
				continue
			}
			f := frame{Offset: offset + int64(at), Data: block}
			if isZero(block) {
				f.Data, f.Zeros = nil, int64(len(block))
			}
			if err := out.send(f); err != nil {
				return err
			}
		}
		return nil
	})
}

// open returns the device, or a file of the round's scan. It is nil with no error if that has been replaced.
func (s *source) open(name string) (*os.File, error) {
	if s.Device {
		return os.Open(s.Path)
	}
	if now, _, err := s.pending.stat(name); !s.pending.files[name].isFile() || err != nil || now.identity != s.pending.files[name].identity {
		return nil, unlessVanished(err)
	}
	file, err := os.OpenFile(filepath.Join(s.pending.root, name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	return file, unlessVanished(err)
}
