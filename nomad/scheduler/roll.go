package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// roll replaces outdated allocations, at the pace of the update block. One that
// does not work is replaced out of turn, which is how a corrected job goes on.
func (g *groupPlanner) roll() {
	limit, together := g.group.Update.MaxParallel, slices.ContainsFunc(g.outdated, g.blocksNewVersion)
	unpaced := limit == 0 || g.job.Type.Finishes() || together || g.preview
	unready := together && slices.ContainsFunc(g.outdated, func(m member) bool { return g.awaitsStandby(m.Allocation) })
	slices.SortStableFunc(weakestFirst(g.outdated), func(a, b member) int { return cmp.Compare(g.turnOf(a), g.turnOf(b)) })
	for _, m := range g.outdated {
		inTurn := unpaced || !g.halted && g.down < limit || m.broken() && g.heldVersion(m.Allocation) == nil
		switch standby := g.standbyFor(m.Allocation); {
		case g.frozen:
			if standby != nil {
				g.kept[standby.ID] = g.deployment.Active() && g.snap.Node(standby.Node) != nil && g.snap.Node(standby.Node).Drain == nil
			}
		case standby != nil:
			g.followStandby(m, standby, inTurn && !unready)
			g.down++
		case inTurn:
			o := g.openingAfter(m.Allocation)
			if o.standby = g.preparesAhead(); g.replace(o, reasonUpdated) || !serving(m.Allocation) {
				g.down++
			}
		}
	}
}

func (m member) broken() bool {
	return m.health == workload.Unhealthy || !serving(m.Allocation) && m.health == ""
}

// turnOf puts those whose turn has begun ahead of the rest.
func (g *groupPlanner) turnOf(m member) int {
	switch {
	case m.broken():
		return 0
	case g.standbyFor(m.Allocation) != nil:
		return 1
	}
	return 2
}

// preparesAhead leaves plugins out, as a node makes way for one only when it is told to stop the last.
func (g *groupPlanner) preparesAhead() bool {
	return g.snap.Format() > 1 && !g.preview && !g.job.Type.Finishes() && len(g.group.Plugins()) == 0
}

// standbyFor returns the allocation's standby in the present version, which is live or has failed, or nil.
func (g *groupPlanner) standbyFor(alloc *workload.Allocation) *workload.Allocation {
	if standby := g.jobAllocs.standbys[slotOf(alloc)]; standby != nil && current(g.job, standby) {
		return standby
	}
	return nil
}

func (g *groupPlanner) awaitsStandby(alloc *workload.Allocation) bool {
	standby := g.standbyFor(alloc)
	return standby != nil && !standby.Prepared
}

// followStandby stops the member only for a standby that has all that it needs.
func (g *groupPlanner) followStandby(m member, standby *workload.Allocation, inTurn bool) {
	o := g.openingAfter(m.Allocation)
	switch {
	case !standby.Live():
		if v := replacementOf(g.job, standby); !v.closed && g.due(v.due) {
			o.standby, o.reschedules = true, v.reschedules(g.job, standby, g.now)
			g.replace(o, reasonUpdated)
		}
	case standby.MoveWanted || g.snap.Node(standby.Node).Drain != nil:
	case !standby.Prepared:
		g.kept[standby.ID] = true
		g.judge(standby)
	case !inTurn:
		g.kept[standby.ID] = true
	default:
		// If its node no longer fits, another is prepared.
		o.prepared, o.optional = standby, true
		g.kept[standby.ID] = g.replace(o, reasonUpdated) || g.unfinished
	}
}

// blocksNewVersion reports whether the member shares a volume with its peers in a way
// that excludes the new version. No replacement could start until all had gone.
func (g *groupPlanner) blocksNewVersion(m member) bool {
	for _, old := range m.Group().Volumes {
		for _, request := range g.group.Volumes {
			shared := request.Type == workload.VolumeCSI && !request.PerAlloc && !request.Ephemeral()
			if shared && old.Type == workload.VolumeCSI && old.SourceFor(m.Index, m.ID) == request.Source && old.Access().Excludes(request.Access()) {
				return true
			}
		}
	}
	return false
}

// heldVersion returns the version in which an allocation, which may be nil, is replaced while the update is held up, or nil for the latest.
// So a node's death does not put a database on a version that is not known to work.
func (g *groupPlanner) heldVersion(last *workload.Allocation) *workload.Job {
	if last == nil || last.Stopped && !last.Migrating || g.reverts[slotOf(last)] != nil || last.CreateIndex < g.job.CreateIndex {
		return nil
	}
	unsnapshotted := g.snapshotFailure(last) != ""
	if !g.frozen && !g.troubled && !unsnapshotted && !g.awaitsStandby(last) {
		return nil
	}
	old := g.snap.LastToRun(last)
	if old == nil || g.job.Runs(old, g.group.Name) || last.Health != workload.Healthy && !unsnapshotted && !g.snap.IsStable(old) && !old.Runs(g.snap.StableJob(g.key), g.group.Name) {
		return nil
	}
	return old
}

// fillAsBefore places the old version.
func (g *groupPlanner) fillAsBefore(o opening, old *workload.Job) {
	job, own := g.job, g.compiler
	defer func() { g.job, g.compiler = job, own }()
	g.job, g.compiler = old, &compiler{job: old}
	if before := g.newGroupPlanner(old.Group(g.group.Name)); before.place(o) {
		g.placed[o.slot] = before.placed[o.slot]
	}
}

// snapshotFailure says why an allocation of the present version will not get the snapshots that it waits for, or returns "".
func (g *groupPlanner) snapshotFailure(alloc *workload.Allocation) string {
	if alloc.AwaitsBackup == "" || !current(g.job, alloc) {
		return ""
	}
	switch b := g.snap.Backup(structs.BackupKey{Namespace: alloc.Namespace, ID: alloc.AwaitsBackup}); {
	case b == nil || b.Phase == structs.BackupDeleting:
		return "its backup was deleted"
	case b.Phase == structs.BackupFailed:
		return b.Error
	case alloc.Health == workload.Unhealthy || g.deployment.Failing():
		return "the update waited too long for " + cmp.Or(g.snap.NextBackupStep(b, g.now).WaitsFor, "them")
	}
	return ""
}

// reviewData sees to a slot whose snapshots have failed, or whose data is being brought back. It reports whether that is all that the slot gets.
func (g *groupPlanner) reviewData(at slot, last *workload.Allocation) bool {
	live := last != nil && last.Live()
	if b := g.reverts[at]; b != nil && state.KeepsSlotEmpty(b, g.job) {
		if g.tally.restoring = true; b.Update.RestoreError != "" {
			g.tally.hopeless = describeRestore(b)
		}
		if live {
			g.stop(last, reasonReverted)
		}
		return true
	}
	if !live || g.snapshotFailure(last) == "" {
		return false
	}
	g.tally.hopeless = fmt.Sprintf("the volumes of %s could not be snapshotted: %s", last.Name(), g.snapshotFailure(last))
	if g.heldVersion(last) != nil {
		g.evict(last, reasonNoSnapshot)
	}
	return true
}

func describeRestore(b *structs.Backup) string {
	if u := b.Update; u.RestoreError != "" {
		return fmt.Sprintf("the data of %s was not brought back, so nothing is started there: %s. Run `job revert -data %s %d` again", b.Slot(), u.RestoreError, b.Manifest.JobID, u.Version)
	}
	return fmt.Sprintf("%s waits for its data of version %d, which restore %.8s brings back", b.Slot(), b.Update.Version, b.Update.Restore)
}
