package runner

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// copyFile, in the state folder of a task that retires, holds the allocation's savedAlloc. With it, such a task
// can still do its last work after the servers have given it up and the node's file is lost, as when a plugin
// undoes its mounts. No other may come to do so.
const copyFile = "allocation"

func (r *Runner) writeCopies() {
	for _, t := range r.tasks {
		if !t.retires() {
			continue
		}
		r.monitor.Lock()
		encoded := allocTable.Encode(r.toSaveLocked())
		r.monitor.Unlock()
		err := os.MkdirAll(t.stateDir(), 0o700)
		if err == nil {
			err = os.WriteFile(filepath.Join(t.stateDir(), copyFile), encoded, 0o600)
		}
		if err != nil {
			t.logger.Warn("cannot keep a copy of the task's allocation", "error", err)
		}
	}
}

// readCopy returns nil if the allocation has no sound copy.
func readCopy(host *Host, id structs.AllocID) *workload.Allocation {
	dir := filepath.Join(host.TaskStateDir, string(id))
	tasks, _ := subfolders(dir) // if this fails, so does the attempt to stop the orphan, which says why
	for _, name := range tasks {
		encoded, _ := os.ReadFile(filepath.Join(dir, name, copyFile)) // nothing does not decode
		if saved, err := allocTable.Decode(encoded); err == nil && saved.isWhole() && saved.Alloc.ID == id {
			saved.Alloc.Job = saved.Job
			return saved.Alloc
		}
	}
	return nil
}

// RebuildFromCopies returns runners for the orphans that have a copy and no runner. Call it before GiveUp, and abandon them.
func (o *Orphans) RebuildFromCopies() (runners []*Runner) {
	var ids []structs.AllocID
	o.monitor.Lock()
	if !o.givenUp {
		ids = slices.Sorted(maps.Keys(o.waiting))
	}
	o.monitor.Unlock()
	for _, id := range ids {
		if alloc := readCopy(o.host, id); alloc != nil {
			runners = append(runners, New(o.host, alloc))
		}
	}
	return runners
}
