package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// fixture applies commands as a server does, through their encoding. It has nodes a and b, each with plugin "disks".
type fixture struct {
	t     testing.TB
	store *Store
	index uint64
}

func newFixture(t testing.TB) *fixture {
	f := newFormat1Fixture(t)
	f.do(&RaiseFormat{Format: Format, ClusterID: "cluster"})
	return f
}

func newFormat1Fixture(t testing.TB) *fixture {
	f := &fixture{t: t, store: NewStore()}
	f.join("a")
	f.join("b")
	f.do(&PutNamespace{Namespace: structs.Namespace{Name: "other"}})
	return f
}

func (f *fixture) join(node structs.NodeID) {
	f.do(&RegisterNode{Node: node, Plugins: []*structs.PluginInstance{{
		Plugin: "disks", Role: structs.PluginNode, Healthy: true, NodeInfo: &structs.NodePluginInfo{ExternalNodeID: string(node)},
	}}})
}

func (f *fixture) try(cmd Command) (*Changes, error) {
	f.index++
	entry, err := Encode(f.snap().Format(), time.Unix(int64(f.index), 0), cmd)
	if err != nil {
		return nil, err
	}
	at, decoded, err := Decode(entry)
	must.NoError(f.t, err)
	return f.store.Apply(f.index, at, decoded)
}

func (f *fixture) do(cmd Command) *Changes {
	f.t.Helper()
	changes, err := f.try(cmd)
	must.NoError(f.t, err)
	return changes
}

// refused also checks that nothing has changed.
func (f *fixture) refused(cmd Command, class errs.Class, text string) {
	f.t.Helper()
	before := f.bytes()
	_, err := f.try(cmd)
	must.ErrorContains(f.t, err, text)
	must.Eq(f.t, class, errs.ClassOf(err))
	must.Eq(f.t, before, f.bytes())
}

func (f *fixture) snap() *Snapshot { return f.store.Snapshot() }

func (f *fixture) bytes() []byte {
	var out bytes.Buffer
	must.NoError(f.t, f.snap().Persist(&out))
	return out.Bytes()
}

func inDefault(id string) structs.VolumeKey { return structs.VolumeKey{Namespace: "default", ID: id} }

func register(namespace, id string) *PutVolume {
	spec := structs.VolumeSpec{Namespace: namespace, ID: id, ExternalID: namespace + "-" + id, Settings: structs.VolumeSettings{Plugin: "disks"}}
	for _, mode := range structs.AccessModes {
		spec.Capabilities = append(spec.Capabilities, structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem})
	}
	return &PutVolume{Order: structs.VolumeOrder{Spec: spec}}
}

// place registers a job of one group, and places allocations with the given IDs on the node.
func (f *fixture) place(name string, node structs.NodeID, mode structs.AccessMode, sources []string, ids ...structs.AllocID) *Changes {
	group := &workload.Group{Name: "group"}
	for _, source := range sources {
		group.Volumes = append(group.Volumes, &workload.VolumeRequest{
			Name: source, Type: workload.VolumeCSI, Source: source, Capability: structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem},
			MountOptions: structs.MountOptions{FSType: name},
		})
	}
	job := &workload.Job{Namespace: "default", ID: name, Groups: []*workload.Group{group}}
	f.do(&RegisterJob{Job: job, Eval: &workload.Evaluation{ID: structs.EvalID(name)}})
	plan := &Plan{Job: job.Key(), JobIndex: f.snap().Job(job.Key()).ModifyIndex}
	for _, id := range ids {
		plan.Place = append(plan.Place, &workload.Allocation{ID: id, Namespace: "default", JobID: name, GroupName: "group", Node: node})
	}
	return f.do(plan)
}

