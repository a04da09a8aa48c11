package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var vault = structs.RepositoryKey{Namespace: namespace, Name: "vault"}

func withRestic(n *state.RegisterNode) {
	n.Info.Features, n.Info.Attributes = []structs.Feature{structs.FeatureCopier}, map[string]string{structs.ResticAttribute: "/usr/bin/restic"}
	n.Info.Drivers[workload.DriverCopier] = structs.DriverInfo{Detected: true, Healthy: true}
	n.Plugins[0].Controller.Snapshot = true
}

func putRepository(url string) *state.PutRepository {
	return &state.PutRepository{Repository: structs.Repository{Namespace: namespace, Name: vault.Name, URL: url, Password: structs.Secrets{structs.PasswordKey: "x"}}}
}

// inCopierWorld has nodes a and b, a repository, and volumes v0 to v5.
func inCopierWorld(t *testing.T, url string, test func(*world)) {
	inWorld(t, nil, func(w *world) {
		w.join("a", withRestic)
		w.join("b", withRestic)
		w.volumes("v0", "v1", "v2", "v3", "v4", "v5")
		w.apply(putRepository(url))
		test(w)
	})
}

func copierKey(name string) structs.CopierKey {
	return structs.CopierKey{Namespace: namespace, Name: name}
}

func copying(kind structs.CopyKind, name, volume string) *state.StartCopier {
	order := structs.CopierOrder{Key: copierKey(name), Kind: kind, Repository: vault.Name}
	if kind != structs.CopyForget {
		order.Volumes = []structs.CopierVolume{{Name: volume, Volume: volume, Capability: capability(structs.SingleNodeWriter)}}
	}
	if kind.Reads() {
		order.Backup = "backup"
	} else if kind == structs.CopyBackup {
		order.Manifest = &structs.Manifest{ID: name, Volumes: []structs.ManifestVolume{{ID: volume}}}
	}
	return &state.StartCopier{Order: order}
}

func (w *world) copier(name string) *structs.Copier { return w.snap().Copier(copierKey(name)) }

func (w *world) copierAlloc(name string) *workload.Allocation {
	return w.snap().Alloc(w.copier(name).Alloc)
}

func (w *world) reaches(name string, phase structs.CopierPhase) error {
	c := w.copier(name)
	defer w.settle()
	return w.try(&state.ReportCopier{Node: c.Node, Alloc: c.Alloc, Run: "run", Phase: phase, RepositoryID: "id"})
}

// begin starts a copier, and has it open the repository.
func (w *world) begin(cmd *state.StartCopier) {
	w.t.Helper()
	w.apply(cmd)
	w.work()
	for range 2 {
		must.NoError(w.t, w.reaches(cmd.Order.Key.Name, structs.CopierRunning))
	}
}

func (w *world) mustHaveFailed(name string, reason errs.Reason) {
	w.t.Helper()
	c := w.copier(name)
	must.Eq(w.t, structs.CopierFailed, c.Phase)
	must.Eq(w.t, reason, c.Failure.Reason)
	must.Nil(w.t, w.snap().Job(c.JobKey()))
	must.SliceEmpty(w.t, w.live(c.JobKey().ID))
}

const remote = "rest:http://127.0.0.1/vault"

func TestACopierRunsOnceOnAFullAndCordonedCluster(t *testing.T) {
	inCopierWorld(t, remote, func(w *world) {
		w.run("hog", count(2), memory(4096))
		w.apply(&state.SetEligibility{Node: "a"}, &state.SetEligibility{Node: "b"})
		w.begin(copying(structs.CopyRestore, "one", "v0"))
		alloc := w.copierAlloc("one")
		must.Eq(t, errs.Invalid, errs.ClassOf(w.try(&state.StopJob{Job: alloc.JobKey(), Eval: w.newEval(alloc.Job)})))
		must.NoError(t, w.reaches("one", structs.CopierDone))
		w.report(alloc, workload.AllocComplete)
		w.work()
		must.Eq(t, structs.CopierDone, w.copier("one").Phase)
		must.Nil(t, w.snap().Job(alloc.JobKey()))
		must.NoError(t, w.snap().CheckUnused(volumeKey("v0")))
		must.SliceEmpty(t, w.snap().Repository(vault).Users)
	})
}

