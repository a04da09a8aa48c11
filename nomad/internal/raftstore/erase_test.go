package raftstore

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"
)

func TestEraseUntilNeedsNoPauseInWrites(t *testing.T) {
	dir, secret := t.TempDir(), []byte("in the clear")
	s := mustOpen(t, dir)
	snapshot := func(index uint64, content []byte) {
		_, transport := raft.NewInmemTransport("")
		sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, index, 1, raft.Configuration{}, 1, transport)
		must.NoError(t, err)
		_, err = sink.Write(content)
		must.NoError(t, err)
		must.NoError(t, sink.Close())
	}
	erased := func() bool {
		done, err := s.EraseUntil(2)
		must.NoError(t, err)
		return done
	}
	write := func(index uint64, data []byte) { must.NoError(t, s.Log.StoreLog(&raft.Log{Index: index, Data: data})) }
	write(1, secret)
	snapshot(1, secret)
	write(2, secret)
	must.False(t, erased())

	// The log is never empty, so it is not dropped whole.
	write(3, []byte("ends the segment"))
	write(4, []byte("stays"))
	must.NoError(t, s.Close())
	s = mustOpen(t, dir)
	snapshot(3, nil)
	must.False(t, erased())
	must.NoError(t, s.Log.DeleteRange(1, 3))
	must.True(t, erased())
	must.NoError(t, s.Close())

	must.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		must.False(t, bytes.Contains(content, secret), must.Sprint(path))
		return err
	}))
	s = mustOpen(t, dir)
	var entry raft.Log
	must.NoError(t, s.Log.GetLog(4, &entry))
	must.Eq(t, "stays", string(entry.Data))
	must.NoError(t, s.Close())
}
