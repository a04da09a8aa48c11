package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// intent returns the entry that has to be committed before the step's call is sent.
func (v *view) intent(s *step) *state.BeginCall {
	return &state.BeginCall{Call: s.call(v.key), Instance: s.instance.Node, Timeout: v.settings.CallTimeout}
}

// request returns the call that the intent at index announced, or nil if that
// is no longer the open one. snap must be at least as new as the intent, which
// fixed what is to be sent.
func request(snap *state.Snapshot, begun *state.BeginCall, index uint64, instance *structs.PluginInstance) *structs.ControllerCall {
	key := begun.Call.Volume
	if open := snap.Intent(key); open == nil || open.Index != index {
		return nil
	}
	if v := snap.Volume(key); v != nil && v.Plugin != instance.Plugin && begun.Call.Snapshot == (structs.SnapshotKey{}) {
		return nil // the step was decided before a swap
	}
	call := &structs.ControllerCall{
		Plugin: instance.Plugin, Run: instance.Run, Volume: key,
		Intent: structs.IntentID{Epoch: snap.Epoch(), Index: index}, Timeout: begun.Timeout,
	}
	if snapshot := snap.VolumeSnapshot(begun.Call.Snapshot); snapshot != nil && snapshot.IsGroup() {
		fillGroup(call, begun.Call.Step, snapshot, snap.GroupMembers(snapshot))
	} else if snapshot != nil {
		fillSnapshot(call, begun.Call.Step, snapshot)
	} else {
		fillVolume(call, begun.Call.Step, snap.Volume(key), snap.Attachment(key, begun.Call.Node))
	}
	if r := call.Attach; r != nil {
		r.MountOptions = attachesWith(snap, snap.Volume(key), begun.Call.Node)
	}
	if r := call.Expand; r != nil {
		r.Capability, r.MountOptions = expandsAs(snap, snap.Volume(key))
	}
	return call
}

func fillSnapshot(call *structs.ControllerCall, kind structs.Step, s *structs.Snapshot) {
	call.Secrets = s.Secrets
	if kind == structs.StepDeleteSnapshot {
		call.DeleteSnapshot = &structs.DeleteRequest{ExternalID: s.Provider.ExternalID}
		return
	}
	call.Snapshot = &structs.SnapshotRequest{ExternalVolumeID: s.Provider.ExternalVolumeID, Name: s.Key.Name, Parameters: s.Parameters}
}

func fillGroup(call *structs.ControllerCall, kind structs.Step, group *structs.Snapshot, members []*structs.Snapshot) {
	var sources, taken []string
	for _, member := range members {
		if sources = append(sources, member.Provider.ExternalVolumeID); member.Provider.ExternalID != "" {
			taken = append(taken, member.Provider.ExternalID)
		}
	}
	call.Secrets = group.Secrets
	if kind == structs.StepDeleteSnapshot {
		call.DeleteGroupSnapshot = &structs.DeleteGroupRequest{ExternalID: group.Provider.ExternalID, MemberIDs: taken}
		return
	}
	call.GroupSnapshot = &structs.GroupSnapshotRequest{Name: group.Key.Name, ExternalVolumeIDs: sources}
}

func fillVolume(call *structs.ControllerCall, kind structs.Step, v *structs.Volume, a *structs.Attachment) {
	call.Secrets = secretsFor(kind, v)
	switch kind {
	case structs.StepControllerPublish:
		call.Attach = &structs.AttachRequest{ExternalID: a.ExternalID, ExternalNodeID: a.ExternalNodeID, Access: a.Access, Context: v.Context}
	case structs.StepControllerUnpublish:
		call.Detach = &structs.DetachRequest{ExternalID: a.ExternalID, ExternalNodeID: a.ExternalNodeID, EveryNode: a.Node == structs.EveryNode}
	case structs.StepCreate:
		call.Create = v.CreateRequest()
	case structs.StepDelete:
		call.Delete = &structs.DeleteRequest{ExternalID: v.ExternalID}
	case structs.StepModify:
		call.Modify = &structs.ModifyRequest{ExternalID: v.ExternalID, Parameters: v.Modification.Sent.Parameters}
	case structs.StepExpand:
		size := v.Expansion.Sent
		call.Expand = &structs.ExpandRequest{ExternalID: v.ExternalID, CapacityMin: size, CapacityMax: v.SizeLimit(size)}
	}
}

// expandsAs returns how the volume is used, or is about to be. Told of a block device, a driver asks for no
// node step. So an idle volume that can hold a file system is taken to have one.
func expandsAs(snap *state.Snapshot, v *structs.Volume) (structs.Capability, structs.MountOptions) {
	options := v.Settings().MountOptions
	for _, claim := range slices.AppendSeq(snap.Holders(v.Key()), snap.Waiters(v.Key())) {
		if claim.Access.Capability != (structs.Capability{}) {
			return claim.Access.Capability, options.With(claim.MountOptions)
		}
	}
	all := v.Spec.Capabilities
	return all[max(0, slices.IndexFunc(all, func(c structs.Capability) bool { return c.AttachmentMode == structs.FileSystem }))], options
}

// outcome returns the entry that records how the call ended.
func outcome(s *step, call *structs.ControllerCall, result *structs.ControllerResult, err error, now time.Time, jitter float64) *state.EndCall {
	end := &state.EndCall{Volume: call.Volume, Intent: call.Intent.Index}
	if err == nil {
		err = checkResult(call, result)
	}
	if err != nil {
		end.Failure = failure(s, err, end.Intent, now, jitter)
	} else {
		end.Result = *result
	}
	return end
}

func checkResult(call *structs.ControllerCall, result *structs.ControllerResult) error {
	if result == nil ||
		call.Create != nil && (result.Volume == nil || result.Volume.ExternalID == "") ||
		(call.Snapshot != nil || call.GroupSnapshot != nil) && (result.Snapshot == nil || result.Snapshot.ExternalID == "") {
		return fmt.Errorf("plugin %q answered with no ID", call.Plugin)
	}
	if call.Expand != nil && !result.NodeExpansion && result.Capacity > 0 && result.Capacity < call.Expand.CapacityMin {
		return errs.Errorf(errs.Infeasible, "plugin %q reported success, but with %d bytes in place of %d", call.Plugin, result.Capacity, call.Expand.CapacityMin)
	}
	return nil
}

// failure takes any error for uncertain unless its class says otherwise.
func failure(s *step, err error, intent uint64, now time.Time, jitter float64) *structs.Failure {
	switch errs.ClassOf(err) {
	case errs.Final, errs.Infeasible, errs.Unavailable, errs.Busy:
	default:
		err = errs.Errorf(errs.Uncertain, "%v", err)
	}
	f := structs.Failed(s.progress.Failure, err, now, jitter)
	f.Intent = intent
	return f
}

func (v *view) nodeExpandCall(s *step) *structs.NodeExpandCall {
	size := v.volume.Growth.Size
	return &structs.NodeExpandCall{
		Claim: s.claim.Key(), CapacityMin: size, CapacityMax: v.volume.SizeLimit(size),
		Secrets: v.volume.Settings().Secrets, Timeout: v.settings.CallTimeout,
	}
}

// growthOutcome returns the entry that records how the node step ended.
func (v *view) growthOutcome(s *step, err error, now time.Time, jitter float64) *state.EndGrowth {
	end := &state.EndGrowth{Volume: v.key, Size: v.volume.Growth.Size, Node: s.node}
	if err != nil {
		end.Failure = failure(s, err, v.snap.Index(), now, jitter)
	}
	return end
}