// finish ends an allocation that never mounted anything, and frees its claims.
func (f *fixture) finish(id structs.AllocID) {
	f.do(&Report{Node: f.snap().Alloc(id).Node, Allocs: []workload.AllocUpdate{{ID: id, Status: workload.AllocFailed}}})
	for claim := range f.snap().AllocClaims(id) {
		for _, cmd := range []Command{&SkipUnmount{Claim: claim.Key()}, &PassController{Claim: claim.Key()}, &FreeClaim{Claim: claim.Key()}} {
			f.do(cmd)
			f.do(cmd) // a duplicate is no error
		}
	}
}

func (f *fixture) states(id string) (states []string) {
	for claim := range f.snap().Claims(inDefault(id)) {
		states = append(states, fmt.Sprint(claim.Alloc, " ", claim.State))
	}
	return states
}

func ids(volumes iter.Seq[*structs.Volume]) (keys []string) {
	for v := range volumes {
		keys = append(keys, v.Key().String())
	}
	return keys
}

func TestAccessModeIsNotMiscountedWithinOnePlan(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "one"))
	f.do(register("default", "many"))
	f.place("exclusive", "a", structs.SingleNodeWriter, []string{"one"}, "1", "2")
	f.place("shared", "a", structs.MultiNodeMultiWriter, []string{"many"}, "3", "4")
	must.Eq(t, []string{"1 taken", "2 waiting"}, f.states("one"))
	must.Eq(t, []string{"3 taken", "4 taken"}, f.states("many"))
}

func TestWaitersAreAdmittedOldestFirstAndWhole(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "x"))
	f.do(register("default", "y"))
	f.place("holds-x", "a", structs.SingleNodeWriter, []string{"x"}, "9")
	f.place("holds-y", "a", structs.SingleNodeWriter, []string{"y"}, "8")
	f.place("both", "b", structs.SingleNodeWriter, []string{"x", "y"}, "7")
	f.place("older", "b", structs.SingleNodeWriter, []string{"x"}, "6")
	f.place("younger", "b", structs.SingleNodeWriter, []string{"x"}, "5")

	f.finish("9")
	must.Eq(t, []string{"5 waiting", "6 taken", "7 waiting"}, f.states("x"))
	f.finish("8")
	must.Eq(t, []string{"7 waiting"}, f.states("y"))
	f.finish("6")
	must.Eq(t, []string{"5 waiting", "7 taken"}, f.states("x"))
	must.Eq(t, []string{"7 taken"}, f.states("y"))
}

func TestCheckpointsComeInOrderAndOnlyFromTheClaimsNode(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	f.place("app", "a", structs.SingleNodeWriter, []string{"db"}, "1")
	claim := structs.ClaimKey{Volume: inDefault("db"), Alloc: "1"}
	attachment := Call{Volume: claim.Volume, Step: structs.StepControllerPublish, Node: "a", Alloc: "1"}
	f.do(&SkipCall{Call: attachment})
	attachment.Step = structs.StepControllerUnpublish
	unmounted := []structs.ClaimReport{{Claim: claim, Step: structs.StepNodeUnpublish}}

	f.do(&Report{Node: "b", Allocs: []workload.AllocUpdate{{ID: "1", Status: workload.AllocFailed}}})
	f.do(&Report{Node: "a", Claims: unmounted})
	must.Eq(t, []string{"1 taken"}, f.states("db"))
	f.do(&Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: "1", Status: workload.AllocComplete}}})
	f.do(&Report{Node: "b", Claims: unmounted})
	f.refused(&BeginCall{Call: attachment}, errs.Stale, "still needed")
	f.refused(&PassController{Claim: claim}, errs.Stale, "cannot become")

	f.do(&Report{Node: "a", Claims: unmounted})
	f.refused(&PassController{Claim: claim}, errs.Stale, "yet to be detached")
	f.refused(&FreeClaim{Claim: claim}, errs.Stale, "cannot be freed")
	f.do(&SkipCall{Call: attachment})
	must.Eq(t, []string{"1 controller-detached"}, f.states("db"))
}

