package mounts

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
)

const (
	recordTable   store.Table[record]  = "mounts"
	releasedTable store.Table[release] = "released"
	// lostTable has one row or none.
	lostTable store.Table[bool] = "mounts-lost"

	lostKey = "node"

	// The two folders in each plugin's.
	stagingDir, targetsDir = "staging", "per-alloc"

	// maxReleased is how many confirmed claims are remembered. Only a deposed
	// leader or a restored backup would offer one of them again.
	maxReleased = 1024
)

// record is a mount that may exist. It holds what undoing it needs, and no secret.
type record struct {
	Mount structs.MountReport
	// Staging and Target are relative to the plugin's folder, which each instance may see elsewhere.
	Staging, Target string
	// Done is true once the mount has been made.
	Done bool
	// Footprint is nil until the mount has been seen in the kernel's table.
	Footprint *footprint
}

// isOf reports whether the mount is of the claim's volume, or of its disk.
func (r *record) isOf(c *structs.Claim) bool {
	return r.Mount.Claim.Volume == c.Volume || r.Mount.Plugin == c.Plugin && r.Mount.ExternalID == c.ExternalID
}

func (r *record) isWhole() bool {
	return r.Mount.Plugin != "" && filepath.IsLocal(r.Staging) && filepath.IsLocal(r.Target)
}

func loadRecords(s *store.Store) (map[string]*record, error) {
	records, err := recordTable.All(s)
	for key, r := range records {
		if key != rowKey(r.Mount.Claim) || !r.isWhole() {
			return nil, store.Damaged("the record of mount %.140q is incomplete", key)
		}
	}
	return records, err
}

// CheckRecords returns a store.ErrDamaged if New could not read the node's books.
func CheckRecords(s *store.Store) error {
	_, recordsErr := loadRecords(s)
	_, releasedErr := loadReleased(s)
	_, lostErr := isLost(s)
	_, usesErr := useTable.All(s)
	return cmp.Or(recordsErr, releasedErr, lostErr, usesErr)
}

// MarkLost says that the node has had other books than these. The mark stays until its claims are booked again.
func MarkLost(s *store.Store) { lostTable.Put(s, lostKey, new(true)) }

func isLost(s *store.Store) (bool, error) {
	rows, err := lostTable.All(s)
	return rows[lostKey] != nil, err
}

func rowKey(key structs.ClaimKey) string { return fmt.Sprintf("%s/%s", key.Alloc, key.Volume) }

func newRecord(c *structs.Claim) *record {
	return &record{
		Mount: structs.MountReport{
			Claim: c.Key(), Plugin: c.Plugin, ExternalID: c.ExternalID, ExternalNodeID: c.ExternalNodeID, Access: c.Access,
		},
		// Readers and writers that share an attachment share its staging too.
		Staging: filepath.Join(stagingDir, c.Volume.Namespace, c.Volume.ID, usage(c.Access.OfAttachment())),
		Target:  filepath.Join(targetsDir, string(c.Alloc), c.Volume.ID, usage(c.Access)),
	}
}

func usage(a structs.Access) string {
	mode := "rw"
	if a.ReadOnly {
		mode = "ro"
	}
	return fmt.Sprintf("%s-%s-%s", mode, a.Capability.AttachmentMode, a.Capability.AccessMode)
}

// PluginDir returns the folder on the host that holds the plugin's mounts.
func (m *Manager) PluginDir(plugin structs.PluginID) string {
	return filepath.Join(m.config.Dir, string(plugin))
}

func (m *Manager) targetOf(r *record) string {
	return filepath.Join(m.PluginDir(r.Mount.Plugin), r.Target)
}

func (m *Manager) stagingOf(r *record) string {
	return filepath.Join(m.PluginDir(r.Mount.Plugin), r.Staging)
}

// requestFor returns the record with its paths as the instance sees them.
func (m *Manager) requestFor(r *record, use *registry.Use) csi.Mount {
	base := cmp.Or(use.Base, m.PluginDir(r.Mount.Plugin))
	request := csi.Mount{ExternalID: r.Mount.ExternalID, Access: r.Mount.Access, Target: filepath.Join(base, r.Target)}
	if use.Client.Stages() {
		request.Staging = filepath.Join(base, r.Staging)
	}
	return request
}

// release numbers a confirmed claim, so that the oldest can be forgotten.
type release struct{ Serial uint64 }

// released is the set of claims whose unmount the node has confirmed.
type released struct {
	store *store.Store
	rows  map[string]*release
	// keys are oldest first.
	keys []string
}

func loadReleased(s *store.Store) (*released, error) {
	rows, err := releasedTable.All(s)
	keys := slices.SortedFunc(maps.Keys(rows), func(a, b string) int { return cmp.Compare(rows[a].Serial, rows[b].Serial) })
	return &released{store: s, rows: rows, keys: keys}, err
}

func (r *released) has(claim structs.ClaimKey) bool { return r.rows[rowKey(claim)] != nil }

func (r *released) add(claim structs.ClaimKey) {
	if r.has(claim) {
		return
	}
	key, row := rowKey(claim), &release{}
	if len(r.keys) > 0 {
		row.Serial = r.rows[r.keys[len(r.keys)-1]].Serial + 1
	}
	r.rows[key], r.keys = row, append(r.keys, key)
	releasedTable.Put(r.store, key, row)
	if len(r.keys) > maxReleased {
		releasedTable.Delete(r.store, r.keys[0])
		delete(r.rows, r.keys[0])
		r.keys = r.keys[1:]
	}
}
