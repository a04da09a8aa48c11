package volumewatcher

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	standbyTookOver  milestone = "a standby that took its slot"
	updateSnapshots  milestone = "a new version that waited for its volumes' snapshots"
	dataBroughtBack  milestone = "a revert that brought data back"
	revertedByItself milestone = "a failed deployment that took its job back"
)

var updateMilestones = []milestone{standbyTookOver, updateSnapshots, dataBroughtBack, revertedByItself}

// withUpdates has nodes prepare new versions ahead, and jobs go through deployments that keep their data.
func withUpdates(w *world) {
	if !w.takesBackups {
		takesBackups(w)
	}
	w.updates = true
}

// guardedJob is j1 in a new version. It always uses v1, so that there is data to go back to.
func (w *world) guardedJob(version string) *workload.Job {
	job := service("j1", "", uses("v1", structs.SingleNodeWriter))
	job.Groups[0].Tasks[0].Env = map[string]string{"VERSION": version}
	job.Groups[0].Update = workload.RollPolicy{MaxParallel: 1, MinHealthyTime: 2 * time.Second, HealthyDeadline: 20 * time.Second, AutoRevert: true, RevertData: true}
	return job
}

// randomUpdate deploys a version, and often has something go wrong or someone step in.
func (w *world) randomUpdate() {
	if w.upgrade(); w.store.Snapshot().Format() < state.Format {
		return
	}
	key := jobKey("j1")
	_ = w.commit(w.runOrder(w.guardedJob(w.newBackupID())))
	w.pass(w.within(pick(w, 300*time.Millisecond, 3*time.Second, 10*time.Second)))
	snap := w.store.Snapshot()
	job, deployments := snap.Job(key), snap.JobDeployments(key)
	if job == nil || len(deployments) == 0 {
		return
	}
	earlier := job.Version - min(job.Version, pick[uint64](w, 1, 1, 2))
	switch w.rng.IntN(8) {
	case 0, 1:
		w.randomFault()
	case 2, 3:
		_ = w.commit(&state.SteerDeployment{ID: deployments[0].ID, Action: state.FailDeployment})
	case 4:
		_ = w.commit(&state.RevertJob{Job: key, Version: earlier, Data: w.chance(0.8), Keep: keepReplaced, Eval: w.eval(key)})
	case 5:
		_ = w.commit(pick[state.Command](w, &state.MarkStable{Job: key, Version: earlier, Stable: w.chance(0.5)}, &state.EvaluateJob{Eval: w.eval(key)}))
	default:
		w.pass(8 * time.Second)
	}
}

// checkUpdate judges one entry's part in deployments.
func (w *world) checkUpdate(cmd state.Command, c *state.Changes) {
	snap := w.store.Snapshot()
	for _, change := range c.Claims {
		if claim := change.After; claim != nil && snap.Alloc(claim.Alloc) != nil {
			switch alloc := snap.Alloc(claim.Alloc); {
			case alloc.Standby:
				w.fail("the standby %s has a claim on %s", alloc.ID.Short(), claim.Volume)
			case alloc.AwaitsBackup != "" && claim.State == structs.ClaimTaken:
				w.fail("%s was admitted to %s before its snapshot", alloc.ID.Short(), claim.Volume)
			}
		}
	}
	for _, change := range c.Allocs {
		switch before, after := change.Before, change.After; {
		case before == nil || after == nil:
		case before.Standby && !after.Standby:
			if w.reach(standbyTookOver); !before.Prepared {
				w.fail("%s took its slot before it was prepared", after.ID.Short())
			}
		case before.AwaitsBackup != "" && after.AwaitsBackup == "":
			w.reach(updateSnapshots)
		}
	}
	_, byHand := cmd.(*state.RevertJob)
	for _, change := range c.Backups {
		before, after := change.Before, change.After
		if before == nil || after == nil || after.Update == nil {
			continue
		}
		if after.Update.Restored && !before.Update.Restored {
			w.reach(dataBroughtBack)
		}
		if after.Update.Restore == before.Update.Restore || byHand {
			continue
		}
		w.reach(revertedByItself)
		if slices.ContainsFunc(slices.Collect(snap.JobAllocs(jobKey(after.Manifest.JobID))), func(a *workload.Allocation) bool {
			return a.Health == workload.Healthy && a.CreateIndex >= after.CreateIndex && !a.Beside()
		}) {
			w.fail("the data of %s is given up unasked, though it has been healthy since backup %s", after.Slot(), after.Key.ID)
		}
	}
}

// checkSuperseded runs as the snapshots of a version are removed unasked.
func (w *world) checkSuperseded(snap *state.Snapshot, b *structs.Backup) {
	later := map[uint64]bool{}
	for other := range snap.UpdateBackups(jobKey(b.Manifest.JobID)) {
		if other.Phase == structs.BackupGood && other.Update.JobIndex >= b.Update.JobIndex {
			later[other.Update.JobIndex] = true
		}
	}
	if !later[b.Update.JobIndex] && len(later) < 2 {
		w.fail("backup %s of version %d was removed, though only %d later versions have one", b.Key.ID, b.Update.Version, len(later))
	}
}
