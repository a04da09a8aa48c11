package state

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestAWaitOnAListEndsWhenItGainsOrChangesARow(t *testing.T) {
	added := func(f *fixture) { f.do(register("default", "db2")) }
	claimed := func(f *fixture) { f.place("app", "a", structs.SingleNodeWriter, []string{"db"}, "1") }
	expanded := func(f *fixture) { f.do(&ExpandVolume{Volume: inDefault("db"), Size: 1 << 30}) }
	for name, c := range map[string]struct {
		query  VolumeQuery
		page   Page
		change func(*fixture)
	}{
		"a prefix":           {VolumeQuery{}, Page{Prefix: "db"}, added},
		"a later page":       {VolumeQuery{}, Page{Namespace: "default", FromNamespace: "default", FromID: "db1"}, added},
		"a page in reverse":  {VolumeQuery{}, Page{Namespace: "default", FromNamespace: "default", FromID: "e", Reverse: true}, added},
		"a search":           {VolumeQuery{Text: "b2"}, Page{}, added},
		"a plugin's":         {VolumeQuery{Plugin: "disks"}, Page{}, expanded},
		"the unfinished":     {VolumeQuery{Unfinished: true}, Page{}, expanded},
		"a node's":           {VolumeQuery{Node: "a"}, Page{}, claimed},
		"the claimed ones":   {VolumeQuery{Use: Claimed}, Page{}, claimed},
		"the unclaimed ones": {VolumeQuery{Use: Unclaimed}, Page{}, claimed},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.do(register("default", "db"))
			read := func() *Watch {
				watch := f.snap().Watch()
				_ = slices.Collect(watch.FindVolumes(c.query, c.page))
				return watch
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			watch := read()
			if c.query.Unfinished { // a node that goes down may add to that list
				f.do(&PutNamespace{Namespace: structs.Namespace{Name: "unrelated"}})
			} else {
				f.do(&MarkNodeDown{Node: "b"})
			}
			must.Error(t, watch.Wait(ctx), must.Sprint(name))

			c.change(f)
			must.NoError(t, watch.Wait(t.Context()), must.Sprint(name))
			must.Greater(t, watch.Index(), read().Index(), must.Sprint(name))
		})
	}
}
