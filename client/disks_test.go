package client

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (s *fakeServer) serveDisks(mux *rpc.Mux) {
	answer(s, mux, wire.TakeDisk, func(r *wire.DiskRequest) (*wire.Empty, error) {
		if s.holdsDisks {
			return nil, errs.Errorf(errs.Unavailable, "no quorum")
		}
		s.allocs[r.Alloc].DiskFrom = nil
		s.version++
		return nil, nil
	})
	answer(s, mux, wire.KeptFolders, func(*wire.Identity) (*wire.KeptFoldersReply, error) {
		return &wire.KeptFoldersReply{Allocs: s.kept}, nil
	})
	wire.FetchDisk.Handle(mux, func(ctx context.Context, _ *wire.DiskRequest, emit func(*wire.DiskFrame) error) error {
		s.monitor.Lock()
		fetch := s.fetch
		s.monitor.Unlock()
		return fetch(ctx, emit)
	})
}

// heir takes over the disk of the allocations on the node. Its own is "".
func heir(id structs.AllocID, node structs.NodeID, from ...structs.AllocID) *workload.Allocation {
	alloc := service(id)
	alloc.Group().MigrateDisk, alloc.DiskFrom = true, &workload.DiskSource{Node: node, Allocs: from}
	return alloc
}

var diskFiles = []string{"alloc/data/file", "main/local/file"}

func (w *world) writeDisk(id, text string) {
	for _, name := range diskFiles {
		must.NoError(w.t, os.WriteFile(filepath.Join(w.config.AllocDir, id, name), []byte(text), 0o644))
	}
}

func (w *world) mustHaveDisk(id, text string) {
	w.t.Helper()
	for _, name := range diskFiles {
		found, err := os.ReadFile(filepath.Join(w.config.AllocDir, id, name))
		must.NoError(w.t, err)
		must.True(w.t, string(found) == text, must.Sprintf("%s has %.20q", name, found))
	}
}

func (w *world) mustNotHaveStarted(id structs.AllocID, reason string) {
	w.t.Helper()
	must.True(w.t, w.awaitEvent(id, reason).StartedAt.IsZero())
}

func runningOld(t *testing.T) *world {
	w := newWorld(t)
	w.config.GCMaxAllocs = 1
	w.startAgent()
	w.place(service("old"))
	w.awaitStatus("old", workload.AllocRunning)
	return w
}

// sent returns the stream of a stopped allocation's disk, which holds the text.
func (w *world) sent(text string) (frames []*wire.DiskFrame) {
	w.writeDisk("old", text)
	w.stop("old")
	return w.sendOld("new")
}

func askForOld(heir structs.AllocID) *wire.SendDiskRequest {
	return &wire.SendDiskRequest{Allocs: []structs.AllocID{"old"}, Tasks: []string{"main"}, Heir: heir, HeirNode: "far"}
}

func (w *world) sendOld(heir structs.AllocID) (frames []*wire.DiskFrame) {
	must.NoError(w.t, wire.SendDisk.Call(w.t.Context(), w.serverSession(), askForOld(heir),
		func(frame *wire.DiskFrame) error { frames = append(frames, frame); return nil }))
	return frames
}

func (w *world) serveFrames(frames []*wire.DiskFrame, then func(context.Context) error) {
	w.Change(func() {
		w.server.fetch = func(ctx context.Context, emit func(*wire.DiskFrame) error) error {
			for _, frame := range frames {
				if err := emit(frame); err != nil {
					return err
				}
			}
			return then(ctx)
		}
	})
}

func endWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestADiskIsMovedOnceItsWriterHasStopped(t *testing.T) {
	w := runningOld(t)
	w.place(heir("new", "", "old"))
	w.mustNotHaveStarted("new", "Waiting for the ephemeral disk of allocation old")
	w.writeDisk("old", "last words")
	w.stop("old")
	w.awaitStatus("new", workload.AllocRunning)
	w.mustHaveDisk("new", "last words")
}

func TestNoTaskStartsUntilTheServersKnowWhoHasTheDisk(t *testing.T) {
	w := runningOld(t)
	w.writeDisk("old", "rows")
	w.stop("old")
	w.Change(func() { w.server.holdsDisks = true })
	w.place(heir("between", "", "old"))
	w.mustNotHaveStarted("between", "no quorum")
	w.stop("between")
	w.awaitStatus("between", workload.AllocComplete)

	w.Change(func() { w.server.holdsDisks = false })
	w.place(heir("new", "", "old", "between"))
	w.awaitStatus("new", workload.AllocRunning)
	w.mustHaveDisk("new", "rows")
}

