// Package transfer copies volumes that are in use from a sender to a receiver, in rounds.
//
// The rsync program copies new files, and all of a tree but the contents of files that have been copied before. It would take
// those for unchanged by their size and time, which a program can set back, and would read both copies of the others twice.
// So the sender lists the files whose time of change has moved, which no program can set. Where the volume is a btrfs subvolume,
// `btrfs send` says which parts of them differ between two snapshots. Elsewhere, and for a device, the sender compares each
// block with a sum that the receiver has kept. The last round ends with a comparison of both trees.
//
// The receiver makes a connection for each request, by a socket that leads to the sender. Whoever joins
// the two writes one line on it first, which is empty or says why the sender cannot be reached.
package transfer

import (
	"cmp"
	"errors"
	"io"
	"os/exec"
	"path/filepath"

	"github.com/pannier-io/pannier/structs/errs"
)

// Volume is a file system or a block device, as one end has it. Both ends list theirs in the same order.
type Volume struct {
	Name, Path string
	Device     bool
}

// FindRsync returns the program's path.
func FindRsync() (string, error) {
	path, err := exec.LookPath("rsync")
	if err != nil {
		return "", errs.Failed(errs.ReasonNoRsync, "rsync is not installed, or not on the agent's PATH")
	}
	return filepath.Abs(path)
}

// unbuffered keeps gob from reading beyond a message, where rsync's stream may begin.
type unbuffered struct{ io.Reader }

func (r unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return b[0], err
}

// ReadLine returns a short line without its end, and reads nothing beyond that.
func ReadLine(from io.Reader) (string, error) {
	var line []byte
	for {
		b, err := unbuffered{from}.ReadByte()
		switch {
		case err != nil || len(line) > errs.MaxMessage:
			return "", cmp.Or(err, errors.New("a line is too long"))
		case b == '\n':
			return string(line), nil
		}
		line = append(line, b)
	}
}
