package workload

import (
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// Nomad has these two access modes for host volumes alone.
const (
	singleNodeSingleWriter structs.AccessMode = "single-node-single-writer"
	singleNodeMultiWriter  structs.AccessMode = "single-node-multi-writer"
)

var hostAccessModes = append([]structs.AccessMode{singleNodeSingleWriter, singleNodeMultiWriter}, structs.AccessModes...)

// exclusiveOnHost reports whether the block asks to be the only writer of a host volume. One with no access mode does not.
func (r *VolumeRequest) exclusiveOnHost() bool {
	mode := r.Capability.AccessMode
	return r.Type == VolumeHost && !r.ReadOnly && (mode == structs.SingleNodeWriter || mode == singleNodeSingleWriter || mode == structs.MultiNodeSingleWriter)
}

// HostWrite is an allocation's right to write in a host volume.
type HostWrite struct {
	Volume, Path string
	Exclusive    bool
}

// HostWrites returns those that the group's allocation with the index has on the node.
func (g *Group) HostWrites(index int, node *structs.Node) (writes []HostWrite) {
	for _, request := range g.Volumes {
		if request.Type != VolumeHost || request.Access().ReadOnly {
			continue
		}
		name := request.SourceFor(index, "")
		if offered, ok := node.Info.HostVolumes[name]; ok && !offered.ReadOnly {
			writes = append(writes, HostWrite{Volume: name, Path: offered.Path, Exclusive: request.exclusiveOnHost()})
		}
	}
	return writes
}

// ClashingWrite returns one of the wanted writes that cannot go on beside the others, if there is one.
// within reports whether a folder is another, or lies below it.
func ClashingWrite(wanted, others []HostWrite, within func(inner, outer string) bool) (HostWrite, bool) {
	for _, w := range wanted {
		if slices.ContainsFunc(others, func(o HostWrite) bool {
			return (w.Exclusive || o.Exclusive) && (within(w.Path, o.Path) || within(o.Path, w.Path))
		}) {
			return w, true
		}
	}
	return HostWrite{}, false
}

// PathWithin judges by the paths' names alone. Only the node can see through links and mounts.
func PathWithin(inner, outer string) bool {
	rest, err := filepath.Rel(outer, inner)
	return err == nil && filepath.IsLocal(rest)
}
