package structs

import "time"

// ControllerCall asks a node to make one call to a controller plugin. Exactly
// one of its requests is set.
type ControllerCall struct {
	Plugin PluginID
	// Run must be the instance's present one, or the call is not made.
	Run string
	// Volume is what the node runs one call at a time for. Lists have none.
	Volume VolumeKey
	// Intent orders a volume's calls. Read-only calls have none.
	Intent  IntentID
	Timeout time.Duration
	Secrets Secrets

	Create         *CreateRequest
	Delete         *DeleteRequest
	Attach         *AttachRequest
	Detach         *DetachRequest
	Expand         *ExpandRequest
	Modify         *ModifyRequest
	Snapshot       *SnapshotRequest
	DeleteSnapshot *DeleteRequest

	GroupSnapshot       *GroupSnapshotRequest `codec:",omitempty"`
	DeleteGroupSnapshot *DeleteGroupRequest   `codec:",omitempty"`

	Validate      *ValidateRequest
	ListVolumes   *ListRequest
	ListSnapshots *ListRequest
}

// IntentID is the place in history of the entry that recorded a call's intent.
type IntentID struct {
	// Epoch rises when a backup is restored, after which indexes may repeat.
	Epoch uint64
	Index uint64
}

// Before reports whether i is the older intent.
func (i IntentID) Before(other IntentID) bool {
	return i.Epoch < other.Epoch || i.Epoch == other.Epoch && i.Index < other.Index
}

// CreateRequest is CreateVolume.
type CreateRequest struct {
	Name                          string
	CapacityMin, CapacityMax      int64
	Capabilities                  []Capability
	MountOptions                  MountOptions
	Parameters, MutableParameters map[string]string
	Source                        ContentSource
	Topology                      TopologyRequest
}

// DeleteRequest is DeleteVolume or DeleteSnapshot.
type DeleteRequest struct{ ExternalID string }

// AttachRequest is ControllerPublishVolume.
type AttachRequest struct {
	ExternalID, ExternalNodeID string
	Access                     Access
	MountOptions               MountOptions
	Context                    map[string]string
}

// DetachRequest is ControllerUnpublishVolume.
type DetachRequest struct {
	ExternalID, ExternalNodeID string
	// EveryNode has to be true for a request that names none.
	EveryNode bool
}

// ExpandRequest is ControllerExpandVolume.
type ExpandRequest struct {
	ExternalID               string
	CapacityMin, CapacityMax int64
	Capability               Capability
	MountOptions             MountOptions
}

// ModifyRequest is ControllerModifyVolume.
type ModifyRequest struct {
	ExternalID string
	Parameters map[string]string
}

// SnapshotRequest is CreateSnapshot.
type SnapshotRequest struct {
	ExternalVolumeID, Name string
	Parameters             map[string]string
}

// GroupSnapshotRequest is CreateVolumeGroupSnapshot. Its result has the group as Snapshot, and the members as Snapshots.
type GroupSnapshotRequest struct {
	Name              string
	ExternalVolumeIDs []string
}

// DeleteGroupRequest is DeleteVolumeGroupSnapshot.
type DeleteGroupRequest struct {
	ExternalID string
	MemberIDs  []string
}

// ValidateRequest is ValidateVolumeCapabilities. A refusal is an errs.Infeasible.
type ValidateRequest struct {
	ExternalID          string
	Capabilities        []Capability
	MountOptions        MountOptions
	Context, Parameters map[string]string
}

// ListRequest asks for one page of ListVolumes or ListSnapshots.
type ListRequest struct {
	PerPage int32
	Token   string
	// ExternalVolumeID and SnapshotID narrow a list of snapshots.
	ExternalVolumeID string
	SnapshotID       string `codec:",omitempty"`
}

// ControllerResult holds whatever the call returns.
type ControllerResult struct {
	Volume         *ProviderVolume   `codec:",omitempty"`
	PublishContext map[string]string `codec:",omitempty"`
	// Capacity and NodeExpansion answer an expand.
	Capacity      int64             `codec:",omitempty"`
	NodeExpansion bool              `codec:",omitempty"`
	Snapshot      *ProviderSnapshot `codec:",omitempty"`
	// Unconfirmed answers a validation to which the plugin said neither yes nor no.
	Unconfirmed bool `codec:",omitempty" since:"2,optional"`

	Volumes   []ProviderVolume   `codec:",omitempty"`
	Snapshots []ProviderSnapshot `codec:",omitempty"`
	NextToken string             `codec:",omitempty"`

	// Took is the time spent in the plugin.
	Took time.Duration
}

// ProviderVolume is a volume as its provider describes it.
type ProviderVolume struct {
	ExternalID string
	Capacity   int64
	Context    map[string]string
	Topologies []Topology
	Source     ContentSource
	// PublishedNodes and Condition come only with a list.
	PublishedNodes []string
	Condition      Condition
}

// ProviderSnapshot is a snapshot as its provider describes it.
type ProviderSnapshot struct {
	ExternalID, ExternalVolumeID string
	Size                         int64
	CreatedAt                    time.Time
	Ready                        bool
}

// NodeExpandCall asks a node to call NodeExpandVolume on its mount for the claim.
type NodeExpandCall struct {
	Claim                    ClaimKey
	CapacityMin, CapacityMax int64
	Secrets                  Secrets
	Timeout                  time.Duration
}
