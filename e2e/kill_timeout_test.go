//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestALongKillTimeoutIsWarnedOfAndDoesNotDelayAFailover(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{ServerConfig: shortHeartbeats, ClientConfig: `max_kill_timeout = "1h"`})
	w.Create(harness.Spec("db"))
	job := underLease(harness.Writer("db", "db"), 3*time.Second)
	// The worker takes no notice of this signal.
	job.Task.KillSignal, job.Task.KillTimeout = "SIGWINCH", new(2*time.Hour)
	text, err := json.Marshal(api.JobRequest{Job: job.Job})
	must.NoError(t, err)
	file := filepath.Join(t.TempDir(), "db.json")
	must.NoError(t, os.WriteFile(file, text, 0o600))

	const warning = "kill_timeout = 2h0m0s is cut to as little as 1h0m0s by the client's max_kill_timeout on every node"
	must.StrContains(t, w.CLI("job", "validate", file), warning)
	w.SetEligible(w.B, false)
	must.StrContains(t, w.CLI("job", "run", "-detach", file), warning)
	w.AwaitWriter("db", "a", ever)
	w.SetEligible(w.B, true)

	w.Provider.Fence("a")
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.AwaitWriter("db", "b", ever)
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
}
