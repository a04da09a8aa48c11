package volumewatcher

import (
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/shoenig/test"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// A milestone is something that the default histories have to get to between them. If none does, its promises go unchecked.
type milestone string

const (
	backupRestored      milestone = "a restored backup"
	forcedDeregister    milestone = "a forced deregistration that abandons an attachment"
	abandonedAttachment milestone = "an abandoned attachment"
	driftRepaired       milestone = "a missing attachment that the drift check found and had made again"
	unknownReported     milestone = "an attachment to an unknown machine that the drift check reported"
	deleteOvertaken     milestone = "a volume that came into use between the decision to delete it and the intent"
	attachOvertaken     milestone = "an obstruction that appeared between the decision to attach and the intent"
	fenceOvertaken      milestone = "a node that came back between the decision to skip its unmount and the entry"
	staleLeaderAsked    milestone = "a heartbeat at a deposed leader"
	agentDiesMidway     milestone = "an agent's death between two steps of a mount or an unmount"
	fileLost            milestone = "a node's file lost while it has mounts"
	readersReplaced     milestone = "a writer that needs a read-only attachment"
	attachedLate        milestone = "an attach of a volume that was first used without a controller"
	leftoverUndone      milestone = "a mount undone without a record"
	groupDeleted        milestone = "a group snapshot that the provider took and deleted"
	grownByRule         milestone = "a volume that its grow block expanded"
	mountHealed         milestone = "a task that started again after its mount died"
	nodeSpared          milestone = "a down node that kept its tasks, as its witnesses heard it"
	downEarly           milestone = "a node that a new leader marked down on its witnesses' word"
	hangReported        milestone = "a mount that hung for long enough to be reported"
)

// notSimulated are the commands that no history needs to apply.
var notSimulated = []string{
	"SetStateBackups", "AskStateBackup", "AdvanceStateBackups", "EndStateBackup", "EndStateRetention", // they touch no volume
	"PutRepository", "DeleteRepository", "NoteRepository", // they touch no volume
	"StartCopier", "RemoveCopier", "AdvanceCopier", // a copier's owner does these within its own commands
	"PutNamespace", "DeleteNamespace", "PutPolicy", "DeletePolicy", "PutToken", "DeleteTokens", "PutJoinToken", "UseJoinToken", "DeleteJoinTokens", // they touch no volume
	"FinishDrain",       // it only notes that a drain's allocations have left
	"ObserveRemembered", // it is about disks that no volume records
	"TakeDisk",          // it is about allocations' own folders
	"StopAwaiting",      // only old logs hold it
	// These touch no volume, claim or fence.
	"AddSigningKey", "PutVariable", "DeleteVariable", "ReportServices", "DeleteService", "PutRole", "DeleteRole", "PutNodePool", "DeleteNodePool",
	"LaunchJob", "ScaleJob", // each ends as the registration of a job
	"RefreshSecrets", // it changes only what a call carries, as an update of the volume does
}

func commandMilestone(name string) milestone          { return milestone("the command " + name) }
func fenceMilestone(kind structs.FenceKind) milestone { return milestone("the fence " + kind) }

func allMilestones() []milestone {
	all := []milestone{
		backupRestored, forcedDeregister, abandonedAttachment, driftRepaired, unknownReported, deleteOvertaken, attachOvertaken,
		fenceOvertaken, staleLeaderAsked, agentDiesMidway, fileLost, leftoverUndone, readersReplaced, attachedLate,
		mountHealed, hangReported, nodeSpared, downEarly, fenceMilestone(structs.FenceFoundDead),
		unknownReturned, unknownExpired, originalKept,
		groupDeleted, grownByRule,
		fenceMilestone(structs.FenceLease), fenceMilestone(structs.FenceTimeout), fenceMilestone(structs.FenceOutOfService), fenceMilestone(structs.FencePurged),
	}
	all = append(all, moveMilestones...)
	all = append(all, hostMilestones...)
	all = append(all, swapMilestones...)
	all = append(all, updateMilestones...)
	all = append(all, backupMilestones...)
	for _, name := range state.CommandNames() {
		if !slices.Contains(notSimulated, name) {
			all = append(all, commandMilestone(name))
		}
	}
	return all
}

func (w *world) reach(m milestone) { w.reached[m] = true }

// reachBy notes what an entry that was applied has got to.
func (w *world) reachBy(cmd state.Command, c *state.Changes) {
	w.reach(commandMilestone(reflect.TypeOf(cmd).Elem().Name()))
	w.checkUpdate(cmd, c)
	if seen, ok := cmd.(*state.Observe); ok && slices.Contains(seen.Observation.UnknownNodes, unknownMachine) {
		w.reach(unknownReported)
	}
	for _, change := range c.Attachments {
		switch before, after := change.Before, change.After; {
		case before == nil || after == nil:
		case after.WriterWaits:
			w.reach(readersReplaced)
		case after.Published && !before.Published && before.CreateIndex < c.Index && !w.outOfBand:
			w.reach(attachedLate)
		}
	}
	for _, e := range c.Events {
		switch {
		case e.Event.Kind == structs.EventForced:
			w.reach(fenceMilestone(structs.FenceKind(e.Event.Detail)))
		case e.Event.Kind == structs.EventDrift && e.Event.Node != "":
			w.driftFound[e.Volume] = true
		case e.Event.Kind == structs.EventAttached && w.driftFound[e.Volume]:
			w.reach(driftRepaired)
		}
	}
}

// coverage counts the histories that reached each milestone. It is safe for concurrent use.
type coverage struct {
	sync.Mutex
	histories map[milestone]int
}

func (c *coverage) add(w *world) {
	c.Lock()
	defer c.Unlock()
	for m := range w.reached {
		c.histories[m]++
	}
}

func (c *coverage) check(t *testing.T) {
	for _, m := range allMilestones() {
		t.Logf("%5d histories reached %s", c.histories[m], m)
		test.Positive(t, c.histories[m], test.Sprintf("no history reached %s", m))
	}
}
