package mounts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/structs"
)

// Each record has a copy in a file of its own. If the node's file is lost with the claim gone too, only the copy
// can name the disk to the plugin, which may have a device to unmap. Copies are not synced: a power cut ends the mounts too.

func (m *Manager) copyPath(key structs.ClaimKey) string {
	sum := sha256.Sum256([]byte(rowKey(key)))
	return filepath.Join(m.config.CopyDir, fmt.Sprintf("%x", sum[:16]))
}

// updateCopy is for the entry's worker, after it may have made or dropped the record.
func (m *Manager) updateCopy(e *entry) {
	m.monitor.Lock()
	r := e.record
	m.monitor.Unlock()
	var err error
	if r == nil {
		err = os.RemoveAll(m.copyPath(e.key))
	} else if !e.copied {
		err = m.writeCopy(r)
	}
	if e.copied = r != nil && err == nil; err != nil {
		m.config.Logger.Debug("cannot keep a copy of a mount's record", "volume", e.key.Volume, "error", err)
	}
}

func (m *Manager) writeCopy(r *record) error {
	if err := os.MkdirAll(m.config.CopyDir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(m.copyPath(r.Mount.Claim), recordTable.Encode(r), 0o600)
}

// bookCopies books the leftovers that have copies, and removes the copies that are of nothing.
func (m *Manager) bookCopies() error {
	files, err := os.ReadDir(m.config.CopyDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var found []*record
	for _, file := range files {
		path := filepath.Join(m.config.CopyDir, file.Name())
		encoded, _ := os.ReadFile(path) // nothing does not decode
		r, err := recordTable.Decode(encoded)
		whole := err == nil && r.isWhole()
		switch {
		case whole && m.findLocked(r.Mount.Claim) != nil:
		case whole && (m.leftovers[m.targetOf(r)] != nil || m.leftovers[m.stagingOf(r)] != nil):
			found = append(found, r)
		default:
			_ = os.Remove(path) // the next agent tries again
		}
	}
	for _, r := range found {
		e := &entry{key: r.Mount.Claim}
		m.entries[e.key.Alloc] = append(m.entries[e.key.Alloc], e)
		m.takeOverLocked(e, r)
	}
	return nil
}
