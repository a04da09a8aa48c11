package volumewatcher

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// provider is the storage behind every plugin instance. Like a real one it
// carries out a detach or a delete whatever that does to the data.
type provider struct {
	// skipsDeadMounts is true if its node plugin gives up on a path that it cannot stat.
	skipsDeadMounts bool

	w          *world
	controller structs.ControllerInfo
	// growsOnNode is true if an expansion needs the node step.
	growsOnNode bool
	// detachIsNoFence is true if a detach cuts nobody off, and shares if a disk can be attached to any number of nodes.
	detachIsNoFence, shares bool
	// refusesEveryNode is true if a detach has to name its node, and keepsNames if a deleted disk's name is never used again.
	refusesEveryNode, keepsNames bool
	deletedNames                 []string
	// skipsStaging is true for a node plugin that only publishes.
	skipsStaging bool
	// ignoresSources is true if it answers as if no disk were asked to be filled from anything.
	ignoresSources bool
	// distort, if set, rewrites each answer.
	distort func(*structs.ControllerResult)

	disks     map[string]*disk  // by ID
	snapshots map[string]string // name to ID
	made      int
	working   []*operation
	// abandonedUpTo holds the index up to which a volume's calls were abandoned. They are never carried out.
	abandonedUpTo map[structs.VolumeKey]uint64
	// faults says how the calls of a step go wrong, until it is changed.
	faults map[structs.Step]callFault
	// calls lists each call that reached a plugin, such as "attach db a".
	calls []string
}

type disk struct {
	id, name     string
	size, usable int64
	mutable      map[string]string
	attached     map[string]bool
	// readOnly says how it was last attached to each machine.
	readOnly map[string]bool
	zone     structs.Topology
	// drifted holds the machines that it was taken from behind Pannier's back, since it was last attached to them.
	drifted map[string]bool
	// givenUp is true once its volume was deregistered.
	givenUp bool
	// growthDenied is true once a repeat of an expansion that had taken effect has failed for good. It can be withdrawn then.
	growthDenied bool
}

type callFault struct {
	err error
	// anyway is true if the call takes effect despite err.
	anyway bool
	takes  time.Duration
}

// operation is a call that a plugin is working on, perhaps after it has answered.
type operation struct {
	node   *node
	volume structs.VolumeKey
	// drop ends it with no effect.
	finish, drop func()
}

var (
	errTimeout  = errs.Errorf(errs.Uncertain, "deadline exceeded")
	errAborted  = errs.Errorf(errs.Uncertain, "aborted: an operation is pending")
	errInternal = errs.Errorf(errs.Final, "internal error")
)

const (
	maxSize  = 1 << 40
	fullZone = "a"
)

func newProvider(w *world) *provider {
	return &provider{
		w: w, disks: map[string]*disk{}, snapshots: map[string]string{}, faults: map[structs.Step]callFault{}, abandonedUpTo: map[structs.VolumeKey]uint64{},
		controller: structs.ControllerInfo{CreateDelete: true, Attach: true, Snapshot: true, GroupSnapshot: true, Clone: true, Modify: true, Expand: true},
	}
}

func (p *provider) name() string {
	if p.detachIsNoFence {
		return "shared.example.com"
	}
	return "ebs.csi.aws.com"
}

func (p *provider) sortedDisks() []*disk {
	var all []*disk
	for _, id := range slices.Sorted(maps.Keys(p.disks)) {
		all = append(all, p.disks[id])
	}
	return all
}

func (p *provider) named(name string) *disk {
	for _, d := range p.disks {
		if d.name == name {
			return d
		}
	}
	return nil
}

func classify(call *structs.ControllerCall) (structs.Step, string) {
	id := call.Volume.ID
	switch {
	case call.Attach != nil:
		return structs.StepControllerPublish, "attach " + id + " " + call.Attach.ExternalNodeID
	case call.Detach != nil:
		return structs.StepControllerUnpublish, "detach " + id + " " + call.Detach.ExternalNodeID
	case call.Create != nil:
		return structs.StepCreate, "create " + id
	case call.Delete != nil:
		return structs.StepDelete, "delete " + id
	case call.Expand != nil:
		return structs.StepExpand, fmt.Sprint("expand ", id, " ", call.Expand.CapacityMin)
	case call.Modify != nil:
		return structs.StepModify, "modify " + id + " " + call.Modify.Parameters["iops"]
	case call.Snapshot != nil || call.GroupSnapshot != nil:
		return structs.StepSnapshot, "snapshot " + id
	}
	return structs.StepDeleteSnapshot, "delete-snapshot " + id
}

