package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/plugins/csi"
	"github.com/pannier-io/pannier/structs"
)

const (
	// stagingDir and TargetsDir are the two folders in each plugin's.
	stagingDir, TargetsDir = "staging", "per-alloc"

	// maxReleased is how many confirmed claims are remembered. Only a deposed
	// leader or a restored backup would offer one of them again.
	maxReleased = 1024
)

// Record is a mount that may exist. It holds what undoing it needs, and no secret.
type Record struct {
	Mount structs.MountReport
	// Staging and Target are relative to the plugin's folder, which each instance may see elsewhere.
	Staging, Target string
	// Done is true once the mount has been made.
	Done bool
	// Signature is nil until the mount has been seen in the kernel's table.
	Signature *Signature `codec:"Footprint"`
	// Writable is true once the file system has been seen to take writes. To be read-only after that is a fault.
	Writable bool `codec:",omitempty" since:"2"`
}

// isOf reports whether the mount is of the claim's volume, or of its disk.
func (r *Record) isOf(order *wire.ClaimOrder) bool {
	c := order.Claim
	sameDisk := r.Mount.Plugin == c.Plugin && r.Mount.ExternalID == c.ExternalID
	if r.Mount.Claim.Volume == c.Volume {
		// A mount of the disk that was swapped out may hang for ever, and is in nobody's way.
		return sameDisk || c.Swaps == 0 || r.Staging == NewRecord(c).Staging
	}
	return sameDisk && (!order.SharedID || r.Mount.Claim == c.MountKey())
}

// Whole reports whether a record that was read has all that undoing it needs.
func (r *Record) Whole() bool {
	return r.Mount.Plugin != "" && filepath.IsLocal(r.Staging) && filepath.IsLocal(r.Target)
}

// RowKey is the key of a claim's rows in the node's file.
func RowKey(key structs.ClaimKey) string { return fmt.Sprintf("%s/%s", key.Alloc, key.Volume) }

// NewRecord returns the record of a mount for the claim.
func NewRecord(c *structs.Claim) *Record {
	staging := usage(c.Access.OfAttachment())
	if c.Swaps > 0 {
		staging += fmt.Sprint("-", c.Swaps)
	}
	return &Record{
		Mount: structs.MountReport{
			Claim: c.Key(), Plugin: c.Plugin, ExternalID: c.ExternalID, ExternalNodeID: c.ExternalNodeID, Access: c.Access,
		},
		// Readers and writers that share an attachment share its staging too. Two disks of one volume never do.
		Staging: filepath.Join(stagingDir, c.Volume.Namespace, c.Volume.ID, staging),
		Target:  filepath.Join(TargetsDir, string(c.Alloc), c.Volume.ID, usage(c.Access)),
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

func (m *Manager) targetOf(r *Record) string {
	return filepath.Join(m.PluginDir(r.Mount.Plugin), r.Target)
}

func (m *Manager) stagingOf(r *Record) string {
	return filepath.Join(m.PluginDir(r.Mount.Plugin), r.Staging)
}

// requestFor returns the record with its paths as the instance sees them.
func (m *Manager) requestFor(r *Record, use Plugin) csi.Mount {
	base := cmp.Or(use.Base, m.PluginDir(r.Mount.Plugin))
	request := csi.Mount{ExternalID: r.Mount.ExternalID, Access: r.Mount.Access, Target: filepath.Join(base, r.Target)}
	if use.Stages() {
		request.Staging = filepath.Join(base, r.Staging)
	}
	return request
}

// Release numbers a confirmed claim, so that the oldest can be forgotten.
type Release struct{ Serial uint64 }

// released is the set of claims whose unmount the node has confirmed.
type released struct {
	file File
	rows map[string]*Release
	// keys are oldest first.
	keys []string
}

func newReleased(file File, rows map[string]*Release) *released {
	keys := slices.SortedFunc(maps.Keys(rows), func(a, b string) int { return cmp.Compare(rows[a].Serial, rows[b].Serial) })
	return &released{file: file, rows: rows, keys: keys}
}

func (r *released) has(claim structs.ClaimKey) bool { return r.rows[RowKey(claim)] != nil }

func (r *released) add(claim structs.ClaimKey) {
	if r.has(claim) {
		return
	}
	key, row := RowKey(claim), &Release{}
	if len(r.keys) > 0 {
		row.Serial = r.rows[r.keys[len(r.keys)-1]].Serial + 1
	}
	r.rows[key], r.keys = row, append(r.keys, key)
	r.file.PutRelease(key, row)
	if len(r.keys) > maxReleased {
		r.file.PutRelease(r.keys[0], nil)
		delete(r.rows, r.keys[0])
		r.keys = r.keys[1:]
	}
}
