//go:build linux

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestAnAllocationsVolumesMoveTogether(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true})
	says(t, w.World, false, "volume move -node a data", "it can reach the volume already")
	says(t, w.World, false, "volume move -class gold data", `class "gold" does not exist`)
	says(t, w.World, false, "volume move -cancel data", "is not being moved")
	says(t, w.World, true, "volume move -dry-run log", `Would move volume "log" to node b`, `"data"`, "restarts job db")

	w.holdAt("filling")
	says(t, w.World, true, "volume explain log", "which is filling and waits for round 1", "volume move -cancel data")
	says(t, w.World, false, "volume move -node b log", "is being replaced")
	says(t, w.World, true, "volume move -cancel log", "have their old disks")
	w.wantEnd("cancelled")
	must.Len(t, 1, w.Allocs("db"))

	// No round is that short.
	says(t, w.World, false, "volume move -node b -max-downtime 1ms data", "the writer outruns the copy", "volume move -max-downtime")
	says(t, w.World, true, "volume explain data", "Allow a longer downtime")
	w.wantWriterOn(w.A)
	must.Len(t, 1, w.Allocs("db"))
	says(t, w.World, true, "volume move -max-downtime 1h data", `Volume "data" is moved`, "log-before-", "From the stop of its users")
	w.wantEnd("")
	w.wantWriterOn(w.B)
}

func TestADrainMovesVolumesInUseOrNot(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true})
	runBatch(w.World, provisioned(harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "idle", harness.SingleWriter), false).On("a"), "complete")
	w.CLI("job", "stop", "-purge", "put")
	w.CLI("system", "gc")
	file := filepath.Join(t.TempDir(), "volume.hcl")
	w.Must(os.WriteFile(file, []byte("type = \"host\"\nname = \"shared\"\nplugin_id = \"mkdir\"\nnode_id = \""+w.A.NodeID()+"\"\n"), 0o600))
	w.CLI("volume", "create", file)
	w.hostVolumes++
	sticky := onSharedHostVolume(harness.Service("sticky", "keep", "/data/journal"))
	sticky.Group.Volumes["data"].Sticky = true
	w.Run(sticky)
	w.AwaitAllocs("sticky", "running", 1)

	says(t, w.World, true, "node drain -enable -yes "+w.A.NodeID(), "the only copy", "Drain complete")
	w.wantEnd("")
	w.wantWriterOn(w.B)
	must.Eq(t, "b", w.AwaitAllocs("sticky", "running", 1)[0].NodeName)
	must.Eq(t, "precious\n", runBatch(w.World, rowsReader("get", "idle"), "complete"))
	says(t, w.World, true, "node status a", "left behind by a move")
}

func TestAMoveGoesOnPastADrainsDeadline(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true})
	release := w.holdAt("filling")
	w.CLI("node", "drain", "-enable", "-yes", "-detach", "-force", w.A.NodeID())
	w.awaitPhase("stopping")
	w.AwaitAllocs("db", "complete", 1)
	release()
	w.wantEnd("")
	w.wantWriterOn(w.B)
	awaitCLI(w.World, "Drain = false", "node", "status", "a")
}

func TestAMoveFollowsItsVolumesFromHandToHand(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true})
	release := w.holdAt("filling")
	w.StopJob("db")
	w.Until("a sender to claim the volume", func() bool {
		claims := w.Volume("data").Claims
		return len(claims) == 1 && strings.HasPrefix(claims[0].JobID, "copier/") && claims[0].State == "taken"
	})
	w.Run(w.job)
	w.wantWriterOn(w.A)
	release()
	w.wantEnd("")
	w.wantWriterOn(w.B)
}

func TestAMoveOutlivesItsLeaderAndItsAgents(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true, Servers: 3})
	restart := func(h *cluster.Host, meanwhile func()) {
		w.Must(h.StopAgent(w.Ctx, syscall.SIGKILL))
		meanwhile()
		w.Must(h.StartAgent())
		w.Leader()
	}
	w.holdAt("filling")
	restart(w.A, func() {})
	restart(w.B, func() {})
	restart(w.Leader(), func() { w.Leader() })
	w.signalCopier(w.A, syscall.SIGKILL)
	w.awaitMove("in another round", func(m *api.Move) bool { return m.Round > 1 && m.Progress != nil })
	must.Len(t, 1, w.Allocs("db"))

	w.CLI("volume", "move", "-cancel", "data")
	w.wantEnd("cancelled")
	release := w.holdAt("finishing")
	restart(w.Leader(), release)
	w.wantEnd("")
	w.wantWriterOn(w.B)
}

