package state

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var (
	operator = structs.Caller{}
	tenant   = structs.Caller{Tenant: true}
	adopter  = structs.Caller{Tenant: true, Adopts: true}
)

func inOther(id string) structs.VolumeKey { return structs.VolumeKey{Namespace: "other", ID: id} }

type orderOption func(*structs.VolumeOrder)

func putAs(caller structs.Caller, k structs.VolumeKey, options ...orderOption) *PutVolume {
	cmd := register(k.Namespace, k.ID)
	cmd.Order.Caller = caller
	for _, option := range options {
		option(&cmd.Order)
	}
	return cmd
}

func ofDisk(id string) orderOption { return func(o *structs.VolumeOrder) { o.Spec.ExternalID = id } }

func named(name string) orderOption {
	return func(o *structs.VolumeOrder) { o.Create, o.Spec.Name, o.Spec.ExternalID = true, name, "" }
}

func cloneOf(id string) orderOption {
	return func(o *structs.VolumeOrder) { o.Spec.CloneID, o.Source.VolumeID = id, id }
}

func restoredFrom(id string) orderOption {
	return func(o *structs.VolumeOrder) { o.Spec.SnapshotID, o.Source.SnapshotID = id, id }
}

func atServer(name string) orderOption {
	return func(o *structs.VolumeOrder) { o.Spec.Context = map[string]string{"server": name} }
}

func (f *fixture) answer(call Call, result structs.ControllerResult) *structs.Failure {
	f.t.Helper()
	intent := f.do(&BeginCall{Call: call}).Index
	return f.do(&EndCall{Volume: call.Volume, Intent: intent, Result: result}).Outcome.Failure
}

func (f *fixture) answerCreate(k structs.VolumeKey, id string) *structs.Failure {
	f.t.Helper()
	disk := &structs.ProviderVolume{ExternalID: id, Context: map[string]string{"server": "ours"}}
	return f.answer(Call{Volume: k, Step: structs.StepCreate}, structs.ControllerResult{Volume: disk})
}

// create has the provider answer with the ID, and returns the name that it was given.
func (f *fixture) create(cmd *PutVolume, id string) string {
	f.t.Helper()
	name := f.ask(cmd)
	must.Nil(f.t, f.answerCreate(cmd.Order.Spec.Key(), id))
	return name
}

func (f *fixture) ask(cmd *PutVolume) (name string) {
	f.t.Helper()
	f.do(cmd)
	return f.snap().Volume(cmd.Order.Spec.Key()).CreateRequest().Name
}

// leave makes a disk and deregisters it.
func (f *fixture) leave(k structs.VolumeKey, name, id string) {
	f.t.Helper()
	f.create(putAs(operator, k, named(name)), id)
	f.do(&DeregisterVolume{Volume: k})
}

func (f *fixture) takeSnapshot(k structs.VolumeKey, name string, made structs.ProviderSnapshot) *structs.Failure {
	f.t.Helper()
	f.do(&CreateSnapshot{Volume: k, Name: name})
	call := Call{Volume: k, Step: structs.StepSnapshot, Snapshot: structs.SnapshotKey{Plugin: "disks", Name: name}}
	made.Ready = true
	return f.answer(call, structs.ControllerResult{Snapshot: &made})
}

func (f *fixture) restore(backup []byte) {
	present := f.snap()
	f.store = NewStore()
	must.NoError(f.t, f.store.Restore(bytes.NewReader(backup)))
	f.do(NewEpoch(f.snap(), present))
}

func (f *fixture) rememberedCount() int { return len(slices.Collect(provenances.all(f.snap()))) }

