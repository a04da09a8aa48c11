//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/e2e/harness"
)

func TestATaskWaitsWhileTheBuiltInPluginsFolderIsCovered(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true})
	folder := filepath.Join(w.Dir, "folder")
	plugin := w.PluginJob("monolith")
	plugin.Task.Resources.MemoryMB = new(256)
	plugin.Task.Config["command"] = harness.Binary()
	plugin.Task.Config["args"] = []string{"plugin", "local", "-dir", folder, "-node-id", "a", "-kind", "directory"}
	w.Run(plugin)
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
	w.Create(harness.Spec("db"))
	runBatch(w, harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "db", harness.SingleWriter), "complete")
	w.AwaitFree("db")

	w.Must(unix.Mount("tmpfs", folder, "tmpfs", 0, ""))
	w.Until("the plugin's status to name the cause", func() bool {
		return strings.Contains(w.CLI("plugin", "status", harness.PluginID), folder+" is not mounted")
	})
	w.Run(harness.Batch("get", "get", "/data/rows").Mount("data", "db", harness.SingleWriter))
	w.AwaitReason("get", "plugin")
	written, err := os.ReadDir(folder)
	w.Must(err)
	must.SliceEmpty(t, written)

	w.Must(unix.Unmount(folder, 0))
	must.Eq(t, "precious\n", w.Output(w.AwaitAllocs("get", "complete", 1)[0].ID))
}
