package client

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/structs"
)

const mountsDir = "csi/node"

// movedMountDirs finds the mounts that went along when the state folder was renamed. A folder beside it
// may be another client's, so it counts only if it has a target for an allocation of this one.
func movedMountDirs(stateDir, allocDir string) (dirs []string) {
	own, err := os.Stat(stateDir)
	if err != nil {
		return nil
	}
	beside, _ := os.ReadDir(filepath.Dir(stateDir)) // if it cannot be read, nothing was renamed in it
	for _, entry := range beside {
		other := filepath.Join(filepath.Dir(stateDir), entry.Name())
		if info, err := entry.Info(); err != nil || !entry.IsDir() || os.SameFile(own, info) {
			continue
		}
		dir := filepath.Join(other, mountsDir)
		if slices.ContainsFunc(mounts.AllocsIn(dir), func(alloc structs.AllocID) bool {
			_, err := os.Stat(filepath.Join(allocDir, string(alloc)))
			return err == nil
		}) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
