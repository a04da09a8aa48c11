package api

import (
	"context"
	"net/http"
	"time"
)

// The values of a node's SchedulingEligibility.
const (
	Eligible   = "eligible"
	Ineligible = "ineligible"
)

// NodeDisconnected is a value of a node's Status.
const NodeDisconnected = "disconnected"

// NodeStub is a node in a list.
type NodeStub struct {
	ID, Name, Address, Version      string
	Datacenter, NodeClass, NodePool string
	Drain                           bool
	SchedulingEligibility           string
	// Status is ready, down, or disconnected: down, with an allocation whose lost_after has yet to pass.
	Status, StatusDescription string
	Drivers                   map[string]*DriverInfo
	LastDrain                 *DrainRecord
	Indexes

	// OutOfService is an operator's word that the node is off.
	OutOfService bool
	StatusSince  time.Time
}

// Node is a machine that runs allocations.
type Node struct {
	NodeStub
	HTTPAddr          string
	TLSEnabled        bool
	Attributes, Meta  map[string]string
	NodeResources     *NodeResources
	ReservedResources *NodeResources
	HostVolumes       map[string]HostVolume
	HostNetworks      map[string]HostNetwork
	// Devices has "vendor/type/model" by the ID of each that the agent's file names.
	Devices map[string]string `json:",omitempty"`
	// Features are what the node can do that one of an earlier release cannot.
	Features []string
	// MaxKillTimeout is zero if the node has no limit, or is too old to say.
	MaxKillTimeout time.Duration `json:",omitempty"`
	// PeerAddr is where other nodes reach it.
	PeerAddr string `json:",omitempty"`
	// Witnesses are empty unless it has, or lately had, an exclusive writer or a lease.
	Witnesses []Witness `json:",omitempty"`
	// Verdict is what has come of a down node's witnesses: spared, revoked, refused or dead.
	Verdict string `json:",omitempty"`
	// AwayUntil is set from a clean stop of its agent until the next has cut the leases back.
	AwayUntil time.Time `json:",omitzero"`
	// DrainStrategy is nil unless the node is being drained.
	DrainStrategy *DrainStrategy
	Events        []NodeEvent
	// These are keyed by plugin ID.
	CSIControllerPlugins, CSINodePlugins map[string]*CSIInfo

	// Attachments lists the volumes on the node that the token may read.
	Attachments []*Attachment `json:",omitempty"`
	// Disk is nil unless the node has offered its own disk for volumes.
	Disk *NodeDisk `json:",omitempty"`
	// StickyAllocs names the allocations, of jobs that the token may read, that a sticky host volume ties to the node.
	StickyAllocs []string `json:",omitempty"`
}

// NodeDisk is the folder in which a node keeps volumes.
type NodeDisk struct {
	Folder string
	// RoomBytes is what its volumes may take in all, and PromisedBytes the sum of their sizes.
	RoomBytes, PromisedBytes int64
	// Volumes are those that the token may read, and OtherVolumes counts the rest. The node has the only copy of each.
	Volumes                 []NodeDiskVolume
	OtherVolumes, Snapshots int
	// Heir is the ID of a node that offers the same folder, and has it once this one is purged.
	Heir string `json:",omitempty"`
}

// NodeDiskVolume is a volume on a node's disk.
type NodeDiskVolume struct {
	// Spare is true for a disk that a move has left behind.
	Spare bool `json:",omitempty"`
	// DrainWaitsFor says why it is still there, while the node is being drained.
	DrainWaitsFor string `json:",omitempty"`
	Namespace, ID string
	SizeBytes     int64
	// LastBackup is the instant of its last good backup, if that is in a repository.
	LastBackup time.Time `json:",omitzero"`
}

// Witness is a node that renews another's leases, and tells the leader whether that one lives.
type Witness struct {
	ID, Name, PeerAddr string
	// Status is counts, joining, leaving or unreachable.
	Status string
}

// HostNetwork is a network on which a node offers ports.
type HostNetwork struct{ Name, Address string }

