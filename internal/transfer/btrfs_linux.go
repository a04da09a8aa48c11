package transfer

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/extents"
)

const (
	// subvolumeInode is that of the root of each. In a snapshot, stubInode is that of the empty folder which stands for one inside.
	subvolumeInode, stubInode = 256, 2

	sendMagic = "btrfs-stream\x00\x01\x00\x00\x00"
	// These are the commands of a send stream that matter here, and their attributes.
	sendRename, sendClone, sendEnd, sendUpdateExtent            = 9, 16, 21, 22
	attrSize, attrPath, attrPathTo, attrOffset, attrCloneLength = 4, 15, 16, 18, 24
)

// OnBtrfs reports whether the folder is on that file system.
func OnBtrfs(folder string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(folder, &fs) == nil && uint32(fs.Type) == unix.BTRFS_SUPER_MAGIC
}

func isSubvolume(folder string) bool {
	var stat unix.Stat_t
	return unix.Lstat(folder, &stat) == nil && stat.Ino == subvolumeInode && OnBtrfs(folder)
}

func btrfs(ctx context.Context, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	command := exec.CommandContext(ctx, "btrfs", args...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("btrfs %s: %w: %s", args[0], err, bytes.TrimSpace(complaint.Bytes()))
	}
	return output, nil
}

// RemoveSnapshots removes a sender's folder for snapshots, if that exists, with all that it has left there.
func RemoveSnapshots(ctx context.Context, folder string) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		_, failed := btrfs(ctx, "subvolume", "delete", filepath.Join(folder, entry.Name()))
		err = errors.Join(err, failed)
	}
	return errors.Join(err, os.Remove(folder))
}

// A span is a part of a file.
type span struct{ offset, length int64 }

// A difference is what has happened between two snapshots.
type difference struct {
	// written holds, by the name that a file had at that point of the stream, the parts that have other data.
	written map[string][]span
	// renamed holds both names of each renaming. Below such a folder the names in written say nothing.
	renamed map[string]bool
}

func compareSnapshots(ctx context.Context, older, newer string) (*difference, error) {
	stream, err := btrfs(ctx, "send", "--quiet", "--no-data", "-p", older, newer)
	if err != nil {
		return nil, err
	}
	return readSendStream(bytes.NewReader(stream))
}

// compareExtents compares a volume with a snapshot of it. It follows each file by its identity, so no renaming matters.
func compareExtents(ctx context.Context, snapshot, live *view) (*difference, error) {
	names := map[identity]string{}
	for name, was := range snapshot.files {
		names[was.identity] = name
	}
	d := &difference{written: map[string][]span{}}
	for name, now := range live.files {
		old, known := names[now.identity]
		if was := snapshot.files[old]; !known || !now.isFile() || was.settled && was.sameAs(now) {
			continue
		}
		if err := cmp.Or(ctx.Err(), d.addChanges(name, filepath.Join(snapshot.root, old), filepath.Join(live.root, name))); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *difference) addChanges(name, older, newer string) error {
	var files [2]*os.File
	for i, path := range []string{older, newer} {
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		files[i] = file
	}
	changed, err := extents.Differences(files[0], files[1])
	for _, s := range changed {
		d.add(name, span{s.Start, s.End - s.Start})
	}
	return err
}

func readSendStream(stream io.Reader) (*difference, error) {
	magic := make([]byte, len(sendMagic))
	if _, err := io.ReadFull(stream, magic); err != nil || string(magic) != sendMagic {
		return nil, errors.New("btrfs send gave no stream of version 1")
	}
	d := &difference{written: map[string][]span{}, renamed: map[string]bool{}}
	for {
		command, attributes, err := readSendCommand(stream)
		number := func(attribute uint16) int64 {
			if len(attributes[attribute]) != 8 {
				err = errors.New("a command lacks a number")
				return 0
			}
			return int64(binary.LittleEndian.Uint64(attributes[attribute]))
		}
		switch name := string(attributes[attrPath]); command {
		case sendEnd:
			return d, nil
		case sendRename:
			d.renamed[name], d.renamed[string(attributes[attrPathTo])] = true, true
		case sendUpdateExtent:
			d.add(name, span{number(attrOffset), number(attrSize)})
		case sendClone:
			d.add(name, span{number(attrOffset), number(attrCloneLength)})
		}
		if err != nil {
			return nil, fmt.Errorf("read what btrfs send gave: %w", err)
		}
	}
}

func (d *difference) add(name string, s span) {
	if spans := d.written[name]; len(spans) > 0 && spans[len(spans)-1].offset+spans[len(spans)-1].length == s.offset {
		spans[len(spans)-1].length += s.length
	} else {
		d.written[name] = append(spans, s)
	}
}

func readSendCommand(stream io.Reader) (command uint16, attributes map[uint16][]byte, _ error) {
	var header struct {
		Length   uint32
		Command  uint16
		Checksum uint32
	}
	if err := binary.Read(stream, binary.LittleEndian, &header); err != nil {
		return 0, nil, err
	}
	body, err := io.ReadAll(io.LimitReader(stream, int64(header.Length)))
	if err != nil || len(body) != int(header.Length) {
		return 0, nil, io.ErrUnexpectedEOF
	}
	for attributes = map[uint16][]byte{}; len(body) >= 4; {
		end := 4 + int(binary.LittleEndian.Uint16(body[2:]))
		if end > len(body) {
			return 0, nil, io.ErrUnexpectedEOF
		}
		attributes[binary.LittleEndian.Uint16(body)], body = body[4:end], body[end:]
	}
	return header.Command, attributes, nil
}
