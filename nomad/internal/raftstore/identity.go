package raftstore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"
)

// identityFile is at the top of the folder, and again beside the log: an ID
// stands for one log and its votes, so the two must be lost or kept together.
const identityFile = "server.json"

var errDamaged = errors.New("is damaged")

type identity struct {
	Format int
	ID     raft.ServerID
	// Cluster outlasts the ID, so that a server that lost its log founds no second cluster.
	Cluster string `json:",omitempty"`
	// Joined is true once the server has held entries or a snapshot under this ID.
	Joined bool `json:",omitempty"`
	// Address is where the server last ran.
	Address string `json:",omitempty"`
	// CopyOf is where another server was found running with this ID.
	CopyOf string `json:",omitempty"`
}

// readIdentity returns one with no ID for a new folder.
func (s *Store) readIdentity() (identity, error) {
	top, topErr := readIdentityFile(s.path(identityFile))
	if topErr != nil && !errors.Is(topErr, fs.ErrNotExist) && !errors.Is(topErr, errDamaged) {
		return top, topErr
	}
	if ofLog, err := readIdentityFile(s.path(logDir, identityFile)); err == nil {
		// If the two differ, a write was cut short, and this is the later one.
		s.unsaved = ofLog != top
		return ofLog, nil
	}
	s.unsaved = true
	if !errors.Is(topErr, fs.ErrNotExist) {
		return top, topErr
	}
	if _, err := os.Stat(s.path("raft")); err == nil {
		return top, errors.New("it has a raft folder but no server.json, so Pannier did not write it, or the server's ID is lost: " +
			"choose another data_dir, or empty this one to join as a new server")
	}
	return identity{}, nil
}

func readIdentityFile(path string) (identity, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return identity{}, err
	}
	var stored identity
	err = json.Unmarshal(text, &stored)
	switch {
	case stored.Format > format:
		return identity{}, fmt.Errorf("it has format %d, and this version of Pannier reads up to %d: run a newer version", stored.Format, format)
	case err != nil || stored.ID == "":
		return identity{}, fmt.Errorf("%s %w", path, errDamaged)
	}
	return stored, nil
}

// Cluster returns the ID of the cluster that the folder belongs to, or "".
func (s *Store) Cluster() string { return s.current().Cluster }

// SetCluster records the cluster's ID, unless it is "". joined says that the server holds entries or a snapshot.
func (s *Store) SetCluster(id string, joined bool) error {
	return s.change(func(i *identity) { i.Cluster, i.Joined = cmp.Or(id, i.Cluster), i.Joined || joined })
}

// Address returns where the server last ran, or "".
func (s *Store) Address() string { return s.current().Address }

// SetAddress records where the server runs.
func (s *Store) SetAddress(address string) error {
	return s.change(func(i *identity) { i.Address = address })
}

// CopyOf returns the address of the server whose folder this is known to be a copy of, or "".
func (s *Store) CopyOf() string { return s.current().CopyOf }

// MarkCopy records that the folder is a copy of that of the server at the address.
func (s *Store) MarkCopy(address string) error {
	return s.change(func(i *identity) { i.CopyOf = address })
}

func (s *Store) current() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// change holds in memory even if it cannot be written. The next one then tries again.
func (s *Store) change(edit func(*identity)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.identity
	edit(&s.identity)
	if s.folder == nil || s.identity == before && !s.unsaved {
		return nil
	}
	err := writeIdentityFile(s.path(logDir), s.identity)
	if err == nil {
		err = writeIdentityFile(s.path(), s.identity)
	}
	s.unsaved = err != nil
	return err
}

func writeIdentityFile(dir string, i identity) error {
	return WriteJSON(filepath.Join(dir, identityFile), i)
}

// WriteJSON replaces a private file in a server's folder, whole or not at all, and waits for the disk.
func WriteJSON[T any](path string, content T) error {
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(content), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
