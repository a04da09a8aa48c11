package httpapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

func claimView(c *structs.Claim) *api.Claim {
	return &api.Claim{
		Namespace: c.Volume.Namespace, VolumeID: c.Volume.ID,
		AllocID: string(c.Alloc), AllocName: c.AllocName, JobID: c.Job,
		NodeID: string(c.Node), NodeName: c.NodeName,
		AccessMode: string(c.Access.Capability.AccessMode), AttachmentMode: string(c.Access.Capability.AttachmentMode),
		ReadOnly: c.Access.ReadOnly,
		State:    c.State.String(), Since: c.Since, Ready: c.Ready, Mounted: c.Mounted,
		Lease: c.Lease.After, Forced: string(c.Forced), Failure: failureView(c.Failure),
	}
}

func attachmentView(a *structs.Attachment) *api.Attachment {
	return &api.Attachment{
		Namespace: a.Volume.Namespace, VolumeID: a.Volume.ID, PluginID: string(a.Plugin),
		NodeID: string(a.Node), NodeName: a.NodeName, ExternalNodeID: a.ExternalNodeID,
		State: string(a.State), Since: a.Progress.Since, Failure: failureView(a.Progress.Failure),
	}
}

func failureView(f *structs.Failure) *api.Failure {
	if f == nil {
		return nil
	}
	return &api.Failure{Error: f.Err.Message, Class: string(f.Err.Class), Since: f.Since, Attempts: f.Attempts, NextTry: f.NextTry}
}

func stepViews(volume structs.VolumeKey, steps []structs.PendingStep) []*api.PendingStep {
	return each(steps, func(s structs.PendingStep) *api.PendingStep { return stepView(volume, s) })
}

func stepView(volume structs.VolumeKey, s structs.PendingStep) *api.PendingStep {
	view := &api.PendingStep{
		VolumeID: volume.ID, Step: string(s.Step),
		AllocID: string(s.Alloc), JobID: s.Job, NodeID: string(s.Node), NodeName: s.NodeName,
		Since: s.Since, InFlight: s.InFlight, WaitsFor: s.WaitsFor, Failure: failureView(s.Failure),
		Remedies: each(s.Remedies, func(r structs.Remedy) api.Remedy { return api.Remedy(r) }),
	}
	if s.Fence != (structs.Fence{}) {
		view.Fence = &api.Fence{Ground: string(s.Fence.Kind), At: s.Fence.At, Veto: string(s.Fence.Veto)}
	}
	return view
}

func volumeEventView(e structs.VolumeEvent) api.VolumeEvent {
	return api.VolumeEvent{
		Kind: string(e.Kind), At: e.At, Count: e.Count,
		NodeID: string(e.Node), AllocID: string(e.Alloc), Detail: e.Detail, Took: e.Took,
	}
}
