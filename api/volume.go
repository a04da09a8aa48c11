package api

import "time"

// VolumeHealth is what a volume's plugin and claims make of it now.
type VolumeHealth struct {
	Provider string
	// AccessMode and AttachmentMode are those of the current claims. They are empty on a free volume.
	AccessMode, AttachmentMode     string
	CurrentReaders, CurrentWriters int
	Schedulable                    bool
	PluginCounts

	// Phase is creating, ready or terminating.
	Phase string
	// Capacity is the size that the provider confirmed, in bytes. Zero is unknown.
	Capacity int64
	// Stuck is true if a step has the status failing or waiting. Summary says what the volume is doing.
	Stuck   bool
	Summary string
	// BackupMissed is true if a backup of it that was due is not there.
	BackupMissed bool `json:",omitempty"`
	// UnusedSince is zero while the volume has a claim.
	UnusedSince time.Time `json:",omitzero"`
	// Usage is the last measurement on a node, if there is one.
	Usage     *VolumeUsage     `json:",omitempty"`
	Condition *VolumeCondition `json:",omitempty"`
}

// VolumeStub is a volume in a list.
type VolumeStub struct {
	ID, Namespace, Name, ExternalID, PluginID string
	Topologies                                []*CSITopology
	Class                                     string
	VolumeHealth
	Indexes
	Times
}

// Volume is all that is shown of one volume: never its secrets or mount flags.
type Volume struct {
	VolumeSpec
	VolumeHealth
	ProviderVersion string
	Topologies      []*CSITopology
	// ScopedName is the name that the provider was given, if that is not Name.
	ScopedName string `json:",omitempty"`
	// ReadAllocs and WriteAllocs have the holders' IDs as keys, and null as values.
	ReadAllocs, WriteAllocs map[string]*struct{}
	Allocations             []*AllocStub
	Indexes
	Times

	Claims      []*Claim
	Attachments []*Attachment
	Steps       []*PendingStep
	// CurrentParameters are the mutable parameters that the provider has confirmed.
	CurrentParameters map[string]string
	Modification      *Modification `json:",omitempty"`
	Expansion         *Expansion    `json:",omitempty"`
	// Growing is set while a grow block applies to the volume: its own, or a job's.
	Growing *Growing `json:",omitempty"`
	// Backups is nil if it has neither a good backup nor a schedule.
	Backups *VolumeBackups `json:",omitempty"`
	// SecretKeys names the volume's secrets, whose values are never shown.
	SecretKeys []string `json:",omitempty"`
	// DeleteWhenUnused is true if the volume is to be deleted after its last release.
	DeleteWhenUnused bool
	// UnknownNodes are the provider's IDs of nodes that it lists as attached, and Pannier does not.
	UnknownNodes []string `json:",omitempty"`
	// Offered is true while the volume waits in its class's pool. BoundAs is the source that took it.
	Offered bool
	BoundAs string `json:",omitempty"`
	// OwnerAllocID is the one allocation of a scratch volume.
	OwnerAllocID string `json:",omitempty"`
	// Swaps counts the times that its ID came to mean another disk.
	Swaps int `json:",omitempty"`
	// ReplacedIn is the volume that gave this disk up. It is deleted at KeepUntil, unless that is zero.
	ReplacedIn string    `json:",omitempty"`
	KeepUntil  time.Time `json:",omitzero"`
}

// VolumeUsage is what a node measured on a mounted volume.
type VolumeUsage struct {
	UsedBytes, TotalBytes   int64
	UsedInodes, TotalInodes int64
	At                      time.Time
}

// VolumeCondition is a plugin's word on a volume's health.
type VolumeCondition struct {
	Abnormal bool
	Message  string
}

// Modification is a change of mutable parameters that is under way.
type Modification struct {
	// Status is pending, in-progress or infeasible.
	Status string
	// Parameters and Class are the target.
	Parameters map[string]string
	Class      string   `json:",omitempty"`
	Failure    *Failure `json:",omitempty"`
}

// Expansion is a volume that is being grown.
type Expansion struct {
	WantedBytes int64
	// OnNodes is true once only the nodes' step is left.
	OnNodes bool
	Failure *Failure `json:",omitempty"`
}

// Growing is a grow block, with its defaults, and what it has done.
type Growing struct {
	VolumeGrow
	LastGrown time.Time `json:",omitzero"`
	// Stopped is max, usage or plugin if it will not expand the volume, however full. Reason says the same in words.
	Stopped, Reason string `json:",omitempty"`
}

