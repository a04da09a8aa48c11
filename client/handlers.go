package client

import (
	"context"
	"errors"
	"io/fs"

	"github.com/pannier-io/pannier/client/callgate"
	"github.com/pannier-io/pannier/client/logs"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// handlers serves the servers' calls to the node. life is the client's own context.
func (c *Client) handlers(life context.Context, run string) *rpc.Mux {
	mux := &rpc.Mux{}
	calls := &controllerCalls{life: life, plugins: c.plugins, gate: callgate.New(run)}
	wire.Controller.Handle(mux, calls.serve)
	wire.NodeExpand.Handle(mux, func(ctx context.Context, call *structs.NodeExpandCall) (*wire.Empty, error) {
		return &wire.Empty{}, c.mounts.Expand(ctx, call)
	})
	wire.Pause.Handle(mux, c.pauses.Pause)
	wire.Resume.Handle(mux, c.pauses.Resume)
	wire.Testify.Handle(mux, c.witnesses.Testify)
	wire.Logs.Handle(mux, c.streamLogs)
	wire.ListFiles.Handle(mux, c.listFiles)
	wire.StatFile.Handle(mux, c.statFile)
	wire.ReadFile.Handle(mux, c.readFile)
	wire.SendDisk.Handle(mux, c.sendDisk)
	wire.ReadRepository.Handle(mux, c.reader.Serve)
	wire.Checks.Handle(mux, c.services.Checks)
	wire.Stats.Handle(mux, c.meter.Measure)
	wire.Exec.Handle(mux, c.exec)
	wire.RestartTasks.Handle(mux, c.restartTasks)
	wire.SignalTasks.Handle(mux, c.signalTasks)
	wire.ChangeMeta.Handle(mux, c.changeMeta)
	return mux
}

func (c *Client) needAlloc(id structs.AllocID) (*allocation, error) {
	if known := c.allocs.find(id); known != nil {
		return known, nil
	}
	return nil, errs.Errorf(errs.NotFound, "node %s has no files of allocation %s: it has not arrived yet, or they have been collected", c.identity.Node.Short(), id.Short())
}

func (c *Client) restartTasks(ctx context.Context, request *wire.TasksRequest) (*wire.Empty, error) {
	known, err := c.needAlloc(request.Alloc)
	if err == nil {
		err = known.Restart(ctx, request.Task)
	}
	return &wire.Empty{}, err
}

func (c *Client) signalTasks(ctx context.Context, request *wire.TasksRequest) (*wire.Empty, error) {
	known, err := c.needAlloc(request.Alloc)
	if err == nil {
		err = known.Signal(ctx, request.Task, request.Signal)
	}
	return &wire.Empty{}, err
}

func (c *Client) streamLogs(ctx context.Context, request *wire.LogsRequest, emit func(*wire.LogFrame) error) error {
	known, err := c.needAlloc(request.Alloc)
	if err != nil {
		return err
	}
	dir, done, err := known.Logs(request.Task)
	if err != nil {
		return err
	}
	query := logs.Query{
		Dir: dir, Task: request.Task, Stream: logs.Stdout,
		Offset: request.Offset, FromEnd: request.FromEnd, Follow: request.Follow, Done: done,
	}
	if request.Stderr {
		query.Stream = logs.Stderr
	}
	err = logs.Read(ctx, query, func(chunk logs.Chunk) error {
		return emit(&wire.LogFrame{Data: chunk.Data, File: chunk.File, Offset: chunk.Offset})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return errs.Errorf(errs.NotFound, "task %q has no logs: it has not started, or its logs are disabled", request.Task)
	}
	return err
}

// Measure says what the node and its tasks use.
func (c *Client) Measure(ctx context.Context, request *wire.StatsRequest) (*wire.NodeStats, error) {
	return c.meter.Measure(ctx, request)
}

// Describe returns the node as it registers, and the allocations that it has.
func (c *Client) Describe() (*structs.Node, []*workload.Allocation) {
	c.allocs.mu.Lock()
	defer c.allocs.mu.Unlock()
	var allocs []*workload.Allocation
	for _, known := range c.allocs.all {
		allocs = append(allocs, known.Alloc())
	}
	return c.node.get(), allocs
}
