package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var stepMeanings = map[structs.Step]string{
	structs.StepClaim:               "waiting for its turn",
	structs.StepControllerPublish:   "attaching at the provider",
	structs.StepNodePublish:         "mounting on the node",
	structs.StepNodeUnpublish:       "unmounting on the node",
	structs.StepControllerUnpublish: "detaching at the provider",
	structs.StepFree:                "freeing the claim",
	structs.StepCreate:              "creating at the provider",
	structs.StepDelete:              "deleting at the provider",
	structs.StepModify:              "changing its parameters",
	structs.StepExpand:              "growing at the provider",
	structs.StepNodeExpand:          "growing on the node",
	structs.StepSnapshot:            "taking a snapshot",
	structs.StepDeleteSnapshot:      "deleting a snapshot",
}

// pipelines are the steps that follow one another.
var pipelines = [][]structs.Step{
	{structs.StepClaim, structs.StepControllerPublish, structs.StepNodePublish},
	{structs.StepNodeUnpublish, structs.StepControllerUnpublish, structs.StepFree},
}

// pipeline draws a step among its neighbours, or returns "" if it has none.
func pipeline(current structs.Step) string {
	for _, steps := range pipelines {
		if at := slices.Index(steps, current); at >= 0 {
			var words []string
			for _, step := range steps {
				words = append(words, string(step))
			}
			words[at] = "[" + words[at] + "]"
			return strings.Join(words, " > ")
		}
	}
	return ""
}

// stepLine tells of a step in one line that changes only when the step does.
func stepLine(s *api.PendingStep) string {
	line := s.Step
	if s.NodeID != "" {
		line += " on node " + named(s.NodeName, s.NodeID)
	}
	switch {
	case s.Status == api.StepFailing:
		line += " is failing: " + s.Failure.Error
	case s.WaitsFor != "":
		line += " waits for " + s.WaitsFor
	}
	return line
}

// printSteps gives all that is known of each step. Ages are counted up to now.
func (c *call) printSteps(steps []*api.PendingStep, now time.Time) {
	for _, s := range steps {
		c.heading("Step %s: %s", s.Step, stepMeanings[structs.Step(s.Step)])
		for _, line := range stepFacts(s, now).lines("  ") {
			c.say("  %s", line)
		}
		c.printRemedies(s.Remedies)
	}
}

func stepFacts(s *api.PendingStep, now time.Time) *table {
	var t table
	t.addIf("Progress", pipeline(structs.Step(s.Step)))
	if !s.Since.IsZero() {
		t.add("Since", fmt.Sprintf("%s ago, at %s", formatSpan(now.Sub(s.Since)), clock(s.Since, now)))
	}
	t.add("Volume", s.VolumeID)
	t.addIf("Node", named(s.NodeName, s.NodeID))
	if s.AllocID != "" {
		t.add("Allocation", strings.TrimSuffix(shortID(s.AllocID)+" of job "+s.JobID, " of job "))
	}
	t.addIf("Waits for", s.WaitsFor)
	if f := s.Failure; f != nil {
		t.add("Last error", f.Error)
		t.add("Tried", tries(f, now)+classNotes[errs.Class(f.Class)])
	}
	t.addIf("Next try", nextTry(s, now))
	if s.Fence != nil {
		t.addIf("Forced detach", describeFence(s.Fence, now))
	}
	return &t
}

func tries(f *api.Failure, now time.Time) string {
	if f.Attempts == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times in %s", f.Attempts, formatSpan(now.Sub(f.Since)))
}

var classNotes = map[errs.Class]string{
	errs.Uncertain:  "; the last call may yet have worked",
	errs.Infeasible: "; it cannot work until the request changes",
}

func nextTry(s *api.PendingStep, now time.Time) string {
	switch {
	case s.InFlight:
		return "a call to the plugin is under way"
	case s.Failure == nil:
		return ""
	case s.Failure.NextTry.After(now):
		return "in " + formatSpan(s.Failure.NextTry.Sub(now))
	case s.WaitsFor != "":
		return "as soon as that wait is over"
	}
	return "now"
}

var (
	vetoes = map[structs.Veto]string{
		structs.VetoHeartbeating: "never while the node is up, as it may still be writing",
		structs.VetoSetting:      "never by itself: force_detach_on_timeout is false",
		structs.VetoCannotDetach: "never by itself: this plugin cannot cut a node off from a volume",
		structs.VetoWitnesses:    "not until enough of the node's witnesses refuse to renew its lease",
		structs.VetoRestored:     "never by itself: the node has not reported since a backup was restored",
	}
	fenceReasons = map[structs.FenceKind]string{
		structs.FenceOutOfService: "the node was declared out of service",
		structs.FencePurged:       "the node was purged",
		structs.FenceLease:        "by then stop_on_client_after has stopped its tasks",
		structs.FenceFoundDead:    "the node's witnesses have found it dead",
		structs.FenceTimeout:      "that is the end of max_wait_for_unmount",
	}
)

func describeFence(f *api.Fence, now time.Time) string {
	switch reason := cmp.Or(fenceReasons[structs.FenceKind(f.Ground)], f.Ground); {
	case reason == "":
		return cmp.Or(vetoes[structs.Veto(f.Veto)], f.Veto)
	case f.At.After(now):
		return fmt.Sprintf("in %s, at %s: %s", formatSpan(f.At.Sub(now)), clock(f.At, now), reason)
	default:
		return "now: " + reason
	}
}

func (c *call) printRemedies(remedies []api.Remedy) {
	if len(remedies) == 0 {
		return
	}
	c.say("")
	c.say("  What you can do:")
	for _, remedy := range remedies {
		bullet := "-"
		for _, line := range fill(remedy.Advice, lineWidth-4) {
			c.say("  %s %s", bullet, line)
			bullet = " "
		}
		if remedy.Command != "" {
			c.out.line(bold, "      "+remedy.Command)
		}
	}
}
