package runner

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/pannier-io/pannier/structs/workload"
)

// waitsForHostVolume reports whether the other allocation came first, and one of the two must be alone in a folder that both write in.
func (r *Runner) waitsForHostVolume(mine, theirs *workload.Allocation) bool {
	if cmp.Or(cmp.Compare(theirs.CreateIndex, mine.CreateIndex), cmp.Compare(theirs.ID, mine.ID)) >= 0 {
		return false
	}
	node := r.host.Node()
	_, clashes := workload.ClashingWrite(mine.Group().HostWrites(mine.Index, node), theirs.Group().HostWrites(theirs.Index, node), within)
	return clashes
}

// within reports whether a folder is another or lies below it, through links and bind mounts too.
func within(inner, outer string) bool {
	real, innerErr := filepath.EvalSymlinks(inner)
	top, outerErr := os.Stat(outer)
	if innerErr != nil || outerErr != nil {
		return workload.PathWithin(inner, outer)
	}
	for path := real; ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(info, top) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}
