package api

import "time"

// Forecast says what will become of a volume if its node dies.
type Forecast struct {
	// JobID, Group and Block name a volume block. They are empty for a volume that nothing uses.
	JobID, Group, Block string `json:",omitempty"`
	// Sources are the volumes that it holds for.
	Sources []string
	// AllocID and the node are those of a claim.
	AllocID, NodeID, NodeName string `json:",omitempty"`

	Verdict
	// LostAfter is the wait that the job asks for, which After includes.
	LostAfter time.Duration `json:",omitempty"`
	// Shared is true if a replacement starts without waiting for the release.
	Shared bool `json:",omitempty"`
	// Assumed is true if it goes by the job alone, as the volume's plugin is not known.
	Assumed      bool `json:",omitempty"`
	Alternatives []Alternative
	Hindrances   []Hindrance

	Summary  string
	Remedies []Remedy
}

// Verdict is an outcome with its time or its reason.
type Verdict struct {
	// Outcome is lease, found-dead, timeout, operator, not-replaced, stays, discarded or depends.
	Outcome string
	// After runs from the death until the detach begins. It is set for the first three.
	After time.Duration `json:",omitempty"`
	// Veto is a Fence's, and says why an operator is needed.
	Veto string `json:",omitempty"`
}

// Alternative is the verdict under a condition.
type Alternative struct {
	// If is witnesses-lost, detach-fences or detach-is-no-fence.
	If string
	Verdict
}

// Hindrance lengthens a move or, with Prevents, keeps it from happening.
type Hindrance struct {
	// Kind is no-witnesses, agent-away, only-controller, fixed-controller, no-controller, no-other-node or system-job.
	Kind        string
	Prevents    bool
	Description string
}
