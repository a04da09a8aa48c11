package restic

import (
	"testing"
	"time"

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

func TestProgressGuessesNoTimeFromTheFirstBytes(t *testing.T) {
	var r Repository
	r.meter.add(1000).done.Store(1)
	r.meter.began = time.Now().Add(-time.Second)
	must.Zero(t, r.Progress().Left)
	r.meter.began = time.Now().Add(-2 * warmUp)
	must.Positive(t, r.Progress().Left)
}
