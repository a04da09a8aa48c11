package taskapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/workload"
)

// logHeartbeat is also how long the reply's status waits for a refusal from the node.
const logHeartbeat = 2 * time.Second

func streamLogs(c *rest.Call) (any, error) {
	request, err := logsRequest(c)
	plain, badPlain := c.Params.Flag("plain")
	if err := cmp.Or(err, badPlain); err != nil {
		return nil, err
	}
	if err := c.Streams.Take(); err != nil {
		return nil, err
	}
	defer c.Streams.Give()

	frames := make(chan *wire.LogFrame)
	group, ctx := errgroup.WithContext(c.Context)
	group.Go(func() error {
		defer close(frames)
		return c.Server.Router.Logs(ctx, request, func(frame *wire.LogFrame) error {
			select {
			case frames <- &wire.LogFrame{Data: slices.Clone(frame.Data), File: frame.File, Offset: frame.Offset}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() error { return sendLogs(c, ctx, frames, plain) })
	return nil, group.Wait()
}

func sendLogs(c *rest.Call, ctx context.Context, frames <-chan *wire.LogFrame, plain bool) (err error) {
	send := func(frame *wire.LogFrame) error { return c.Response.Emit(api.LogFrame(*frame)) }
	if plain {
		send = func(frame *wire.LogFrame) error {
			c.Response.Start("text/plain; charset=utf-8")
			_, err := c.Response.Write(frame.Data)
			return err
		}
	}
	heartbeat := time.NewTicker(logHeartbeat)
	defer heartbeat.Stop()
	for err == nil {
		select {
		case frame, more := <-frames:
			if !more {
				return nil
			}
			err = send(frame)
		case <-heartbeat.C:
			if err = mayStillReadLogs(c); err == nil {
				err = send(&wire.LogFrame{})
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func mayStillReadLogs(c *rest.Call) error {
	if err := c.Authorize(); err != nil {
		return err
	}
	_, err := present.FindAlloc(c, c.Snapshot())
	return err
}

func logsRequest(c *rest.Call) (*wire.LogsRequest, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	task, noTask := c.Params.Required("task")
	follow, badFollow := c.Params.Flag("follow")
	offset, badOffset := c.Params.Number("offset")
	stream, badStream := c.Params.Choice("type", "stdout", "stderr")
	origin, badOrigin := c.Params.Choice("origin", "start", "end")
	if err := cmp.Or(noTask, badFollow, badOffset, badStream, badOrigin); err != nil {
		return nil, err
	}
	if tasks := present.Each(alloc.Group().Tasks, func(t *workload.Task) string { return t.Name }); !slices.Contains(tasks, task) {
		return nil, rest.Invalid("task %.140q is not one of the allocation's: %q", task, tasks)
	}
	return &wire.LogsRequest{Alloc: alloc.ID, Task: task, Stderr: stream == "stderr", Offset: offset, FromEnd: origin == "end", Follow: follow}, nil
}
