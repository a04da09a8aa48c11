package api

import "time"

// VolumeState sums a volume up in one word.
type VolumeState string

// A volume is in the first of these states that fits it.
const (
	// StateStuck has a step that is failing or waiting.
	StateStuck    VolumeState = "stuck"
	StateCreating VolumeState = "creating"
	StateDeleting VolumeState = "deleting"
	// StateChanging has any other step under way.
	StateChanging VolumeState = "changing"
	StateInUse    VolumeState = "in-use"
	StateFree     VolumeState = "free"
)

// Overview is the state of all the volumes that a token may list.
type Overview struct {
	// Now is the server's time, against which the others can be read as ages.
	Now     time.Time
	Volumes map[VolumeState]int
	// Troubles has the most urgent first, and leaves out MoreTroubles others.
	Troubles     []*Trouble
	MoreTroubles int
	DownNodes    []*DownNode
}

// Trouble is a volume that is stuck, or whose step is slow.
type Trouble struct {
	Namespace, VolumeID string
	// Step is the one that most needs looking at.
	Step *PendingStep
}

// DownNode is a node that is down and still holds volumes.
type DownNode struct {
	ID, Name string
	Since    time.Time
	Volumes  int
	// Fence is the first forced detach to come or, if there is none, why. It is nil if no unmount is waited for.
	Fence *Fence `json:",omitempty"`
}

// OverviewVolume is a volume with its state and its first holder.
type OverviewVolume struct {
	VolumeStub
	State  VolumeState
	Holder *Claim `json:",omitempty"`
}

// OverviewNode is a node with its node plugins.
type OverviewNode struct {
	NodeStub
	Plugins []NodePlugin
}

// NodePlugin is how much of a plugin's limit is used on one node.
type NodePlugin struct {
	ID                string
	Healthy           bool
	HealthDescription string
	// Attached counts the volumes that the token may read.
	Attached int
	// MaxVolumes is zero if there is no limit.
	MaxVolumes int64
}
