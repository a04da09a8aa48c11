package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// Servers call these on each other.
const (
	// Greet swaps two servers' accounts of themselves.
	Greet rpc.Method[Greeting, Greeting] = "Server.Greet"
	// Term asks for a server's Raft term, by which a leader verifies that it still leads.
	Term rpc.Method[Empty, TermReply] = "Server.Term"
	// SwapKeys gives a server the keys that seal secrets, and takes those that the caller lacks.
	SwapKeys rpc.Method[KeySwap, KeySwap] = "Server.SwapKeys"
	// LeaderHTTP is HTTP's last hop. Only the leader accepts it.
	LeaderHTTP rpc.Tunnel = "Leader.HTTP"
	// HangUp closes a node's session.
	HangUp rpc.Method[NodeAddress, Empty] = "Relay.HangUp"
)

// Forwarded returns the name under which a follower passes a node's call on. Only the leader accepts it.
func Forwarded[Request, Reply any](m rpc.Method[Request, Reply]) rpc.Method[Request, Reply] {
	return "Leader." + m
}

// NodeAddress picks out the session of whoever proved to be a node.
type NodeAddress struct {
	Node       structs.NodeID
	SecretHash string
}

// Address returns where calls for the holder of the identity go.
func (i Identity) Address() NodeAddress { return NodeAddress{i.Node, structs.HashSecret(i.Secret)} }

// Greeting is a server's account of itself.
type Greeting struct {
	ID, Name, Region, Datacenter string
	Address, Version             string
	// Format is the newest format of entries and snapshots that it reads.
	Format int
	// KeyID names its secrets key, and is empty if it has none.
	KeyID string
	// KeysSum is the same for two servers that hold the same keys for single secrets, and empty for none.
	KeysSum string

	// NamesRaft says that it sends and checks an rpc.RaftHeader. The last release
	// does neither, and leaves out Cluster, Awaits, CaughtUp and Refusal too.
	NamesRaft bool
	// Cluster is the ID of the cluster that its folder belongs to, if it knows it.
	Cluster string

	BootstrapExpect int
	// Awaits are the addresses that it must hear from before a cluster may be founded.
	Awaits []string
	// Peers are the IDs in its Raft configuration: none until it is part of a cluster.
	Peers []string
	// Sees holds the address of each server that it has heard from lately, by ID.
	Sees map[string]string
	// Leaving asks the leader to take it out of the cluster.
	Leaving bool
	// DiskFull says that as leader it would refuse every write.
	DiskFull bool

	// CaughtUp says that it has had the cluster's whole state since it started.
	CaughtUp bool

	Term, LastIndex, CommitIndex uint64
	// LastContact is how long ago it heard from a leader. It is negative for never.
	LastContact time.Duration

	// Refusal, in a reply, is why it does not take the caller for a member.
	Refusal string
}

// TermReply says who answered, and its term.
type TermReply struct {
	ID, Address string
	Term        uint64
}

// KeySwap is one side of SwapKeys.
type KeySwap struct {
	// Server is the ID of the server that is called. Another at its address refuses.
	Server string
	// Holds names all the keys that the sender has on its disk.
	Holds []structs.KeyID
	// Keys is a list of keys in JSON, sealed with the secrets key file if there is one.
	Keys []byte
}
