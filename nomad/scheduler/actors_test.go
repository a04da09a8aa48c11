package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// This file plays the nodes, the volume watcher and the provider.

func (w *world) report(alloc *workload.Allocation, status workload.ClientStatus) {
	w.t.Helper()
	w.apply(&state.Report{Node: alloc.Node, Allocs: []workload.AllocUpdate{{ID: alloc.ID, Status: status}}})
}

func (w *world) allocs() []*workload.Allocation { return slices.Collect(w.snap().Allocs(state.Page{})) }

func (w *world) allVolumes() []*structs.Volume { return slices.Collect(w.snap().Volumes(state.Page{})) }

func (w *world) claims(in structs.ClaimState) (claims []*structs.Claim) {
	for _, v := range w.allVolumes() {
		for claim := range w.snap().Claims(v.Key()) {
			if claim.State == in {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// work does all that is asked of the nodes and the provider, until nothing is.
func (w *world) work() {
	w.t.Helper()
	for before := uint64(0); before != w.snap().Index(); {
		before = w.snap().Index()
		w.exit()
		w.unmount()
		w.detach()
		w.create()
		w.start()
	}
}

// exit ends the tasks of stopped allocations.
func (w *world) exit() {
	w.t.Helper()
	for _, alloc := range w.allocs() {
		if alloc.Stopped && !alloc.Status.Terminal() {
			w.report(alloc, workload.AllocComplete)
		}
	}
}

func (w *world) unmount() {
	w.t.Helper()
	for _, claim := range w.claims(structs.ClaimUnpublishing) {
		w.apply(&state.Report{Node: claim.Node, Claims: []structs.ClaimReport{{Claim: claim.Key(), Step: structs.StepNodeUnpublish}}})
	}
}

// detach detaches what nothing needs, and frees the claims that waited for that.
func (w *world) detach() {
	w.t.Helper()
	for _, v := range w.allVolumes() {
		for a := range w.snap().UnneededAttachments(v.Key()) {
			w.call(state.Call{Volume: a.Volume, Step: structs.StepControllerUnpublish, Node: a.Node}, structs.ControllerResult{}, nil)
		}
	}
	for _, claim := range w.claims(structs.ClaimNodeDetached) {
		w.apply(&state.PassController{Claim: claim.Key()})
	}
	for _, claim := range w.claims(structs.ClaimControllerDetached) {
		w.apply(&state.FreeClaim{Claim: claim.Key()})
	}
}

func (w *world) create() {
	w.t.Helper()
	for _, v := range w.allVolumes() {
		switch v = w.snap().Volume(v.Key()); {
		case v == nil:
		case v.Creation != nil:
			request := v.CreateRequest()
			disk := &structs.ProviderVolume{ExternalID: request.Name, Capacity: request.CapacityMin, Topologies: request.Topology.Required}
			if folder := v.Folder(); folder != "" {
				disk.ExternalID = fmt.Sprintf("%s-volume-%016x", folder, w.snap().Index())
			}
			w.call(state.Call{Volume: v.Key(), Step: structs.StepCreate}, structs.ControllerResult{Volume: disk}, nil)
		case v.Deletion != nil && len(slices.Collect(w.snap().Claims(v.Key()))) == 0:
			w.call(state.Call{Volume: v.Key(), Step: structs.StepDelete}, structs.ControllerResult{}, nil)
		}
	}
}

func (w *world) refuse(volume structs.VolumeKey, step structs.Step, class errs.Class, reason errs.Reason) {
	w.t.Helper()
	var last *structs.Failure
	if c := w.snap().Volume(volume).Creation; c != nil {
		last = c.Progress.Failure
	}
	failure := structs.Failed(last, &errs.Error{Class: class, Reason: reason, Message: "refused"}, time.Now(), 0)
	w.call(state.Call{Volume: volume, Step: step}, structs.ControllerResult{}, failure)
}

// start attaches the volumes of taken claims, and starts the allocations that have all theirs.
func (w *world) start() {
	w.t.Helper()
	for _, claim := range w.claims(structs.ClaimTaken) {
		if claim = w.snap().Claim(claim.Key()); !claim.Ready && w.snap().Obstruction(claim) == nil {
			w.call(state.Call{Volume: claim.Volume, Step: structs.StepControllerPublish, Node: claim.Node, Alloc: claim.Alloc}, structs.ControllerResult{}, nil)
		}
	}
	for _, alloc := range w.allocs() {
		unready := slices.ContainsFunc(slices.Collect(w.snap().AllocClaims(alloc.ID)), func(c *structs.Claim) bool { return !c.Ready })
		if alloc.Live() && alloc.Status == workload.AllocPending && !unready {
			w.report(alloc, workload.AllocRunning)
		}
	}
}

func (w *world) call(call state.Call, result structs.ControllerResult, failure *structs.Failure) {
	w.t.Helper()
	instance := structs.NodeID("a")
	if node := w.snap().NodeWithFolder(w.snap().Volume(call.Volume).Folder()); node != nil {
		instance = node.ID
	}
	w.apply(&state.BeginCall{Call: call, Instance: instance, Timeout: time.Minute})
	w.apply(&state.EndCall{Volume: call.Volume, Intent: w.snap().Intent(call.Volume).Index, Result: result, Failure: failure})
}

// announcePlugin has each node list the plugin that the job runs on it.
func (w *world) announcePlugin(job string) {
	w.t.Helper()
	for _, alloc := range w.live(job) {
		w.join(string(alloc.Node), func(n *state.RegisterNode) { n.Plugins = monolith(string(alloc.Node), alloc.ID) })
	}
}
