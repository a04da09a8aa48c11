package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// startsNodeOnly runs no controller, of a driver that Pannier knows nothing of.
func startsNodeOnly(w *world) {
	w.provider.detachIsNoFence = true
	for _, n := range w.nodes {
		n.controller = false
	}
}

func (w *world) startControllers() {
	for _, name := range []string{"b", "c"} {
		n := w.node(name)
		n.controller, n.registered = true, false
	}
}

// madeByHand makes a disk at the provider, and returns the order that registers it.
func (w *world) madeByHand(id string) *state.PutVolume {
	made, err := w.provider.create(&structs.CreateRequest{Name: id, CapacityMin: gigabyte})
	must.NoError(w.t, err)
	order := createOrder(id)
	order.Order.Create, order.Order.Spec.ExternalID, order.Order.Spec.Settings.MutableParameters = false, made.ExternalID, nil
	return order
}

func TestAShareMovesWithNoController(t *testing.T) {
	w := newWorld(t, 1, startsNodeOnly, func(w *world) { w.provider.controller.Attach = false })
	w.do(w.madeByHand("db"))
	w.run(writer("a"))
	w.wantRunning("app", "a")
	w.run(writer("b"))
	w.wantRunning("app", "b")

	w.startControllers()
	w.pass(5 * time.Second)
	w.wantRunning("app", "b")
	w.wantCalls()
}

func TestADiskIsAttachedOnceItsControllerTurnsUp(t *testing.T) {
	w := newWorld(t, 1, startsNodeOnly)
	w.do(w.madeByHand("db"))
	w.run(writer("a"))
	w.wantRunning("app")
	w.wantRemedies("run its controller too")

	w.startControllers()
	w.pass(5 * time.Second)
	w.wantRunning("app", "a")
	w.stopJob("app")
	w.wantCalls("attach db a", "detach db a")
}

func TestTwoRecordsOfWhatTurnsOutToBeADiskAreNotAttached(t *testing.T) {
	w := newWorld(t, 1, startsNodeOnly)
	db, twin := w.madeByHand("db"), createOrder("twin")
	twin.Order = db.Order
	twin.Order.Spec.ID, twin.Order.Spec.Name = "twin", "twin"
	db.Order.Spec.Context, twin.Order.Spec.Context = map[string]string{"path": "a"}, map[string]string{"path": "b"}
	w.do(db)
	w.do(twin)
	w.startControllers()
	w.pass(5 * time.Second)
	w.run(writer("a"))
	w.wantCalls()
	w.wantRemedies("deregister them")

	w.do(&state.DeregisterVolume{Volume: volumeKey("twin")})
	w.pass(5 * time.Second)
	w.wantRunning("app", "a")
}

func TestADriverThatIsKnownToAttachWaitsForItsController(t *testing.T) {
	w := newWorld(t, 1, startsNodeOnly, func(w *world) { w.provider.detachIsNoFence = false })
	w.do(w.madeByHand("db"))
	w.run(writer("a"))
	must.SliceEmpty(t, w.explain().Claims)
}
