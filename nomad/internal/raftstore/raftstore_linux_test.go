package raftstore

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

func TestFullDiskLosesNothing(t *testing.T) {
	testenv.RequireMounts(t)
	disk := t.TempDir()
	must.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"))
	t.Cleanup(func() { must.NoError(t, unix.Unmount(disk, 0)) })
	var failure error
	open := func() *Store {
		s, err := Open(filepath.Join(disk, "server"), hclog.NewNullLogger(), func(err error) { failure = err })
		must.NoError(t, err)
		return s
	}
	s := open()
	must.NoError(t, s.CheckRoom(1))

	ballast := filepath.Join(disk, "ballast")
	must.ErrorIs(t, os.WriteFile(ballast, make([]byte, 32<<20), 0o600), unix.ENOSPC)
	must.Eq(t, errs.Unavailable, errs.ClassOf(s.CheckRoom(1)))
	must.ErrorContains(t, s.CheckRoom(1), "disk is full")

	// A follower is not asked first, and writes until it cannot.
	var stored uint64
	for s.Log.StoreLog(&raft.Log{Index: stored + 1, Data: make([]byte, 100<<10)}) == nil {
		stored++
	}
	must.ErrorContains(t, failure, "is the disk full?")
	must.NoError(t, s.Close())

	must.NoError(t, os.Remove(ballast))
	s = open()
	defer s.Close()
	last, err := s.Log.LastIndex()
	must.NoError(t, err)
	must.Positive(t, stored)
	must.Eq(t, stored, last)
	must.NoError(t, s.CheckRoom(1))
	must.NoError(t, s.Log.StoreLog(&raft.Log{Index: last + 1}))
}

func TestAnotherProgramsFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must.NoError(t, os.Mkdir(filepath.Join(dir, "raft"), 0o700))
	_, err := Open(dir, hclog.NewNullLogger(), nil)
	must.ErrorContains(t, err, "Pannier did not write it")
	must.FileNotExists(t, filepath.Join(dir, "server.json"))
}

func TestLogGoesOnAfterACrashInARestore(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, hclog.NewNullLogger(), nil)
	must.NoError(t, err)
	must.NoError(t, s.Log.StoreLog(&raft.Log{Index: 1}))
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, 10, 1, raft.Configuration{}, 1, transport)
	must.NoError(t, err)
	must.NoError(t, sink.Close())
	must.NoError(t, s.Close())

	s, err = Open(dir, hclog.NewNullLogger(), nil)
	must.NoError(t, err)
	defer s.Close()
	must.NoError(t, s.Log.StoreLog(&raft.Log{Index: 11}))
}
