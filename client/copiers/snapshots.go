package copiers

import (
	"context"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/transfer"
	"github.com/pannier-io/pannier/structs"
)

// snapshotFolders are where senders keep btrfs snapshots of the volumes on the node's own disk: one for each allocation.
type snapshotFolders struct {
	// disk is empty if the node has none.
	disk   string
	logger hclog.Logger
}

func (s snapshotFolders) all() string { return filepath.Join(s.disk, "moves") }

// make returns "" unless the disk is on btrfs. Without one, a sender only reads more.
func (s snapshotFolders) make(alloc structs.AllocID) string {
	folder := filepath.Join(s.all(), string(alloc))
	if s.disk == "" || !transfer.OnBtrfs(s.disk) || os.MkdirAll(folder, 0o700) != nil {
		return ""
	}
	return folder
}

func (s snapshotFolders) remove(ctx context.Context, alloc structs.AllocID) {
	if s.disk == "" {
		return
	}
	if err := transfer.RemoveSnapshots(ctx, filepath.Join(s.all(), string(alloc))); err != nil {
		s.logger.Warn("cannot remove the snapshots of a move", "error", err)
	}
}

// sweep removes those of allocations that have no folder of their own, as after the loss of the data folder.
func (s snapshotFolders) sweep(allocDir string) {
	if s.disk == "" {
		return
	}
	entries, _ := os.ReadDir(s.all()) // no folder, no snapshots
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(allocDir, entry.Name())); os.IsNotExist(err) {
			s.remove(context.Background(), structs.AllocID(entry.Name()))
		}
	}
}
