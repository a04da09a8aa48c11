package wire

import (
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Copier passes a copier's status to the leader, which answers once it has news, or after a second. It may be repeated.
const Copier rpc.Method[CopierRequest, CopierReply] = "Node.Copier"

// ReadRepository is what the leader calls on a node to learn what a repository holds.
const ReadRepository rpc.Stream[RepositoryRequest, RepositoryFrame] = "Client.ReadRepository"

// CopierRequest is about one of the node's copiers.
type CopierRequest struct {
	Identity Identity
	Alloc    structs.AllocID
	Status   CopierStatus
}

// CopierStatus is all that a copier's process has to say. Its agent passes it on.
type CopierStatus struct {
	// Run is new in each process.
	Run string
	// Phase is the last that it has reached by itself, and Heard the last that a reply has named.
	Phase, Heard structs.CopierPhase
	// RepositoryID is set until a reply has Noted it.
	RepositoryID string
	// Told is the last MoveOrder that it has heard, and Round the last round that it has finished, or nil.
	Told     MoveOrder
	Round    *structs.RoundReport
	Progress structs.CopyProgress
	Result   structs.CopyResult
	Failure  *errs.Error
}

// CopierReply is the leader's word to a copier. Each renews its lease.
type CopierReply struct {
	// Phase is the state's. Once that is a final one, the copier has to exit.
	Phase structs.CopierPhase
	// WaitsFor says who has its turn first.
	WaitsFor string
	// Work is sent until it has been heard.
	Work *CopierWork
	// Noted is true if the status had a RepositoryID, and the state has that too.
	Noted bool
	Move  MoveOrder
}

// MoveOrder is what one end of a move has to know now.
type MoveOrder struct {
	// Partner is the allocation at the other end, or "" while there is none. Node and Peer are where it runs.
	Partner structs.AllocID
	Node    structs.NodeID
	Peer    structs.Peer
	// Round is the number of the one that a receiver is to do, or 0.
	Round int
	Last  bool
	// Bandwidth is as in structs.MoveLimits.
	Bandwidth int64
}

// CopierWork is an order with all that it takes. It is never written to a disk.
type CopierWork struct {
	Order structs.CopierOrder
	// Repository has its secrets in the clear. A move has none.
	Repository *structs.Repository
	// Team and Member are as in restic.Options.
	Team, Member string
}

// RepositoryRequest asks for a list of the backups or, with Backup, for the manifest of the one whose ID starts so.
type RepositoryRequest struct {
	// Repository has its secrets in the clear.
	Repository *structs.Repository
	Backup     string
}

// RepositoryFrame has one of its fields set. The ID comes first.
type RepositoryFrame struct {
	ID       string
	Manifest *structs.Manifest
}
