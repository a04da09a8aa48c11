package store

import (
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
	"go.etcd.io/bbolt"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const numbers Table[int] = "numbers"

func TestWhatIsSyncedIsOnDiskAndCloseSavesTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.db")
	s, err := Open(path)
	must.NoError(t, err)
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() {
			numbers.Put(s, strconv.Itoa(i), &i)
			test.NoError(t, s.Sync())
			rows, err := numbers.All(s)
			test.NoError(t, err)
			test.Eq(t, &i, rows[strconv.Itoa(i)])
		})
	}
	writers.Wait()
	numbers.Delete(s, "7")
	numbers.Put(s, "8", new(80))
	must.NoError(t, s.Close())

	s, err = Open(path)
	must.NoError(t, err)
	defer s.Close()
	rows, err := numbers.All(s)
	must.NoError(t, err)
	must.MapLen(t, 49, rows)
	must.Eq(t, 80, *rows["8"])
}

func TestAWriteThatFailsIsReportedAndKept(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "client.db"))
	must.NoError(t, err)
	defer s.Close()
	limit := func(size int) {
		s.committing.Lock()
		defer s.committing.Unlock()
		s.db.MaxSize = size
	}
	limit(1)
	const texts Table[[]byte] = "texts"
	texts.Put(s, "big", new(make([]byte, 1<<20)))
	must.Error(t, s.Sync())
	limit(0)
	must.NoError(t, s.Sync())
	rows, err := texts.All(s)
	must.NoError(t, err)
	must.MapContainsKey(t, rows, "big")
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "client.db")
	s, err := Open(path)
	must.NoError(t, err)
	must.NoError(t, s.db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(metaBucket)).Put([]byte(versionKey), []byte("2"))
	}))
	must.NoError(t, s.Close())
	before, err := os.ReadFile(path)
	must.NoError(t, err)

	_, err = Open(path)
	must.ErrorContains(t, err, `format version "2"`)
	after, err := os.ReadFile(path)
	must.NoError(t, err)
	must.True(t, string(before) == string(after))
}
