package volumewatcher

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Steps words the steps that the volume's worker has left. They come from the policy that it follows.
func Steps(snap *state.Snapshot, key structs.VolumeKey, c Conditions) []structs.PendingStep {
	return newView(snap, key, c).pending()
}

func (v *view) pending() (pending []structs.PendingStep) {
	for s := range v.steps {
		pending = append(pending, v.describe(s))
	}
	return pending
}

// Explain says all about a volume, or returns nil if there is none.
func Explain(snap *state.Snapshot, key structs.VolumeKey, c Conditions) *structs.Explanation {
	v := newView(snap, key, c)
	if v.volume == nil {
		return nil
	}
	e := &structs.Explanation{
		Volume: v.volume, Steps: AllSteps(snap, key, c), History: snap.History(key),
		Claims: slices.Collect(snap.Claims(key)), Attachments: slices.Collect(snap.Attachments(key)),
	}
	slices.SortStableFunc(e.Claims, func(a, b *structs.Claim) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	e.Stuck = slices.ContainsFunc(e.Steps, structs.PendingStep.Stuck)
	e.Summary = v.summarize(e) + v.keptForDownNode(e.Claims) + v.outOfReach()
	return e
}

func (v *view) describe(s step) structs.PendingStep {
	p := structs.PendingStep{
		Step: s.kind, Node: s.node, NodeName: s.nodeName, Since: s.progress.Since,
		InFlight: s.progress.Open && s.hold == holdNothing, Failure: s.progress.Failure, Fence: s.fence,
		Deferred: slices.Contains([]hold{holdConfirm, holdUnused, holdClass, holdOffline, holdMount, holdSecrets, holdReplacement, holdRoom, holdVacant}, s.hold),
		WaitsFor: v.waitsFor(s), Ordinary: v.ordinary(s), Remedies: v.remedies(s),
	}
	if s.claim != nil {
		p.Alloc, p.Job = s.claim.Alloc, s.claim.Job
		if s.claim.State > structs.ClaimTaken {
			p.Since = s.claim.Since
		}
	}
	return p
}

func (v *view) waitsFor(s step) string {
	switch s.hold {
	case holdAdmission:
		return v.admissionWait(s.claim)
	case holdUnmount:
		return v.unmountWait(s)
	case holdWitnesses:
		return fmt.Sprintf("the node, which is down but keeps its tasks while its witnesses may be hearing from it, until %s at the latest", s.notBefore.UTC().Format("15:04:05 MST"))
	case holdNeighbours:
		return "the release of its other claims on node " + nodeName(s.node, s.nodeName)
	case holdDetach:
		if s.obstruction.WriterWaits {
			return "the readers on its node to be replaced, as the volume is attached there read-only and a writer needs it"
		}
		return "the detach from node " + nodeName(s.obstruction.Node, s.obstruction.NodeName)
	case holdOverlap:
		return "the volume to be released by " + v.snap.Holders(v.key).Overlap().Describe()
	case holdPlugin:
		if s.kind == structs.StepNodeExpand {
			return fmt.Sprintf("plugin %q to be healthy on node %s", v.plugin, nodeName(s.node, s.nodeName))
		}
		return fmt.Sprintf("a healthy controller of plugin %q", v.plugin)
	case holdFolder:
		return v.snap.FolderTrouble(v.folderOf(s))
	case holdRoom:
		return fmt.Sprintf("room on its node's disk: %v", v.snap.CheckRoomToExpand(v.volume))
	case holdEarlierCall:
		return fmt.Sprintf("the time-out of an unanswered call to the controller on node %s, at %s",
			nodeName(s.awaited.ID, s.awaited.Info.Name), s.notBefore.UTC().Format("15:04:05 MST"))
	case holdReport:
		if !s.awaited.Unreported {
			return fmt.Sprintf("node %s to undo a mount that may be of this disk, and that no claim stands for", nodeName(s.awaited.ID, s.awaited.Info.Name))
		}
		return fmt.Sprintf("node %s to report its mounts, as a backup was restored", nodeName(s.awaited.ID, s.awaited.Info.Name))
	case holdConfirm:
		return "an operator, as a backup was restored: " + v.holdReason(s)
	case holdSharedID:
		return fmt.Sprintf("the other volumes with external_id %q to go: the plugin has turned out to attach, so that ID names one disk", v.volume.ExternalID)
	case holdUnused:
		return fmt.Sprintf("the volume to be unused (%v)", cmp.Or(v.snap.CheckUnused(v.key), v.snap.CopyInProgress(v.volume)))
	case holdClass:
		return fmt.Sprintf("a class named %q for plugin %q", v.volume.Modification.Want.Class, v.plugin)
	case holdOffline:
		return fmt.Sprintf("the volume to be detached: plugin %q cannot grow one that is in use", v.plugin)
	case holdMount:
		return "a writer to mount the volume, so that its file system can be grown"
	case holdHungMount:
		return "an answer from the mount, which hangs or fails under its tasks"
	case holdRefused:
		if s.kind == structs.StepNodeExpand {
			return "the next mount, as the plugin has refused this one: " + s.progress.Failure.Err.Message
		}
		return "another request or a restart of the plugin, which has refused this one for good: " + s.progress.Failure.Err.Message
	case holdSecrets:
		return s.lost.String()
	case holdReplacement:
		return v.replacementWait(v.volume)
	case holdVacant:
		return "another restore, or an operator: the last one did not finish, and a job would start on an empty disk"
	case holdSnapshot:
		return fmt.Sprintf("the provider to make snapshot %q ready", s.snapshot.Key.Name)
	}
	return ""
}

// holdReason says what may have happened since the backup was taken.
func (v *view) holdReason(s step) string {
	switch {
	case s.snapshot != nil:
		return fmt.Sprintf("the name of snapshot %q may have been given up, or used again, since", s.snapshot.Key.Name)
	case v.volume.Holds(structs.HoldDelete):
		return "the volume was to be deleted, which may have been taken back since"
	case v.volume.Holds(structs.HoldCreate):
		return "the volume was being created, and may since have been given up, or been made and given data"
	case v.volume.Holds(structs.HoldOffer):
		return "the volume was in its pool, and a job may have taken it since"
	}
	return fmt.Sprintf("the volume is disk %q, but its ID has meant disk %q since", v.volume.ExternalID, v.volume.Hold.Disk)
}

// admissionWait names what keeps the waiter out: on this volume, or on another that its allocation needs.
func (v *view) admissionWait(waiter *structs.Claim) string {
	if id := v.snap.AwaitedBackup(waiter.Alloc); id != "" && v.snap.Holders(waiter.Volume).Blocker(waiter.Access) == nil {
		return fmt.Sprintf("the snapshots that revert_data asks for: see `backup status %.8s`", id)
	}
	for _, claim := range slices.AppendSeq([]*structs.Claim{waiter}, v.snap.AllocClaims(waiter.Alloc)) {
		name := fmt.Sprintf("volume %q", claim.Volume.ID)
		if volume := v.snap.Volume(claim.Volume); volume.Swapped().Closed {
			return v.replacementWait(volume)
		} else if claim.Misplaced {
			return fmt.Sprintf("its allocation to be replaced, as the disk that %s has now cannot be reached from its node", name)
		}
		if blocker := v.snap.Holders(claim.Volume).Blocker(claim.Access); blocker != nil {
			return fmt.Sprintf("%s to be released by %s", name, blocker.Describe())
		}
		if volume := v.snap.Volume(claim.Volume); volume != nil && volume.Phase() != structs.VolumeReady {
			return fmt.Sprintf("%s, which is %s", name, volume.Phase())
		}
	}
	return "its turn"
}

// keptForDownNode is a sentence for the summary, if an allocation that waits for its node has the volume.
func (v *view) keptForDownNode(claims []*structs.Claim) string {
	for _, claim := range claims {
		if alloc := v.snap.Alloc(claim.Alloc); alloc != nil && alloc.Live() && alloc.Status == workload.AllocUnknown {
			return fmt.Sprintf(" The disconnect block of job %q keeps it on node %s, which is silent; `alloc stop` or `node out-of-service` ends that.",
				claim.Job, nodeName(claim.Node, claim.NodeName))
		}
	}
	return ""
}

// spared is the release that a claim on such a node has not been given yet. No worker takes it.
func (v *view) spared(c *structs.Claim, node *structs.Node) step {
	s := claimStep(structs.StepNodeUnpublish, c).held(holdWitnesses)
	s.progress, s.notBefore = structs.Progress{Since: node.StatusSince}, node.StatusSince.Add(v.snap.CaseOf(node, v.storage).MaxWait)
	return s
}

func (v *view) unmountWait(s step) string {
	switch node := v.snap.Node(s.node); {
	case node != nil && node.Away():
		return "the node's agent, which has stopped and is expected back, to unmount the volume"
	case s.fence.Veto != structs.VetoHeartbeating && node != nil && node.Spared():
		return "the node, which is down but may be in touch with its witnesses"
	case s.fence.Veto != structs.VetoHeartbeating && node != nil && node.LeaseVeto() == structs.VetoWitnesses:
		return "the node, which is down, and of whose witnesses too few answer"
	case s.fence.Veto != structs.VetoHeartbeating:
		return "the node, which is down and may still have the volume mounted"
	case s.claim.TasksExited:
		return "the node to unmount the volume"
	}
	return "the node to stop the tasks and unmount the volume"
}

func nodeName(id structs.NodeID, name string) string { return fmt.Sprintf("%s (%s)", id.Short(), name) }

// summarize leads with a failure, as the waits usually follow from it.
func (v *view) summarize(e *structs.Explanation) string {
	lead := max(slices.IndexFunc(e.Steps, structs.PendingStep.Stuck), 0)
	if failing := slices.IndexFunc(e.Steps, structs.PendingStep.Failing); failing >= 0 {
		lead = failing
	}
	switch {
	case len(e.Steps) > 0:
		text := e.Steps[lead].Describe()
		return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
	case len(e.Claims) == 1:
		return "In use by " + e.Claims[0].Describe() + "."
	case len(e.Claims) > 1:
		return fmt.Sprintf("In use by %d allocations.", len(e.Claims))
	}
	return "Free: nothing claims it, and it is attached nowhere." + v.retention()
}
