package witness

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

const (
	// LeaseGrace is how long after its lease has ended a node is left ready. Its fence is due well after that.
	LeaseGrace = time.Second
	// ProbeTime is how long a witness tries to connect: long enough for the kernel to send a lost first packet again.
	ProbeTime = 2 * time.Second

	minPause, maxPause = 250 * time.Millisecond, 10 * time.Second
)

// Case is all that the leader knows of a silent node. Times are by the leader's clock.
type Case struct {
	Node  *structs.Node
	Stamp Stamp
	// Heard is its last heartbeat or, if that is later, the leader's election.
	Now, Heard time.Time
	// Timeout is the silence after which any node is down. One that lives calls its witnesses within Recent.
	Timeout, Recent time.Duration
	// Lease is its shortest, or zero. Unleased is true if it has an exclusive writer without one.
	Lease    time.Duration
	Unleased bool
	// MaxWait is the longest max_wait_for_unmount of its volumes.
	MaxWait time.Duration
	// Released is when the last of its claims that wait for a fence began to, or zero.
	Released time.Time
}

// Action is what the leader does next.
type Action int

// The actions.
const (
	// Rest lasts until the node or its claims change.
	Rest Action = iota
	Wait
	// Ask puts the Question to the voters, and passes the answers to After.
	Ask
	// GiveUp marks the node down, unless it has been heard meanwhile, and revokes its leases.
	GiveUp
	// Judge commits the answers if they decide anything, and else is a Wait.
	Judge
)

// Step is an action, and how long a Wait lasts.
type Step struct {
	Action Action
	Pause  time.Duration
}

// Next begins a round of the inquiry.
func (c Case) Next() Step {
	node, w, silent := c.Node, c.Node.Witnesses, c.Now.Sub(c.Heard)
	down := node.Status == structs.NodeDown
	switch {
	case node.Away() || down && node.OutOfService || w != nil && w.Unknown:
		return Step{}
	case !node.Witnessed() && (down || c.Lease == 0):
		return Step{}
	case !node.Witnessed():
		return once(c.Lease+LeaseGrace-silent, GiveUp)
	case !down:
		return once(min(c.patience()+LeaseGrace, max(c.patience(), c.Timeout))-silent, Ask)
	case !w.Revoked && c.sparedFor() <= 0:
		return Step{Action: GiveUp}
	case !w.Revoked:
		return once(min(c.patience()-silent, c.sparedFor()), Ask)
	case w.LastGrant.IsZero():
		return Step{Action: Ask}
	case c.needsProbe():
		return once(c.Timeout-silent, Ask)
	}
	return Step{}
}

func once(left time.Duration, action Action) Step {
	if left > 0 {
		return Step{Wait, left}
	}
	return Step{Action: action}
}

// patience is how long the witnesses must have granted nothing. Until a lease is over, no task that has it need stop.
func (c Case) patience() time.Duration {
	if c.Lease == 0 || c.Unleased && c.Timeout < c.Lease {
		return c.Timeout
	}
	return c.Lease
}

// sparedFor leaves a down node the time to find a new leader.
func (c Case) sparedFor() time.Duration {
	return max(c.Node.StatusSince.Add(c.MaxWait).Sub(c.Now), c.Heard.Add(c.Timeout).Sub(c.Now))
}

// needsProbe is also true for a while with no claim waiting, as a call may be open on the node's controller.
func (c Case) needsProbe() bool {
	return !c.Node.FoundDeadSince(c.Released) && (!c.Released.IsZero() || c.sparedFor() > 0)
}

// Question asks for a probe only after the refusals, which must not wait for it.
func (c Case) Question() Question {
	q := Question{Holder: c.Node.ID, Recent: c.Recent}
	if w := c.Node.Witnesses; w.Revoked {
		q.Revocation, q.Probe = Stamp{c.Stamp.Cluster, c.Stamp.Epoch, w.Revocation}, !w.LastGrant.IsZero()
	}
	return q
}

// Enough reports whether the other answers need not be waited for.
func (c Case) Enough(answers []Testimony) bool {
	w := c.Node.Witnesses
	if !w.Revoked {
		return c.After(answers).Action == GiveUp
	}
	_, ok := refused(w, answers)
	return ok && w.LastGrant.IsZero()
}

// After ends a round.
func (c Case) After(answers []Testimony) Step {
	w := c.Node.Witnesses
	pause := min(max(c.Now.Sub(c.Heard)/20, minPause), maxPause)
	if w.Revoked {
		return Step{Judge, pause}
	}
	if length, ok := quiet(w, counted(w, answers)); ok && length >= c.patience() {
		return Step{Action: GiveUp}
	} else if ok && len(answers) == len(w.Voters) {
		pause = c.patience() - length
	}
	if c.Node.Status == structs.NodeDown {
		pause = min(pause, c.sparedFor())
	}
	return Step{Wait, max(pause, minPause)}
}
