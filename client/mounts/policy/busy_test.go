package policy

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestTheEndOfAnInspectionWakesWorkersOnlyIfOneWaitsForItsVolume(t *testing.T) {
	db, other := structs.VolumeKey{ID: "db"}, structs.VolumeKey{ID: "other"}
	for asked, wakes := range map[structs.VolumeKey]bool{db: true, other: false} {
		m := &Manager{busy: busyVolumes{map[structs.VolumeKey]bool{}}}
		m.busy.take(db)
		must.Eq(t, wakes, m.busy.mustWait(asked))
		changed := m.monitor.ChangedLocked()
		m.freeVolume(db)
		select {
		case <-changed:
			must.True(t, wakes)
		default:
			must.False(t, wakes)
		}
		must.False(t, m.busy.mustWait(db))
	}
}
