package store

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
)

// The number of the last commit is also kept beside the file, where it shows up an older copy that has been
// put in the file's place. It is written after each commit and not waited for, so it can only lag.

func commitPath(path string) string { return path + ".commit" }

func encodeCommit(number int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(number)) }

// commitNote has the number twice, which tells it from junk.
func commitNote(number int) []byte { return slices.Concat(encodeCommit(number), encodeCommit(^number)) }

// notedCommit returns the last commit that the file is known to have had, or zero.
func notedCommit(path string) (int, error) {
	note, err := os.ReadFile(commitPath(path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if len(note) < 8 {
		return 0, nil
	}
	if last := int(binary.BigEndian.Uint64(note)); slices.Equal(note, commitNote(last)) {
		return last, nil
	}
	return 0, nil
}

// noteCommit may fail, as on a full disk: the note then lags.
func noteCommit(path string, number int) {
	if file, err := os.OpenFile(commitPath(path), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(commitNote(number))
		_ = file.Close()
	}
}
