package nomad

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

func (s *Server) diskFull() bool { return s.store.CheckRoom(0) != nil }

// watchDisk passes leadership on while this server has no room. Its refusals
// would otherwise hold up every release, though the others could carry on.
func (t *term) watchDisk() {
	s := t.server
	tick := time.NewTicker(s.greetInterval())
	defer tick.Stop()
	for warned := false; ; {
		select {
		case <-tick.C:
		case <-t.ctx.Done():
			return
		}
		full := s.diskFull()
		if full && !warned {
			s.logger.Error("the disk is full: writes are refused until it has room, or another server leads", "folder", s.config.DataDir)
		}
		if warned = full; full {
			s.handOverTo(slices.DeleteFunc(s.successors(), func(peer raft.Server) bool {
				m, known := s.members.get(peer.ID)
				return !known || m.DiskFull
			}))
		}
	}
}
