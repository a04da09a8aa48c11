package state

import (
	"slices"
	"testing"

	"github.com/shoenig/test/must"
)

func TestAMemoLastsUntilARowThatItReadChanges(t *testing.T) {
	type names struct{}
	f, runs := newFixture(t), 0
	read := func(s *Snapshot) []string {
		return Remember(s, names{}, func(s *Snapshot) []string {
			runs++
			found := ids(s.Volumes(Page{Namespace: "other"}))
			if s.Volume(inDefault("db")) != nil {
				found = slices.Insert(found, 0, "db")
			}
			return found
		})
	}
	f.do(register("other", "a"))
	f.do(register("default", "web"))
	first := read(f.snap())
	must.Len(t, 1, first)

	f.do(&MarkNodeDown{Node: "b"})
	watch := f.snap().Watch()
	must.Eq(t, first, read(watch.Snapshot))
	must.Eq(t, 1, runs)

	f.do(register("other", "b"))
	must.NoError(t, watch.Wait(t.Context()))
	must.Len(t, 2, read(f.snap()))
	f.do(register("default", "db"))
	must.Len(t, 3, read(f.snap()))
	must.Eq(t, first, read(watch.Snapshot))
}
