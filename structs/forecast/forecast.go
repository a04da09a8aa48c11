// Package forecast says what will become of a volume if its node dies, and how long that takes. It has no rules of its
// own for that: it puts a death to the leader's inquiry and to the table of fences, and reports their answers.
package forecast

import (
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// Outcome is what becomes of the volume.
type Outcome string

// The outcomes. In the first three it is released behind the fence of that name.
const (
	Lease     = Outcome(structs.FenceLease)
	FoundDead = Outcome(structs.FenceFoundDead)
	Timeout   = Outcome(structs.FenceTimeout)

	Operator    Outcome = "operator"
	NotReplaced Outcome = "not-replaced"
	Stays       Outcome = "stays"
	Discarded   Outcome = "discarded"
	// Depends is for a plugin of which too little is known. The alternatives have both answers.
	Depends Outcome = "depends"
)

// Verdict is an outcome with its time or its reason.
type Verdict struct {
	Outcome Outcome
	// After runs from the death until the detach begins, if a fence comes.
	After time.Duration
	// Veto is set for Operator.
	Veto structs.Veto
}

// Condition is when an alternative holds.
type Condition string

// The conditions.
const (
	IfWitnessesLost   Condition = "witnesses-lost"
	IfDetachFences    Condition = "detach-fences"
	IfDetachIsNoFence Condition = "detach-is-no-fence"
)

// Alternative is the verdict under a condition.
type Alternative struct {
	If Condition
	Verdict
}

// Hindrance lengthens or prevents a move.
type Hindrance string

// The hindrances.
const (
	NoWitnesses  Hindrance = "no-witnesses"
	AgentAway    Hindrance = "agent-away"
	OnlyOneNode  Hindrance = "no-other-node"
	SystemJob    Hindrance = "system-job"
	NoController Hindrance = "no-controller"
	// The only controller would be lost with the node. A fixed one is not started elsewhere.
	OnlyController  Hindrance = "only-controller"
	FixedController Hindrance = "fixed-controller"
)

// Prevents reports whether no task gets the volume on another node until someone acts.
func (h Hindrance) Prevents() bool {
	return h == OnlyOneNode || h == SystemJob || h == NoController || h == FixedController
}

// Subject is the use of a volume that a forecast is about. What does not apply is empty.
type Subject struct {
	Job, Group, Block string
	// Sources are the names of the volumes.
	Sources  []string
	Alloc    structs.AllocID
	Node     structs.NodeID
	NodeName string
}

// Facts are all that a forecast depends on.
type Facts struct {
	Subject
	Volume *structs.Volume
	Access structs.Access
	Lease  structs.Lease
	// Local is true for data on the node's own disks, and Scratch for a volume that ends with its allocation.
	Local, Scratch bool

	LostAfter     time.Duration
	NoReplacement bool

	Rules structs.FenceRules
	// Assumed is true if the plugin is not known, so that Rules.DetachIsNoFence is not either.
	Assumed bool
	// Unattached is true if no controller has a detach to make.
	Unattached bool
	// Inquiry needs only its Timeout, and the Lease and Unleased of the node's other work.
	Inquiry             witness.Case
	Witnessed, Restored bool
	// Hindrances are those that the caller has seen in the cluster.
	Hindrances []Hindrance
}

// Forecast is what will happen, and what else might.
type Forecast struct {
	Subject
	Verdict
	// LostAfter is the part of After that the job asks for.
	LostAfter time.Duration
	// Shared is true if a replacement starts without waiting for the release.
	Shared, Assumed bool
	Alternatives    []Alternative
	Hindrances      []Hindrance

	facts Facts
}

// OfBlock returns what a job alone decides about a volume block, on a node of this release that has witnesses.
func OfBlock(job *workload.Job, group *workload.Group, block *workload.VolumeRequest, settings structs.PluginSettings, timeout time.Duration) Facts {
	node := &structs.Node{Info: structs.NodeInfo{Features: []structs.Feature{structs.FeatureShortLeaseStop, structs.FeatureLeaseGuard}}}
	f := Facts{
		Subject: Subject{Job: job.ID, Group: group.Name, Block: block.Name, Sources: []string{block.Source}},
		Volume:  &structs.Volume{Spec: structs.VolumeSpec{Capabilities: []structs.Capability{block.Capability}}},
		Access:  block.Access(), Lease: group.LeaseOn(node), Local: block.Type == workload.VolumeHost, Scratch: block.Ephemeral(),
		LostAfter: group.LostAfter, NoReplacement: group.NoReplacement,
		Rules:   structs.FenceRules{MaxWait: settings.MaxWaitForUnmount, OnTimeout: settings.ForceDetachOnTimeout},
		Assumed: true, Inquiry: witness.Case{Timeout: timeout},
	}
	f.Witnessed = f.needsWitnesses()
	if job.Type.OnEveryNode() {
		f.Hindrances = []Hindrance{SystemJob}
	}
	return f
}

// OfJob returns the forecasts of a job's volume blocks, with no cluster to ask.
func OfJob(job *workload.Job, settings structs.PluginSettings, timeout time.Duration) (all []Forecast) {
	for _, group := range job.Groups {
		for _, block := range group.Volumes {
			all = append(all, Predict(OfBlock(job, group, block, settings, timeout)))
		}
	}
	return all
}

// needsWitnesses reports whether a node is given witnesses for this use.
func (f Facts) needsWitnesses() bool {
	return (&structs.Claim{Access: f.Access, Lease: f.Lease}).NeedsWitnesses()
}

// Predict is for a machine that dies, or loses its network, while the others carry on.
func Predict(f Facts) Forecast {
	forecast := Forecast{Subject: f.Subject, facts: f}
	switch {
	case f.Local:
		forecast.Outcome = Stays
	case f.NoReplacement:
		forecast.Outcome = NotReplaced
	case f.Scratch:
		forecast.Outcome = Discarded
	default:
		forecast.LostAfter, forecast.Shared, forecast.Assumed = f.LostAfter, !f.Access.Excludes(f.Access), f.Assumed
		forecast.Verdict, forecast.Alternatives = f.verdicts()
		if !f.Witnessed && f.needsWitnesses() && f.withWitnesses().play(true).Outcome == FoundDead {
			forecast.Hindrances = []Hindrance{NoWitnesses}
		}
		forecast.Hindrances = append(forecast.Hindrances, f.Hindrances...)
	}
	return forecast
}

func (f Facts) withWitnesses() Facts {
	f.Witnessed = true
	return f
}

func (f Facts) verdicts() (Verdict, []Alternative) {
	verdict := f.play(true)
	if f.Assumed {
		f.Rules.DetachIsNoFence = true
		if hollow := f.play(true); hollow != verdict {
			return Verdict{Outcome: Depends}, []Alternative{{IfDetachFences, verdict}, {IfDetachIsNoFence, hollow}}
		}
	} else if unheard := f.play(false); unheard != verdict {
		return verdict, []Alternative{{IfWitnessesLost, unheard}}
	}
	return verdict, nil
}

// death is any moment but the zero time.
var death = time.Unix(1, 0)

// play has the node die just after a heartbeat, which takes longest.
func (f Facts) play(witnessesAnswer bool) Verdict {
	node := &structs.Node{Status: structs.NodeReady, LastHeard: death, Witnesses: &structs.Witnesses{}}
	if f.Witnessed {
		node.Witnesses.Voters = []structs.NodeID{"any"}
	}
	c := f.Inquiry
	c.Node, c.Now, c.Heard = node, death, death
	if own := f.Lease.After; own > 0 && (c.Lease == 0 || own < c.Lease) {
		c.Lease = own
	}
	c.Unleased = c.Unleased || f.Lease.After == 0 && f.Access.ExclusiveWriter()
	givenUp := c.Timeout
	if step := c.Next(); step.Action == witness.Wait && (witnessesAnswer || !f.Witnessed) {
		givenUp = step.Pause
	}
	down := min(givenUp, c.Timeout)
	released := down + f.LostAfter

	node.Status, node.StatusSince, node.Witnesses.Unknown = structs.NodeDown, death.Add(down), f.Restored
	if f.Witnessed && witnessesAnswer && !f.Restored {
		node.Witnesses.LastGrant = death
	}
	claim := structs.Claim{Access: f.Access, Lease: f.Lease, ReleaseWanted: death.Add(released)}
	rules := f.Rules
	rules.LeaderSince = time.Time{}
	fence := func() structs.Fence {
		return claim.Fence(f.Volume, node, &structs.Attachment{Published: !f.Unattached}, rules)
	}
	first := fence()
	if first.Kind == "" {
		return Verdict{Outcome: Operator, Veto: first.Veto}
	}
	verdict := Verdict{Outcome: Outcome(first.Kind), After: max(first.At.Sub(death), released)}
	if !node.Witnesses.LastGrant.IsZero() {
		probed := max(givenUp, c.Timeout, released) + witness.ProbeTime
		if node.Witnesses.FoundDead = death.Add(probed); probed < verdict.After && fence().Kind == structs.FenceFoundDead {
			return Verdict{Outcome: FoundDead, After: probed}
		}
	}
	return verdict
}