func TestADeregisteredDiskStaysItsNamespaces(t *testing.T) {
	f := newFixture(t)
	f.leave(inOther("db"), "ledger", "vol-1")
	mine := inDefault("db")
	for caller, words := range map[structs.Caller]string{tenant: "csi-adopt-volume", adopter: "another namespace"} {
		f.refused(putAs(caller, mine, ofDisk("vol-1")), errs.Denied, words)
		f.refused(putAs(caller, mine, named("copy"), cloneOf("vol-1")), errs.Denied, words)
	}
	for _, caller := range []structs.Caller{tenant, adopter, operator} {
		for _, name := range []string{"ledger", "vol-1"} {
			must.Eq(t, structs.ScopedName("cluster", "default", name, 0), f.ask(putAs(caller, mine, named(name))))
			f.do(&DeregisterVolume{Volume: mine})
		}
	}

	f.refused(putAs(tenant, inOther("db"), ofDisk("vol-1"), atServer("theirs")), errs.Denied, "csi-adopt-volume")
	f.do(putAs(tenant, inOther("db"), ofDisk("vol-1")))
	must.Eq(t, "ours", f.snap().Volume(inOther("db")).Context["server"])
	f.do(&DeregisterVolume{Volume: inOther("db")})
	must.Eq(t, "ledger", f.create(putAs(tenant, inOther("db"), named("ledger")), "vol-1"))
	must.Zero(t, f.rememberedCount())
}

func TestAnOperatorHandsADiskOverWithItsName(t *testing.T) {
	f := newFixture(t)
	f.leave(inOther("db"), "ledger", "vol-1")
	f.do(putAs(operator, inDefault("db"), ofDisk("vol-1")))
	must.NotEq(t, "ledger", f.ask(putAs(operator, inOther("db"), named("ledger"))))

	f.do(&DeregisterVolume{Volume: inDefault("db")})
	f.refused(putAs(adopter, inOther("back"), ofDisk("vol-1")), errs.Denied, "another namespace")
	f.do(putAs(tenant, inDefault("db"), ofDisk("vol-1")))
	f.do(&DeleteVolume{Volume: inDefault("db")})
	f.answer(Call{Volume: inDefault("db"), Step: structs.StepDelete}, structs.ControllerResult{})
	must.Zero(t, f.rememberedCount())
}

func TestWhatTheClusterNeverKnewTakesARightOfItsOwn(t *testing.T) {
	f := newFixture(t)
	f.create(putAs(tenant, inDefault("own"), named("own")), "vol-0")
	for _, cmd := range []func(structs.Caller) Command{
		func(c structs.Caller) Command { return putAs(c, inDefault("a"), ofDisk("vol-1")) },
		func(c structs.Caller) Command { return putAs(c, inDefault("b"), named("b"), cloneOf("vol-2")) },
		func(c structs.Caller) Command { return putAs(c, inDefault("c"), named("c"), restoredFrom("snap-1")) },
		func(c structs.Caller) Command {
			return putAs(c, inDefault("own"), ofDisk(""), atServer("theirs"), func(o *structs.VolumeOrder) { o.Spec.Context["path"] = "/" })
		},
		func(c structs.Caller) Command {
			return &DeleteSnapshot{Namespace: "default", Plugin: "disks", ID: "snap-2", Caller: c}
		},
	} {
		f.refused(cmd(tenant), errs.Denied, "csi-adopt-volume")
		f.do(cmd(adopter))
	}
	must.NotEq(t, "own", f.snap().Volume(inDefault("own")).DiskName())
	must.NotEq(t, "b", f.snap().Volume(inDefault("b")).DiskName(), must.Sprint("a disk of that name could be filled"))
	must.Eq(t, "old", f.ask(putAs(adopter, inDefault("d"), named("old"))))
	f.refused(putAs(adopter, inOther("d"), ofDisk("old")), errs.Denied, "another namespace")
	f.do(putAs(tenant, inDefault("e"), named("e"), cloneOf("vol-0")))
}

