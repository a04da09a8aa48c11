package volumes

import (
	"context"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// CreateHost makes a dynamic host volume or, if the spec has an ID, updates that one. node may be empty for any that suits.
// mayUse is asked about a node's pool.
func (s *Service) CreateHost(ctx context.Context, spec structs.VolumeSpec, node structs.NodeID, mayUse func(pool string) bool, caller structs.Caller) (Result, error) {
	snap := s.cluster.Snapshot()
	if spec.ID == "" {
		home, err := chooseHost(snap, spec.Host, node, mayUse)
		if err != nil {
			return Result{}, err
		}
		spec.ID = uuid.NewString()
		spec.Name, spec.Settings.Topology.Required = spec.ID, home.OwnDisk().Folder.Places()
		return s.Create(ctx, spec, caller)
	}
	old, err := NeedHost(snap, spec.Key())
	switch {
	case err != nil:
		return Result{}, err
	case old.Spec.Host.Name != spec.Host.Name:
		return Result{}, errs.Errorf(errs.Invalid, "name of host volume %q cannot be changed", spec.ID)
	case node != "" && snap.Node(node).OwnDisk().Folder != old.Folder():
		return Result{}, errs.Errorf(errs.Invalid, "node_id of host volume %q cannot be changed", spec.ID)
	}
	return s.Create(ctx, spec, caller)
}

// NeedHost returns a dynamic host volume, or an errs.NotFound.
func NeedHost(snap *state.Snapshot, k structs.VolumeKey) (*structs.Volume, error) {
	v := snap.Volume(k)
	if !v.IsHostVolume() {
		return nil, errs.Errorf(errs.NotFound, "host volume not found: %.140q in namespace %.140q", k.ID, k.Namespace)
	}
	return v, nil
}

// chooseHost returns the node with the most room, of those that suit and have no volume of the name.
func chooseHost(snap *state.Snapshot, spec *structs.HostSpec, only structs.NodeID, mayUse func(pool string) bool) (best *structs.Node, _ error) {
	why := "there is none with a disk block"
	for node := range snap.Nodes(state.Page{}) {
		folder := node.OwnDisk().Folder
		switch {
		case folder == "" || only != "" && node.ID != only:
		case !mayUse(node.Info.Pool) || !workload.HostSuits(spec, node):
			why = "one is outside the node pool or the constraints"
		case !node.Schedulable() || snap.FolderTrouble(folder) != "":
			why = "one is down or ineligible, or cannot serve its disk"
		case snap.HostNameTaken(node, spec.Name):
			why = "one has a host volume of that name already"
		case best == nil || snap.RoomLeft(node) > snap.RoomLeft(best):
			best = node
		}
	}
	if best == nil {
		return nil, errs.Errorf(errs.Conflict, "no node can take host volume %q: %s", spec.Name, why)
	}
	return best, nil
}
