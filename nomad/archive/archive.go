// Package archive reads and writes the file that holds a backup of the cluster's state.
package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// A backup is a gzipped tar of these three files, in this order. sha256sum can check it.
const (
	backupInfoFile  = "meta.json"
	backupStateFile = "state.bin"
	backupSumsFile  = "SHA256SUMS"

	maxBackupState = 4 << 30
	maxBackupNote  = 64 << 10
)

// Info describes a backup. It is stored in it, as JSON.
type Info struct {
	Format int
	// Index is the last entry that it holds, and Size that of the state before compression.
	Index uint64
	Size  int64
	// Sealed is true if only servers with the same secrets key can restore it.
	Sealed bool
	// NeedsKeys names the keys that its secrets are sealed with, and that it does not hold.
	NeedsKeys []structs.KeyID `json:",omitempty"`
	// SealedKeys holds the others, sealed as the state is. Only a backup that is Sealed has any.
	SealedKeys []byte `json:",omitempty"`
	Version    string
	CreatedAt  time.Time
}

// Inspect reads a whole backup, checks it against its checksums, and describes it.
func Inspect(r io.Reader) (Info, error) {
	info, err := Unpack(r, io.Discard)
	info.SealedKeys = nil
	return info, err
}

func backupSums(info, content []byte) []byte {
	return fmt.Appendf(nil, "%x  %s\n%x  %s\n", info, backupInfoFile, content, backupStateFile)
}

// Pack returns the file for a state.
func Pack(info Info, content []byte) ([]byte, error) {
	note, err := json.Marshal(info)
	if err != nil {
		return nil, err
	}
	noteSum, contentSum := sha256.Sum256(note), sha256.Sum256(content)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	add := func(name string, data []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(data)), ModTime: info.CreatedAt}); err != nil {
			return err
		}
		_, err := archive.Write(data)
		return err
	}
	err = errors.Join(add(backupInfoFile, note), add(backupStateFile, content), add(backupSumsFile, backupSums(noteSum[:], contentSum[:])),
		archive.Close(), zipper.Close())
	return packed.Bytes(), err
}

// Unpack copies the state to content, which is not to be trusted unless the error is nil.
func Unpack(r io.Reader, content io.Writer) (Info, error) {
	var info Info
	note, err := readBackup(r, content)
	if err == nil {
		err = json.Unmarshal(note, &info)
	}
	switch {
	case err != nil:
		return Info{}, errs.Errorf(errs.Invalid, "the file is damaged, or is not a backup: %v", err)
	case info.Format < 1:
		return Info{}, errs.Errorf(errs.Invalid, "the file is not one of Pannier's backups; to move volumes from Nomad, use `pannier volume import`")
	case info.Format > state.Format:
		return Info{}, errs.Errorf(errs.Invalid, "%v", &state.NewerFormatError{Format: info.Format})
	}
	return info, nil
}

func readBackup(r io.Reader, content io.Writer) ([]byte, error) {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	archive := tar.NewReader(unzipped)
	var note, sums bytes.Buffer
	contentSum := sha256.New()
	if err := copyMember(&note, archive, backupInfoFile, maxBackupNote); err != nil {
		return nil, err
	}
	if err := copyMember(io.MultiWriter(content, contentSum), archive, backupStateFile, maxBackupState); err != nil {
		return nil, err
	}
	if err := copyMember(&sums, archive, backupSumsFile, maxBackupNote); err != nil {
		return nil, err
	}
	// Reading to the end makes gzip check its own sum, and so finds a file that is cut short.
	if _, err := io.CopyN(io.Discard, unzipped, maxBackupNote); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("more follows the checksums"))
	}
	if noteSum := sha256.Sum256(note.Bytes()); !bytes.Equal(sums.Bytes(), backupSums(noteSum[:], contentSum.Sum(nil))) {
		return nil, errors.New("its checksums do not match")
	}
	return note.Bytes(), nil
}

func copyMember(to io.Writer, archive *tar.Reader, name string, limit int64) error {
	header, err := archive.Next()
	switch {
	case err != nil:
		return fmt.Errorf("find %s: %w", name, err)
	case header.Name != name:
		return fmt.Errorf("it has %.80q in place of %s", header.Name, name)
	case header.Size > limit:
		return fmt.Errorf("%s is %d bytes long; the limit is %d", name, header.Size, limit)
	}
	_, err = io.Copy(to, archive)
	return err
}
