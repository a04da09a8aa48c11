package taskapi

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/workload"
)

// heartbeatInterval is also how often a stream's token is checked, and how long the reply's status waits for a refusal from the node.
const heartbeatInterval = 2 * time.Second

// fromNode runs a stream on the allocation's node. It counts against the server's limit.
func fromNode[Request, Item any](ctx context.Context, c *rest.Call, alloc *workload.Allocation, stream rpc.Stream[Request, Item], request *Request, emit func(*Item) error) error {
	if err := c.Streams.Take(); err != nil {
		return err
	}
	defer c.Streams.Give()
	return c.Server.Router.OnNode(ctx, alloc.Node, func(ctx context.Context, node rpc.Target) error { return stream.Call(ctx, node, request, emit) })
}

// streamFrames answers with a node's frames or, if plain, with only their data.
func streamFrames[Request any](c *rest.Call, alloc *workload.Allocation, stream rpc.Stream[Request, wire.LogFrame], request *Request, plain bool) error {
	frames := make(chan *wire.LogFrame)
	group, ctx := errgroup.WithContext(c.Context)
	group.Go(func() error {
		defer close(frames)
		return fromNode(ctx, c, alloc, stream, request, func(frame *wire.LogFrame) error { return put(ctx, frames, frame) })
	})
	group.Go(func() error { return sendFrames(ctx, c, frames, plain) })
	return group.Wait()
}

func sendFrames(ctx context.Context, c *rest.Call, frames <-chan *wire.LogFrame, plain bool) (err error) {
	send := func(frame *wire.LogFrame) error { return c.Response.Emit(api.LogFrame(*frame)) }
	if plain {
		send = func(frame *wire.LogFrame) error {
			c.Response.Start("text/plain; charset=utf-8")
			_, err := c.Response.Write(frame.Data)
			return err
		}
	}
	heartbeat := time.NewTicker(heartbeatInterval)
	defer heartbeat.Stop()
	for err == nil {
		select {
		case frame, more := <-frames:
			if !more {
				return nil
			}
			err = send(frame)
		case <-heartbeat.C:
			if err = reauthorize(c); err == nil {
				err = send(&wire.LogFrame{})
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// reauthorize checks the token against the allocation, as both are now.
func reauthorize(c *rest.Call) error {
	if err := c.Authorize(); err != nil {
		return err
	}
	_, err := present.FindAlloc(c, c.Snapshot())
	return err
}

func put[T any](ctx context.Context, into chan<- T, value T) error {
	select {
	case into <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// findTask returns the URL's allocation, and the name of one of its tasks.
func findTask(c *rest.Call) (*workload.Allocation, string, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, "", err
	}
	task, err := c.Params.Required("task")
	if err != nil {
		return nil, "", err
	}
	if tasks := present.Each(alloc.Group().Tasks, func(t *workload.Task) string { return t.Name }); !slices.Contains(tasks, task) {
		return nil, "", rest.Invalid("task %.140q is not one of the allocation's: %q", task, tasks)
	}
	return alloc, task, nil
}