func TestAnAnswerWithAnothersDiskIsNeitherKeptNorDeleted(t *testing.T) {
	f := newFixture(t)
	f.do(putAs(operator, inOther("db"), ofDisk("vol-1")))
	f.do(&DeregisterVolume{Volume: inOther("db")})
	mine := inDefault("db")

	f.do(putAs(adopter, mine, named("its name")))
	f.do(&BeginCall{Call: Call{Volume: mine, Step: structs.StepCreate}})
	f.do(&DeleteVolume{Volume: mine})
	must.ErrorContains(t, &f.answerCreate(mine, "vol-1").Err, "another namespace")
	must.Nil(t, f.snap().Volume(mine))
	must.True(t, f.snap().BelongsElsewhere("default", "disks", structs.ObjectDisk, "vol-1"))
}

func TestAnAbandonedCreateKeepsItsName(t *testing.T) {
	f := newFixture(t)
	f.do(putAs(operator, inOther("db"), named("ledger")))
	f.do(&BeginCall{Call: Call{Volume: inOther("db"), Step: structs.StepCreate}})
	f.do(&DeregisterVolume{Volume: inOther("db"), Force: true})
	f.refused(putAs(adopter, inDefault("db"), ofDisk("ledger")), errs.Denied, "another namespace")
	must.NotEq(t, "ledger", f.ask(putAs(adopter, inDefault("db"), named("ledger"))))
}

func TestAnAbandonedSnapshotKeepsItsName(t *testing.T) {
	f := newFixture(t)
	f.do(register("other", "db"))
	f.do(&CreateSnapshot{Volume: inOther("db"), Name: "nightly"})
	f.do(&DeregisterVolume{Volume: inOther("db"), Force: true})
	f.refused(putAs(adopter, inDefault("db"), named("db"), restoredFrom("nightly")), errs.Denied, "another namespace")
}

func TestALaterNamespaceOfTheSameNameInheritsNothing(t *testing.T) {
	f := newFixture(t)
	db := inOther("db")
	first := f.create(putAs(tenant, db, named("db")), "vol-1")
	f.do(&DeregisterVolume{Volume: db})
	job := putAs(operator, db, named(structs.ProviderName("cluster", db, 0)), func(o *structs.VolumeOrder) { o.Provisioned = true })
	f.create(job, "vol-2")
	f.do(&DeregisterVolume{Volume: db})
	f.do(&DeleteNamespace{Name: "other"})
	f.do(&PutNamespace{Namespace: structs.Namespace{Name: "other"}})

	f.refused(putAs(adopter, db, ofDisk("vol-1")), errs.Denied, "another namespace")
	must.NotEq(t, first, f.ask(putAs(tenant, inOther("new"), named("db"))))
	f.do(job)
	must.NotNil(t, f.answerCreate(db, "vol-2"))
	must.True(t, f.snap().Volume(db).NameRefused())
	f.do(putAs(operator, inOther("given"), ofDisk("vol-1")))
}

func TestARestoreForgetsNoOwner(t *testing.T) {
	f := newFixture(t)
	backup := f.bytes()
	f.leave(inOther("old"), "old", "vol-1")
	f.create(putAs(tenant, inOther("db"), named("db")), "vol-2")
	f.takeSnapshot(inOther("db"), "nightly", structs.ProviderSnapshot{ExternalID: "snap-1"})
	f.restore(backup)
	f.do(&RegisterNode{Node: "a", Uses: []structs.DiskUse{{Source: inOther("used"), Plugin: "disks", ExternalID: "vol-3"}}})

	for _, id := range []string{"vol-1", "vol-2", "vol-3"} {
		f.refused(putAs(adopter, inDefault("db"), ofDisk(id)), errs.Denied, "another namespace")
		f.do(putAs(tenant, inOther(id), ofDisk(id)))
	}
	f.refused(putAs(adopter, inDefault("db"), named("db"), restoredFrom("snap-1")), errs.Denied, "another namespace")
	f.refused(&DeleteSnapshot{Namespace: "default", Plugin: "disks", ID: "snap-1", Caller: adopter}, errs.Denied, "another namespace")
	f.do(register("default", "db"))
	f.refused(&CreateSnapshot{Volume: inDefault("db"), Name: "nightly"}, errs.Conflict, "is taken")

	gone := f.do(&DeleteSnapshot{Namespace: "other", Plugin: "disks", ID: "snap-1", Caller: tenant}).Snapshots[0].After
	f.answer(Call{Volume: gone.WorkerKey(), Step: structs.StepDeleteSnapshot, Snapshot: gone.Key}, structs.ControllerResult{})
	must.SliceEmpty(t, f.snap().Provenances("disks", structs.ObjectSnapshot, "snap-1"))
}