func TestClashingMountsAreNamed(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	f.place("ext4", "a", structs.MultiNodeMultiWriter, []string{"db"}, "1", "2")
	f.place("btrfs", "b", structs.MultiNodeMultiWriter, []string{"db"}, "3")
	event := f.place("xfs", "a", structs.MultiNodeMultiWriter, []string{"db"}, "4").Events[0]
	must.Eq(t, "xfs.group[0] (4) and ext4.group[0] (1) ask for different mount options", event.Event.Detail)
	must.Len(t, 1, slices.DeleteFunc(f.snap().History(inDefault("db")).Events.All(), func(e structs.VolumeEvent) bool { return e.Kind != structs.EventClash }))
}

func TestTwoRecordsCannotNameOneDisk(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	for namespace, text := range map[string]string{"default": `volume "db"`, "other": "another namespace"} {
		twin := register(namespace, "twin")
		twin.Order.Spec.ExternalID = "default-db"
		f.refused(twin, errs.Conflict, text)
	}
	create := func(namespace string) *PutVolume {
		order := register(namespace, "new")
		order.Order.Create, order.Order.Spec.Name = true, "name"
		return order
	}
	f.do(create("default"))
	f.refused(create("other"), errs.Conflict, `name "name"`)
}

func TestNamespaceWithVolumesStays(t *testing.T) {
	f := newFixture(t)
	f.refused(register("missing", "db"), errs.Invalid, `namespace "missing"`)
	f.do(register("other", "db"))
	f.do(register("other", "db2"))
	f.do(&DeregisterVolume{Volume: structs.VolumeKey{Namespace: "other", ID: "db"}})
	f.refused(&DeregisterVolume{Volume: structs.VolumeKey{Namespace: "other", ID: "db"}}, errs.NotFound, "volume not found")
	f.refused(&DeleteNamespace{Name: "other"}, errs.Conflict, `volume "db2"`)
}

func TestWatchWakesForWhatItRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		index := f.do(register("default", "db")).Index
		woken := func(change func()) bool {
			watch := f.snap().Watch()
			watch.Volume(inDefault("db"))
			must.Eq(t, index, watch.Index())
			change()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			return watch.Wait(ctx) == nil
		}
		must.False(t, woken(func() { f.do(&MarkNodeDown{Node: "a"}) }))
		must.True(t, woken(func() { must.NoError(t, f.store.Restore(bytes.NewReader(f.bytes()))) }))
		must.True(t, woken(func() { f.do(&DeregisterVolume{Volume: inDefault("db")}) }))
	})
}

func TestRestoreKeepsTheJobsOfOldAllocationsAndRefusesDamage(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	f.place("app", "a", structs.SingleNodeWriter, []string{"db"}, "1")
	f.do(&StopJob{Job: structs.JobKey{Namespace: "default", ID: "app"}, Purge: true, Eval: &workload.Evaluation{ID: "stop"}})
	whole := f.bytes()

	restored := &fixture{t: t, store: NewStore()}
	empty := restored.bytes()
	for size := 0; size < len(whole); size += 97 {
		must.Error(t, restored.store.Restore(bytes.NewReader(whole[:size])))
	}
	_, newer := errors.AsType[*NewerFormatError](restored.store.Restore(bytes.NewReader(append([]byte{Format + 1}, whole[1:]...))))
	must.True(t, newer)
	must.Eq(t, empty, restored.bytes())

	must.NoError(t, restored.store.Restore(bytes.NewReader(whole)))
	must.Eq(t, whole, restored.bytes())
	must.Eq(t, "db", restored.snap().Alloc("1").Group().Volumes[0].Source)
}

func TestNoEmptyCommandBreaksTheStore(t *testing.T) {
	f := newFixture(t)
	for _, k := range kinds {
		before := f.bytes()
		if _, err := f.try(reflect.New(k.typ).Interface().(Command)); err != nil {
			must.Eq(t, before, f.bytes(), must.Sprint(k.typ))
		}
	}
	f.do(register("default", "db"))
}
