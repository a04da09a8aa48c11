//go:build linux

package e2e

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestAllocationsWaitForADisconnectedNode(t *testing.T) {
	t.Parallel()
	// Without the disconnect blocks, the volume would be taken at once.
	w := harness.Start(t, harness.Options{
		Proxied: true, Features: provider.Features{Driver: cloudDriver}, ServerConfig: shortHeartbeats + `storage { max_wait_for_unmount = "100ms" }`,
	})
	w.Create(harness.Spec("db"))
	db, web, brief := harness.Writer("db", "db"), harness.Service("web", "idle"), harness.Service("brief", "idle")
	db.Group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour)}
	web.Group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Reconcile: new("keep_original")}
	brief.Group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Second)}
	w.SetEligible(w.B, false)
	w.Run(db, web, brief)
	original := w.AwaitAllocs("web", "running", 1)[0]
	w.AwaitAllocs("brief", "running", 1)
	w.AwaitAllocs("db", "running", 1)
	w.SetEligible(w.B, true)

	w.A.CutOff()
	w.Must(w.A.AwaitStatus(w.Ctx, "disconnected"))
	w.AwaitAllocs("web", "unknown", 1)
	must.Eq(t, "b", w.AwaitAllocs("web", "running", 1)[0].NodeName)
	w.AwaitAllocs("brief", "lost", 1)
	w.AwaitReason("db", `it keeps volume "db"`)
	must.StrContains(t, w.CLI("volume", "explain", "db"), "disconnect block")

	w.A.Reconnect()
	w.Must(w.A.AwaitStatus(w.Ctx, "ready"))
	must.Eq(t, "b", w.AwaitAllocs("web", "complete", 1)[0].NodeName)
	must.Eq(t, original.ID, w.AwaitAllocs("web", "running", 1)[0].ID)
	w.AwaitAllocs("db", "running", 1)
	must.Len(t, 1, w.Provider.WritePeriods("db"))
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Detach))

	w.PowerOff(w.A)
	w.Must(w.A.AwaitStatus(w.Ctx, "disconnected"))
	w.CLI("node", "out-of-service", "-yes", w.A.NodeID())
	w.AwaitWriter("db", "b", ever)
	w.Must(w.A.AwaitStatus(w.Ctx, "down"))
}
