package client

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/shoenig/test/must"
	"go.etcd.io/bbolt"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) statePath(name string) string { return filepath.Join(w.config.StateDir, name) }

// lose stops the agent, and removes those things from its state folder.
func (w *world) lose(names ...string) {
	w.stopAgent()
	for _, name := range names {
		must.NoError(w.t, os.RemoveAll(w.statePath(name)))
	}
}

func (w *world) readState(name string) []byte {
	content, err := os.ReadFile(w.statePath(name))
	must.NoError(w.t, err)
	return content
}

func (w *world) writeState(name string, content []byte) {
	must.NoError(w.t, os.WriteFile(w.statePath(name), content, 0o600))
}

// putRow writes as a release would that keeps no checksum.
func (w *world) putRow(table, key, value string) {
	db, err := bbolt.Open(w.statePath(storeFile), 0o600, nil)
	must.NoError(w.t, err)
	must.NoError(w.t, errors.Join(db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(table)).Put([]byte(key), []byte(value))
	}), db.Close()))
}

func (w *world) setAside() []string {
	found, err := filepath.Glob(w.statePath("*-*/" + storeFile))
	must.NoError(w.t, err)
	return found
}

// startWriter returns a world in which the allocation "one" has the volume "db".
func startWriter(t *testing.T) *world {
	w := start(t)
	w.placeWriter(service("one", "db"))
	return w
}

func (w *world) placeWriter(alloc *workload.Allocation) {
	w.place(alloc)
	w.awaitStatus(alloc.ID, workload.AllocRunning)
	w.awaitClaim(alloc.ID, "db", isMounted)
	w.takeJournal()
}

func (w *world) awaitStopping(run *fakeRun) {
	w.until(run.name+" to be told to stop", func() bool { return run.stopping })
}

// withAndWithoutCopies runs a test with the copies of the mounts' records, and with only the kernel to go by.
func withAndWithoutCopies(t *testing.T, test func(t *testing.T, lost ...string)) {
	t.Parallel()
	t.Run("with copies", func(t *testing.T) { test(t, storeFile) })
	t.Run("without", func(t *testing.T) { test(t, storeFile, mountCopiesDir) })
}

func TestALostOrDamagedFileRestartsNothing(t *testing.T) {
	t.Parallel()
	const emptyMap = "\x80"
	for name, harm := range map[string]struct {
		do       func(w *world, older []byte)
		setAside int
	}{
		"deleted":             {func(w *world, _ []byte) { w.lose(storeFile) }, 0},
		"deleted with copies": {func(w *world, _ []byte) { w.lose(storeFile, mountCopiesDir) }, 0},
		"empty":               {func(w *world, _ []byte) { w.writeState(storeFile, nil) }, 0},
		"cut short":           {func(w *world, _ []byte) { w.writeState(storeFile, w.readState(storeFile)[:2*os.Getpagesize()]) }, 1},
		"junk":                {func(w *world, _ []byte) { w.writeState(storeFile, bytes.Repeat([]byte("junk"), 9999)) }, 1},
		"an older copy":       {func(w *world, older []byte) { w.writeState(storeFile, older) }, 1},
		"an older copy that cannot be told": {func(w *world, older []byte) {
			w.lose(storeFile+".commit", mountCopiesDir)
			w.writeState(storeFile, older)
		}, 0},
		"a row that cannot be read": {func(w *world, _ []byte) { w.putRow("allocation-states", "one", "\xc1") }, 1},
		"an empty allocation":       {func(w *world, _ []byte) { w.putRow("allocations", "one", emptyMap) }, 1},
		"an empty mount":            {func(w *world, _ []byte) { w.putRow("mounts", "one/default/db", emptyMap) }, 1},
		"an empty identity":         {func(w *world, _ []byte) { w.putRow("identity", "node", emptyMap) }, 1},
		"another node's": {func(w *world, _ []byte) {
			w.putRow("identity", "node", "\x82\xa4Node\xa5other\xa6Secret\xa1s")
		}, 1},
		"a damaged row, and no second identity yet": {func(w *world, _ []byte) {
			w.lose(identityFile)
			w.putRow("allocations", "one", emptyMap)
		}, 1},
		"a damaged second identity": {func(w *world, _ []byte) {
			w.writeState(identityFile, bytes.Replace(w.readState(identityFile), []byte(`"Secret":"`), []byte(`"Secret":"x`), 1))
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			identity, older := w.client.folder.identity, w.readState(storeFile)
			w.placeWriter(service("one", "db"))
			before := w.awaitStatus("one", workload.AllocRunning)
			w.stopAgent()
			harm.do(w, older)
			w.startAgent()
			must.Eq(t, identity, w.client.folder.identity)
			must.Len(t, harm.setAside, w.setAside())
			must.FileMode(t, w.statePath(identityFile), 0o600)
			w.expect("NodeStage db", "NodePublish db")
			must.False(t, w.client.mounts.Recovering())
			must.Len(t, 1, w.client.mounts.List())

			w.stop("one")
			w.awaitClaim("one", "db", released)
			w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
			must.Eq(t, before.Tasks["main"].StartedAt, w.awaitStatus("one", workload.AllocComplete).Tasks["main"].StartedAt)
			w.stopAgent()
			copies, _ := os.ReadDir(w.statePath(mountCopiesDir))
			must.SliceEmpty(t, copies)
		})
	}
}

