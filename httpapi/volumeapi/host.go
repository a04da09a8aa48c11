package volumeapi

import (
	"cmp"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/volumes"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// Each of Nomad's capabilities includes those before it: read, create, register, write. Only write includes delete.
var (
	createHost = []acl.Capability{acl.CreateHostVolume, acl.RegisterHostVolume, acl.WriteHostVolume}
	readHost   = append([]acl.Capability{acl.ReadHostVolume}, createHost...)
	deleteHost = []acl.Capability{acl.DeleteHostVolume, acl.WriteHostVolume}
)

func hostVolume(snap *state.Snapshot, v *structs.Volume) *api.DynamicHostVolume {
	view := &api.DynamicHostVolume{
		HostVolumeSpec: convert.APIHostVolumeSpec(v.Spec), CapacityBytes: v.Capacity, State: "ready",
		Indexes:    api.Indexes{CreateIndex: v.CreateIndex, ModifyIndex: v.ModifyIndex},
		CreateTime: v.CreatedAt.UnixNano(), ModifyTime: v.ModifiedAt.UnixNano(),
	}
	if node := snap.NodeWithFolder(v.Folder()); node != nil {
		view.NodeID, view.NodePool = string(node.ID), node.Info.Pool
	}
	if v.Deletion != nil || snap.FolderTrouble(v.Folder()) != "" {
		view.State = "unavailable"
	} else if v.Creation != nil {
		view.State = "pending"
	}
	return view
}

func listHostVolumes(c *rest.Call, snap *state.Snapshot) (any, error) {
	c.Needs = rest.Listed(readHost...)
	node, pool := c.Params.Get("node_id"), c.Params.Get("node_pool")
	listing := present.VolumeListing(snap, state.VolumeQuery{}, func(v *structs.Volume) *api.DynamicHostVolume {
		if view := hostVolume(snap, v); cmp.Or(node, view.NodeID) == view.NodeID && cmp.Or(pool, view.NodePool) == view.NodePool {
			return view
		}
		return nil
	})
	listing.Rows = snap.HostVolumes
	return listing.Page(c)
}

func getHostVolume(c *rest.Call, snap *state.Snapshot) (any, error) {
	v, err := volumes.NeedHost(snap, volumeKey(c))
	if err != nil {
		return nil, err
	}
	view := hostVolume(snap, v)
	for claim := range snap.Claims(v.Key()) {
		if alloc := snap.Alloc(claim.Alloc); alloc != nil && c.ReadsJobs(alloc.Namespace) {
			view.Allocations = append(view.Allocations, present.AllocStub(alloc))
		}
	}
	return view, nil
}

func createHostVolume(c *rest.Call) (any, error) {
	var request struct {
		Volume *struct {
			api.DynamicHostVolume
			HostPath string
		}
		PolicyOverride bool
	}
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	if request.Volume == nil || request.Volume.HostPath != "" {
		return nil, rest.Invalid("Volume is required, and cannot have a HostPath: it is made on the node's disk")
	}
	given := &request.Volume.HostVolumeSpec
	given.Namespace = cmp.Or(given.Namespace, c.Namespace())
	if err := c.Require(given.Namespace, createHost...); err != nil {
		return nil, err
	}
	spec, err := convert.HostVolumeSpec(given)
	if err != nil {
		return nil, err
	}
	result, err := c.Server.Volumes.CreateHost(c.Context, spec, structs.NodeID(given.NodeID), c.Rights.AllowsNodePool, c.Caller(spec.Namespace))
	if err != nil {
		return nil, err
	}
	c.SetIndex(result.Index)
	return &api.HostVolumeReply{Volume: hostVolume(c.Snapshot(), result.Volume), Warnings: strings.Join(result.Warnings, "\n")}, nil
}

// registerHostVolume refuses, as it would let a token mount any folder of a machine.
func registerHostVolume(*rest.Call) (any, error) {
	return nil, rest.Invalid("registering a host path is not supported: name the folder in a host_volume block of the agent's file, or create a volume")
}

func deleteHostVolume(c *rest.Call) (any, error) {
	force, badForce := c.Params.Flag("force")
	snap := c.Snapshot()
	v, err := volumes.NeedHost(snap, volumeKey(c))
	if err := cmp.Or(badForce, err); err != nil {
		return nil, err
	}
	if force && snap.FolderTrouble(v.Folder()) != "" {
		return replies{c}.outcome(c.Server.Volumes.Deregister(c.Context, v.Key(), true))
	}
	return replies{c}.outcome(c.Server.Volumes.Delete(c.Context, state.DeleteVolume{Volume: v.Key(), Caller: c.Caller(c.Namespace())}))
}
