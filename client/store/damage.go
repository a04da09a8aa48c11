package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"strconv"

	"go.etcd.io/bbolt"
)

// sumKey holds the number of a commit and the checksum of all rows after it. A release that
// keeps no checksum leaves the number behind, so its writes are not taken for damage.
const sumKey = "row-checksum"

// ErrDamaged marks a file whose content cannot be trusted. A file that is locked, unreadable or of a newer format is not damaged.
var ErrDamaged = errors.New("the file is damaged")

// Damaged returns an ErrDamaged with the reason.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

var crcTable = crc64.MakeTable(crc64.ECMA)

// rowSum is a row's part of the checksum. The parts are added up, so that a commit need read only the rows that it changes.
func rowSum(table, key, value []byte) uint64 {
	if value == nil {
		return 0
	}
	return crc64.Update(crc64.Checksum(fmt.Appendf(nil, "%q%q", table, key), crcTable), crcTable, value)
}

func encodeSum(tx *bbolt.Tx, sum uint64) []byte {
	return binary.BigEndian.AppendUint64(encodeCommit(tx.ID()), sum)
}

// checkFile returns nil if the file is missing, or safe to map.
func checkFile(path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if err := lock(file); err != nil {
		return err
	}
	content, err := io.ReadAll(file)
	if err != nil || len(content) == 0 {
		return err
	}
	if err := checkPages(content); err != nil {
		return Damaged("%w", err)
	}
	return nil
}

// checkRows returns the checksum of the rows of a file that has passed checkFile. noted is from notedCommit.
func checkRows(tx *bbolt.Tx, noted int) (sum uint64, err error) {
	for problem := range tx.Check() {
		err = Damaged("%w", problem)
	}
	if err != nil {
		return 0, err
	}
	var recorded, version []byte
	err = tx.ForEach(func(table []byte, bucket *bbolt.Bucket) error {
		if bucket == nil {
			return Damaged("%.40q is no table", table)
		}
		return bucket.ForEach(func(key, value []byte) error {
			switch {
			case value == nil:
				return Damaged("%.40q in %.40q is no row", key, table)
			case string(table) == metaBucket && string(key) == sumKey:
				recorded = value
				return nil
			case string(table) == metaBucket && string(key) == versionKey:
				version = value
			}
			sum += rowSum(table, key, value)
			return nil
		})
	})
	first, _ := tx.Cursor().First()
	switch number, _ := strconv.Atoi(string(version)); {
	case bytes.HasPrefix(recorded, encodeCommit(tx.ID())) && !bytes.Equal(recorded, encodeSum(tx, sum)):
		return 0, Damaged("its rows do not match their checksum")
	case number > formatVersion:
		return 0, fmt.Errorf("it has format version %.20q, and this version of Pannier reads only version %d; run a newer one", version, formatVersion)
	case number != formatVersion && first != nil:
		return 0, Damaged("its format version is %.20q", version)
	case noted > tx.ID() && first != nil:
		return 0, Damaged("it is an older copy, which ends at commit %d of %d", tx.ID(), noted)
	case noted == tx.ID() && first != nil && !bytes.Equal(recorded, encodeSum(tx, sum)):
		// Whoever noted the commit wrote a checksum with it.
		return 0, Damaged("the checksum of its rows is lost")
	}
	return sum, err
}