func TestAFileThatIsNotDamagedIsLeftWhereItIs(t *testing.T) {
	w := start(t)
	must.NoError(t, os.Rename(w.statePath(storeFile), w.statePath("moved")))
	_, err := New(w.config)
	must.Eq(t, errs.Busy, errs.ClassOf(err))
	w.stopAgent()

	must.NoError(t, os.Mkdir(w.statePath(storeFile), 0o700)) // reading it is an I/O error
	_, err = New(w.config)
	must.Error(t, err)
	w.lose(storeFile)

	must.NoError(t, os.Rename(w.statePath("moved"), w.statePath(storeFile)))
	w.putRow("meta", "format-version", "2")
	_, err = New(w.config)
	must.ErrorContains(t, err, "run a newer one")
	must.SliceEmpty(t, w.setAside())
}

func TestALossWithNoServerTouchesNothingUntilOneAnswers(t *testing.T) {
	withAndWithoutCopies(t, func(t *testing.T, lost ...string) {
		w := startWriter(t)
		w.setSilent(true)
		for _, lost := range [][]string{lost, lost, nil} {
			w.lose(lost...)
			w.startAgent()
			must.True(t, w.client.mounts.Recovering())
		}
		w.setSilent(false)
		w.expect("NodeStage db", "NodePublish db")
		must.False(t, w.client.mounts.Recovering())
	})
}

func TestAJobStoppedDuringALossEndsBeforeItsUnmount(t *testing.T) {
	withAndWithoutCopies(t, func(t *testing.T, lost ...string) {
		w := startWriter(t)
		run := w.run("one/main")
		w.lose(lost...)
		w.Change(func() { w.stubborn["one/main"] = true; w.stopLocked("one") })
		w.startAgent()
		w.awaitStopping(run)
		w.exit("one/main", 0)
		w.awaitClaim("one", "db", released)
		w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
	})
}

