//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// A container or a cgroup that is killed takes the plugin's own thawer with it.
func TestTheAgentThawsWhatTheBuiltInPluginLeavesFrozen(t *testing.T) {
	t.Parallel()
	const freeze, thaw = 0xc0045877, 0xc0045878
	for _, as := range []string{"task", "socket"} {
		t.Run(as, func(t *testing.T) {
			t.Parallel()
			testenv.RequireLoopDevices(t)
			w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true})
			folder := filepath.Join(w.Dir, "folder")
			args := []string{"plugin", "local", "-dir", folder, "-node-id", "a", "-kind", "image"}
			start := func() {} // a task restarts by itself, and knows nothing of this freeze
			if as == "task" {
				plugin := w.PluginJob("monolith")
				plugin.Task.Resources.MemoryMB = new(256)
				plugin.Task.Config["command"], plugin.Task.Config["args"] = harness.Binary(), args
				w.Run(plugin)
			} else {
				socket := filepath.Join(w.Dir, "local.sock")
				start = func() {
					_, err := w.A.Spawn(harness.Binary(), append(args, "-endpoint", socket)...)
					w.Must(err)
				}
				w.Must(w.A.StopAgent(w.Ctx, unix.SIGTERM))
				w.Must(w.A.Configure(fmt.Sprintf("client {\n csi_plugin %q {\n type = \"monolith\"\n endpoint = %q\n }\n}\n", harness.PluginID, socket)))
				w.Must(w.A.StartAgent())
			}
			start()
			w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
			w.Create(harness.Spec("db"))
			w.Run(harness.Service("db", "idle").Mount("data", "db", harness.SingleWriter))
			w.AwaitAllocs("db", "running", 1)

			root := openImageRoot(t, w.A)
			defer root.Close()
			w.Must(unix.IoctlSetInt(int(root.Fd()), freeze, 0))
			defer func() { _ = unix.IoctlSetInt(int(root.Fd()), thaw, 0) }() // it may be thawed already
			for _, pid := range w.A.Processes(harness.Binary(), "plugin", "local") {
				w.Must(w.A.Signal(pid, unix.SIGKILL))
			}
			w.Until("the thaw", func() bool { return unix.IoctlSetInt(int(root.Fd()), freeze, 0) == nil })
			start()
		})
	}
}

// openImageRoot opens the one image that the host has mounted, and never the machine's own disk.
func openImageRoot(t *testing.T, h *cluster.Host) *os.File {
	const loopMajor = 7
	table, err := os.Open(filepath.Join(h.AgentProc(), "mountinfo"))
	must.NoError(t, err)
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, mountinfo.PrefixFilter(h.Dir))
	must.NoError(t, err)
	var own, image unix.Stat_t
	must.NoError(t, unix.Stat(h.Dir, &own))
	for _, mount := range mounts {
		device := unix.Mkdev(uint32(mount.Major), uint32(mount.Minor))
		if mount.Major == loopMajor && device != own.Dev {
			root, err := os.Open(filepath.Join(h.AgentProc(), "root", mount.Mountpoint))
			must.NoError(t, err)
			must.NoError(t, unix.Fstat(int(root.Fd()), &image))
			must.Eq(t, device, image.Dev)
			return root
		}
	}
	t.Fatal("no image is mounted")
	return nil
}
