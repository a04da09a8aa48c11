package httpapi

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/workload"
)

// logHeartbeat is also how long the reply's status waits for a refusal from the node.
const logHeartbeat = 2 * time.Second

func streamLogs(c *call) (any, error) {
	request, err := c.logsRequest()
	plain, badPlain := c.flag("plain")
	if err := cmp.Or(err, badPlain); err != nil {
		return nil, err
	}
	if err := c.streams.take(); err != nil {
		return nil, err
	}
	defer c.streams.give()

	frames := make(chan *wire.LogFrame)
	group, ctx := errgroup.WithContext(c.ctx)
	group.Go(func() error {
		defer close(frames)
		return c.server.Router.Logs(ctx, request, func(frame *wire.LogFrame) error {
			select {
			case frames <- &wire.LogFrame{Data: slices.Clone(frame.Data), File: frame.File, Offset: frame.Offset}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() error { return c.sendLogs(ctx, frames, plain) })
	return nil, group.Wait()
}

func (c *call) sendLogs(ctx context.Context, frames <-chan *wire.LogFrame, plain bool) (err error) {
	send := func(frame *wire.LogFrame) error { return c.emit(api.LogFrame(*frame)) }
	if plain {
		send = func(frame *wire.LogFrame) error {
			c.start("text/plain; charset=utf-8")
			_, err := c.Write(frame.Data)
			return err
		}
	}
	beat := time.NewTicker(logHeartbeat)
	defer beat.Stop()
	for err == nil {
		select {
		case frame, more := <-frames:
			if !more {
				return nil
			}
			err = send(frame)
		case <-beat.C:
			if err = c.mayStillReadLogs(); err == nil {
				err = send(&wire.LogFrame{})
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (c *call) mayStillReadLogs() error {
	if err := c.authorize(); err != nil {
		return err
	}
	_, err := c.alloc(c.snapshot())
	return err
}

func (c *call) logsRequest() (*wire.LogsRequest, error) {
	alloc, err := c.alloc(c.snapshot())
	if err != nil {
		return nil, err
	}
	task, noTask := c.required("task")
	follow, badFollow := c.flag("follow")
	offset, badOffset := c.number("offset")
	stream, badStream := c.choice("type", "stdout", "stderr")
	origin, badOrigin := c.choice("origin", "start", "end")
	if err := cmp.Or(noTask, badFollow, badOffset, badStream, badOrigin); err != nil {
		return nil, err
	}
	if tasks := each(alloc.Group().Tasks, func(t *workload.Task) string { return t.Name }); !slices.Contains(tasks, task) {
		return nil, invalid("task %.140q is not one of the allocation's: %q", task, tasks)
	}
	return &wire.LogsRequest{Alloc: alloc.ID, Task: task, Stderr: stream == "stderr", Offset: offset, FromEnd: origin == "end", Follow: follow}, nil
}