func TestACopierThatIsCutShortFailsAndIsNotReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		cut    func(*world, *workload.Allocation)
		reason errs.Reason
	}{
		"lost":     {func(w *world, a *workload.Allocation) { w.apply(&state.MarkNodeDown{Node: a.Node}) }, errs.ReasonCopierLost},
		"killed":   {func(w *world, a *workload.Allocation) { w.report(a, workload.AllocFailed) }, errs.ReasonCopierLost},
		"silent":   {func(w *world, a *workload.Allocation) { w.report(a, workload.AllocComplete) }, errs.ReasonCopierLost},
		"drained":  {func(w *world, a *workload.Allocation) { w.drain(string(a.Node), -1) }, errs.ReasonCopierStopped},
		"restored": {func(w *world, _ *workload.Allocation) { w.apply(state.NewEpoch(w.snap(), w.snap())) }, errs.ReasonCopierStopped},
		"stopped": {func(w *world, a *workload.Allocation) {
			w.apply(&state.StopAlloc{Alloc: a.ID, Eval: w.newEval(a.Job)})
		}, errs.ReasonCopierStopped},
		"rebooted": {func(w *world, a *workload.Allocation) {
			w.apply(&state.ReportCopier{Node: a.Node, Alloc: a.ID, Run: "second", Phase: structs.CopierRunning})
		}, errs.ReasonCopierLost},
	} {
		t.Run(name, func(t *testing.T) {
			inCopierWorld(t, remote, func(w *world) {
				w.begin(copying(structs.CopyRestore, "one", "v0"))
				c.cut(w, w.copierAlloc("one"))
				w.mustHaveFailed("one", c.reason)
				must.Zero(t, w.refusals)
			})
		})
	}
}

func TestACopierIsRefusedWhereNoNodeHasRestic(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", withRestic, func(n *state.RegisterNode) { n.Info.Attributes = nil })
		w.join("old")
		w.volumes("v0")
		w.apply(putRepository(remote))
		err := w.try(copying(structs.CopyBackup, "one", "v0"))
		must.Eq(t, errs.ReasonNoRestic, errs.ReasonOf(err))
		must.ErrorContains(t, err, "restic is not installed")
		w.join("b", withRestic)
		w.begin(copying(structs.CopyBackup, "one", "v0"))
		must.Eq(t, "b", w.copier("one").Node)
	})
}

func TestAFolderBelongsToTheNodeThatFirstWritesIt(t *testing.T) {
	inCopierWorld(t, "/srv/vault", func(w *world) {
		for i := range 5 {
			w.write(copying(structs.CopyBackup, fmt.Sprint(i), fmt.Sprint("v", i)))
		}
		w.settle()
		w.pass(time.Minute)
		w.work()
		node := w.copier("0").Node
		must.NoError(t, w.reaches("0", structs.CopierRunning))
		must.Eq(t, errs.Busy, errs.ClassOf(w.reaches("1", structs.CopierRunning)), must.Sprint("two would initialise it"))
		must.NoError(t, w.reaches("0", structs.CopierRunning))
		must.Eq(t, node, w.snap().Repository(vault).Node)
		for _, name := range []string{"1", "2", "3"} {
			must.Eq(t, node, w.copier(name).Node)
			must.NoError(t, w.reaches(name, structs.CopierRunning))
		}
		must.ErrorContains(t, w.reaches("4", structs.CopierRunning), "4 backups already")
		must.ErrorContains(t, w.try(putRepository("/srv/other")), "cannot be moved")
		must.ErrorContains(t, w.try(&state.DeleteRepository{Repository: vault}), "cannot be deleted")

		w.apply(&state.MarkNodeDown{Node: node})
		must.ErrorContains(t, w.try(copying(structs.CopyBackup, "late", "v5")), "only node "+string(node))
		w.apply(putRepository("/srv/other"))
		must.Eq(t, "id", w.snap().Repository(vault).ID)
	})
}

