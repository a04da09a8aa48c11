package restic

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestProgressHasNoTotalUntilResticReads(t *testing.T) {
	var r Repository
	g := r.meter.add(0)
	g.note(0, 3)
	must.Zero(t, r.Progress().Total)
	g.note(10, 500)
	must.Eq(t, 10, r.Progress().Bytes)
	must.Eq(t, 500, r.Progress().Total)
}
