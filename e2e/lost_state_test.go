//go:build linux

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func stateOfA(w *harness.World, name string) string { return filepath.Join(w.A.Dir, "client", name) }

func mountsOfA(w *harness.World) (paths []string) {
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(w.A.Dir))
	w.Must(err)
	for _, mount := range found {
		paths = append(paths, mount.Mountpoint)
	}
	return paths
}

// wipeStateOfA is rm -rf --one-file-system of the client's folder.
func wipeStateOfA(w *harness.World) {
	mounts := mountsOfA(w)
	var paths []string
	w.Must(filepath.WalkDir(stateOfA(w, ""), func(path string, _ fs.DirEntry, err error) error {
		if slices.Contains(mounts, path) {
			return fs.SkipDir
		}
		paths = append(paths, path)
		return err
	}))
	for _, path := range slices.Backward(paths) {
		_ = os.Remove(path) // the folders above a mount stay
	}
}

func TestALostOrDamagedClientFileRestartsNoTaskOrPlugin(t *testing.T) {
	t.Parallel()
	w := startOnPluginTask(t, harness.Options{})
	relay, path := w.A.Processes(harness.Worker(), "relay"), stateOfA(w, "client.db")
	writer := w.A.Processes("/bin/worker")
	older, err := os.ReadFile(path)
	must.NoError(t, err)
	for i, harm := range []func() error{
		func() error { return os.Truncate(path, int64(2*os.Getpagesize())) },
		func() error { return os.WriteFile(path, []byte("junk"), 0o600) },
		func() error { return os.Remove(path) },
		func() error { w.Must(os.RemoveAll(stateOfA(w, "mounts"))); return os.Remove(path) },
		func() error { return os.WriteFile(path, older, 0o600) },
	} {
		w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
		w.Must(harm())
		w.Must(w.A.StartAgent())
		w.AwaitCalls("db", provider.Mount, i+2)
		w.Until("the repeated mount to end", func() bool { return !w.Provider.Calls("db", provider.Mount)[i+1].Ended.IsZero() })
	}
	must.Eq(t, writer, w.A.Processes("/bin/worker"))
	must.Eq(t, relay, w.A.Processes(harness.Worker(), "relay"))
	must.SliceEmpty(t, w.Provider.Calls("db", provider.Unmount))

	// Both jobs stop while the state is lost, and the plugin stays for the unmount.
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(os.Remove(path))
	w.StopJob("plugin-monolith")
	w.StopJob("db")
	w.AwaitClaim("db", "a", "unpublishing")
	w.Must(w.A.StartAgent())
	w.AwaitFree("db")
	must.Zero(t, w.AwaitAllocs("db", "complete", 1)[0].TaskStates["task"].Restarts)
}

func TestANodeMarkedDownWithItsStateLostStopsItsWriterAndReleases(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{ServerConfig: shortHeartbeats})
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(os.Remove(stateOfA(w, "client.db")))
	w.AwaitClaim("db", "a", "unpublishing")
	w.Must(w.A.StartAgent())
	w.AwaitWriter("db", "b", ever)
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
	must.SliceEmpty(t, mountsOfA(w))
}

func TestATaskWhoseStateFolderIsGoneIsReplacedAndNotDoubled(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	old := w.A.Processes("/bin/worker")
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(os.RemoveAll(stateOfA(w, "tasks")))
	w.Must(os.Remove(stateOfA(w, "client.db")))
	w.Must(w.A.StartAgent())
	w.Until("another writer", func() bool {
		now := w.A.Processes("/bin/worker")
		must.LessEq(t, 1, len(now))
		return len(now) == 1 && now[0] != old[0]
	})
}

func TestAWipedClientFolderLeavesNoTaskOrMountBehind(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{ServerConfig: shortHeartbeats})
	old := w.A.NodeID()
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	wipeStateOfA(w)
	w.Must(w.A.StartAgent())
	w.Until("the mounts to go", func() bool { return len(mountsOfA(w)) == 0 })
	must.SliceEmpty(t, w.A.Processes("/bin/worker"))
	must.SliceEmpty(t, w.A.Processes("pannier-supervisor"))

	// The machine is a new node, which has no word on the old one's claim.
	w.Provider.ForgetMounts("a")
	w.Until("a new node, and the old one to be down", func() bool {
		nodes, _, err := w.API().Nodes(w.Ctx, api.Query{})
		return err == nil && len(nodes) == 3 && slices.ContainsFunc(nodes, func(n *api.NodeStub) bool { return n.ID == old && n.Status == "down" })
	})
	w.CLI("node", "purge", "-yes", old)
	w.Until("a second writer", func() bool { return len(w.Provider.WritePeriods("db")) == 2 })
}

func TestResetIdentityEndsWhatStillRunsFromTheFolder(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}, NoPlugin: true})
	w.Run(harness.Service("idle", "idle"))
	w.AwaitAllocs("idle", "running", 1)
	old := w.A.Processes("/bin/worker")
	output, err := w.Command(w.Ctx, "node", "reset-identity", "-data-dir", w.A.Dir).CombinedOutput()
	must.Error(t, err)
	must.StrContains(t, string(output), "stop it first")

	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGTERM))
	w.CLI("node", "reset-identity", "-data-dir", w.A.Dir)
	w.Must(w.A.StartAgent())
	w.Until("a second node, and the old task to be gone", func() bool {
		nodes, _, err := w.API().Nodes(w.Ctx, api.Query{})
		return err == nil && len(nodes) == 2 && !slices.Contains(w.A.Processes("/bin/worker"), old[0])
	})
}

func TestADrainAfterALossStopsTheWriterBeforeTheDetach(t *testing.T) {
	t.Parallel()
	w := startDB(t, harness.Options{})
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(os.Remove(stateOfA(w, "client.db")))
	w.Must(w.A.StartAgent())
	w.Drain(w.A)
	w.AwaitWriter("db", "b", ever)
	must.True(t, w.Provider.WritePeriods("db")[0].Last.Before(w.Provider.Calls("db", provider.Unmount)[0].Ended))
	must.SliceEmpty(t, mountsOfA(w))
}
