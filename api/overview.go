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

// Trouble is a volume that is stuck.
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
	// Waits has the first twenty of those unmounts, each with its own fence.
	Waits []*Trouble `json:",omitempty"`
}

// RiskKind is a way in which a volume's data, or its return after an accident, is not safe.
type RiskKind string

// The kinds of risk.
const (
	RiskBackup RiskKind = "backup"
	RiskFence  RiskKind = "fence"
	RiskRoom   RiskKind = "room"
)

// Safety says which of the volumes that a token may read are at risk.
type Safety struct {
	// Checked counts the volumes that were looked at, those in use first. Incomplete is true if there are more.
	Checked    int
	Incomplete bool
	Counts     map[RiskKind]int
	// Risks has the first twenty of each kind.
	Risks []Risk
}

// Risk is one reason for which a volume is not safe.
type Risk struct {
	Kind                        RiskKind
	Namespace, VolumeID, Reason string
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