// DriverInfo says whether a task driver works on a node.
type DriverInfo struct {
	Detected, Healthy bool
	HealthDescription string
}

// NodeResources is an amount of each resource.
type NodeResources struct {
	CPU    CPUResources `json:"Cpu"`
	Memory MemoryResources
	Disk   DiskResources
}

// CPUResources is in MHz.
type CPUResources struct {
	Shares int64 `json:"CpuShares"`
	// ReservedCores are the processors that a task has to itself.
	ReservedCores []int `json:",omitempty"`
}

// MemoryResources is in MiB.
type MemoryResources struct {
	MemoryMB    int64
	MemoryMaxMB int64 `json:",omitempty"`
}

// DiskResources is in MiB.
type DiskResources struct{ DiskMB int64 }

// HostVolume is a folder that a node offers to jobs.
type HostVolume struct {
	Path     string
	ReadOnly bool
}

// NodeEvent is one line of a node's history.
type NodeEvent struct {
	Message, Subsystem string
	Timestamp          time.Time
}

// DrainSpec is an order to move a node's allocations away.
type DrainSpec struct {
	// Deadline is how long migrations get. Zero is for ever; negative is no time.
	Deadline         time.Duration
	IgnoreSystemJobs bool
}

// DrainStrategy is a drain that is under way.
type DrainStrategy struct {
	DrainSpec
	ForceDeadline, StartedAt time.Time
}

// DrainRecord describes a node's last drain.
type DrainRecord struct {
	// Status is draining, complete or canceled.
	Status               string
	StartedAt, UpdatedAt time.Time
	Meta                 map[string]string
}

// DrainRequest starts a drain or, with no DrainSpec, ends one.
type DrainRequest struct {
	DrainSpec *DrainSpec
	// MarkEligible makes the node eligible again. It counts only with no DrainSpec.
	MarkEligible bool
	Meta         map[string]string
}

// EligibilityRequest says whether a node may be given new work.
type EligibilityRequest struct{ Eligibility string }

// NodeReply is what a write to a node did.
type NodeReply struct {
	NodeModifyIndex, Index uint64
	Outcome
}

// Nodes lists the nodes by ID.
func (c *Client) Nodes(ctx context.Context, q Query) ([]*NodeStub, Meta, error) {
	return read[[]*NodeStub](ctx, c, path("nodes"), q)
}

// Node reads one node.
func (c *Client) Node(ctx context.Context, id string, q Query) (*Node, Meta, error) {
	return read[*Node](ctx, c, path("node", id), q)
}

// NodeAllocs lists a node's allocations, in every namespace that the token may read.
func (c *Client) NodeAllocs(ctx context.Context, id string, q Query) ([]*Alloc, Meta, error) {
	return read[[]*Alloc](ctx, c, path("node", id, "allocations"), q)
}

// DrainNode starts or ends a drain.
func (c *Client) DrainNode(ctx context.Context, id string, r DrainRequest) (*NodeReply, error) {
	return send[*NodeReply](ctx, c, http.MethodPut, path("node", id, "drain"), r)
}

// SetNodeEligible says whether a node may be given new work.
func (c *Client) SetNodeEligible(ctx context.Context, id string, eligible bool) (*NodeReply, error) {
	r := EligibilityRequest{Ineligible}
	if eligible {
		r.Eligibility = Eligible
	}
	return send[*NodeReply](ctx, c, http.MethodPut, path("node", id, "eligibility"), r)
}

// SetNodeOutOfService declares a down node to be off, or takes that back.
func (c *Client) SetNodeOutOfService(ctx context.Context, id string, off bool) (*NodeReply, error) {
	method := http.MethodDelete
	if off {
		method = http.MethodPut
	}
	return send[*NodeReply](ctx, c, method, path("node", id, "out-of-service"), nil)
}

// PurgeNode forgets a down node, and so declares it to be off.
func (c *Client) PurgeNode(ctx context.Context, id string) (*NodeReply, error) {
	return send[*NodeReply](ctx, c, http.MethodPut, path("node", id, "purge"), nil)
}
