package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func oneCallAtATime(w *world) { w.settings.Defaults.MaxConcurrentCalls = 1 }

// slowCreates leaves one create at work, and another waiting for its turn.
func (w *world) slowCreates() {
	w.breakStep(structs.StepCreate, callFault{takes: callTimeout - time.Second})
	w.do(createOrder("slow"))
	w.do(createOrder("queued"))
	w.wantCalls("create slow")
}

func TestAHandoverPassesSlowWorkAndItsOwnVolumesPlaceInThatQueue(t *testing.T) {
	w := withWriter(t, oneCallAtATime)
	w.slowCreates()
	w.do(&state.CreateSnapshot{Volume: volumeKey("db"), Name: "nightly"})
	w.run(writer("b"))
	w.wantRunning("app", "b")
	w.wantCalls("detach db a", "attach db b")

	w.pass(2 * callTimeout)
	w.wantRepeats("create queued", "snapshot db")
}

func TestAnOfflineExpansionWithinAHandoverPassesSlowWork(t *testing.T) {
	w := withWriter(t, oneCallAtATime, func(w *world) { w.provider.controller.ExpandOffline = true })
	w.slowCreates()
	w.do(&state.ExpandVolume{Volume: volumeKey("db"), Size: 2 * gigabyte})
	w.run(writer("b"))
	w.wantRunning("app", "b")
	must.Eq(t, 2*gigabyte, w.volume().Capacity)
}

func TestTurnsComeInOrderAndNoneIsLost(t *testing.T) {
	queue, came := &turns{free: 1}, ""
	ask := func(name string) *turn { return queue.ask(func() { came += name }) }
	a, b, c, d := ask("a"), ask("b"), ask("c"), ask("d")
	must.True(t, a.hasCome() && !b.hasCome())
	b.end()
	a.end()
	must.True(t, c.hasCome() && !d.hasCome())
	c.end()
	d.end()
	must.Eq(t, "cd", came)
	must.Eq(t, 1, queue.free)
}
