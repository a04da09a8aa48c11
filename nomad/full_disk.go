package nomad

import (
	"time"
)

// watchDisk passes leadership on while this server has no room. Its refusals
// would otherwise hold up every release, though the others could carry on.
func (t *term) watchDisk() {
	s := t.server
	tick := time.NewTicker(s.Members.GreetInterval())
	defer tick.Stop()
	for warned := false; ; {
		select {
		case <-tick.C:
		case <-t.ctx.Done():
			return
		}
		full := s.store.Full()
		if full && !warned {
			s.logger.Error("the disk is full: writes are refused until it has room, or another server leads", "folder", s.config.DataDir)
		}
		if warned = full; full {
			s.Members.HandOverForRoom()
		}
	}
}