// handle is one plugin instance at work. It locks a volume only within its own process.
func (p *provider) handle(n *node, call *structs.ControllerCall, reply func(*structs.ControllerResult, error)) {
	w := p.w
	if call.ListVolumes != nil {
		reply(p.list(), nil)
		return
	}
	if call.Intent.Index <= p.abandonedUpTo[call.Volume] {
		reply(nil, errTimeout)
		return
	}
	step, text := classify(call)
	for _, other := range p.working {
		if other.volume != call.Volume {
			continue
		}
		if h := w.store.Snapshot().History(call.Volume); other.node != n && h != nil && h.Overtaken != nil && (call.Attach != nil || call.Detach != nil) {
			continue // whatever harm it does is caught when it lands
		}
		if other.node != n {
			w.fail("%s reached the controller on %s while the one on %s was at work on the volume", text, n.id, other.node.id)
		}
		reply(nil, errAborted)
		return
	}
	if slices.ContainsFunc(structs.SecretValues(call), w.store.Snapshot().Lost) {
		reply(nil, errs.Errorf(errs.Unavailable, "the leader lacks a key")) // it was lost after the step was decided
		return
	}
	if opened(call.Secrets["key"]) != "secret" {
		w.fail("%s came without its secrets", text)
	}
	t := p.faultFor(step)
	if r := call.Expand; r != nil && errs.ClassOf(t.err) == errs.Final {
		if d := p.disks[r.ExternalID]; d != nil && d.size >= r.CapacityMin {
			d.growthDenied = true
		}
	}
	p.calls = append(p.calls, text)
	w.note("%s on %s (%v)", text, n.id, t.err)
	op := &operation{node: n, volume: call.Volume}
	op.finish = func() {
		if !slices.Contains(p.working, op) {
			return
		}
		p.working = slices.DeleteFunc(p.working, func(other *operation) bool { return other == op })
		if t.err == nil || t.anyway {
			w.touched = true
			w.enterFolder(n, call)
			if result, err := p.perform(call); t.err == nil {
				reply(result, err)
			}
		}
	}
	op.drop = func() {
		t.err, t.anyway = errTimeout, false
		op.finish()
		reply(nil, errTimeout)
	}
	p.working = append(p.working, op)
	w.after(t.takes, op.finish)
	if t.err != nil {
		w.after(min(t.takes, 50*time.Millisecond), func() { reply(nil, t.err) })
	}
}

func (p *provider) faultFor(step structs.Step) callFault {
	w, t := p.w, p.faults[step]
	if w.chance(w.faultRate) {
		t = pick(w,
			callFault{err: errInternal}, callFault{err: errTimeout}, callFault{takes: w.within(5 * time.Second)},
			callFault{err: errTimeout, anyway: true, takes: w.within(5 * time.Second)})
	}
	t.takes = max(t.takes, w.within(10*time.Millisecond))
	return t
}

// abort is the death of a plugin's process: each of its calls has happened by then, or never will.
func (p *provider) abort(n *node) {
	for _, op := range slices.Clone(p.working) {
		if op.node == n && p.w.chance(0.5) {
			op.finish()
		}
	}
	p.working = slices.DeleteFunc(p.working, func(op *operation) bool { return op.node == n })
}

func (p *provider) perform(call *structs.ControllerCall) (*structs.ControllerResult, error) {
	result := &structs.ControllerResult{}
	var err error
	switch {
	case call.Create != nil:
		result.Volume, err = p.create(call.Create)
	case call.Delete != nil:
		err = p.delete(call.Delete.ExternalID)
	case call.Attach != nil:
		err = p.attach(call)
	case call.Detach != nil:
		err = p.detach(call.Detach)
	case call.Expand != nil && p.disks[call.Expand.ExternalID] == nil, call.Modify != nil && p.disks[call.Modify.ExternalID] == nil:
		err = p.missing()
	case call.Expand != nil:
		result.Capacity, err = p.expand(call.Expand)
		result.NodeExpansion = p.growsOnNode && call.Expand.Capability.AttachmentMode == structs.FileSystem
	case call.Modify != nil && call.Modify.Parameters["iops"] == "impossible":
		err = errs.Errorf(errs.Infeasible, "iops must be a number")
	case call.Modify != nil:
		maps.Copy(p.disks[call.Modify.ExternalID].mutable, call.Modify.Parameters)
	case call.Snapshot != nil:
		result.Snapshot = p.snapshot(call.Snapshot.Name)
	case call.GroupSnapshot != nil:
		err = p.groupSnapshot(call.GroupSnapshot, result)
	case call.DeleteGroupSnapshot != nil:
		p.deleteGroupSnapshot(call.DeleteGroupSnapshot)
	default:
		p.checkNoMember(call.DeleteSnapshot.ExternalID)
		maps.DeleteFunc(p.snapshots, func(_, id string) bool { return id == call.DeleteSnapshot.ExternalID })
	}
	if p.distort != nil {
		p.distort(result)
	}
	return result, err
}

