package scheduler

import (
	"github.com/pannier-io/pannier/structs"
)

// allocID returns the ID of the allocation to place. A copier's is settled, as its helper volumes are made for it.
func (g *groupPlanner) allocID() structs.AllocID {
	if id := structs.CopierAlloc(g.job.ID); id != "" {
		return id
	}
	return structs.AllocID(g.newID())
}

// copierExcluded says why the node cannot run the job, if that is a copier's, or returns "".
func (s *search) copierExcluded(node *structs.Node) string {
	if s.job.IsCopier() {
		s.await(topic{any: anyCopier})
	}
	return s.snap.CopierExcludes(s.job, node)
}
