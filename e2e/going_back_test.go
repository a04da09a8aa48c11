//go:build linux

package e2e

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

func lastRelease(t *testing.T) string {
	binary := os.Getenv("PANNIER_TEST_LAST_RELEASE")
	if binary == "" {
		t.Skip("PANNIER_TEST_LAST_RELEASE names no binary")
	}
	return binary
}

// restartAs takes "" for the version under test.
func restartAs(w *harness.World, h *cluster.Host, binary string) {
	w.Must(h.StopAgent(w.Ctx, syscall.SIGTERM))
	h.Binary = binary
	w.Must(h.StartAgent())
	w.Leader()
}

func TestGoingBackWhileOneServerIsOld(t *testing.T) {
	t.Parallel()
	old := lastRelease(t)
	w := harness.New(t, harness.Options{Servers: 3})
	for _, h := range w.Hosts() {
		h.Binary = old
	}
	w.Boot()
	w.Create(harness.Spec("db"))
	w.StartOnA(harness.Writer("db", "db"), "db")

	upgraded, stays := []*cluster.Host{w.B, w.Servers[0], w.Servers[1]}, w.Servers[2]
	for _, h := range upgraded {
		restartAs(w, h, "")
	}
	// A leader of the new version writes a handover, to a client of the new version.
	for w.Leader() == stays {
		restartAs(w, stays, old)
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
	handOver := func(from, to *cluster.Host) {
		began := time.Now()
		w.Drain(from)
		w.AwaitWriter("db", to.Name, began)
		w.Undrain(from)
	}
	handOver(w.A, w.B)
	handOver(w.B, w.A)
	periods := len(w.Provider.WritePeriods("db"))

	for _, h := range upgraded {
		restartAs(w, h, old)
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
	must.Len(t, periods, w.Provider.WritePeriods("db"))
	handOver(w.A, w.B)
}

func TestGoingBackToANewClusterOfTheLastRelease(t *testing.T) {
	t.Parallel()
	old := lastRelease(t)
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("db"))
	runBatch(w, harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "db", harness.SingleWriter), "complete")
	w.AwaitFree("db")
	spec := harness.Spec("db")
	spec.ExternalID, spec.Context = w.Volume("db").ExternalID, w.Volume("db").Context

	for _, h := range w.Hosts() {
		h.PowerOff()
		w.Must(os.Rename(h.Dir, h.Dir+".new"))
		w.Must(os.Mkdir(h.Dir, 0o755))
		h.Binary = old
	}
	w.Boot()
	_, err := w.API().RegisterVolume(w.Ctx, spec)
	must.NoError(t, err)
	must.Eq(t, "precious\n", runBatch(w, harness.Batch("get", "get", "/data/rows").Mount("data", "db", harness.SingleWriter), "complete"))
}