// The node was marked down: the allocation is not listed, and its claim waits for the node's word.
func TestAnUnlistedOrphanIsStoppedBeforeItsClaimIsConfirmed(t *testing.T) {
	withAndWithoutCopies(t, func(t *testing.T, lost ...string) {
		w := startWriter(t)
		run := w.run("one/main")
		w.lose(lost...)
		w.Change(func() {
			w.stubborn["one/main"] = true
			w.stopLocked("one")
			delete(w.server.allocs, "one")
		})
		w.startAgent()
		w.awaitStopping(run)
		w.place(service("plain"))
		w.awaitEvent("plain", "lost its record")
		w.awaitClaim("one", "db", func(c *structs.Claim) bool { return c != nil })
		w.expect()

		w.exit("one/main", 0)
		w.awaitClaim("one", "db", released)
		w.awaitStatus("plain", workload.AllocRunning)
		journal := slices.DeleteFunc(w.takeJournal(), func(line string) bool { return line == "start plain/main" })
		must.Eq(t, []string{"exit one/main", "NodeUnpublish db", "NodeUnstage db"}, journal)
		must.False(t, exists(w.statePath("tasks/one")) || exists(filepath.Join(w.config.AllocDir, "one")))
	})
}

func TestTheMountOfAForcedClaimGoesBeforeANewUse(t *testing.T) {
	withAndWithoutCopies(t, func(t *testing.T, lost ...string) {
		w := startWriter(t)
		w.lose(lost...)
		w.Change(func() {
			w.stubborn["one/main"] = true
			w.forceLocked("one")
			w.addLocked(service("new", "db"))
			w.server.changeClaims("new", ready)
		})
		w.startAgent()
		w.awaitEvent("new", "lost its record")
		must.True(t, w.client.mounts.Recovering())
		w.exit("one/main", 0)
		undoing := []string{"NodeUnpublish db", "NodeUnstage db"}
		if slices.Contains(lost, mountCopiesDir) {
			undoing = []string{"detach per-alloc", "detach staging"}
		}
		w.expect(slices.Concat([]string{"exit one/main"}, undoing, []string{"NodeStage db", "NodePublish db", "start new/main"})...)
	})
}

func TestALeftoverThatWillNotGoHoldsUpOnlyItsOwnVolume(t *testing.T) {
	w := startWriter(t)
	w.lose(storeFile, mountCopiesDir)
	w.Change(func() {
		w.failing["detach per-alloc"] = errors.New("it is busy")
		w.forceLocked("one")
	})
	w.startAgent()
	w.awaitLine("detach per-alloc", 1)
	w.place(service("new", "db"))
	w.awaitEvent("new", "an earlier mount")
	w.stop("new")
	must.StrContains(t, w.awaitClaim("new", "db", hasFailed).Failure.Err.Message, "it is busy")
	w.place(service("other", "logs"))
	w.awaitStatus("other", workload.AllocRunning)
	must.False(t, w.client.mounts.Recovering())
	stuck := func(m structs.MountReport) bool { return m.ByName() && m.Claim.Volume.ID == "db" }
	must.True(t, slices.ContainsFunc(w.client.mounts.List(), stuck))

	w.Change(func() {
		must.Zero(t, w.countLocked("detach staging")+w.countLocked("NodeStage db"))
		must.MapContainsKey(t, w.server.claims, claimKey("new", "db"))
		clear(w.failing)
	})
	w.awaitClaim("new", "db", released)
	must.False(t, slices.ContainsFunc(w.client.mounts.List(), stuck))
}

func TestAMountWithNoClaimStopsItsAdoptedTask(t *testing.T) {
	w := startWriter(t)
	w.lose(storeFile, mountCopiesDir)
	w.Change(func() { clear(w.server.claims) })
	w.startAgent()
	w.expect("exit one/main", "detach per-alloc", "detach staging")
}

func TestASharedStagingOutlastsAnOrphanThatUsedIt(t *testing.T) {
	withAndWithoutCopies(t, func(t *testing.T, lost ...string) {
		w := startWriter(t)
		w.placeWriter(service("two", "db"))
		w.lose(lost...)
		w.Change(func() { w.forceLocked("one") })
		w.startAgent()
		w.until("one target and the staging", func() bool { return len(w.mounted) == 2 })
		w.stop("two")
		w.awaitClaim("two", "db", released)
		w.Change(func() {
			must.Eq(t, 1, w.countLocked("NodeUnstage db"))
			must.Zero(t, w.countLocked("detach staging"))
			must.MapEmpty(t, w.mounted)
		})
	})
}

