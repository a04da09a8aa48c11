package seal

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"
)

func newKey(t testing.TB) *Key {
	key, err := derive([]byte("a secret for the test"))
	must.NoError(t, err)
	return key
}

func sealed(t testing.TB, key *Key, plain []byte) []byte {
	var stored bytes.Buffer
	must.NoError(t, key.SealStream(&stored, func(w io.Writer) error {
		_, err := w.Write(plain)
		return err
	}))
	return stored.Bytes()
}

func opened(key *Key, stored []byte) ([]byte, error) {
	r, err := key.OpenStream(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestKeyReadsWhatWasWrittenWithOrWithoutIt(t *testing.T) {
	key := newKey(t)
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, 2*chunkSize + 1} {
		plain := bytes.Repeat([]byte("x"), size)
		for _, writer := range []*Key{key, nil} {
			got, err := opened(key, sealed(t, writer, plain))
			must.NoError(t, err)
			must.True(t, bytes.Equal(plain, got))
			got, err = key.Open(writer.Seal(plain))
			must.NoError(t, err)
			must.True(t, bytes.Equal(plain, got))
		}
	}
}

func TestDamageIsFound(t *testing.T) {
	key := newKey(t)
	stored := sealed(t, key, make([]byte, 2*chunkSize))
	header, chunk := 1+idSize+nonceSize, chunkSize+key.aead.Overhead()
	first, second, last := stored[header:header+chunk], stored[header+chunk:header+2*chunk], stored[header+2*chunk:]
	for name, parts := range map[string][][]byte{
		"cut at a chunk's end": {stored[:header], first, second},
		"a chunk dropped":      {stored[:header], first, last},
		"chunks swapped":       {stored[:header], second, first, last},
		"cut in the header":    {stored[:header-1]},
	} {
		_, err := opened(key, bytes.Join(parts, nil))
		must.ErrorIs(t, err, errDamaged, must.Sprint(name))
	}
	entry := key.Seal([]byte("entry"))
	entry[len(entry)-1]++
	_, err := key.Open(entry)
	must.ErrorIs(t, err, errDamaged)
}

func TestShortKeyFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	must.NoError(t, os.WriteFile(path, []byte("password\n"), 0o600))
	_, err := Load(path)
	must.ErrorContains(t, err, "make one with")
}
