package nomad

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestSnapshotsCostAnEntryNoMoreAsTheStateGvolumes(t *testing.T) {
	for _, volumes := range []int{0, 100_000, 2_000_000, 20_000_000} {
		entries := snapshotEntries(volumes)
		must.GreaterEq(t, minSnapshotEntries, entries)
		must.LessEq(t, volumesPerEntry, uint64(volumes)/entries)
	}
}
