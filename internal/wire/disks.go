package wire

import (
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// A node calls these on any server, for ephemeral disks. All may be repeated.
const (
	// FetchDisk streams the disk that one of its allocations takes over from another node.
	FetchDisk rpc.Stream[DiskRequest, DiskFrame] = "Node.FetchDisk"
	// TakeDisk records that the allocation has its disk, or will do without.
	TakeDisk rpc.Method[DiskRequest, Empty] = "Node.TakeDisk"
	// KeptFolders lists the node's ended allocations whose folders are not to be collected.
	KeptFolders rpc.Method[Identity, KeptFoldersReply] = "Node.KeptFolders"
)

// SendDisk is what the leader calls on a node for a FetchDisk. It fails with errs.Final if the data cannot be read.
const SendDisk rpc.Stream[SendDiskRequest, DiskFrame] = "Client.SendDisk"

// DiskRequest names the allocation that takes a disk over. The servers know from which.
type DiskRequest struct {
	Identity Identity
	Alloc    structs.AllocID
}

// SendDiskRequest asks for the shared data and the tasks' local folders, from whichever of the allocations has each.
type SendDiskRequest struct {
	Allocs []structs.AllocID
	Tasks  []string
	// Heir is the allocation that gets them.
	Heir     structs.AllocID
	HeirNode structs.NodeID
}

// DiskFrame is a piece of a tar archive, or else the only frame, which says why there is no data to be had.
type DiskFrame struct {
	Data    []byte
	Missing string `codec:",omitempty"`
	// OtherCopies, in a frame ahead of the data, names those that have been sent the disk before.
	OtherCopies []string `codec:",omitempty"`
}

// KeptFoldersReply answers KeptFolders.
type KeptFoldersReply struct{ Allocs []structs.AllocID }
