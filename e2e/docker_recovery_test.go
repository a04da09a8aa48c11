//go:build linux

package e2e

import (
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
)

func TestAgentRestartAdoptsAContainer(t *testing.T) {
	t.Parallel()
	w := startDocker(t)
	w.Run(inContainer(harness.Service("kept", "idle"), "/worker"))
	w.AwaitAllocs("kept", "running", 1)
	// Docker calls a container started before runc has turned into its command.
	w.Until("the container's command to run", func() bool { return len(w.A.Processes("/worker", "idle")) > 0 })
	before := w.A.Processes("/worker", "idle")
	must.Len(t, 1, before)

	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(w.A.StartAgent())
	runBatch(w, inContainer(harness.Batch("probe", "put", "/local/file", "the agent is back"), "/worker"), "complete")
	must.Eq(t, before, w.A.Processes("/worker", "idle"))

	w.StopJob("kept")
	w.AwaitAllocs("kept", "complete", 1)
	must.SliceEmpty(t, w.A.Processes("/worker", "idle"))
}
