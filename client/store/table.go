package store

import (
	"bytes"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"go.etcd.io/bbolt"
)

var msgpack = &codec.MsgpackHandle{WriteExt: true}

// Table names the rows of one type. The name, and the names of the type's fields, are stored.
type Table[Row any] string

// Encode returns the row as it is stored.
func (Table[Row]) Encode(row *Row) (encoded []byte) {
	// Encoding into memory fails only for a type that cannot be encoded at all.
	codec.NewEncoderBytes(&encoded, msgpack).MustEncode(row)
	return encoded
}

// Decode undoes Encode. The row may share the bytes.
func (Table[Row]) Decode(encoded []byte) (*Row, error) {
	row := new(Row)
	return row, codec.NewDecoderBytes(encoded, msgpack).Decode(row)
}

// Put queues a write of the row as it is now.
func (t Table[Row]) Put(s *Store, key string, row *Row) {
	s.queue(place{string(t), key}, t.Encode(row))
}

// Delete queues the removal of a row.
func (t Table[Row]) Delete(s *Store, key string) { s.queue(place{string(t), key}, nil) }

// All returns the rows that are on disk, by key.
func (t Table[Row]) All(s *Store) (map[string]*Row, error) {
	rows := map[string]*Row{}
	err := s.db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(t))
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(key, value []byte) error {
			row, err := t.Decode(bytes.Clone(value))
			if err != nil {
				return Damaged("row %.80q of %s: %w", key, t, err)
			}
			rows[string(key)] = row
			return nil
		})
	})
	return rows, err
}
