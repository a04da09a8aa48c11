package mounts

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/client/mounts/policy"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/structs"
)

const (
	recordTable   store.Table[policy.Record]   = "mounts"
	releasedTable store.Table[policy.Release]  = "released"
	useTable      store.Table[structs.DiskUse] = "disk-uses"
	// lostTable has one row or none.
	lostTable store.Table[bool] = "mounts-lost"

	lostKey = "node"
)

// load returns all but the copies.
func load(s *store.Store) (saved policy.Saved, err error) {
	var releasedErr, usesErr error
	saved.Records, err = recordTable.All(s)
	for key, r := range saved.Records {
		if key != policy.RowKey(r.Mount.Claim) || !r.Whole() {
			return saved, store.Damaged("the record of mount %.140q is incomplete", key)
		}
	}
	saved.Released, releasedErr = releasedTable.All(s)
	saved.Uses, usesErr = useTable.All(s)
	lost, lostErr := lostTable.All(s)
	saved.Lost = lost[lostKey] != nil
	return saved, cmp.Or(err, releasedErr, lostErr, usesErr)
}

// CheckRecords returns a store.ErrDamaged if New could not read the node's records.
func CheckRecords(s *store.Store) error {
	_, err := load(s)
	return err
}

// MarkLost says that the node has had other records than these. The mark stays until its claims are recorded again.
func MarkLost(s *store.Store) { lostTable.Put(s, lostKey, new(true)) }

// file is the real policy.File.
type file struct {
	store   *store.Store
	copyDir string
}

func (f file) PutRecord(key string, r *policy.Record)   { put(f.store, recordTable, key, r) }
func (f file) PutRelease(key string, r *policy.Release) { put(f.store, releasedTable, key, r) }
func (f file) PutUse(key string, use *structs.DiskUse)  { put(f.store, useTable, key, use) }
func (f file) ClearLost()                               { lostTable.Delete(f.store, lostKey) }
func (f file) Sync() error                              { return f.store.Sync() }

func put[Row any](s *store.Store, table store.Table[Row], key string, row *Row) {
	if row == nil {
		table.Delete(s, key)
	} else {
		table.Put(s, key, row)
	}
}

func (f file) copyPath(key structs.ClaimKey) string {
	sum := sha256.Sum256([]byte(policy.RowKey(key)))
	return filepath.Join(f.copyDir, fmt.Sprintf("%x", sum[:16]))
}

func (f file) WriteCopy(r *policy.Record) error {
	if err := os.MkdirAll(f.copyDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.copyPath(r.Mount.Claim), recordTable.Encode(r), 0o600)
}

func (f file) RemoveCopy(key structs.ClaimKey) error { return os.RemoveAll(f.copyPath(key)) }

// readCopies removes those that are not whole.
func (f file) readCopies() (copies []*policy.Record, err error) {
	entries, err := os.ReadDir(f.copyDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(f.copyDir, entry.Name())
		encoded, _ := os.ReadFile(path) // nothing does not decode
		if r, err := recordTable.Decode(encoded); err == nil && r.Whole() {
			copies = append(copies, r)
		} else {
			_ = os.Remove(path) // the next agent tries again
		}
	}
	return copies, nil
}
