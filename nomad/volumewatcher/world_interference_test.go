package volumewatcher

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// unknownMachine is a machine that is no node of the cluster.
const unknownMachine = "unknown"

// randomDrift changes a disk's attachments behind Pannier's back.
func (w *world) randomDrift(lasts time.Duration) {
	disks := w.provider.sortedDisks()
	if len(disks) == 0 || !w.provider.controller.ListPublishedNodes {
		return
	}
	d := pick(w, disks...)
	if w.chance(0.4) {
		w.attachToUnknown(d, lasts)
		return
	}
	for _, machine := range slices.Sorted(maps.Keys(d.attached)) {
		w.note("%s is detached from %s at the provider", d.name, machine)
		delete(d.attached, machine)
		d.drifted[machine] = true
	}
}

func (w *world) attachToUnknown(d *disk, lasts time.Duration) {
	w.note("%s is attached to an unknown machine", d.name)
	d.attached[unknownMachine] = true
	w.after(lasts, func() { delete(d.attached, unknownMachine) })
}

// unrepairedDrift returns a difference from the provider that the drift check ought to find, or "".
func (w *world) unrepairedDrift(snap *state.Snapshot) string {
	for v := range snap.Volumes(state.Page{}) {
		d := w.provider.disks[v.ExternalID]
		if d == nil || !w.provider.controller.ListPublishedNodes {
			continue
		}
		if slices.Contains(v.Observed.UnknownNodes, unknownMachine) != d.attached[unknownMachine] {
			return fmt.Sprintf("%s: the unknown machines that have it are not %q", v.Key(), v.Observed.UnknownNodes)
		}
		for a := range snap.Attachments(v.Key()) {
			if a.State == structs.Attached && !d.attached[a.ExternalNodeID] {
				return fmt.Sprintf("%s: it is not attached again to %s", v.Key(), a.Node)
			}
		}
	}
	return ""
}

// bindElsewhere is somebody who mounts a running task's volume at a path of their own for a while.
func (w *world) bindElsewhere(n *node, lasts time.Duration) {
	for _, a := range n.allocs {
		if len(a.mounts) > 0 {
			bind := *a.mounts[0]
			bind.kind, bind.path, bind.staging = foreignMount, fmt.Sprint("/mnt/", w.posted), ""
			n.kernel.add(&bind)
			w.after(lasts, func() { _ = n.kernel.unmount(bind.path) }) // cannot fail
		}
	}
}

// randomForce is an operator who gives up on a volume, or on one of its attachments. It is often one that is on its way down.
func (w *world) randomForce() {
	key, n := volumeKey(pick(w, "v1", "v2")), pick(w, w.nodes...)
	if w.chance(0.7) {
		for claim := range w.store.Snapshot().Claims(key) {
			_ = w.commit(w.stopOrder(claim.Job, false))
			n = cmp.Or(w.agentOf(claim.Node), n)
		}
		w.pass(w.within(200 * time.Millisecond))
	}
	_ = w.commit(pick[state.Command](w,
		&state.DeregisterVolume{Volume: key, Force: true}, &state.DeregisterVolume{Volume: key, Force: true},
		&state.DeregisterVolume{Volume: key}, &state.DetachVolume{Volume: key, Node: n.id, Force: true}))
}

// cleanUpAfter is the operator's part after a deregistration or a forced detach: what that leaves at the provider is theirs.
// The provider never answers the calls that were abandoned.
func (w *world) cleanUpAfter(cmd state.Command, c *state.Changes) {
	p := w.provider
	switch cmd := cmd.(type) {
	case *state.DeregisterVolume:
		if cmd.Force && len(c.Attachments) > 0 {
			w.reach(forcedDeregister)
		}
		w.abandonCalls(cmd.Volume)
		for _, change := range c.Snapshots {
			delete(p.snapshots, change.Row().Key.Name)
			if change.Row().IsGroup() {
				w.abandonCalls(change.Row().WorkerKey())
			}
		}
		v := c.Volumes[len(c.Volumes)-1].Before
		if v.Deletion != nil && v.Deletion.Progress.Unsettled() {
			w.deletionsCut = append(w.deletionsCut, v.ExternalID)
		}
		if d := cmp.Or(p.disks[v.ExternalID], p.named(v.DiskName())); d != nil && w.random {
			snap := w.store.Snapshot()
			if snap.Format() > 1 && v.MayExist() && !snap.BelongsElsewhere("another", plugin, structs.ObjectDisk, cmp.Or(v.ExternalID, d.name)) {
				w.fail("%s was deregistered, and any namespace may take it", d.id)
			}
			d.name, d.givenUp = "former "+d.id, true
		}
	case *state.DetachVolume:
		if !cmd.Force {
			return
		}
		if w.store.Snapshot().Intent(cmd.Volume) == nil {
			w.abandonCalls(cmd.Volume)
		}
	default:
		return
	}
	for _, change := range c.Attachments {
		if a := change.Before; change.After == nil && p.disks[a.ExternalID] != nil && w.attachmentTo(a.Volume, a.ExternalNodeID) == nil {
			w.reach(abandonedAttachment)
			delete(p.disks[a.ExternalID].attached, a.ExternalNodeID)
		}
	}
}

func (w *world) abandonCalls(volume structs.VolumeKey) {
	w.provider.abandonedUpTo[volume] = uint64(len(w.log))
	for _, op := range slices.Clone(w.provider.working) {
		if op.volume == volume {
			op.drop()
		}
	}
}
