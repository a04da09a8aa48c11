package restic

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestProgressHasNoTotalUntilResticReads(t *testing.T) {
	var r Repository
	g := r.meter.Add(0)
	note(g, 0, 3)
	must.Zero(t, r.Progress().Total)
	note(g, 10, 500)
	must.Eq(t, 10, r.Progress().Bytes)
	must.Eq(t, 500, r.Progress().Total)
}
