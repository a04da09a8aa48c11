package volumewatcher

import (
	"github.com/pannier-io/pannier/structs"
)

const swapRepository = "offsite"

// fills reports whether the allocation is a copier.
func (a *nodeAlloc) fills() bool {
	row := a.n.w.store.Snapshot().Alloc(a.id)
	return row != nil && structs.IsCopierJob(row.JobID)
}
