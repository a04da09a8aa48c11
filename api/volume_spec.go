package api

import "time"

// VolumeSpec is the part of a volume that its user gives. The hcl tags give
// each field's key in a spec file.
type VolumeSpec struct {
	ID                    string                 `hcl:"id,required"`
	Namespace             string                 `hcl:"namespace"`
	Name                  string                 `hcl:"name"`
	PluginID              string                 `hcl:"plugin_id"`
	ExternalID            string                 `hcl:"external_id"`
	SnapshotID            string                 `hcl:"snapshot_id"`
	CloneID               string                 `hcl:"clone_id"`
	RequestedCapacityMin  int64                  `hcl:"capacity_min,bytes"`
	RequestedCapacityMax  int64                  `hcl:"capacity_max,bytes"`
	RequestedCapabilities []*CSIVolumeCapability `hcl:"capability"`
	RequestedTopologies   *CSITopologyRequest    `hcl:"topology_request"`
	MountOptions          *CSIMountOptions       `hcl:"mount_options"`
	Secrets               map[string]string      `hcl:"secrets"`
	Parameters            map[string]string      `hcl:"parameters"`
	Context               map[string]string      `hcl:"context"`

	MutableParameters map[string]string `hcl:"mutable_parameters"`
	Class             string            `hcl:"class"`
	// Pool offers the volume to jobs that ask for one of its class.
	Pool        bool          `hcl:"pool"`
	Grow        *VolumeGrow   `hcl:"grow" json:",omitempty"`
	SecretsFrom *SecretSource `hcl:"secrets_from" json:",omitempty"`
}

// SecretSource names a variable, or a secret of Vault's, whose items are copied as secrets whenever they change.
type SecretSource struct {
	// Namespace is only for a class, which has none of its own.
	Namespace string `hcl:"namespace"`
	Variable  string `hcl:"variable"`
	Vault     string `hcl:"vault"`
	Role      string `hcl:"role"`
	// Failure is set by the server while the secrets cannot be brought up to date.
	Failure string `hcl:"-" json:",omitempty"`
}

// VolumeGrow expands a volume as it fills. At and By are percentages, such as "80%".
type VolumeGrow struct {
	At       string        `hcl:"at"`
	By       string        `hcl:"by"`
	MaxBytes int64         `hcl:"max,bytes" stored:"Max"`
	Cooldown time.Duration `hcl:"cooldown"`
}

// VolumeClassSpec is the part of a volume class that its user gives.
type VolumeClassSpec struct {
	Name                string              `hcl:"name,required"`
	PluginID            string              `hcl:"plugin_id,required"`
	Default             bool                `hcl:"default"`
	Parameters          map[string]string   `hcl:"parameters"`
	MutableParameters   map[string]string   `hcl:"mutable_parameters"`
	Secrets             map[string]string   `hcl:"secrets"`
	SecretsFrom         *SecretSource       `hcl:"secrets_from" json:",omitempty"`
	MountOptions        *CSIMountOptions    `hcl:"mount_options"`
	RequestedTopologies *CSITopologyRequest `hcl:"topology_request"`
}

// CSIVolumeCapability is one way in which a volume may be used.
type CSIVolumeCapability struct {
	AccessMode     string `hcl:"access_mode,required" oneof:"single-node-reader-only single-node-writer multi-node-reader-only multi-node-single-writer multi-node-multi-writer"`
	AttachmentMode string `hcl:"attachment_mode,required" oneof:"file-system block-device"`
}

// CSIMountOptions says how a file system is mounted. Flags may hold passwords,
// so replies show Redacted in their place.
type CSIMountOptions struct {
	FSType     string   `hcl:"fs_type"`
	MountFlags []string `hcl:"mount_flags" stored:"Flags"`
}

// Redacted stands in a reply for a secret. It is the one mount flag that is shown when any are set.
const Redacted = "[REDACTED]"

// CSITopologyRequest says where a volume must, and should, be reachable from.
type CSITopologyRequest struct {
	Required  []*CSITopology `hcl:"required,each=topology"`
	Preferred []*CSITopology `hcl:"preferred,each=topology"`
}

// CSITopology is a place in the provider's terms, such as a zone and a rack.
type CSITopology struct {
	Segments map[string]string `hcl:"segments,required"`
}
