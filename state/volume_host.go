package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// HostVolumes lists the dynamic host volumes by namespace and ID.
func (s *Snapshot) HostVolumes(p Page) iter.Seq[*structs.Volume] {
	return volumes.selectByName(s, selection{all: []anyOf{{volumes.source("host", keyOf(""))}}}, p)
}

// HostVolumeNamed returns the node's dynamic host volume of that name, in any namespace, or nil.
func (s *Snapshot) HostVolumeNamed(node *structs.Node, name string) *structs.Volume {
	return volumes.first(s, "host-name", keyOf(string(node.OwnDisk().Folder), name))
}

// HostVolumeFor returns the dynamic host volume that a block means on the node, or nil, and why it cannot be used now, or "".
func (s *Snapshot) HostVolumeFor(namespace string, request *workload.VolumeRequest, index int, node *structs.Node) (_ *structs.Volume, trouble string) {
	if request.Type != workload.VolumeHost {
		return nil, ""
	}
	name := request.SourceFor(index, "")
	v := s.HostVolumeNamed(node, name)
	if v == nil || v.Spec.Namespace != namespace {
		return nil, ""
	}
	wanted, offered := request.Capability.AccessMode, v.Spec.Host.Capabilities
	switch {
	case v.Phase() != structs.VolumeReady:
		return v, fmt.Sprintf("host volume %s is %s", name, v.Phase())
	case !v.OpenTo("", structs.HostCapability) || v.Hold != nil && !v.Usable() || s.Destination(v) != v:
		return v, fmt.Sprintf("host volume %s waits for a move, a restore, or an operator after one", name)
	case !s.diskReaches(node, v.Topologies):
		return v, fmt.Sprintf("host volume %s is on a disk that the node cannot serve", name)
	case wanted != "" && len(offered) > 0 && !slices.ContainsFunc(offered, func(c structs.Capability) bool { return c.AccessMode == wanted }):
		return v, fmt.Sprintf("host volume %s lacks the access mode %s", name, wanted)
	case !request.Access().ReadOnly && len(offered) > 0 && !slices.ContainsFunc(offered, func(c structs.Capability) bool { return !c.AccessMode.ReaderOnly() }):
		return v, fmt.Sprintf("host volume %s is read-only", name)
	}
	return v, ""
}

// bindHostVolumes notes in a new allocation which dynamic host volumes its blocks mean.
func (tx *txn) bindHostVolumes(alloc *workload.Allocation, node *structs.Node) error {
	if alloc.HostVolumes = nil; node.Disk == nil {
		return nil
	}
	for _, request := range alloc.Group().Volumes {
		source := structs.VolumeKey{Namespace: alloc.Namespace, ID: request.SourceFor(alloc.Index, alloc.ID)}
		_, static := node.Info.HostVolumes[source.ID]
		switch v, trouble := tx.HostVolumeFor(alloc.Namespace, request, alloc.Index, node); {
		case request.Type == workload.VolumeCSI && tx.Source(source).IsHostVolume() && !alloc.Job.IsCopier():
			return errs.Errorf(errs.Stale, "volume %s is a host volume", source)
		case trouble != "" || v == nil && request.Type == workload.VolumeHost && !static:
			return errs.Errorf(errs.Stale, "on node %s, %s", node.ID.Short(), cmp.Or(trouble, "host volume "+source.ID+" is gone"))
		case v != nil:
			alloc.HostVolumes = structs.Overlay(alloc.HostVolumes, map[string]string{request.Name: v.Spec.ID})
		}
	}
	return nil
}

// HostNameTaken reports whether the node has a host volume of the name, of either kind.
func (s *Snapshot) HostNameTaken(node *structs.Node, name string) bool {
	_, static := node.Info.HostVolumes[name]
	return static || s.HostVolumeNamed(node, name) != nil
}
