//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func detachFences(value bool) string {
	return fmt.Sprintf("server {\nstorage {\nplugin %q {\ndetach_fences = %t\n}\n}\n}", harness.PluginID, value)
}

func TestADetachFencesByTheDriversNameUnlessTheServersFileSays(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ driver, waitsWith, movesWith string }{
		"the built-in plugin": {movesWith: detachFences(true)},
		"a cloud's disks":     {driver: cloudDriver, waitsWith: detachFences(false)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, harness.Options{
				Features: provider.Features{Driver: c.driver}, ServerConfig: shortHeartbeats + `storage { max_wait_for_unmount = "1ms" }`,
			})
			server := w.Servers[0]
			w.Must(server.Configure(c.waitsWith))
			w.Boot()
			w.Create(harness.Spec("db"))
			w.StartOnA(harness.Writer("db", "db"), "db")

			w.PowerOff(w.A)
			w.AwaitClaim("db", "b", "waiting")
			w.Until("the release to have no fence", func() bool {
				return slices.ContainsFunc(w.Volume("db").Steps, func(s *api.PendingStep) bool { return s.Fence != nil && s.Fence.Veto == "cannot-detach" })
			})
			says(t, w, true, "volume explain db", "node out-of-service", "stop_on_client_after", "detach_fences = true")
			says(t, w, false, "volume detach db a", "not known to cut a writer off")
			w.Must(server.StopAgent(w.Ctx, syscall.SIGTERM))
			must.SliceEmpty(t, w.Provider.Calls("db", provider.Detach))

			w.Must(server.Configure(c.movesWith))
			w.Must(server.StartAgent())
			w.AwaitWriter("db", "b", ever)
			mustHaveBeenForced(t, w, "db")
		})
	}
}
