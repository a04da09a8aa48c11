package structs

import (
	"slices"
	"time"
)

// NodeStatus says whether a node is heartbeating.
type NodeStatus string

// The statuses of a node.
const (
	NodeReady NodeStatus = "ready"
	NodeDown  NodeStatus = "down"
)

// NodeInfo is what a node says of itself.
type NodeInfo struct {
	Name, Datacenter, Class, Pool string
	// Address is the IP address of the node's ports. HTTPAddr is its agent's host:port.
	Address, HTTPAddr string
	TLS               bool
	Version           string
	Attributes, Meta  map[string]string
	// Total includes Reserved.
	Total, Reserved                NodeResources
	ReservedPorts                  []int
	MinDynamicPort, MaxDynamicPort int
	// Networks maps the name of each host network to its address. Without a "default", that one is Address.
	Networks map[string]string
	// ReservedPortsAt holds, by address, the ports that are reserved there besides ReservedPorts.
	ReservedPortsAt map[string][]int `codec:",omitempty" since:"2,optional"`
	Drivers         map[string]DriverInfo
	HostVolumes     map[string]HostVolume
	Features        []Feature `codec:",omitempty" since:"2,optional"`
	// NetworkModes has those besides the host's that it knows of, each with the reason why it does not work, or "".
	NetworkModes map[NetworkMode]string `codec:",omitempty" since:"2,optional"`
	// Cores are the processors that a task may have to itself, and CoreMHz is what each is worth of Total.
	Cores   []int    `codec:",omitempty" since:"2,optional"`
	CoreMHz int64    `codec:",omitempty" since:"2,optional"`
	Devices []Device `codec:",omitempty" since:"2,optional"`
	// Peer is its port for other nodes.
	Peer Peer `codec:",omitempty" since:"2,optional"`
	// MaxKillTimeout cuts the kill timeouts of its tasks. It is zero if there is no limit, or the node is too old to say.
	MaxKillTimeout time.Duration `codec:",omitempty" since:"2,optional"`
}

// CutsKillTimeout reports whether the node is known to kill a task sooner than that.
func (i *NodeInfo) CutsKillTimeout(timeout time.Duration) bool {
	return i.MaxKillTimeout > 0 && timeout > i.MaxKillTimeout
}

// DefaultNetwork is the host network of a port that names none.
const DefaultNetwork = "default"

// NodeResources are in MHz and MiB.
type NodeResources struct{ CPU, MemoryMB, DiskMB int64 }

// Plus adds that many of the other, or with a negative number takes them away.
func (r NodeResources) Plus(times int64, other NodeResources) NodeResources {
	return NodeResources{CPU: r.CPU + times*other.CPU, MemoryMB: r.MemoryMB + times*other.MemoryMB, DiskMB: r.DiskMB + times*other.DiskMB}
}

// Device is a piece of a node's hardware that one task at a time may have.
type Device struct {
	// ID is unique on the node.
	ID, Vendor, Type, Model string
	Attributes              map[string]string
}

// DriverInfo says whether a task driver works on a node, and why not.
type DriverInfo struct {
	Detected, Healthy bool
	Description       string
}

// HostVolume is a folder that the node's agent file offers to jobs.
type HostVolume struct {
	Path     string
	ReadOnly bool
}

