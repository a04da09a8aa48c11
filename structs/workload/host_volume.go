package workload

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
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
		// A dynamic one goes by its name, which is unique on the node and lies in no path.
		if offered := node.Info.HostVolumes[name]; !offered.ReadOnly {
			writes = append(writes, HostWrite{Volume: name, Path: cmp.Or(offered.Path, "dynamic:"+name), Exclusive: request.exclusiveOnHost()})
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

// Volumes returns the allocation's volume blocks, in which each dynamic host volume is the CSI volume that it is made of.
func (a *Allocation) Volumes() []*VolumeRequest {
	if len(a.HostVolumes) == 0 {
		return a.Group().Volumes
	}
	blocks := slices.Clone(a.Group().Volumes)
	for i, block := range blocks {
		if id := a.HostVolumes[block.Name]; id != "" {
			blocks[i] = &VolumeRequest{Name: block.Name, Type: VolumeCSI, Source: id, ReadOnly: block.Access().ReadOnly, Capability: structs.HostCapability}
		}
	}
	return blocks
}

// ValidateHostSpec checks all of a dynamic host volume that can be checked with no state.
func ValidateHostSpec(spec *structs.HostSpec) error {
	var constraints []Constraint
	for _, c := range spec.Constraints {
		constraint := Constraint{Attribute: c.Attribute, Operator: Operator(c.Operator), Value: c.Value}
		if constraints = append(constraints, constraint); constraint.DistinctLimit() > 0 {
			return errs.InvalidKey("constraint", "%s cannot be used for a host volume, whose name is unique on each node", c.Operator)
		}
	}
	modes := []structs.AccessMode{structs.SingleNodeReader, structs.SingleNodeWriter, singleNodeSingleWriter, singleNodeMultiWriter}
	for _, c := range spec.Capabilities {
		if !slices.Contains(modes, c.AccessMode) || c.AttachmentMode != structs.FileSystem {
			return errs.InvalidKey("capability", "a host volume's attachment_mode is %q, and its access_mode one of %q", structs.FileSystem, modes)
		}
	}
	return cmp.Or(
		structs.Required(structs.ValidateID, "name", spec.Name),
		structs.Optional(structs.ValidateID, "node_pool", spec.Pool),
		countInRange("capabilities", len(spec.Capabilities), 0, maxBlocks),
		validatePlacement(constraints, nil),
	)
}

// HostSuits reports whether the node is in the pool of a valid spec, and meets its constraints.
func HostSuits(spec *structs.HostSpec, node *structs.Node) bool {
	return (spec.Pool == "" || spec.Pool == EveryPool || spec.Pool == node.Info.Pool) && !slices.ContainsFunc(spec.Constraints, func(c structs.HostConstraint) bool {
		passes, err := Constraint{Attribute: c.Attribute, Operator: Operator(c.Operator), Value: c.Value}.Compile()
		return err != nil || !passes(node)
	})
}
