package store

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"go.etcd.io/bbolt"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	words Table[string] = "words"

	wordCount = 60
)

func word(i int) string { return strings.Repeat(strconv.Itoa(i), 1+i*i%(7*i+1)) }

// filled returns a closed file that has every kind of page: branches, overflows, a small table and free ones.
func filled(t testing.TB) (path string, content []byte) {
	path = filepath.Join(t.TempDir(), "client.db")
	s, err := Open(path)
	must.NoError(t, err)
	numbers.Put(s, "1", new(1))
	words.Put(s, "long", new(strings.Repeat("x", 10000)))
	for i := range wordCount {
		words.Put(s, strconv.Itoa(i), new("to be replaced"))
	}
	must.NoError(t, s.Sync())
	for i := range wordCount {
		words.Put(s, strconv.Itoa(i), new(word(i)))
	}
	must.NoError(t, s.Close())
	content, err = os.ReadFile(path)
	must.NoError(t, err)
	return path, content
}

// isRefused reports whether the content is taken for damaged. If not, it has to be read as filled wrote it.
func isRefused(t *testing.T, path string, content []byte) bool {
	t.Helper()
	err := refusalOf(t, path, content)
	must.True(t, err == nil || errors.Is(err, ErrDamaged), must.Sprint(err))
	return err != nil
}

// refusalOf is isRefused for a refusal of any kind.
func refusalOf(t *testing.T, path string, content []byte) error {
	t.Helper()
	if err := checkPages(content); err != nil {
		return Damaged("%w", err)
	}
	must.NoError(t, os.WriteFile(path, content, 0o600))
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoSync: true}) // as Open does, without the wait for a disk
	must.NoError(t, err)
	defer db.Close()
	note, err := os.ReadFile(commitPath(path))
	must.NoError(t, err)
	s := &Store{db: db}
	if err := s.begin(); err != nil {
		return err
	}
	must.NoError(t, os.WriteFile(commitPath(path), note, 0o600))
	rows, err := words.All(s)
	must.NoError(t, err)
	must.MapLen(t, wordCount+1, rows)
	for i := range wordCount {
		must.Eq(t, word(i), *rows[strconv.Itoa(i)])
	}
	return nil
}

func TestAFileCutAtAnyLengthIsRefusedOrWhole(t *testing.T) {
	path, content := filled(t)
	must.False(t, isRefused(t, path, content))
	for length := 1; length < len(content); length += 509 {
		if refused := isRefused(t, path, content[:length]); len(bytes.Trim(content[length:], "\x00")) > 0 {
			must.True(t, refused)
		}
	}
}

func TestDamageAnywhereIsRefusedOrHarmless(t *testing.T) {
	path, content := filled(t)
	random, page := rand.New(rand.NewPCG(1, 2)), os.Getpagesize()
	used := len(bytes.TrimRight(content, "\x00"))
	for round := range 3000 {
		harmed, at := bytes.Clone(content), random.IntN(used)
		switch round % 4 {
		case 0:
			harmed[at] ^= 1 << random.IntN(8)
		case 1: // where the offsets are
			harmed[at/page*page+random.IntN(80)] ^= 1 << random.IntN(8)
		case 2:
			for i := range min(1+random.IntN(200), used-at) {
				harmed[at+i] = byte(random.Uint32())
			}
		case 3:
			clear(harmed[at/page*page:][:page])
		}
		isRefused(t, path, harmed)
	}
}

func TestABranchThatLeadsToItselfIsRefused(t *testing.T) {
	_, content := filled(t)
	size, refusals := os.Getpagesize(), 0
	for id := 2; id < len(content)/size; id++ {
		harmed := bytes.Clone(content)
		page := harmed[id*size:]
		if kind, _ := kindAndCount(page); kind == branchPage {
			if native.PutUint64(page[pageHeaderSize+8:], uint64(id)); checkPages(harmed) != nil {
				refusals++
			}
		}
	}
	must.Positive(t, refusals)
}

func TestAnOlderCopyIsRefusedAndLeftAlone(t *testing.T) {
	path, older := filled(t)
	s, err := Open(path)
	must.NoError(t, err)
	must.NoError(t, s.Close())
	must.NoError(t, os.WriteFile(path, older, 0o600))
	_, err = Open(path)
	must.ErrorIs(t, err, ErrDamaged)

	aside, err := SetAside(path, "damaged")
	must.NoError(t, err)
	kept, err := os.ReadFile(filepath.Join(aside, "client.db"))
	must.NoError(t, err)
	must.True(t, bytes.Equal(older, kept))
}

func TestWritesThatKeptNoChecksumAndJunkBesideTheFileAreNoDamage(t *testing.T) {
	path, _ := filled(t)
	db, err := bbolt.Open(path, 0o600, nil)
	must.NoError(t, err)
	_, err = Open(path)
	must.Eq(t, errs.Busy, errs.ClassOf(err))
	must.NoError(t, errors.Join(db.Update(func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(numbers)) }), db.Close()))
	must.NoError(t, os.WriteFile(commitPath(path), []byte("sixteen of junk!"), 0o600))
	for range 2 {
		s, err := Open(path)
		must.NoError(t, err)
		must.NoError(t, s.Close())
	}
}

func TestARowIsNotBelievedBecauseTheChecksumIsHarmedToo(t *testing.T) {
	path, content := filled(t)
	content = bytes.ReplaceAll(content, []byte(word(2)), bytes.Repeat([]byte("y"), len(word(2))))
	must.True(t, isRefused(t, path, bytes.ReplaceAll(content, []byte(sumKey), []byte("row-checksun"))))
	must.True(t, isRefused(t, path, bytes.ReplaceAll(content, []byte(sumKey+"\x00"), []byte(sumKey+"\x01"))))
}
