package supervised

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

var _ drivers.Pauser = (*Run)(nil)

// CheckPause implements drivers.Pauser.
func (r *Run) CheckPause(ctx context.Context) error {
	return pauseError(r.ask(ctx, supervisor.Request{Op: supervisor.OpCheckPause}))
}

// Pause implements drivers.Pauser.
func (r *Run) Pause(ctx context.Context, id string, deadline drivers.BootTime) error {
	return pauseError(r.ask(ctx, supervisor.Request{Op: supervisor.OpPause, Pause: id, Deadline: time.Duration(deadline)}))
}

// Resume implements drivers.Pauser. It does the thawing itself for a supervisor that is slow to.
func (r *Run) Resume(ctx context.Context, id string) error {
	request := supervisor.Request{Op: supervisor.OpResume, Pause: id}
	soon, cancel := context.WithTimeout(ctx, supervisor.KillGrace)
	defer cancel()
	reply, err := r.ask(soon, request)
	if err != nil && soon.Err() != nil {
		supervisor.ThawPaused(r.dir)
		reply, err = r.ask(ctx, request)
	}
	return pauseError(reply, err)
}

func pauseError(reply supervisor.Reply, err error) error {
	switch {
	case err != nil:
		return err
	case reply.Pause == nil:
		return errs.Errorf(errs.Conflict, "the task was started by an earlier version of Pannier, whose supervisor cannot pause it: replace its allocation")
	case reply.Pause.NotRunning:
		return drivers.ErrNotRunning
	}
	return errorOf(reply)
}
