package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A topic is a kind of change that a job or a drain can wait for. One field is set.
type topic struct {
	// volume: it, or a claim on it, came, went or moved on.
	volume structs.VolumeKey
	// plugin: one of its instances changed.
	plugin structs.PluginID
	// node: it gave up an allocation, a claim or an attachment.
	node structs.NodeID
	// job: it, or one of its allocations, changed.
	job structs.JobKey
	any broadcast
}

type broadcast int

const (
	// anyNode: a node joined or changed.
	anyNode broadcast = iota + 1
	// anyRoom: a node gave up something that it has a limit on.
	anyRoom
	// anyOffer: a volume class or a pooled volume changed.
	anyOffer
	// anyCopier: a copier, a repository or a replacement changed.
	anyCopier
)

// A subject is what one pass is about: a job, or a node's drain. One field is set.
type subject struct {
	job   structs.JobKey
	drain structs.NodeID
}

// A workQueue knows which subjects need a pass, and what the others wait for.
type workQueue struct {
	due     map[subject]bool
	waiters map[topic]map[subject]bool
	topics  map[subject]map[topic]bool
}

func newWorkQueue() *workQueue {
	return &workQueue{due: map[subject]bool{}, waiters: map[topic]map[subject]bool{}, topics: map[subject]map[topic]bool{}}
}

// await replaces what the subject waits for.
func (a *workQueue) await(s subject, topics map[topic]bool) {
	for t := range a.topics[s] {
		if delete(a.waiters[t], s); len(a.waiters[t]) == 0 {
			delete(a.waiters, t)
		}
	}
	delete(a.topics, s)
	for t := range topics {
		if a.waiters[t] == nil {
			a.waiters[t] = map[subject]bool{}
		}
		a.waiters[t][s], a.topics[s] = true, topics
	}
}

// fire wakes a topic's waiters. Their next pass says anew what they wait for.
func (a *workQueue) fire(t topic) {
	for s := range a.waiters[t] {
		a.due[s] = true
	}
	delete(a.waiters, t)
}

// note wakes what an entry's changes concern. snap is at least as new as they are.
func (a *workQueue) note(snap *state.Snapshot, changes *state.Changes) {
	for _, c := range changes.Jobs {
		a.due[subject{job: c.Row().Key()}] = true
		a.fire(topic{job: c.Row().Key()})
	}
	for _, c := range changes.Evals {
		if c.After != nil && c.After.Status == workload.EvalPending {
			a.due[subject{job: c.After.JobKey()}] = true
		}
	}
	for _, c := range changes.Deployments {
		a.due[subject{job: c.Row().JobKey()}] = true
	}
	for _, c := range changes.Backups {
		if b := c.Row(); b.Update != nil {
			a.due[subject{job: structs.JobKey{Namespace: b.Key.Namespace, ID: b.Manifest.JobID}}] = true
		}
	}
	for _, c := range changes.Allocs {
		a.noteAlloc(c.Before, c.After)
		a.fire(topic{job: c.Row().JobKey()})
	}
	for _, c := range changes.Nodes {
		a.noteNode(snap, c)
	}
	for _, c := range changes.Instances {
		a.fire(topic{plugin: c.Row().Plugin})
	}
	for _, c := range changes.Plugins {
		a.fire(topic{plugin: c.Row().ID})
	}
	if len(changes.Classes) > 0 {
		a.fire(topic{any: anyOffer})
	}
	if len(changes.Copiers)+len(changes.Repositories)+len(changes.Replacements) > 0 {
		a.fire(topic{any: anyCopier})
	}
	a.noteStorage(changes)
}

func (a *workQueue) noteAlloc(before, after *workload.Allocation) {
	if after == nil {
		return
	}
	if before == nil || before.Status != after.Status || before.Stopped != after.Stopped || before.MoveWanted != after.MoveWanted ||
		before.Beside() != after.Beside() || before.Prepared != after.Prepared || after.Health == workload.Unhealthy && before.Health != after.Health ||
		before.JobIndex != after.JobIndex || before.Next != after.Next || !before.RunningSince.Equal(after.RunningSince) || !before.PassingSince.Equal(after.PassingSince) {
		a.due[subject{job: after.JobKey()}] = true
	}
	if before != nil && before.Status != after.Status && after.Status.Terminal() {
		a.freed(after.Node)
	}
}

func (a *workQueue) freed(node structs.NodeID) {
	a.fire(topic{node: node})
	a.fire(topic{any: anyRoom})
}

func (a *workQueue) noteNode(snap *state.Snapshot, c state.Change[structs.Node]) {
	a.fire(topic{any: anyNode})
	if c.After == nil || c.After.Drain == nil && (c.Before == nil || c.Before.Drain == nil) {
		return
	}
	a.due[subject{drain: c.After.ID}] = true
	for alloc := range snap.NodeAllocs(c.After.ID) {
		a.due[subject{job: alloc.JobKey()}] = true
	}
}

func (a *workQueue) noteStorage(changes *state.Changes) {
	for _, c := range changes.Volumes {
		v := c.Row()
		a.fire(topic{volume: v.Key()})
		if v.BoundAs != "" {
			a.fire(topic{volume: structs.VolumeKey{Namespace: v.Spec.Namespace, ID: v.BoundAs}})
		}
		if old := c.Before; old.Folder() != "" && (c.After.Folder() != old.Folder() || c.After.Promised() < old.Promised() || old.MayExist() && !c.After.MayExist()) {
			a.fire(topic{any: anyRoom})
		}
		if v.IsHostVolume() {
			a.fire(topic{any: anyNode})
		}
		if v.Offered {
			a.fire(topic{any: anyOffer})
		}
	}
	for _, c := range changes.Claims {
		if c.After == nil || c.Before == nil || c.Before.State <= structs.ClaimTaken && c.After.State > structs.ClaimTaken {
			a.fire(topic{volume: c.Row().Volume})
		}
		if c.After == nil {
			a.freed(c.Before.Node)
		}
	}
	for _, c := range changes.Attachments {
		if c.After == nil {
			a.freed(c.Before.Node)
		} else if c.Before != nil && c.Before.Need != c.After.Need {
			a.fire(topic{node: c.After.Node})
		}
	}
}
