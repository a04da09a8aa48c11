// Package wire holds the messages that nodes and servers exchange.
//
// They are encoded by field name, and agents of different versions meet during
// an upgrade, so a field is never renamed or given a new meaning.
package wire

import (
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// Identity proves which node is calling. The node makes its ID and its secret once and keeps them.
type Identity struct {
	Node   structs.NodeID
	Secret string
	// Run tells two agents with one node ID apart. It is new at each start, and never stored.
	Run string `codec:",omitempty" json:"-"`
}

// RegisterRequest says all that a node knows of itself. The node sends it on
// start, whenever any of it changes, and when a heartbeat's reply asks for it.
type RegisterRequest struct {
	Identity Identity
	Info     structs.NodeInfo
	Plugins  []*structs.PluginInstance
	// Disk has the instances of the node's own disk, and DiskRoom the bytes that its volumes may take in all.
	Disk     []*structs.PluginInstance `codec:",omitempty"`
	DiskRoom int64                     `codec:",omitempty"`
	// Mounts are all that the node has recorded. They matter after a backup is restored.
	Mounts []structs.MountReport
	// MountsIncomplete is true while the node has mounts of which it has no record.
	MountsIncomplete bool
	// Uses are the disks that it has mounted lately, for the same purpose.
	Uses []structs.DiskUse
	// Machine takes its Run from Identity.
	Machine structs.Machine
	// Refused is true if the last answer was that the node is on another machine.
	Refused bool
	// Certified is set by the server that sees the node's certificate, if that names the node.
	Certified bool
}

// HeartbeatRequest says that a node is alive.
type HeartbeatRequest struct {
	Identity Identity
	// Lease is the node's shortest, or zero. Its next heartbeat comes well within that.
	Lease time.Duration `codec:",omitempty"`
}

// HeartbeatReply is a verified leader's acknowledgement, given only to a node
// that is committed as ready. It renews leases from when the request was sent.
// An unknown node, or an agent that is not the one last registered, gets errs.NotFound, and registers.
type HeartbeatReply struct {
	TTL time.Duration
	// Servers are the RPC addresses of all servers, the leader's first.
	Servers []string
	// Register asks the node to register again.
	Register bool
	// ACLs is true if the cluster has had its first token.
	ACLs bool
	// DiskIDTaken is true if structs.DiskPlugin means another plugin than the node's own disk.
	DiskIDTaken bool `codec:",omitempty"`
}

// RenewRequest asks for a certificate in place of the one that the node shows.
type RenewRequest struct {
	Identity  Identity
	PublicKey []byte
	// IPs are those of its HTTP port.
	IPs []string
	// Certified is as in RegisterRequest.
	Certified bool
}

// RenewReply holds the certificate, as PEM.
type RenewReply struct{ Certificate []byte }

// SyncRequest waits until a node's work differs from what it was last sent.
type SyncRequest struct {
	Identity Identity
	// Cursor is from the last reply, or empty.
	Cursor string
}

// SyncReply holds the changes to a node's work: its allocations whose status is
// not final, and its claims up to and including unpublishing. The node stops
// and unmounts whatever is not in that set. A reply may be empty.
type SyncReply struct {
	Cursor string
	// Full is true if this is the whole set, not changes to it.
	Full   bool
	Allocs []*workload.Allocation
	// Jobs holds the version that each of Allocs runs, once, without its submission.
	// It lacks that of an allocation that is in the set already, with the same version.
	Jobs          []*workload.Job
	Claims        []*ClaimOrder
	RemovedAllocs []structs.AllocID
	RemovedClaims []structs.ClaimKey
	// Witnesses is nil if they have not changed, or the servers are too old to have any.
	Witnesses *witness.Orders `codec:",omitempty"`
}

// ClaimOrder is a claim, and what its mount needs if it is ready.
type ClaimOrder struct {
	Claim *structs.Claim
	// MountOptions are the volume's with the job's put over them.
	MountOptions            structs.MountOptions
	Context, PublishContext map[string]string
	Secrets                 structs.Secrets
	// SharedID is true if other volumes have the claim's external ID, which then names no disk.
	SharedID bool `codec:",omitempty"`
	// SecretsWithheld is true if the claim is ready, but the servers cannot open its secrets or mount flags.
	// Claim.Ready is then false, so that no node makes a call without them. A mount that stands may be used.
	SecretsWithheld bool `codec:",omitempty"`
}

// ReportRequest is committed as one entry before it is answered.
type ReportRequest struct {
	Identity Identity
	Allocs   []workload.AllocUpdate
	Claims   []structs.ClaimReport
}

// UsageRequest gives the leader fresh measurements of mounted volumes.
type UsageRequest struct {
	Identity Identity
	Volumes  []structs.VolumeUsage
}

// Empty is the reply of a call that has nothing to say.
type Empty struct{}
