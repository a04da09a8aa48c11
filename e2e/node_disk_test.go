//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func diskDir(h *cluster.Host) string { return h.Dir + "-disk" }

func diskConfig(h *cluster.Host) string {
	return fmt.Sprintf("client {\ndisk {\ndir = %q\n}\n}\n", diskDir(h))
}

func bootWithDisks(w *harness.World) {
	clients := w.Hosts()[len(w.Servers):]
	for _, h := range clients {
		w.Must(h.Configure(diskConfig(h)))
	}
	w.Boot()
	w.Must(w.AwaitPlugin(w.Ctx, "disk", len(clients), len(clients)))
}

// startWithDisks returns a world with no provider and no class, in which job "put" has written to volume "db" on node a.
func startWithDisks(t *testing.T) *harness.World {
	w := harness.New(t, harness.Options{NoPlugin: true})
	bootWithDisks(w)
	runBatch(w, provisioned(harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "db", harness.SingleWriter), false).On("a"), "complete")
	return w
}

func rowsReader(id, volume string) harness.Job {
	return provisioned(harness.Batch(id, "get", "/data/rows").Mount("data", volume, harness.SingleWriter), false)
}

func awaitCLI(w *harness.World, words string, args ...string) {
	w.Await(strings.Join(args, " ")+" to say "+words, func() error {
		if said := w.CLI(args...); !strings.Contains(strings.Join(strings.Fields(said), " "), words) {
			return fmt.Errorf("it says: %s", said)
		}
		return nil
	})
}

func TestVolumesLiveOnTheirNodesDisk(t *testing.T) {
	t.Parallel()
	w := startWithDisks(t)
	w.CLI("volume", "snapshot", "create", "db", "first")
	restored := harness.Spec("restored")
	restored.PluginID, restored.SnapshotID, restored.Secrets, restored.Parameters = "disk", "first", nil, nil
	w.Create(restored)
	must.Eq(t, "precious\n", runBatch(w, rowsReader("copy", "restored"), "complete"))

	huge := rowsReader("huge", "huge")
	huge.Group.Volumes["data"].Provision = &api.VolumeProvision{SizeBytes: new(int64(1 << 50))}
	w.Run(huge)
	w.AwaitReason("huge", "the node's disk has no room")

	w.Run(harness.Service("app", "space", "/data").Mount("data", "db", harness.SingleWriter))
	running := w.AwaitAllocs("app", "running", 1)[0]
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(w.A.StartAgent())
	w.Must(w.AwaitPlugin(w.Ctx, "disk", 2, 2))
	w.SetEligible(w.B, false)
	w.Drain(w.A)
	awaitCLI(w, `volume "db" has nowhere to go`, "node", "status", "a")
	w.CLI("volume", "delete", "restored")
	now := w.AwaitAllocs("app", "running", 1)[0]
	must.Eq(t, running.ID+" run", now.ID+" "+now.DesiredStatus)
	must.Zero(t, now.TaskStates["task"].Restarts)

	w.StopJob("app")
	w.CLI("volume", "snapshot", "delete", "disk", "first")
	awaitCLI(w, "Free", "volume", "explain", "db")
	w.CLI("volume", "delete", "db")
	awaitCLI(w, "Drain = false", "node", "status", "a")
}

func TestAVolumeWaitsForItsFolderWhateverBecomesOfItsNode(t *testing.T) {
	t.Parallel()
	w := startWithDisks(t)
	awaitCLI(w, "Free", "volume", "explain", "db")
	old, aside := w.A.NodeID(), diskDir(w.A)+"-aside"
	w.PowerOff(w.A)
	w.Must(os.Rename(diskDir(w.A), aside))
	w.Must(w.A.PowerOn())
	awaitCLI(w, "which cannot serve its folder", "volume", "explain", "db")
	w.Run(rowsReader("get", "db"))
	w.AwaitReason("get", "CSI volume db is on the disk of node")

	w.PowerOff(w.A)
	w.Must(w.A.AwaitStatus(w.Ctx, "down"))
	w.CLI("system", "gc")
	awaitCLI(w, "Its only copy is on the disk of node", "volume", "explain", "db")
	w.Must(os.RemoveAll(w.A.Dir + "/client"))
	w.Must(os.Rename(aside, diskDir(w.A)))
	w.Must(w.A.PowerOn())
	awaitCLI(w, "takes over after `node purge`", "volume", "explain", "db")

	must.StrContains(t, strings.Join(strings.Fields(w.CLI("node", "purge", "-yes", old)), " "), "the only copy of these volumes: db")
	must.Eq(t, "precious\n", w.Output(w.AwaitAllocs("get", "complete", 1)[0].ID))
}

func TestAVolumeOnANodesDiskIsBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "restic")
	w := startWithDisks(t)
	file := filepath.Join(t.TempDir(), "repository.hcl")
	w.Must(os.WriteFile(file, fmt.Appendf(nil, "name = \"offsite\"\nurl = %q\npassword = \"a long password\"\n", filepath.Join(w.Dir, "repository")), 0o600))
	w.CLI("backup", "repository", "apply", file)
	said := strings.Fields(w.CLI("backup", "create", "-repository", "offsite", "db"))
	runBatch(w, harness.Batch("spoil", "put", "/data/rows", "spoilt").Mount("data", "db", harness.SingleWriter), "complete")
	w.CLI("backup", "restore", "-yes", said[len(said)-1])
	must.Eq(t, "precious\n", runBatch(w, rowsReader("get", "db"), "complete"))
}
