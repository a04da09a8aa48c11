package callgate

import (
	"strconv"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func call(volume string, epoch, index uint64) *structs.ControllerCall {
	return &structs.ControllerCall{Run: "run", Volume: structs.VolumeKey{ID: volume}, Intent: structs.IntentID{Epoch: epoch, Index: index}}
}

// try enters and leaves again.
func try(g *Gate, c *structs.ControllerCall) errs.Class {
	err := g.Enter(c)
	if err == nil {
		g.Leave(c)
	}
	return errs.ClassOf(err)
}

func TestAVolumeHasOneCallAndNeverAnOlderOne(t *testing.T) {
	g := New("run")
	must.NoError(t, g.Enter(call("db", 0, 5)))
	must.Eq(t, errs.Busy, try(g, call("db", 0, 7)))
	must.Eq(t, errs.Busy, try(g, call("db", 0, 0)))
	must.Eq(t, "", try(g, call("other", 0, 1)))
	must.Eq(t, "", try(g, call("", 0, 0)))
	g.Leave(call("db", 0, 5))

	must.Eq(t, errs.Stale, try(g, call("db", 0, 6)))
	must.Eq(t, "", try(g, call("db", 0, 7)))
	must.Eq(t, "", try(g, call("db", 0, 0)))
	must.Eq(t, "", try(g, call("db", 1, 2)))
	must.Eq(t, errs.Stale, try(g, call("db", 0, 100)))
	must.Eq(t, errs.Unavailable, try(New("next run"), call("db", 1, 3)))
}

func TestForgettingAVolumeLetsNoOlderCallIn(t *testing.T) {
	g := New("run")
	for i := range uint64(3 * maxVolumes) {
		must.Eq(t, "", try(g, call(strconv.FormatUint(i, 10), 0, 10+i)))
	}
	must.LessEq(t, maxVolumes, len(g.newest))
	must.Eq(t, errs.Stale, try(g, call("0", 0, 9)))
	must.Eq(t, "", try(g, call("0", 0, 4*maxVolumes)))
}