func TestNoTaskStartsOnHalfACopy(t *testing.T) {
	w, text := runningOld(t), strings.Repeat("rows", 100_000)
	frames := w.sent(text)
	half := frames[:len(frames)*2/3]
	w.serveFrames(half, endWith(errs.Errorf(errs.Uncertain, "the leader changed")))
	w.place(heir("new", "other", "old"))
	w.mustNotHaveStarted("new", "the leader changed")

	w.stopAgent()
	w.serveFrames(frames, endWith(nil))
	w.startAgent()
	w.awaitStatus("new", workload.AllocRunning)
	w.mustHaveDisk("new", text)

	w.serveFrames(half, endWith(nil))
	w.place(heir("cut", "other", "old"))
	must.True(t, w.awaitStatus("cut", workload.AllocFailed).Tasks["main"].StartedAt.IsZero())
}

func TestADiskIsNeverFetchedOverNewerData(t *testing.T) {
	w := runningOld(t)
	w.serveFrames(w.sent("older"), endWith(nil))
	alloc := heir("new", "other", "old")
	w.place(alloc)
	w.awaitStatus("new", workload.AllocRunning)
	w.writeDisk("new", "newer")

	// The servers go back to a backup from before the move.
	w.tell(func() { w.server.allocs["new"].DiskFrom = alloc.DiskFrom })
	w.stopAgent()
	w.powerCut()
	w.startAgent()
	w.until("the disk to be taken again", func() bool { return w.server.allocs["new"].DiskFrom == nil })
	w.mustHaveDisk("new", "newer")
}

func TestAnAllocationSaysWhyItHasNoDisk(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	w.serveFrames([]*wire.DiskFrame{{Missing: "node other is down"}}, endWith(nil))
	stays := heir("stays", "other", "old")
	stays.Group().MigrateDisk, stays.Group().StickyDisk = false, true
	for reason, alloc := range map[string]*workload.Allocation{
		"node other is down": heir("down", "other", "old"), "its node has none of its folders": heir("gone", "", "old"), "it is on node other, and migrate is not set": stays,
	} {
		w.place(alloc)
		w.awaitStatus(alloc.ID, workload.AllocRunning)
		w.awaitEvent(alloc.ID, "Starting without the ephemeral disk of allocation old: "+reason)
	}
}

func TestAFolderThatIsWaitedForIsNotCollected(t *testing.T) {
	w := runningOld(t)
	w.writeDisk("old", "rows")
	w.Change(func() { w.server.kept = []structs.AllocID{"old"} })
	for _, id := range []structs.AllocID{"old", "second", "third"} {
		if id != "old" {
			w.place(service(id))
			w.awaitStatus(id, workload.AllocRunning)
		}
		w.stop(id)
		w.awaitStatus(id, workload.AllocComplete)
	}
	awaitGone(t, filepath.Join(w.config.AllocDir, "second"))
	w.mustHaveDisk("old", "rows")
}

func TestAPluginInUseMakesWayForTheHeirOfItsDisk(t *testing.T) {
	w := startWithPluginTask(t)
	next := pluginAlloc("next", structs.PluginNode)
	next.Previous, next.DiskFrom, next.Group().StickyDisk = "plugin", &workload.DiskSource{Allocs: []structs.AllocID{"plugin"}}, true
	w.tell(func() {
		w.stopLocked("plugin")
		w.addLocked(next)
	})
	w.awaitPlugin("next")
}

// heirOfOld is of the same job as "old".
func heirOfOld(id structs.AllocID, from ...structs.AllocID) *workload.Allocation {
	alloc := heir(id, "", from...)
	alloc.JobID, alloc.Job.ID, alloc.JobIndex, alloc.Job.ModifyIndex = "old", "old", uint64(len(id)), uint64(len(id))
	return alloc
}

// movedTwice returns a world in which the disk has gone from "old" to "second", and on to "third", which runs.
func movedTwice(t *testing.T) *world {
	w := newWorld(t)
	w.config.GCMaxAllocs = 1
	w.Change(func() { w.server.kept = []structs.AllocID{"old"} })
	w.startAgent()
	last := structs.AllocID("old")
	w.place(service(last))
	w.awaitStatus(last, workload.AllocRunning)
	for _, id := range []structs.AllocID{"second", "third"} {
		w.stop(last)
		w.place(heirOfOld(id, last))
		w.awaitStatus(id, workload.AllocRunning)
		w.writeDisk(string(id), string(id))
		last = id
	}
	return w
}