// Node is a machine that runs allocations.
type Node struct {
	ID         NodeID
	SecretHash string
	// Certified is true once its agent has shown a certificate that the cluster gave this node.
	Certified bool `codec:",omitempty" since:"2"`
	Info      NodeInfo
	// Machine is where the agent that speaks for the node runs. DisplacedRun is the agent that did before it.
	Machine      Machine `codec:",omitempty" since:"2"`
	DisplacedRun string  `codec:",omitempty" since:"2"`
	// AssumedIndex is the last entry that took a machine for the node's on its address alone.
	AssumedIndex uint64 `codec:",omitempty" since:"2"`

	Status      NodeStatus
	StatusSince time.Time
	// LastHeard is set on a down node: no heartbeat after it was acknowledged.
	LastHeard time.Time
	// Disconnected is true while it is down, and has an allocation whose lost_after has yet to pass.
	Disconnected bool `codec:",omitempty" since:"2"`
	// ShutdownRun is the run of its agent that has said that the machine is going down. It takes no work until another registers.
	ShutdownRun string `codec:",omitempty" since:"2"`
	// Witnesses is nil unless it has, or lately had, an exclusive writer or a lease.
	Witnesses *Witnesses `codec:",omitempty" since:"2"`
	Absence   *Absence   `codec:",omitempty" since:"2"`
	// OutOfService is an operator's word that the down node is off. It lasts until undone.
	OutOfService bool
	Ineligible   bool
	// Drain is nil unless the node is being drained.
	Drain     *Drain
	LastDrain *DrainRecord
	// Disk is nil until the node has offered its own disk for volumes.
	Disk *NodeDisk `codec:",omitempty" since:"2"`
	// Unreported is true from the restore of a backup until the node has said what it has mounted.
	Unreported bool
	// OnlyInBackup is true while all that is known of the node is as old as the restored backup.
	OnlyInBackup bool `codec:",omitempty" since:"2"`
	// UnknownMounts are those of its mounts whose disks the restored backup, or the node itself, has no record of.
	UnknownMounts []MountReport `codec:",omitempty" since:"2"`
	// Events are the last few, oldest first.
	Events []NodeEvent

	CreateIndex, ModifyIndex uint64
}

// Drain is an order to move a node's allocations away.
type Drain struct {
	// Deadline is how long migrations get before all is stopped. Zero is for ever; negative is no time.
	Deadline         time.Duration
	IgnoreSystemJobs bool
	// Shutdown is true if the machine's shutdown is the only reason. What is tied to the node then stays.
	Shutdown  bool `codec:",omitempty" since:"2"`
	StartedAt time.Time
}

// ForceAt returns when whatever is left is stopped, or zero for never.
func (d *Drain) ForceAt() time.Time {
	if d.Deadline == 0 {
		return time.Time{}
	}
	return d.StartedAt.Add(max(d.Deadline, 0))
}

// DrainStatus is how a node's last drain is doing.
type DrainStatus string

// The statuses of a drain.
const (
	DrainRunning  DrainStatus = "draining"
	DrainComplete DrainStatus = "complete"
	DrainCanceled DrainStatus = "canceled"
)

// DrainRecord describes a node's last drain.
type DrainRecord struct {
	Status               DrainStatus
	StartedAt, UpdatedAt time.Time
	Meta                 map[string]string
}

// NodeEvent is one line of a node's history.
type NodeEvent struct {
	At                 time.Time
	Subsystem, Message string
}

const maxNodeEvents = 10

// Schedulable reports whether the node may be given new work.
func (n *Node) Schedulable() bool {
	return n.Status == NodeReady && !n.Ineligible && n.Drain == nil && n.ShutdownRun == "" && !n.OutOfService && !n.Away()
}

// With returns a copy of the node with the event added.
func (n *Node) With(event NodeEvent) *Node {
	next := *n
	next.Events = slices.Concat(n.Events[max(0, len(n.Events)-maxNodeEvents+1):], []NodeEvent{event})
	return &next
}

// OwesReport reports whether the node has, or may have, mounts that no claim stands for.
func (n *Node) OwesReport() bool { return n.Unreported || len(n.UnknownMounts) > 0 }

// MayHold reports whether the volume may be among those.
func (n *Node) MayHold(v *Volume) bool {
	return n.Unreported || slices.ContainsFunc(n.UnknownMounts, func(m MountReport) bool {
		if m.ByName() {
			return m.Plugin == v.Plugin && (m.Claim.Volume.ID == v.Spec.ID || m.Claim.Volume.ID == v.Swapped().From)
		}
		return m.Plugin == v.Plugin && m.ExternalID == v.ExternalID
	})
}

// TakesPlugins reports whether a plugin may be started on the node, even if no other work may.
func (n *Node) TakesPlugins() bool { return n.Status == NodeReady && !n.OutOfService }