func TestAGrantedClaimGetsItsCallsThoughNothingOfItCanBeSeen(t *testing.T) {
	w := startWriter(t)
	w.setSilent(true)
	w.lose(storeFile, mountCopiesDir, tasksDir, "csi")
	w.powerCut()
	w.startAgent()
	w.stopAgent() // the loss has to be remembered
	w.Change(func() { w.stopLocked("one"); w.server.silent = false })
	w.startAgent()
	w.awaitClaim("one", "db", released)
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestFinishedTasksDoNotRunAgainAfterALoss(t *testing.T) {
	t.Parallel()
	for _, witness := range []string{"the servers", "the tasks' folders", "the main task"} {
		t.Run(witness, func(t *testing.T) {
			w := start(t)
			alloc, before, after := service("one", "db"), newTask("before"), newTask("after")
			before.Hook, after.Hook = workload.HookPrestart, workload.HookPoststart
			alloc.Group().Tasks = append(alloc.Group().Tasks, before)
			if witness != "the main task" {
				alloc.Group().Tasks = append(alloc.Group().Tasks, after)
			}
			w.place(alloc)
			for _, task := range alloc.Group().Tasks[1:] {
				run := w.run("one/" + task.Name)
				w.exit(run.name, 0)
				w.until("its end to be known", func() bool {
					return run.destroyed && w.server.updates["one"].Tasks[task.Name].Phase == workload.TaskDead
				})
			}
			w.placeWriter(service("two", "db"))
			w.run("one/main")
			w.lose(storeFile)
			if witness != "the servers" {
				w.Change(func() { w.server.allocs["one"].Tasks = nil })
			}
			if witness != "the tasks' folders" {
				w.lose("tasks/one/before/ended.json", "tasks/one/after/ended.json")
			}
			w.takeJournal()
			w.startAgent()
			w.awaitLine("NodePublish db", 2)
			w.Change(func() {
				for _, task := range alloc.Group().Tasks[1:] {
					must.True(t, w.runs[w.statePath("tasks/one/"+task.Name)].destroyed)
				}
			})
			w.stop("one")
			for name, task := range w.awaitStatus("one", workload.AllocComplete).Tasks {
				must.Zero(t, len(slices.DeleteFunc(task.Events, func(e workload.TaskEvent) bool { return name == "main" || e.Type != "Killed" })))
			}
			w.Change(func() { must.Zero(t, w.countLocked("start one/before")+w.countLocked("start one/after")) })
		})
	}
}

func TestALeaseGoesOnAfterALoss(t *testing.T) {
	w := start(t)
	w.placeWriter(leased("one", shortLease, "db"))
	run := w.run("one/main")
	w.lose(storeFile)
	w.Change(func() { run.renewals = 0 })
	w.startAgent()
	w.until("two renewals", func() bool { return run.renewals >= 2 })
	w.expect("NodeStage db", "NodePublish db")
}

func TestALeaseThatExpiredDuringALossEndsTheAllocation(t *testing.T) {
	w := start(t)
	w.placeWriter(leased("one", shortLease, "db"))
	w.setSilent(true)
	w.lose(storeFile)
	w.startAgent()
	w.expect("exit one/main")
	w.setSilent(false)
	w.awaitStatus("one", workload.AllocLost)
	w.awaitClaim("one", "db", released)
	w.Change(func() { must.Zero(t, w.countLocked("start one/main")) })
}

func TestATaskWhoseStateFolderIsGoneIsKilledBeforeItStartsAgain(t *testing.T) {
	w := startWriter(t)
	run := w.run("one/main")
	w.lose(tasksDir)
	w.Change(func() { w.stubborn["one/main"] = true })
	w.startAgent()
	w.awaitStopping(run)
	w.expect("NodeStage db", "NodePublish db")
	w.Change(func() { clear(w.stubborn) })
	w.expect("exit one/main", "start one/main")
}

func TestAStoppedAllocationDoesNotEndWhileItsStrayLives(t *testing.T) {
	w := startWriter(t)
	w.lose(tasksDir)
	w.Change(func() { w.stubborn["one/main"] = true; w.stopLocked("one") })
	w.startAgent()
	w.place(service("later"))
	w.awaitEvent("later", "lost its record")
	w.expect()
	w.tell(func() { w.stopLocked("later") })
	w.awaitStatus("later", workload.AllocComplete)
	w.Change(func() { clear(w.stubborn) })
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestANodeThatLostItsIdentityClearsUpWithNoServer(t *testing.T) {
	w := startWriter(t)
	old := w.client.NodeID()
	w.setSilent(true)
	w.lose(storeFile, identityFile, mountCopiesDir, tasksDir)
	w.startAgent()
	must.NotEq(t, old, w.client.NodeID())
	w.expect("exit one/main", "detach per-alloc", "detach staging")
}

func TestResetIdentityLeavesANewNodeThatInheritsNothing(t *testing.T) {
	w := startWriter(t)
	old := w.client.NodeID()
	_, err := ResetIdentity(w.config.StateDir)
	must.Eq(t, errs.Busy, errs.ClassOf(err))
	_, err = ResetIdentity(w.config.AllocDir)
	must.Eq(t, errs.NotFound, errs.ClassOf(err))

	// A clone has the original's folders, but neither its tasks nor its mounts.
	w.stopAgent()
	w.powerCut()
	w.setSilent(true)
	w.takeJournal()
	reset, err := ResetIdentity(w.config.StateDir)
	must.NoError(t, err)
	must.Eq(t, old, reset.OldNodeID)
	for _, name := range []string{storeFile, identityFile, "tasks/one", mountCopiesDir} {
		must.True(t, exists(filepath.Join(reset.MovedTo, name)))
	}
	reset, err = ResetIdentity(w.config.StateDir)
	must.NoError(t, err)
	must.Eq(t, Reset{}, reset)

	w.startAgent()
	must.NotEq(t, old, w.client.NodeID())
	must.Nil(t, w.client.allocs.find("one"))
	must.SliceEmpty(t, w.client.mounts.List())
	must.NoError(t, w.client.mounts.AwaitNone(t.Context()))
	w.expect()
}

func TestNothingIsUnstagedUnderALeftover(t *testing.T) {
	w := startWriter(t)
	w.placeWriter(service("two", "db"))
	w.lose(storeFile, mountCopiesDir)
	w.Change(func() {
		w.failing["detach per-alloc"] = errors.New("it is busy")
		w.forceLocked("one")
		w.stopLocked("two")
	})
	w.startAgent()
	w.awaitStatus("two", workload.AllocComplete)
	w.awaitLine("detach per-alloc", 2)
	w.Change(func() {
		must.Zero(t, w.countLocked("NodeUnstage db"))
		clear(w.failing)
	})
	w.awaitClaim("two", "db", released)
	w.awaitLine("NodeUnstage db", 1)
}

// The node was marked down and drained, so no other instance of the plugin comes.
func TestAnUnlistedOrphanPluginStaysToUndoItsMounts(t *testing.T) {
	w := newWorld(t)
	w.startAgent()
	plugin := service("plugin")
	mainOf(plugin).Driver, mainOf(plugin).Plugin = workload.DriverRawExec, &workload.PluginConfig{ID: pluginID, Type: structs.PluginNode}
	w.place(plugin)
	w.placeWriter(service("one", "db"))
	w.lose(storeFile)
	w.Change(func() {
		w.stopLocked("one")
		clear(w.server.allocs)
	})
	w.startAgent()
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db", "exit plugin/main")
	w.awaitClaim("one", "db", released)
}
