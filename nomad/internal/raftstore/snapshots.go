package raftstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// privateSnapshots makes the snapshots' files 0600.
type privateSnapshots struct {
	*raft.FileSnapshotStore
	dir string
}

func openSnapshots(dir string, logger hclog.Logger) (raft.SnapshotStore, error) {
	// Raft never removes a snapshot that a crash left half written.
	unfinished, _ := fs.Glob(os.DirFS(dir), "*.tmp")
	for _, name := range unfinished {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(filepath.Dir(dir), keptSnapshots, logger)
	return privateSnapshots{files, dir}, err
}

func (p privateSnapshots) Create(version raft.SnapshotVersion, index, term uint64, peers raft.Configuration, peersIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := p.FileSnapshotStore.Create(version, index, term, peers, peersIndex, transport)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(p.dir, sink.ID()+".tmp")
	files, err := os.ReadDir(dir)
	for _, file := range files {
		err = errors.Join(err, os.Chmod(filepath.Join(dir, file.Name()), 0o600))
	}
	if err = errors.Join(err, os.Chmod(dir, 0o700)); err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}
