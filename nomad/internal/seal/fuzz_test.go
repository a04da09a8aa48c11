package seal

import (
	"bytes"
	"slices"
	"testing"

	"github.com/shoenig/test/must"
)

// FuzzDamage replaces any part of a sealed stream or message, which must then be refused or read as it was written.
func FuzzDamage(f *testing.F) {
	key, plain := newKey(f), bytes.Repeat([]byte("x"), chunkSize+1)
	stream, message := sealed(f, key, plain), key.Seal(plain[:9])
	f.Add(uint32(0), uint32(0), []byte{})
	f.Add(uint32(1), uint32(1), []byte{markSealed})
	f.Add(uint32(chunkSize), uint32(chunkSize), []byte{})
	f.Fuzz(func(t *testing.T, at, length uint32, patch []byte) {
		check := func(stored, want []byte, open func(*Key, []byte) ([]byte, error)) {
			from := int(at % uint32(len(stored)+1))
			harmed := slices.Concat(stored[:from], patch, stored[from+int(min(length, uint32(len(stored)-from))):])
			if got, err := open(key, harmed); err == nil && harmed[0] != markPlain {
				must.True(t, bytes.Equal(want, got))
			}
		}
		check(stream, plain, opened)
		check(message, plain[:9], (*Key).Open)
	})
}
