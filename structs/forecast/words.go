package forecast

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Summary words the verdict and its alternatives.
func (f Forecast) Summary() string {
	var sentences []string
	if f.Outcome != Depends {
		sentences = append(sentences, "It "+f.phrase(f.Verdict)+".")
	}
	for _, other := range f.Alternatives {
		sentences = append(sentences, conditions[other.If]+", it "+f.phrase(other.Verdict)+".")
	}
	if f.LostAfter > 0 {
		sentences = append(sentences, fmt.Sprintf("Its allocation first waits %s for the node (lost_after), which any time here includes.", span(f.LostAfter)))
	}
	if f.Shared {
		sentences = append(sentences, "As nodes share it, a replacement does not wait for that.")
	}
	return strings.Join(sentences, " ")
}

var conditions = map[Condition]string{
	IfWitnessesLost:   "If most of the node's witnesses are lost too",
	IfDetachFences:    "If its plugin's detach is a fence, as with a cloud's disks",
	IfDetachIsNoFence: "With another plugin",
}

var fences = map[Outcome]string{
	Lease:     "when its lease has run out",
	FoundDead: "when the node's witnesses have found it dead",
	Timeout:   "when max_wait_for_unmount has passed",
}

var vetoes = map[structs.Veto]string{
	structs.VetoCannotDetach: "nothing is known to cut its writer off",
	structs.VetoSetting:      "force_detach_on_timeout is off",
	structs.VetoWitnesses:    "they might still be renewing its lease",
	structs.VetoRestored:     "the node has not reported since a backup was restored",
}

func (f Forecast) phrase(v Verdict) string {
	switch v.Outcome {
	case Stays:
		return "stays with its node, and is out of reach until that is back"
	case NotReplaced:
		return "is kept for the node until that is back or an operator acts, as the job says replace = false"
	case Discarded:
		return "is given up, and the replacement gets a new, empty one"
	case Operator:
		return "waits for an operator, as " + vetoes[v.Veto]
	}
	verb := "moves"
	if f.Shared || slices.ContainsFunc(f.Hindrances, Hindrance.Prevents) {
		verb = "can be released"
	}
	return fmt.Sprintf("%s after about %s, %s", verb, span(v.After), fences[v.Outcome])
}

// span rounds up to seconds, and leaves out the units that are zero at the end.
func span(d time.Duration) string {
	text := (d + time.Second - 1).Truncate(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

var hindrances = map[Hindrance]string{
	NoWitnesses:     "The node has no witnesses to find it dead. That takes another client, and their peer ports open to each other.",
	AgentAway:       "The node's agent has stopped with leave, which adds up to " + span(structs.MaxAbsence) + " until it is back.",
	OnlyOneNode:     "There is no other node that can reach the volume and run its tasks.",
	SystemJob:       "A system job's allocation is not replaced on another node.",
	NoController:    "Its plugin has no healthy controller to detach and attach it.",
	OnlyController:  "Its plugin's only controller %s on that node. Starting another adds to the time.",
	FixedController: "Its plugin's only controller %s on that node, and nothing would start one on another.",
}

// Describe words one of the forecast's hindrances.
func (f Forecast) Describe(h Hindrance) string {
	if h != OnlyController && h != FixedController {
		return hindrances[h]
	}
	if f.Node == "" {
		return fmt.Sprintf(hindrances[h], "may be")
	}
	return fmt.Sprintf(hindrances[h], "is")
}

// trialLease is the lease that a remedy suggests.
var trialLease = structs.Lease{After: 10 * time.Second, StopTime: workload.MaxLeaseStopTime}

// Remedies say how a wait is ended, and how it is avoided. Each change is played before it is suggested.
func (f Forecast) Remedies() (remedies []structs.Remedy) {
	if f.Shared || !slices.Contains([]Outcome{Timeout, Operator, NotReplaced, Depends}, f.Outcome) {
		return nil
	}
	const advice, command = "To end the wait when it happens, make sure that the machine is off, and say so", "pannier node out-of-service "
	if remedies = []structs.Remedy{{Advice: advice + ".", Command: command + string(f.Node)}}; f.Node == "" {
		remedies[0] = structs.RemedyToFillIn(advice, command+"NODE")
	}
	if f.Outcome == NotReplaced {
		return remedies
	}
	leased, fenced := f.facts, f.facts
	leased.Lease, leased.LostAfter, fenced.Rules.DetachIsNoFence = trialLease, 0, false
	if v := leased.play(true); f.facts.Lease.After == 0 && f.LostAfter == 0 && v.Outcome == Lease {
		remedies = append(remedies, structs.Remedy{Advice: fmt.Sprintf(
			"To have it move by itself after about %s, give the group a lease: disconnect { stop_on_client_after = %q }.", span(v.After), span(trialLease.After))})
	}
	if f.Outcome == Operator && !f.Assumed && fenced.play(true).Outcome != Operator {
		remedies = append(remedies, structs.Remedy{Advice: "If the provider really takes a detached disk away from its machine, set detach_fences = true for the plugin in each server's file."})
	}
	return remedies
}
