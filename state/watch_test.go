package state

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"
)

// The change comes once before the wait begins, and once during it.
func TestAWaitEndsForJustTheChangesThatBearOnItsReads(t *testing.T) {
	lists := func(q VolumeQuery, p Page) func(*Snapshot) {
		return func(s *Snapshot) { _ = slices.Collect(s.FindVolumes(q, p)) }
	}
	many := func(s *Snapshot) {
		for i := range maxPrefixes + 1 {
			s.Volume(inDefault(fmt.Sprint("none-", i)))
		}
		s.Volume(inDefault("db2"))
	}
	for name, c := range map[string]struct {
		read  func(*Snapshot)
		wakes bool
	}{
		"its row":            {func(s *Snapshot) { s.Volume(inDefault("db2")) }, true},
		"another row":        {func(s *Snapshot) { s.Volume(inDefault("db")) }, false},
		"many rows":          {many, true},
		"all":                {lists(VolumeQuery{}, Page{}), true},
		"its prefix":         {lists(VolumeQuery{}, Page{Namespace: "default", Prefix: "db"}), true},
		"another prefix":     {lists(VolumeQuery{}, Page{Namespace: "default", Prefix: "db1"}), false},
		"another namespace":  {lists(VolumeQuery{}, Page{Namespace: "other"}), false},
		"a later page":       {lists(VolumeQuery{}, Page{Namespace: "default", FromNamespace: "default", FromID: "db1"}), true},
		"a page in reverse":  {lists(VolumeQuery{}, Page{Namespace: "default", FromNamespace: "default", FromID: "e", Reverse: true}), true},
		"a search":           {lists(VolumeQuery{Text: "b2"}, Page{}), true},
		"another plugin":     {lists(VolumeQuery{Plugin: "disk"}, Page{}), false},
		"the claimed ones":   {lists(VolumeQuery{Use: Claimed}, Page{}), false},
		"the unclaimed ones": {lists(VolumeQuery{Use: Unclaimed}, Page{}), true},
		"the counts":         {func(s *Snapshot) { s.Occupancies() }, true},
	} {
		for _, before := range []bool{true, false} {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.do(register("default", "db"))
				watch := f.snap().Watch()
				c.read(watch.Snapshot)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if before {
					f.do(register("default", "db2"))
				}
				ended := make(chan error)
				go func() { ended <- watch.Wait(ctx) }()
				if synctest.Wait(); !before {
					f.do(register("default", "db2"))
				}
				must.Eq(t, c.wakes, <-ended == nil, must.Sprint(name, ", before: ", before))
				for _, left := range watch.db.interests {
					must.MapEmpty(t, left)
				}
			})
		}
	}
}