func TestForgettingRunsAloneAndOutwaitsALostCopier(t *testing.T) {
	inCopierWorld(t, remote, func(w *world) {
		w.begin(copying(structs.CopyBackup, "backup", "v0"))
		lost := w.copier("backup").Node
		w.apply(&state.SetEligibility{Node: lost}, copying(structs.CopyForget, "forget", ""))
		w.work()
		must.Eq(t, errs.Busy, errs.ClassOf(w.reaches("forget", structs.CopierRunning)))
		w.apply(&state.MarkNodeDown{Node: lost})
		w.pass(structs.CopierLease)
		must.Eq(t, errs.Busy, errs.ClassOf(w.reaches("forget", structs.CopierRunning)))
		w.pass(structs.CopierLease)
		must.NoError(t, w.reaches("forget", structs.CopierRunning))

		w.apply(copying(structs.CopyRestore, "restore", "v1"))
		w.work()
		alloc := w.copierAlloc("forget")
		w.apply(&state.RemoveCopier{Copier: copierKey("forget")})
		must.Eq(t, errs.Busy, errs.ClassOf(w.reaches("restore", structs.CopierRunning)), must.Sprint("it has yet to exit"))
		w.report(alloc, workload.AllocComplete)
		must.NoError(t, w.reaches("restore", structs.CopierRunning))
	})
}

func TestTwoPassesShareTheWritersNodeAndNeedTheOwnersWord(t *testing.T) {
	inCopierWorld(t, remote, func(w *world) {
		w.run("db", writes("v0"))
		writer := w.only("db")
		for _, name := range []string{"good", "cut"} {
			start := copying(structs.CopyBackup, name, "v0")
			start.Order.Shares = writer.ID
			w.begin(start)
			must.Eq(t, writer.Node, w.copier(name).Node)
		}
		must.Len(t, 1, slices.Collect(w.snap().Claims(volumeKey("v0"))))
		for _, phase := range []structs.CopierPhase{structs.CopierAwaitsPause, structs.CopierAwaitsWord} {
			word := &state.AdvanceCopier{Copier: copierKey("good"), To: phase + 1}
			must.Eq(t, errs.Stale, errs.ClassOf(w.try(word)))
			must.NoError(t, w.reaches("good", phase))
			must.Error(t, w.reaches("good", structs.CopierDone))
			must.Error(t, w.reaches("good", phase+1))
			w.apply(word)
		}
		must.NoError(t, w.reaches("good", structs.CopierDone))

		w.stopJob("db", false)
		w.mustHaveFailed("cut", errs.ReasonCopierStopped)
		must.Eq(t, structs.CopierDone, w.copier("good").Phase)
	})
}

func TestHelperVolumesGoWithTheirCopier(t *testing.T) {
	for _, placed := range []bool{false, true} {
		inCopierWorld(t, remote, func(w *world) {
			key := structs.SnapshotKey{Plugin: testPlugin, Name: "cut"}
			w.apply(&state.CreateSnapshot{Volume: volumeKey("v0"), Name: key.Name})
			start := copying(structs.CopyBackup, "one", "v0")
			start.Order.Volumes[0].Snapshot = key
			must.ErrorContains(t, w.try(start), "is creating")
			made := &structs.ProviderSnapshot{ExternalID: "snap", Ready: true}
			w.call(state.Call{Volume: volumeKey("v0"), Step: structs.StepSnapshot, Snapshot: key}, structs.ControllerResult{Snapshot: made}, nil)
			w.apply(start)
			helper := w.copier("one").Mounted(0)
			must.Eq(t, "snap", w.snap().Volume(helper).Source.SnapshotID)
			if placed {
				w.work()
				must.NotNil(t, w.snap().Claim(structs.ClaimKey{Volume: helper, Alloc: w.copier("one").Alloc}))
			} else {
				w.refuse(helper, structs.StepCreate, errs.Infeasible, "")
				why, until := w.snap().CopierPatience(w.copier("one"))
				must.StrContains(t, why, "cannot be made: refused")
				must.False(t, until.IsZero() || until.After(time.Now()))
			}
			must.True(t, w.snap().CopierLeftovers(copierKey("one")))
			w.apply(&state.RemoveCopier{Copier: copierKey("one")})
			w.work()
			v := w.snap().Volume(helper)
			must.True(t, v == nil || v.Deletion != nil)
			must.Eq(t, structs.VolumeReady, w.snap().Volume(volumeKey("v0")).Phase())
		})
	}
}