// Claim is one allocation's use of one volume.
type Claim struct {
	Namespace, VolumeID        string
	AllocID, AllocName, JobID  string
	NodeID, NodeName           string
	AccessMode, AttachmentMode string
	ReadOnly                   bool
	// State is waiting, taken, unpublishing, node-detached or controller-detached.
	State string
	Since time.Time
	// Ready is true while the node may mount, and Mounted once it has said that it did.
	Ready, Mounted bool
	// Lease is the group's stop_on_client_after.
	Lease time.Duration `json:",omitempty"`
	// Forced is the ground on which the unmount was not waited for.
	Forced  string   `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
}

// Attachment is one volume on one node.
type Attachment struct {
	Namespace, VolumeID, PluginID    string
	NodeID, NodeName, ExternalNodeID string
	// State is attaching, attached or detaching. Only attached is certain.
	State   string
	Since   time.Time
	Failure *Failure `json:",omitempty"`
}

// Failure is the last error of a step.
type Failure struct {
	Error string
	// Class is uncertain, final or infeasible if the plugin was reached.
	Class    string
	Since    time.Time
	Attempts int
	// NextTry is zero if the step is tried again as soon as it can be.
	NextTry time.Time `json:",omitzero"`
}

// StepStatus is the servers' verdict on a step.
type StepStatus string

// A step that only waits as any handover does, and for no longer, is under way.
const (
	StepUnderWay StepStatus = "under-way"
	StepWaiting  StepStatus = "waiting"
	StepFailing  StepStatus = "failing"
)

// PendingStep is one unfinished piece of work on a volume.
type PendingStep struct {
	VolumeID, Step   string
	Status           StepStatus
	AllocID, JobID   string `json:",omitempty"`
	NodeID, NodeName string `json:",omitempty"`
	Since            time.Time
	// InFlight is true while a plugin call is out.
	InFlight bool
	// WaitsFor completes the sentence "It waits for …".
	WaitsFor string   `json:",omitempty"`
	Failure  *Failure `json:",omitempty"`
	Fence    *Fence   `json:",omitempty"`
	Remedies []Remedy `json:",omitempty"`
}

// Fence says when an unmount stops being waited for, or why it never will.
type Fence struct {
	// Ground is out-of-service, purged, lease, found-dead or timeout.
	Ground string    `json:",omitempty"`
	At     time.Time `json:",omitzero"`
	// Veto is heartbeating, setting, cannot-detach, witnesses or restored.
	Veto string `json:",omitempty"`
}

// Remedy is something that an operator can do.
type Remedy struct {
	Advice string
	// Command is ready to paste into a shell.
	Command string `json:",omitempty"`
}

// Explanation says what a volume is doing, and why.
type Explanation struct {
	ID, Namespace, PluginID, Phase string
	Summary                        string
	Stuck                          bool
	State                          VolumeState
	// Now is the server's time, against which the others can be read as ages.
	Now time.Time
	// Steps has the most urgent first, and History the oldest.
	Steps       []*PendingStep
	Claims      []*Claim
	Attachments []*Attachment
	History     []VolumeEvent
	// Forecasts say what will happen if a holder's node dies.
	Forecasts []*Forecast
	// Usage has the oldest first. It goes back no further than the leader's election.
	Usage []UsageSample
}

// UsageSample is how full a volume was.
type UsageSample struct {
	At                    time.Time
	UsedBytes, TotalBytes int64
}

// VolumeEvent is one line of a volume's history.
type VolumeEvent struct {
	Kind string
	// At is the first time that it happened; Count says how often it has.
	At              time.Time
	Count           int
	NodeID, AllocID string `json:",omitempty"`
	Detail          string `json:",omitempty"`
	// Took is the time spent in the plugin.
	Took time.Duration `json:",omitempty"`
}

// VolumesRequest is the body of a create or a register.
type VolumesRequest struct{ Volumes []*VolumeSpec }

// VolumesReply holds the volumes that a write left, as they are now.
type VolumesReply struct {
	Volumes []*Volume
	Outcome
}

// ModifyRequest sets the target of a volume's mutable parameters, or withdraws it.
type ModifyRequest struct {
	Parameters map[string]string
	Class      string
	Withdraw   bool
}

// ExpandRequest asks for a volume to be grown.
type ExpandRequest struct{ CapacityBytes int64 }

// ReleaseReply is what a detach or a deregister did.
type ReleaseReply struct {
	Outcome
	// Abandoned lists the attachments that force gave up on. The provider may still have them.
	Abandoned []*Attachment `json:",omitempty"`
	// Steps is what is left to do.
	Steps []*PendingStep `json:",omitempty"`
}

// ExternalVolume is a volume as its provider describes it.
type ExternalVolume struct {
	ExternalID               string
	CapacityBytes            int64
	VolumeContext            map[string]string
	CloneID, SnapshotID      string
	PublishedExternalNodeIDs []string
	IsAbnormal               bool
	Status                   string
}

// ExternalVolumes is one page of a provider's volumes.
type ExternalVolumes struct {
	Volumes   []*ExternalVolume
	NextToken string
}

// Snapshot is a provider's snapshot of a volume. ID is the provider's.
type Snapshot struct {
	ID, Name, PluginID                     string
	SourceVolumeID, ExternalSourceVolumeID string
	SizeBytes                              int64
	// CreateTime is in Unix seconds.
	CreateTime int64
	IsReady    bool
	// Secrets are only ever sent, never shown.
	Secrets, Parameters map[string]string
	// RequestID is only ever sent. A caller that gives a new one for each snapshot is never answered with an earlier snapshot of the name.
	RequestID string `json:",omitempty"`

	// Phase is creating, ready or deleting. It is empty if Pannier did not take the snapshot.
	Phase   string   `json:",omitempty"`
	Failure *Failure `json:",omitempty"`
}

// Snapshots is a request for snapshots, its reply, or one page of a list.
type Snapshots struct {
	Snapshots []*Snapshot
	NextToken string `json:",omitempty"`
}

// VolumeClass is a named set of settings for volumes.
type VolumeClass struct {
	VolumeClassSpec
	// Terminating marks a deleted class that volumes still name.
	Terminating bool
	Indexes
}