func TestARestoredNamespaceGetsNothingOfALaterOne(t *testing.T) {
	f := newFixture(t)
	backup := f.bytes()
	f.do(&DeleteNamespace{Name: "other"})
	f.do(&PutNamespace{Namespace: structs.Namespace{Name: "other"}})
	f.do(putAs(operator, inOther("db"), ofDisk("vol-1")))
	f.restore(backup)
	f.refused(putAs(adopter, inOther("db"), ofDisk("vol-1")), errs.Denied, "another namespace")
}

func TestAnAnswerWithAnothersSnapshotIsNotKept(t *testing.T) {
	f := newFixture(t)
	f.do(register("other", "db"))
	f.do(register("default", "db"))
	must.Nil(t, f.takeSnapshot(inOther("db"), "theirs", structs.ProviderSnapshot{ExternalID: "snap-1"}))
	for _, made := range []structs.ProviderSnapshot{
		{ExternalID: "snap-1"}, {ExternalID: "snap-2", ExternalVolumeID: "other-db"}, {ExternalID: "snap-2", ExternalVolumeID: "never-known"},
	} {
		must.NotNil(t, f.takeSnapshot(inDefault("db"), "mine", made))
		must.Nil(t, f.snap().VolumeSnapshot(structs.SnapshotKey{Plugin: "disks", Name: "mine"}))
	}
	f.do(register("default", "twin"))
	must.Nil(t, f.takeSnapshot(inDefault("db"), "mine", structs.ProviderSnapshot{ExternalID: "snap-3", ExternalVolumeID: "default-twin"}))
}

func TestADeregisteredShareKeepsItsPlaceButNotItsID(t *testing.T) {
	f := newFixture(t)
	f.runDriver("", false, &structs.ControllerInfo{CreateDelete: true})
	shared := func(o *structs.VolumeOrder) { o.Spec.ExternalID, o.Spec.Settings.Plugin = "dummy", "shares" }
	f.do(putAs(operator, inOther("db"), shared, atServer("theirs")))
	f.do(&DeregisterVolume{Volume: inOther("db")})

	mine := inDefault("db")
	f.refused(putAs(adopter, mine, shared, atServer("theirs")), errs.Denied, "another namespace")
	f.do(putAs(adopter, mine, shared, atServer("mine")))
	f.refused(putAs(adopter, mine, shared, atServer("theirs")), errs.Denied, "another namespace")
	f.refused(&CreateSnapshot{Volume: mine, Name: "copy", Caller: adopter}, errs.Denied, "another namespace")
	f.refused(&DeleteVolume{Volume: mine}, errs.Conflict, "deregister it")
}

func TestADiskThatIsMissingForLongIsForgotten(t *testing.T) {
	f := newFixture(t)
	f.leave(inOther("db"), "ledger", "vol-1")
	list := func(has bool) {
		news := &ObserveRemembered{Plugin: "disks"}
		for disk := range f.snap().RememberedDisks("disks") {
			news.Note(disk, has, time.Unix(int64(f.index), 0))
		}
		f.do(news)
		f.index += uint64(missingFor.Seconds()) * 2 / 3
	}
	for _, has := range []bool{false, false, true, false, false} {
		list(has)
		must.Eq(t, 1, f.rememberedCount())
	}
	list(false)
	must.Zero(t, f.rememberedCount())
}

func TestFormat1KnowsNoOwners(t *testing.T) {
	f := newFormat1Fixture(t)
	f.leave(inOther("db"), "ledger", "vol-1")
	must.Eq(t, "ledger", f.create(putAs(tenant, inDefault("db"), named("ledger")), "vol-1"))
}
