package state

import (
	"encoding/binary"
	"time"
)

// key is a position in an index. Each part ends in a zero byte, which no ID
// holds, so that the key of some first parts is a prefix of just their rows.
type key []byte

func keyOf(parts ...string) key {
	size := 0
	for _, part := range parts {
		size += len(part) + 1
	}
	k := make(key, 0, size)
	for _, part := range parts {
		k = append(append(k, part...), 0)
	}
	return k
}

// then adds the start of a part.
func (k key) then(prefix string) key { return append(k, prefix...) }

// ordered adds a number, which sorts by value.
func (k key) ordered(n uint64) key { return binary.BigEndian.AppendUint64(k, n) }

// at adds a time, which sorts by value.
func (k key) at(t time.Time) key {
	return binary.BigEndian.AppendUint32(k.ordered(uint64(t.Unix())^1<<63), uint32(t.Nanosecond()))
}

const primary = "id"

// index gives a row's key in an index, or nil if it is not listed there.
// Rows with equal keys follow in the order of the primary index.
type index[T any] func(*T) key

func (f index[T]) FromObject(row any) (bool, []byte, error) {
	k := f(row.(*T))
	return k != nil, k, nil
}

func (index[T]) FromArgs(args ...any) ([]byte, error) { return args[0].(key), nil }

func when[T any](listed func(*T) bool, of func(*T) key) index[T] {
	return func(row *T) key {
		if !listed(row) {
			return nil
		}
		return of(row)
	}
}

// multiIndex lists a row under any number of keys.
type multiIndex[T any] func(*T) []key

func (f multiIndex[T]) FromObject(row any) (bool, [][]byte, error) {
	keys := f(row.(*T))
	raw := make([][]byte, len(keys))
	for i, k := range keys {
		raw[i] = k
	}
	return len(keys) > 0, raw, nil
}

func (multiIndex[T]) FromArgs(args ...any) ([]byte, error) { return args[0].(key), nil }
