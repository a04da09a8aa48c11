//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

// ballast takes ten minutes at the least bandwidth.
const ballast = 40 << 20

// moving is a cluster in which job "db" keeps a journal on each of the volumes "data" and "log", on the disk of node a.
// They are directories, so that a test can read them.
type moving struct {
	*harness.World
	t   *testing.T
	job harness.Job
	// hostVolumes counts those, which the list of volumes leaves out.
	hostVolumes int
}

func startMoving(t *testing.T, options harness.Options) *moving {
	t.Parallel()
	testenv.RequireProgram(t, "rsync")
	w := &moving{World: harness.New(t, options), t: t}
	bootWithDisks(w.World)
	for _, id := range []string{"data", "log"} {
		spec := harness.Spec(id)
		spec.PluginID, spec.Secrets, spec.Parameters = "disk", nil, map[string]string{"kind": "directory"}
		spec.RequestedTopologies = &api.CSITopologyRequest{Required: []*api.CSITopology{{Segments: map[string]string{"node": "a"}}}}
		w.Create(spec)
	}
	w.Must(os.WriteFile(filepath.Join(w.folderOf("data"), "ballast"), bytes.Repeat([]byte("x"), ballast), 0o600))
	w.job = harness.Service("db", "keep", "/data/journal", "/log/journal").Mount("data", "data", harness.SingleWriter).Mount("log", "log", harness.SingleWriter)
	w.job.Task.KillTimeout = new(5 * time.Minute)
	w.Run(w.job)
	w.wantWriterOn(w.A)
	return w
}

// folderOf returns where a volume's files are, on whichever node's disk or at the provider.
func (w *moving) folderOf(volume string) string {
	w.t.Helper()
	v := w.Volume(volume)
	found, _ := filepath.Glob(filepath.Join(w.Dir, "*", "volumes", v.ExternalID, "data")) // the pattern is valid
	must.Len(w.t, 1, found)
	return found[0]
}

func (w *moving) journal(volume string) string {
	text, _ := os.ReadFile(filepath.Join(w.folderOf(volume), "journal")) // it may be yet to be made
	return string(text)
}

// wantWriterOn waits for new lines from the node in both journals, after all that the disks which were set aside have.
func (w *moving) wantWriterOn(h *cluster.Host) {
	w.t.Helper()
	for _, volume := range []string{"data", "log"} {
		before := w.journal(volume)
		w.Until("node "+h.Name+" to write to "+volume, func() bool {
			now := w.journal(volume)
			return strings.HasPrefix(now, before) && strings.Contains(now[len(before):], " "+h.Name+" ")
		})
		for _, id := range w.volumeIDs() {
			if strings.HasPrefix(id, volume+"-before-") {
				must.StrHasPrefix(w.t, w.journal(id), w.journal(volume))
			}
		}
	}
}

func (w *moving) volumeIDs() (ids []string) {
	volumes, _, err := w.API().Volumes(w.Ctx, api.VolumeFilter{}, api.Query{})
	w.Must(err)
	for _, v := range volumes {
		ids = append(ids, v.ID)
	}
	return ids
}

// awaitMove waits for the latest move to be as wanted.
func (w *moving) awaitMove(what string, met func(*api.Move) bool) (move *api.Move) {
	w.t.Helper()
	w.Await("a move "+what, func() error {
		moves, _, err := w.API().Moves(w.Ctx, api.Query{})
		if err != nil || len(moves) == 0 {
			return fmt.Errorf("there is none: %w", err)
		}
		if move = slices.MaxFunc(moves, func(a, b *api.Move) int { return a.CreatedAt.Compare(b.CreatedAt) }); !met(move) {
			return fmt.Errorf("it is %s (%s), and waits for %q", move.Phase, move.Error, move.WaitsFor)
		}
		return nil
	})
	return move
}

func (w *moving) awaitPhase(phase string) *api.Move {
	w.t.Helper()
	return w.awaitMove("that is "+phase, func(m *api.Move) bool { return m.Phase == phase })
}

func (w *moving) signal(h *cluster.Host, signal syscall.Signal, words ...string) {
	w.t.Helper()
	pids := h.Processes(words...)
	must.SliceNotEmpty(w.t, pids, must.Sprint(words))
	for _, pid := range pids {
		w.Must(h.Signal(pid, signal))
	}
}

func (w *moving) signalCopier(h *cluster.Host, signal syscall.Signal) {
	w.t.Helper()
	w.signal(h, signal, "/proc/self/exe", copier.Argument)
}

// holdAt begins a move to node b, and keeps it in the phase until release is called.
func (w *moving) holdAt(phase string) (release func()) {
	w.t.Helper()
	w.CLI("volume", "move", "-detach", "-node", "b", "-bandwidth", "64KiB", "-max-downtime", "1h", "data")
	w.awaitMove("that makes progress", func(m *api.Move) bool { return !m.Ended && m.Progress != nil && m.Progress.Bytes > 0 })
	release = func() { w.CLI("volume", "move", "-detach", "-bandwidth", "0", "data") }
	if phase == "filling" {
		return release
	}
	w.signal(w.A, syscall.SIGSTOP, "/bin/worker", "keep")
	release()
	w.awaitPhase("stopping")
	if release = func() { w.signal(w.A, syscall.SIGCONT, "/bin/worker", "keep") }; phase == "stopping" {
		return release
	}
	w.signalCopier(w.A, syscall.SIGSTOP)
	release()
	w.awaitPhase("finishing")
	return func() { w.signalCopier(w.A, syscall.SIGCONT) }
}

// wantEnd waits for the move to be done or, given a cause, to have ended of that. Nothing but the old disks of one that is done may be left.
func (w *moving) wantEnd(cause string) {
	w.t.Helper()
	move := w.awaitMove("that has ended", func(m *api.Move) bool { return m.Ended })
	must.Eq(w.t, cause == "", move.Phase == "done", must.Sprint(move.Error))
	must.StrContains(w.t, move.Phase+": "+move.Error, cause)
	w.Await("the move's disks and copiers to go", func() error {
		ids := w.volumeIDs()
		disks, _ := filepath.Glob(filepath.Join(w.Dir, "*", "volumes", "*", "data")) // the pattern is valid
		copiers := slices.ContainsFunc(w.Hosts(), func(h *cluster.Host) bool { return len(h.Processes("/proc/self/exe", copier.Argument)) > 0 })
		if copiers || len(disks) != len(ids)+w.hostVolumes || slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(id, "-move-") }) {
			return fmt.Errorf("there are the volumes %q and the disks %q; copiers: %t", ids, disks, copiers)
		}
		return nil
	})
}
