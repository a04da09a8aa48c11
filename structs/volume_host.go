package structs

// HostSpec makes a directory on a node's disk one of Nomad's dynamic host volumes, which jobs mount by name on whichever node has one.
type HostSpec struct {
	// Name is unique on its node, across namespaces.
	Name string
	// Pool and Constraints chose the node.
	Pool        string
	Constraints []HostConstraint
	// Capabilities are in the access modes of host volumes. With none, a job may ask for any.
	Capabilities []Capability
}

// HostConstraint is a constraint on a node, as a job has them.
type HostConstraint struct{ Attribute, Operator, Value string }

// HostCapability is that of every claim on a dynamic host volume. Its writers are kept apart as those of any host volume are.
var HostCapability = Capability{AccessMode: MultiNodeMultiWriter, AttachmentMode: FileSystem}

// IsHostVolume reports whether the volume, which may be nil, is a dynamic host volume.
func (v *Volume) IsHostVolume() bool { return v != nil && v.Spec.Host != nil }