func TestAMoveThatFailsLeavesTheOldDisksInUse(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true, ServerConfig: shortHeartbeats})
	powerCut := func(h *cluster.Host) func(func()) {
		return func(release func()) {
			w.PowerOff(h)
			w.awaitPhase("failed")
			if h != w.A {
				release()
			}
			w.Must(h.PowerOn())
			w.Must(w.AwaitPlugin(w.Ctx, "disk", 2, 2))
		}
	}
	for _, accident := range []struct {
		phase, cause string
		happen       func(release func())
	}{
		{"filling", "before the copy did", func(func()) { w.signalCopier(w.B, syscall.SIGKILL) }},
		{"finishing", "before the copy did", func(func()) { w.signalCopier(w.A, syscall.SIGKILL) }},
		{"stopping", "is down", powerCut(w.B)},
		{"finishing", "is down", powerCut(w.A)},
		{"stopping", "cancelled", func(release func()) {
			// The job returns all the same.
			w.SetEligible(w.A, false)
			w.CLI("volume", "move", "-detach", "-cancel", "data")
			release()
		}},
	} {
		t.Log(accident.phase, accident.cause)
		accident.happen(w.holdAt(accident.phase))
		w.wantEnd(accident.cause)
		w.wantWriterOn(w.A)
		must.Eq(t, []string{"data", "log"}, w.volumeIDs())
	}
}

func TestAMoveToAFullDiskOrOfADeletedVolume(t *testing.T) {
	w := startMoving(t, harness.Options{NoPlugin: true})
	w.holdAt("filling")
	w.StopJob("db")
	w.CLI("volume", "delete", "-when-unused", "log")
	w.wantEnd("was deleted")

	testenv.RequireLoopDevices(t)
	file := filepath.Join(t.TempDir(), "class.hcl")
	w.Must(os.WriteFile(file, []byte("name = \"image\"\nplugin_id = \"disk\"\nparameters {\nkind = \"image\"\n}\n"), 0o600))
	w.CLI("volume", "class", "apply", file)
	w.Must(os.WriteFile(filepath.Join(w.folderOf("data"), "ballast"), bytes.Repeat([]byte{1}, ballast), 0o600))
	says(t, w.World, false, "volume move -class image data", `the new disk for volume "data" is full`)
	w.wantEnd("is full")
	says(t, w.World, true, "volume move -class image -size 100MiB data", "is moved")
	must.Eq(t, 100<<20, w.Volume("data").Capacity)
}

func TestADeviceMovesWhileItIsInUse(t *testing.T) {
	t.Parallel()
	testenv.RequireLoopDevices(t)
	testenv.RequireProgram(t, "rsync")
	w := harness.New(t, harness.Options{NoPlugin: true})
	bootWithDisks(w)
	onDevice := func(job harness.Job) harness.Job {
		provisioned(job.Mount("data", "raw", harness.SingleWriter), false).Group.Volumes["data"].AttachmentMode = harness.BlockDevice
		job.Task.KillTimeout = new(time.Minute)
		return job
	}
	runBatch(w, onDevice(harness.Batch("put", "put", "/data", "precious")).On("a"), "complete")
	w.Run(onDevice(harness.Service("app", "idle")))
	w.AwaitAllocs("app", "running", 1)
	says(t, w, true, "volume move -max-downtime 1h -node b raw", "is moved")
	must.Eq(t, "b", w.AwaitAllocs("app", "running", 1)[0].NodeName)
	w.StopJob("app")
	must.Eq(t, "precious\n", runBatch(w, onDevice(harness.Batch("get", "get", "/data")), "complete"))
}

func TestAMoveNeedsRsync(t *testing.T) {
	t.Parallel()
	w := harness.New(t, harness.Options{NoPlugin: true})
	w.A.Env = []string{"PATH=" + t.TempDir()}
	bootWithDisks(w)
	runBatch(w, provisioned(harness.Batch("put", "put", "/data/rows", "precious").Mount("data", "db", harness.SingleWriter), false).On("a"), "complete")
	awaitCLI(w, "Free", "volume", "explain", "db")
	says(t, w, false, "volume move -node b db", "rsync is not installed")
}