func (p *provider) create(r *structs.CreateRequest) (*structs.ProviderVolume, error) {
	d := p.named(r.Name)
	nameTaken := &errs.Error{Class: errs.Infeasible, Reason: errs.ReasonNameTaken, Message: "the name is taken"}
	switch {
	case d == nil && p.keepsNames && slices.Contains(p.deletedNames, r.Name):
		return nil, nameTaken
	case d != nil && d.zone != nil && len(r.Topology.Required) > 0 && !d.zone.Reaches(r.Topology.Required):
		return nil, nameTaken
	}
	if d == nil {
		p.made++
		d = &disk{id: p.newID("disk"), name: r.Name, size: r.CapacityMin, usable: r.CapacityMin, attached: map[string]bool{}, readOnly: map[string]bool{}, drifted: map[string]bool{}, mutable: map[string]string{}}
		maps.Copy(d.mutable, r.MutableParameters)
		if len(r.Topology.Required) > 0 {
			d.zone = r.Topology.Required[0]
		}
		switch {
		case r.CapacityMin > maxSize:
			return nil, errs.Errorf(errs.Infeasible, "too large")
		case d.zone["zone"] == fullZone:
			return nil, &errs.Error{Class: errs.Final, Reason: errs.ReasonNoRoom, Message: "the zone is full"}
		}
		p.disks[d.id], p.w.filled[d.id] = d, r.Source.SnapshotID != ""
	}
	made := &structs.ProviderVolume{ExternalID: d.id, Capacity: d.size, Source: r.Source}
	if p.ignoresSources {
		made.Source = structs.ContentSource{}
	}
	if d.zone != nil {
		made.Topologies = []structs.Topology{d.zone}
	}
	return made, nil
}

func (p *provider) delete(id string) error {
	p.w.checkDelete(id)
	if d := p.disks[id]; d != nil && d.attached[unknownMachine] {
		return &errs.Error{Class: errs.Final, Reason: errs.ReasonInUse, Message: "in use"}
	}
	if d := p.disks[id]; d != nil && strings.HasPrefix(d.name, "pannier-") {
		p.deletedNames = append(p.deletedNames, d.name)
	}
	delete(p.disks, id)
	return nil
}

// missing answers a call for a disk that is gone, which only a restored backup may ask for.
func (p *provider) missing() error {
	if p.w.store.Snapshot().Epoch() == 0 {
		p.w.fail("a call came for a disk that is gone")
	}
	return errs.Errorf(errs.Final, "no such disk")
}

func (p *provider) detach(r *structs.DetachRequest) error {
	if r.ExternalNodeID == "" && (!r.EveryNode || p.refusesEveryNode) {
		return errs.Errorf(errs.Infeasible, "a node ID is required")
	}
	if d := p.disks[r.ExternalID]; d != nil && (r.EveryNode || r.ExternalNodeID == unknownMachine) {
		if p.w.store.Snapshot().Epoch() == 0 {
			p.w.fail("%s was taken from an unknown machine, with no restore to account for it", d.name)
		}
		delete(d.attached, unknownMachine)
	}
	for _, n := range p.w.nodes {
		if d := p.disks[r.ExternalID]; d != nil && (r.EveryNode || r.ExternalNodeID == n.name) {
			p.w.checkDetach(n, r.ExternalID)
			delete(d.attached, n.name)
		}
	}
	return nil
}

func (p *provider) attach(call *structs.ControllerCall) error {
	r := call.Attach
	d := p.disks[r.ExternalID]
	if d == nil {
		return p.missing()
	}
	for _, other := range slices.Sorted(maps.Keys(d.attached)) {
		if other == r.ExternalNodeID || !r.Access.Capability.AccessMode.SingleNode() {
			continue
		}
		if p.w.checkSecondAttach(call, other); p.shares {
			continue
		}
		return &errs.Error{Class: errs.Final, Reason: errs.ReasonAttachedElsewhere, Message: "attached to " + other}
	}
	readOnly := r.Access.ReadOnly && p.controller.AttachReadOnly && r.Access != r.Access.OfAttachment()
	if d.attached[r.ExternalNodeID] && d.readOnly[r.ExternalNodeID] != readOnly {
		return &errs.Error{Class: errs.Final, Reason: errs.ReasonAttachedOtherwise, Message: "attached with another access"}
	}
	d.attached[r.ExternalNodeID], d.readOnly[r.ExternalNodeID] = true, readOnly
	delete(d.drifted, r.ExternalNodeID)
	return nil
}

func (p *provider) expand(r *structs.ExpandRequest) (int64, error) {
	d := p.disks[r.ExternalID]
	switch {
	case r.CapacityMin > maxSize:
		return 0, errs.Errorf(errs.Infeasible, "too large")
	case p.controller.ExpandOffline && len(d.attached) > 0:
		return 0, &errs.Error{Class: errs.Final, Reason: errs.ReasonInUse, Message: "in use"}
	}
	if d.size = max(d.size, r.CapacityMin); !p.growsOnNode {
		d.usable = d.size
	}
	return d.size, nil
}

// snapshot is ready from the second call on.
func (p *provider) snapshot(name string) *structs.ProviderSnapshot {
	id, ready := p.snapshots[name]
	if !ready {
		p.made++
		id = p.newID("snapshot")
		p.snapshots[name] = id
		p.w.noteCut(name)
	}
	return &structs.ProviderSnapshot{ExternalID: id, Ready: ready}
}

func (p *provider) list() *structs.ControllerResult {
	result := &structs.ControllerResult{}
	for _, d := range p.sortedDisks() {
		result.Volumes = append(result.Volumes, structs.ProviderVolume{ExternalID: d.id, PublishedNodes: slices.Sorted(maps.Keys(d.attached))})
	}
	return result
}
