package raftstore

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"
)

func mustOpen(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(dir, hclog.NewNullLogger(), nil)
	must.NoError(t, err)
	return s
}

// usedFolder has a snapshot of term 2 at index 5, and the log from first to 10.
func usedFolder(t *testing.T, first uint64) (dir string, id raft.ServerID) {
	dir = t.TempDir()
	s := mustOpen(t, dir)
	must.NoError(t, s.Stable.SetUint64([]byte(currentTermKey), 3))
	for index := first; index <= 10; index++ {
		must.NoError(t, s.Log.StoreLog(&raft.Log{Index: index}))
	}
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, 5, 2, raft.Configuration{}, 1, transport)
	must.NoError(t, err)
	must.NoError(t, sink.Close())
	must.NoError(t, s.SetCluster("one", true))
	must.NoError(t, s.Close())
	return dir, s.ID
}

func remove(t *testing.T, dir, pattern string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must.NoError(t, err)
	must.SliceNotEmpty(t, paths)
	for _, path := range paths {
		must.NoError(t, os.RemoveAll(path))
	}
}

func TestAnIDLastsAsLongAsItsLogAndVotes(t *testing.T) {
	for name, c := range map[string]struct {
		first   uint64
		removed string
		same    bool
	}{
		"raft":                         {1, "raft", false},
		"the log":                      {1, "raft/wal", false},
		"the log's segments":           {1, "raft/wal/*.wal", false},
		"the votes":                    {1, "raft/wal/*.db", false},
		"the snapshot before the log":  {6, "raft/snapshots", false},
		"the snapshot of an empty log": {11, "raft/snapshots", false},
		"a snapshot that the log has":  {1, "raft/snapshots", true},
		"server.json":                  {6, "server.json", true},
		"the log's server.json":        {6, "raft/wal/server.json", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, id := usedFolder(t, c.first)
			remove(t, dir, c.removed)
			s := mustOpen(t, dir)
			has, err := raft.HasExistingState(s.Log, s.Stable, s.Snapshots)
			must.NoError(t, err)
			must.Eq(t, c.same, has)
			must.Eq(t, c.same, s.ID == id)
			must.Eq(t, "one", s.Cluster())
			must.NoError(t, s.SetAddress(""))
			must.NoError(t, s.Close())

			// Both files are back, and either is enough.
			must.FileExists(t, filepath.Join(dir, logDir, identityFile))
			remove(t, dir, identityFile)
			again := mustOpen(t, dir)
			must.Eq(t, s.ID, again.ID)
			must.NoError(t, again.Close())
		})
	}
}

func TestADamagedIdentityIsTakenFromTheLog(t *testing.T) {
	dir, id := usedFolder(t, 1)
	must.NoError(t, os.WriteFile(filepath.Join(dir, identityFile), []byte("{"), 0o600))
	s := mustOpen(t, dir)
	must.Eq(t, id, s.ID)
	must.NoError(t, s.Close())

	remove(t, dir, "raft/wal/server.json")
	_, err := Open(dir, hclog.NewNullLogger(), nil)
	must.ErrorIs(t, err, errDamaged)
}

func TestASnapshotThatOutlivedItsLogCanBePutBack(t *testing.T) {
	dir, id := usedFolder(t, 1)
	remove(t, dir, logDir)
	must.NoError(t, mustOpen(t, dir).Close())
	must.NoError(t, os.CopyFS(filepath.Join(dir, snapshotDir), os.DirFS(filepath.Join(dir, "raft", "lost-"+string(id), "snapshots"))))

	s := mustOpen(t, dir)
	defer s.Close()
	term, err := s.Stable.GetUint64([]byte(currentTermKey))
	must.NoError(t, err)
	must.Eq(t, 2, term)
}
