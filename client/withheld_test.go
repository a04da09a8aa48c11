package client

import (
	"testing"

	"github.com/pannier-io/pannier/structs"
)

// startWithheld returns a world in which "one", which may restart, runs on "db", whose secrets the servers have lost since.
func startWithheld(t *testing.T) *world {
	w := start(t)
	alloc := service("one", "db")
	mainOf(alloc).Restart.Attempts = 10
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitClaim("one", "db", isMounted)
	w.orderDB(false, true)
	return w
}

func (w *world) orderDB(ready, withheld bool) {
	w.tell(func() {
		order := w.server.claims[claimKey("one", "db")]
		order.Claim = new(*order.Claim)
		order.Claim.Ready, order.SecretsWithheld = ready, withheld
	})
}

func TestATaskRestartsOnAStandingMountWithoutItsSecrets(t *testing.T) {
	w := startWithheld(t)
	w.exit("one/main", 1)
	w.expect("exit one/main", "start one/main")

	w.stopAgent()
	w.Change(func() {
		w.server.changeClaims("one", func(c *structs.Claim) *structs.Claim { c = new(*c); c.Mounted = false; return c })
	})
	w.startAgent()
	w.awaitClaim("one", "db", isMounted)
	w.exit("one/main", 1)
	w.expect("exit one/main", "start one/main")

	w.orderDB(false, false)
	w.exit("one/main", 1)
	w.awaitEvent("one", "to be attached")
	w.expect("exit one/main")
}

func TestALostMountWaitsForItsSecrets(t *testing.T) {
	w := startWithheld(t)
	w.stopAgent()
	w.powerCut()
	w.startAgent()
	w.awaitEvent("one", "needs secrets that the servers cannot open")
	w.expect("exit one/main")

	w.orderDB(true, false)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
}
