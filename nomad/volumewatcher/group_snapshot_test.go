package volumewatcher

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// groupSnapshot keeps a group and its members among the snapshots, under the names that their records have.
func (p *provider) groupSnapshot(r *structs.GroupSnapshotRequest, result *structs.ControllerResult) error {
	if p.snapshots[r.Name] == "" && slices.ContainsFunc(r.ExternalVolumeIDs, func(id string) bool { return p.disks[id] == nil }) {
		_ = p.missing()
		return errs.Errorf(errs.Infeasible, "no such disk")
	}
	if p.w.refusesGroups {
		return errs.Errorf(errs.Infeasible, "the disks are in use on two machines")
	}
	result.Snapshot = p.snapshot(r.Name)
	for i, source := range r.ExternalVolumeIDs {
		member := p.snapshot(structs.MemberName(r.Name, i))
		member.ExternalVolumeID = source
		result.Snapshots = append(result.Snapshots, *member)
	}
	slices.Reverse(result.Snapshots) // CSI promises no order
	return nil
}

func (p *provider) deleteGroupSnapshot(r *structs.DeleteGroupRequest) {
	for name, id := range p.snapshots {
		if id == r.ExternalID || slices.Contains(r.MemberIDs, id) {
			p.w.reach(groupDeleted)
			delete(p.snapshots, name)
		}
	}
}

func (p *provider) checkNoMember(deleted string) {
	for name, id := range p.snapshots {
		if id == deleted && strings.HasPrefix(name, "group") {
			p.w.fail("%s was deleted apart from its group", name)
		}
	}
}

func groupOrder(ids ...string) *state.CreateGroupSnapshot {
	order := &state.CreateGroupSnapshot{Name: "group"}
	for _, id := range ids {
		order.Volumes = append(order.Volumes, volumeKey(id))
	}
	return order
}

func deleteOrder(name string) *state.DeleteSnapshot {
	return &state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: name}
}

func (w *world) group() *structs.Snapshot {
	return w.store.Snapshot().VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: "group"})
}

func (w *world) randomGroupRequest() state.Command {
	switch {
	case w.group() != nil:
		return deleteOrder(pick(w, "group", "group", "group", "group-0"))
	case w.store.Snapshot().Volume(volumeKey("v2")) == nil:
		return groupOrder("v1")
	}
	return groupOrder("v1", "v2")
}

func withTwoVolumes(t *testing.T, options ...func(*world)) *world {
	w := withVolume(t, options...)
	w.do(createOrder("log"))
	w.wantCalls("create log")
	return w
}

func (w *world) wantNoSnapshots() {
	w.t.Helper()
	must.SliceEmpty(w.t, slices.Collect(w.store.Snapshot().VolumeSnapshots(plugin)))
	must.MapEmpty(w.t, w.provider.snapshots)
}

func TestGroupSnapshotsMembersAreSourcesAndGoOnlyTogether(t *testing.T) {
	w := withTwoVolumes(t)
	w.do(groupOrder("db", "log"))
	w.do(groupOrder("db", "log"))
	w.wantRepeats("snapshot disk/group")
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(groupOrder("log", "db"))))

	snap := w.store.Snapshot()
	sourceOf := func(name string) (structs.ContentSource, error) {
		return snap.ContentSource(&structs.Volume{Plugin: plugin, Spec: structs.VolumeSpec{Namespace: structs.DefaultNamespace, SnapshotID: name}})
	}
	for i, member := range snap.GroupMembers(w.group()) {
		must.True(t, member.Of(snap.Volume(w.group().Members[i])))
		source, err := sourceOf(member.Key.Name)
		must.NoError(t, err)
		must.Eq(t, w.provider.snapshots[member.Key.Name], source.SnapshotID)
		must.ErrorContains(t, w.commit(deleteOrder(source.SnapshotID)), "goes only with")
	}
	_, err := sourceOf("group")
	must.ErrorContains(t, err, "name one of its members")
	must.Len(t, 1, w.eventsOf(structs.EventSnapshotted))

	w.breakStep(structs.StepCreate, callFault{err: errTimeout})
	restored := createOrder("restored")
	restored.Order.Source.SnapshotID = w.provider.snapshots["group-1"]
	w.do(restored)
	must.ErrorContains(t, w.commit(deleteOrder("group")), "still being made from it")
	w.repairStep(structs.StepCreate)
	w.pass(time.Minute)
	w.do(deleteOrder("group"))
	w.wantNoSnapshots()
}

func TestGroupSnapshotInDoubtIsFoundBeforeItOrItsSourceIsDeleted(t *testing.T) {
	w := withTwoVolumes(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errTimeout, anyway: true})
	w.do(groupOrder("db", "log"))
	w.do(deleteOrder("group"))
	w.do(&state.DeleteVolume{Volume: volumeKey("db"), Deferred: true})
	w.newLeader()
	w.pass(time.Minute)
	w.wantSummary(`snapshot "group"`, "still being taken")
	w.repairStep(structs.StepSnapshot)
	w.pass(time.Minute)
	w.wantNoSnapshots()
	must.Nil(t, w.volume())
}

func TestRefusedGroupSnapshotLeavesOnlyItsCause(t *testing.T) {
	w := withTwoVolumes(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errs.Errorf(errs.Infeasible, "on two machines")})
	w.do(groupOrder("log", "db"))
	w.wantNoSnapshots()
	must.StrContains(t, w.eventsOf(structs.EventFailed)[0].Detail, "on two machines")
}

func TestGroupSnapshotIsNotReadyWithAMemberMissing(t *testing.T) {
	w := withTwoVolumes(t)
	w.provider.distort = func(r *structs.ControllerResult) { r.Snapshots = r.Snapshots[:1] }
	w.do(groupOrder("db", "log"))
	must.Eq(t, structs.SnapshotCreating, w.group().Phase)
	w.provider.distort = nil
	w.pass(time.Minute)
	must.Eq(t, structs.SnapshotReady, w.group().Phase)
}

func TestGroupSnapshotOfOtherDisksIsNeitherKeptNorDeleted(t *testing.T) {
	w := withTwoVolumes(t)
	w.outOfBand = true
	w.provider.distort = func(r *structs.ControllerResult) { r.Snapshots[0].ExternalVolumeID = "another" }
	w.do(groupOrder("db", "log"))
	must.Nil(t, w.group())
	w.wantCalls("snapshot disk/group")
}

func TestVolumesThatCannotBeSnapshottedTogether(t *testing.T) {
	w := withTwoVolumes(t)
	other := createOrder("other")
	other.Order.Spec.Settings.Secrets = structs.Overlay(secrets, structs.Secrets{"user": "other"})
	w.do(other)
	must.True(t, w.store.Snapshot().CanSnapshotTogether(groupOrder("db", "log").Volumes))
	for _, order := range []*state.CreateGroupSnapshot{groupOrder(), groupOrder("db", "db"), groupOrder("db", "other"), groupOrder("db", "missing")} {
		must.False(t, w.store.Snapshot().CanSnapshotTogether(order.Volumes))
		must.Error(t, w.commit(order))
	}

	w = withTwoVolumes(t, func(w *world) { w.provider.controller.GroupSnapshot = false })
	must.False(t, w.store.Snapshot().CanSnapshotTogether(groupOrder("db", "log").Volumes))
	must.ErrorContains(t, w.commit(groupOrder("db", "log")), "cannot take group snapshots")
}
