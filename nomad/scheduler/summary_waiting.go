package scheduler

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// explainCreations gives the provider's errors for an empty slot's volumes, which no evaluation stores.
func (s *summarizer) explainCreations(group *workload.Group, index int) {
	for _, request := range group.Volumes {
		if request.Type != workload.VolumeCSI || request.Ephemeral() || index > 0 && !request.PerAlloc {
			continue
		}
		v := s.snap.Source(structs.VolumeKey{Namespace: s.job.Namespace, ID: request.SourceFor(index, "")})
		if v != nil && v.Creation != nil && v.Creation.Progress.Failure != nil {
			s.wait("volume %q is yet to be created%s", v.Spec.ID, lastError(v.Creation.Progress.Failure))
		}
	}
}

func (s *summarizer) explainPending(alloc *workload.Allocation) {
	for claim := range s.snap.AllocClaims(alloc.ID) {
		if what := claimWait(s.snap, claim); what != "" {
			s.wait("%s waits for volume %q %s", describe(alloc), claim.Volume.ID, what)
		}
	}
}

// claimWait finishes the sentence "it waits for the volume…", or returns "" if it does not.
func claimWait(snap *state.Snapshot, claim *structs.Claim) string {
	switch {
	case claim.State == structs.ClaimWaiting:
		if v := snap.Volume(claim.Volume); v != nil && v.Creation != nil {
			return "to be created" + lastError(v.Creation.Progress.Failure)
		}
		if snap.Volume(claim.Volume).Swapped().Closed {
			return "to be given its new disk"
		}
		holder := snap.Holders(claim.Volume).Blocker(claim.Access)
		if holder == nil && snap.AwaitedBackup(claim.Alloc) != "" {
			return "to be snapshotted"
		} else if holder == nil {
			return ""
		}
		failure := holder.Failure
		if attachment := snap.Attachment(holder.Volume, holder.Node); failure == nil && attachment != nil {
			failure = attachment.Progress.Failure
		}
		return "to be released by " + holder.Describe() + lastError(failure)
	case claim.State != structs.ClaimTaken || claim.Mounted && claim.Failure == nil:
		return ""
	case claim.Ready:
		return "to be mounted on node " + claim.NodeName + lastError(claim.Failure)
	}
	if other := snap.Obstruction(claim); other != nil {
		return "to be detached from node " + other.NodeName + lastError(other.Progress.Failure)
	}
	var failure *structs.Failure
	if attachment := snap.Attachment(claim.Volume, claim.Node); attachment != nil {
		failure = attachment.Progress.Failure
	}
	return "to be attached to node " + claim.NodeName + lastError(failure)
}

func lastError(failure *structs.Failure) string {
	if failure == nil {
		return ""
	}
	return "; last error: " + failure.Err.Message
}

func (s *summarizer) readDeployment() {
	for _, alloc := range s.jobAllocs.all {
		switch at := slotOf(alloc); {
		case !current(s.job, alloc) || s.jobAllocs.standbys[at] != alloc && s.jobAllocs.canaries[at] != alloc:
		case hasFailed(alloc):
			s.Halted = describeFailure(alloc)
		case alloc.Health == workload.Unhealthy && !alloc.Prepared:
			s.Halted = describeLateness(alloc)
		case alloc.Standby && !alloc.Prepared:
			s.wait("%s is being prepared, while its predecessor runs on%s", describe(alloc), lastWord(alloc))
		}
	}
	for b := range s.snap.UpdateBackups(s.job.Key()) {
		if state.KeepsSlotEmpty(b, s.job) {
			s.wait("%s", describeRestore(b))
		}
	}
	switch d := s.snap.DeploymentOf(s.job); {
	case d.Failing():
		s.Halted = fmt.Sprintf("the deployment of version %d is over. %s", d.JobVersion, d.Reason)
	case d == nil:
	case d.Status == workload.DeploymentPaused:
		s.wait("the deployment is paused: run `deployment resume %.8s`", d.ID)
	case d.Active() && slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), workload.GroupDeployment.Promotable):
		s.wait("the canaries are healthy: run `deployment promote %.8s`", d.ID)
	}
}

func (s *summarizer) readEvals() {
	for eval := range s.snap.OpenEvals(s.job.Key()) {
		s.Settled = false
		for _, group := range slices.Sorted(maps.Keys(eval.Unplaced)) {
			s.explainUnplaced(group, eval.Unplaced[group])
		}
	}
}

func (s *summarizer) explainUnplaced(group string, u *workload.Unplaced) {
	for _, obstacle := range u.Obstacles {
		s.wait("group %q cannot be placed: %s", group, obstacle)
	}
	for _, reason := range slices.Sorted(maps.Keys(u.Filtered)) {
		if !slices.Contains(u.Obstacles, reason) {
			s.wait("group %q cannot be placed: %s ruled out: %s", group, nodesAre(u.Filtered[reason]), reason)
		}
	}
	for _, resource := range slices.Sorted(maps.Keys(u.Exhausted)) {
		s.wait("group %q cannot be placed: %s full: %s", group, nodesAre(u.Exhausted[resource]), resource)
	}
	if len(u.Filtered)+len(u.Exhausted) == 0 {
		s.wait("group %q cannot be placed: no node is ready and eligible", group)
	}
}

func nodesAre(n int) string {
	if n == 1 {
		return "1 node is"
	}
	return fmt.Sprintf("%d nodes are", n)
}