func TestAfterARestoreADiskIsFollowedToWhereItHasMoved(t *testing.T) {
	w := movedTwice(t)
	w.Change(func() { w.server.holdsDisks = true })
	w.place(heirOfOld("restored", "old"))
	w.mustNotHaveStarted("restored", "Waiting for the ephemeral disk")
	w.writeDisk("third", "last words")
	w.tell(func() { w.forceLocked("third") })
	w.awaitEvent("restored", "no quorum")

	// A move that is repeated finds the heir itself on the trail.
	w.stopAgent()
	must.NoError(t, os.Remove(filepath.Join(w.config.AllocDir, "restored", workload.DiskFolder, "done")))
	w.Change(func() { w.server.holdsDisks = false })
	w.startAgent()
	w.awaitStatus("restored", workload.AllocRunning)
	w.mustHaveDisk("restored", "last words")
}

func TestAfterARestoreAMovedDiskIsKeptAndSent(t *testing.T) {
	w := movedTwice(t)
	w.tell(func() { w.forceLocked("third") })
	w.awaitLine("exit third/main", 1)
	for _, id := range []structs.AllocID{"junk", "more"} {
		w.place(service(id))
		w.awaitStatus(id, workload.AllocRunning)
		w.stop(id)
		w.awaitStatus(id, workload.AllocComplete)
	}
	awaitGone(t, filepath.Join(w.config.AllocDir, "junk"))

	w.serveFrames(w.sendOld("new"), endWith(nil))
	w.place(heir("new", "other", "old"))
	w.awaitStatus("new", workload.AllocRunning)
	w.mustHaveDisk("new", "third")
}

func TestADiskIsNotFollowedIntoAnotherJob(t *testing.T) {
	w := runningOld(t)
	w.Change(func() { w.server.kept = []structs.AllocID{"old", "foreign"} })
	w.stop("old")
	w.place(heir("foreign", "", "old"))
	w.awaitStatus("foreign", workload.AllocRunning)
	w.stop("foreign")
	must.Eq(t, []*wire.DiskFrame{{Missing: "its node has none of its folders: it never started, or they have been collected"}}, w.sendOld("new"))
}

func TestADiskThatWasCopiedBeforeIsSaidToBeOutdated(t *testing.T) {
	w := runningOld(t)
	w.sent("rows")
	must.SliceEmpty(t, w.sendOld("new")[0].OtherCopies, must.Sprint("the same heir may ask again"))

	w.serveFrames(w.sendOld("there"), endWith(nil))
	for _, alloc := range []*workload.Allocation{heir("there", "other", "old"), heirOfOld("here", "old")} {
		w.place(alloc)
		w.awaitStatus(alloc.ID, workload.AllocRunning)
		w.awaitEvent(alloc.ID, "may be out of date: it was copied to allocation new on node far")
		w.mustHaveDisk(string(alloc.ID), "rows")
	}
}

func TestAnUnreadableDiskNamesTheWaysOut(t *testing.T) {
	w := runningOld(t)
	data := filepath.Join(w.config.AllocDir, "old", "alloc/data")
	for _, name := range []string{"one", "two"} {
		must.NoError(t, os.WriteFile(filepath.Join(data, name), make([]byte, 1<<20), 0o644))
	}
	w.stop("old")
	// Root can read any file, but not one that goes while the other is being sent.
	err := w.client.sendDisk(t.Context(), askForOld("new"), func(*wire.DiskFrame) error { return os.RemoveAll(data) })
	must.ErrorContains(t, err, data)
	w.serveFrames(nil, endWith(err))
	w.place(heir("new", "other", "old"))
	w.awaitStatus("new", workload.AllocFailed)
	w.awaitEvent("new", "run the job once with sticky in place of migrate")

	empty := heir("empty", "other", "old")
	empty.Group().MigrateDisk, empty.Group().StickyDisk = false, true
	w.place(empty)
	w.awaitStatus("empty", workload.AllocRunning)
}

func TestAMovedDiskIsKeptUntilRestoredServersHearOfItsFirstOwnersEnd(t *testing.T) {
	w := movedTwice(t)
	w.tell(func() {
		w.server.failReports = math.MaxInt
		w.addLocked(service("old"))
		w.forceLocked("third")
	})
	w.Change(func() { w.server.kept = nil })
	w.awaitLine("exit third/main", 1)
	for _, id := range []structs.AllocID{"junk", "more"} {
		w.place(service(id))
		w.run(string(id) + "/main")
		w.tell(func() { w.forceLocked(id) })
		w.awaitLine("exit "+string(id)+"/main", 1)
	}
	awaitGone(t, filepath.Join(w.config.AllocDir, "junk"))
	w.mustHaveDisk("third", "third")
	w.Change(func() { w.server.failReports = 0 })
}
