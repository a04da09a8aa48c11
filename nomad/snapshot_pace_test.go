package nomad

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestSnapshotsCostAnEntryNoMoreAsTheStateGrows(t *testing.T) {
	for _, rows := range []int{0, 100_000, 2_000_000, 20_000_000} {
		entries := snapshotEntries(rows)
		must.GreaterEq(t, minSnapshotEntries, entries)
		must.LessEq(t, rowsPerEntry, uint64(rows)/entries)
	}
}
