package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Preview is what would come of submitting a job, were all of its update to go well.
type Preview struct {
	// Job is the one that was given, as the state would hold it.
	Job *workload.Job
	// Groups and Unplaced are keyed by group. The first has those that the job drops too.
	Groups   map[string]*GroupChanges
	Unplaced map[string]*workload.Unplaced
	Stops    []PlannedStop
	Volumes  []VolumeChange
}

// GroupChanges counts a group's slots by what happens to them. The canaries come on top.
type GroupChanges struct{ Ignore, Place, Stop, InPlace, Replace, Canary int }

// PlannedStop is an allocation whose tasks would stop.
type PlannedStop struct {
	Alloc    *workload.Allocation
	Replaced bool
}

// VolumeFate is what would happen to a volume. The names are shown.
type VolumeFate string

// The fates.
const (
	VolumeMade        VolumeFate = "made"
	VolumeGrown       VolumeFate = "grown"
	VolumeMoved       VolumeFate = "moved"
	VolumeSnapshotted VolumeFate = "snapshotted"
	VolumeLeftBehind  VolumeFate = "left behind"
	VolumeDeleted     VolumeFate = "deleted"
)

// VolumeChange is one thing that would happen to one volume.
type VolumeChange struct {
	ID     string
	Fate   VolumeFate
	Detail string
}

type previewer struct {
	Preview
	*planner
	// seen keeps a volume that slots share from being listed for each.
	seen map[VolumeChange]bool
}

// PreviewJob takes a valid job whose secrets are sealed as the state's are.
func PreviewJob(snap *state.Snapshot, given *workload.Job, now time.Time, seed [32]byte) Preview {
	job, old := *given, snap.Job(given.Key())
	if job.CreateIndex, job.ModifyIndex, job.SubmittedAt = snap.Index()+1, snap.Index()+1, now; old != nil {
		job.CreateIndex = old.CreateIndex
	}
	if old != nil && old.SameSpec(given) && !snap.DeploymentOf(old).Failing() {
		job = *old
	}
	v := &previewer{planner: newRound(snap, now, seed).newPlanner(job.Key(), &job), seen: map[VolumeChange]bool{}}
	v.preview, v.Job, v.Groups = true, given, map[string]*GroupChanges{}
	// A pass lets go of a plan that has nothing in it.
	plan := v.plan
	v.pass()
	v.plan = plan
	v.Unplaced = v.unplaced
	wanted := map[slot]bool{}
	for _, group := range job.Groups {
		v.Groups[group.Name] = &GroupChanges{Canary: len(v.newGroupPlanner(group).canarySlots())}
		for _, at := range slots(snap, v.compiler, group, v.jobAllocs) {
			if wanted[at] = job.WantsAllocs(); wanted[at] {
				v.previewSlot(group, at)
			}
		}
	}
	for _, alloc := range v.jobAllocs.all {
		if alloc.Live() && !alloc.Beside() && !wanted[slotOf(alloc)] {
			if v.Groups[alloc.GroupName] == nil {
				v.Groups[alloc.GroupName] = &GroupChanges{}
			}
			v.Groups[alloc.GroupName].Stop++
			v.noteStop(alloc, false)
		}
	}
	v.noteMoves()
	v.noteLeftBehind(old)
	return v.Preview
}

func (v *previewer) previewSlot(group *workload.Group, at slot) {
	counts, last := v.Groups[group.Name], v.jobAllocs.latest[at]
	switch {
	case (last == nil || !last.Live()) && replacementOf(v.job, last).closed, last != nil && last.Live() && current(v.job, last):
		counts.Ignore++
	case last == nil || !last.Live():
		counts.Place++
	case v.job.Runs(last.Job, group.Name) && !v.stopping[last.ID]:
		counts.InPlace++
	default:
		counts.Replace++
		v.noteStop(last, true)
	}
	for _, id := range v.snap.VolumesToSnapshot(v.job, group.Name, at.index, last) {
		v.note(id, VolumeSnapshotted, "between the old version and the new")
	}
	for _, request := range group.LastingVolumes() {
		id := request.SourceFor(at.index, "")
		switch volume := v.snap.Source(structs.VolumeKey{Namespace: v.job.Namespace, ID: id}); {
		case request.Provision == nil:
		case volume == nil:
			v.note(id, VolumeMade, v.describeOrder(id, request.Provision))
		case volume.Size() > 0 && request.Provision.Size > max(volume.Size(), volume.WantedSize()):
			v.note(id, VolumeGrown, fmt.Sprintf("from %s to %s", structs.FormatSize(volume.Size()), structs.FormatSize(request.Provision.Size)))
		}
	}
}

func (v *previewer) describeOrder(id string, provision *workload.Provision) string {
	if i := slices.IndexFunc(v.plan.Bind, func(b state.Binding) bool { return b.Source == id }); i >= 0 {
		return "of pooled volume " + v.plan.Bind[i].Volume.ID
	}
	switch size, class := structs.FormatSize(provision.Size), v.snap.ProvisionClass(provision); {
	case class == nil:
		return size + ", once it has a class"
	case class.Name == "":
		return size + ", on a node's own disk"
	default:
		return size + ", of class " + class.Name
	}
}

func (v *previewer) note(id string, fate VolumeFate, detail string) {
	if change := (VolumeChange{id, fate, detail}); !v.seen[change] {
		v.seen[change], v.Volumes = true, append(v.Volumes, change)
	}
}

func (v *previewer) noteStop(alloc *workload.Allocation, replaced bool) {
	v.Stops = append(v.Stops, PlannedStop{alloc, replaced})
	for _, request := range alloc.Group().Volumes {
		if request.Ephemeral() {
			v.note(request.SourceFor(alloc.Index, alloc.ID), VolumeDeleted, "it is the scratch volume of "+alloc.Name())
		}
	}
}

func (v *previewer) noteMoves() {
	for _, alloc := range v.plan.Place {
		previous := v.snap.Alloc(alloc.Previous)
		if previous == nil || !previous.Live() || previous.Node == alloc.Node {
			continue
		}
		for _, id := range alloc.Group().BackupSources(alloc.Index) {
			if slices.Contains(previous.Group().BackupSources(alloc.Index), id) {
				v.note(id, VolumeMoved, fmt.Sprintf("from node %s to another, such as %s", previous.NodeName, alloc.NodeName))
			}
		}
	}
}

// noteLeftBehind takes nil for a job that is new.
func (v *previewer) noteLeftBehind(old *workload.Job) {
	used := map[string]bool{}
	for _, id := range sourcesOf(v.job) {
		used[id] = true
	}
	for _, id := range sourcesOf(old) {
		if !used[id] && v.snap.Source(structs.VolumeKey{Namespace: old.Namespace, ID: id}) != nil {
			v.note(id, VolumeLeftBehind, "it keeps its data, and the job no longer uses it")
		}
	}
}

func sourcesOf(job *workload.Job) (ids []string) {
	if job == nil || job.Stop {
		return nil
	}
	for _, group := range job.Groups {
		for index := range min(group.Count, group.BackupCount()) {
			ids = append(ids, group.BackupSources(index)...)
		}
	}
	return ids
}
