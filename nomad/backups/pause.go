package backups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Nodes holds allocations still, as wire.Pause and wire.Resume describe.
type Nodes interface {
	Pause(context.Context, structs.NodeID, *wire.PauseRequest) error
	Resume(context.Context, structs.NodeID, *wire.ResumeRequest) (*wire.ResumeReply, error)
}

// A Call pauses or resumes one writer. It may be repeated, by any leader.
type Call struct {
	Node structs.NodeID
	// One of the two is set.
	Pause  *wire.PauseRequest
	Resume *wire.ResumeRequest
	// mustHold is false where the pause only syncs.
	mustHold bool
}

// Calls returns those of a backup's step.
func Calls(snap *state.Snapshot, b *structs.Backup, step state.BackupStep) (calls []Call) {
	for _, pause := range step.Pause {
		group := snap.Alloc(pause.Alloc).Group()
		policy := group.BackupPolicy()
		calls = append(calls, Call{Node: pause.Node, Pause: &wire.PauseRequest{
			Alloc: pause.Alloc, ID: b.InstantName(), Freeze: b.Freezes(), Limit: pause.Limit,
			Before: commands(group, policy.Before), After: commands(group, policy.After),
		}})
	}
	for _, pause := range step.Resume {
		calls = append(calls, Call{Node: pause.Node, Resume: &wire.ResumeRequest{Alloc: pause.Alloc, ID: b.InstantName()}, mustHold: b.Freezes() || pause.Commands > 0})
	}
	return calls
}

func commands(group *workload.Group, given []workload.TaskCommand) (all []wire.TaskCommand) {
	for _, c := range given {
		all = append(all, wire.TaskCommand{Task: group.TaskOf(c).Name, Command: c.Line()})
	}
	return all
}

// An Answer is a node's last word on a call. Failure is empty if all went well.
type Answer struct {
	Failure string
	Reply   wire.ResumeReply
}

// Make makes the call once. It reports false if that settled nothing, so that it has to be repeated.
func (c Call) Make(ctx context.Context, nodes Nodes) (Answer, bool) {
	if c.Pause != nil {
		err := nodes.Pause(ctx, c.Node, c.Pause)
		if err == nil || unsettled(ctx, err) {
			return Answer{}, err == nil
		}
		return Answer{Failure: fmt.Sprintf("allocation %s was not paused: %v", c.Pause.Alloc.Short(), err)}, true
	}
	reply, err := nodes.Resume(ctx, c.Node, c.Resume)
	switch {
	case err != nil:
		return Answer{Failure: fmt.Sprintf("the pause of allocation %s was not confirmed: %v", c.Resume.Alloc.Short(), err)}, !unsettled(ctx, err)
	case !reply.Held && c.mustHold:
		return Answer{Failure: fmt.Sprintf("the pause of allocation %s did not outlast the cut: %s", c.Resume.Alloc.Short(), reply.Broken), Reply: *reply}, true
	}
	return Answer{Reply: *reply}, true
}

func unsettled(ctx context.Context, err error) bool {
	return ctx.Err() != nil || slices.Contains([]errs.Class{errs.Unavailable, errs.Uncertain, errs.Busy, errs.Limit}, errs.ClassOf(err))
}

// Outcome is the entry for the answers to all of a step's calls, or to those up to a pause that has failed.
func Outcome(b *structs.Backup, step state.BackupStep, answers []Answer) *state.EndBackupCall {
	c := &state.EndBackupCall{Backup: b.Key, Try: b.Try}
	for _, pause := range step.Resume {
		c.Resumed = append(c.Resumed, pause.Alloc)
	}
	for _, a := range answers {
		c.Error, c.Warning, c.Frozen = cmp.Or(c.Error, a.Failure), cmp.Or(c.Warning, a.Reply.AfterError), max(c.Frozen, a.Reply.Frozen)
	}
	return c
}
