package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

func Claim(c *structs.Claim) *api.Claim {
	return &api.Claim{
		Namespace: c.Volume.Namespace, VolumeID: c.Volume.ID,
		AllocID: string(c.Alloc), AllocName: c.AllocName, JobID: c.Job,
		NodeID: string(c.Node), NodeName: c.NodeName,
		AccessMode: string(c.Access.Capability.AccessMode), AttachmentMode: string(c.Access.Capability.AttachmentMode),
		ReadOnly: c.Access.ReadOnly,
		State:    c.State.String(), Since: c.Since, Ready: c.Ready, Mounted: c.Mounted,
		Lease: c.Lease.After, Forced: string(c.Forced), Failure: Failure(c.Failure),
	}
}

func Attachment(a *structs.Attachment) *api.Attachment {
	return &api.Attachment{
		Namespace: a.Volume.Namespace, VolumeID: a.Volume.ID, PluginID: string(a.Plugin),
		NodeID: string(a.Node), NodeName: a.NodeName, ExternalNodeID: a.ExternalNodeID,
		State: string(a.State), Since: a.Progress.Since, Failure: Failure(a.Progress.Failure),
	}
}

func Failure(f *structs.Failure) *api.Failure {
	if f == nil {
		return nil
	}
	return &api.Failure{Error: f.Err.Message, Class: string(f.Err.Class), Since: f.Since, Attempts: f.Attempts, NextTry: f.NextTry}
}

func Steps(volume structs.VolumeKey, steps []structs.PendingStep) []*api.PendingStep {
	return Each(steps, func(s structs.PendingStep) *api.PendingStep { return Step(volume, s) })
}

func Step(volume structs.VolumeKey, s structs.PendingStep) *api.PendingStep {
	view := &api.PendingStep{
		VolumeID: volume.ID, Step: string(s.Step),
		AllocID: string(s.Alloc), JobID: s.Job, NodeID: string(s.Node), NodeName: s.NodeName,
		Since: s.Since, InFlight: s.InFlight, WaitsFor: s.WaitsFor, Failure: Failure(s.Failure),
		Remedies: Each(s.Remedies, func(r structs.Remedy) api.Remedy { return api.Remedy(r) }),
	}
	switch view.Status = api.StepUnderWay; {
	case s.Failing():
		view.Status = api.StepFailing
	case s.Stuck():
		view.Status = api.StepWaiting
	}
	if s.Fence != (structs.Fence{}) {
		view.Fence = &api.Fence{Ground: string(s.Fence.Kind), At: s.Fence.At, Veto: string(s.Fence.Veto)}
	}
	return view
}

func VolumeEvent(e structs.VolumeEvent) api.VolumeEvent {
	return api.VolumeEvent{
		Kind: string(e.Kind), At: e.At, Count: e.Count,
		NodeID: string(e.Node), AllocID: string(e.Alloc), Detail: e.Detail, Took: e.Took,
	}
}
