package taskapi

import (
	"cmp"
	"context"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// readControl finds an allocation that has yet to end, and reads the request, which may have no body.
func readControl[Request any](c *rest.Call) (alloc *workload.Allocation, request Request, err error) {
	if alloc, err = present.FindAlloc(c, c.Snapshot()); err == nil && len(c.Body) > 0 {
		err = c.Decode(&request)
	}
	if err == nil && alloc.Status.Terminal() {
		err = errs.Errorf(errs.Conflict, "allocation %s has ended", alloc.ID.Short())
	}
	return alloc, request, err
}

func restartTasks(c *rest.Call) (any, error) {
	alloc, request, err := readControl[api.AllocRestartRequest](c)
	if err != nil {
		return nil, err
	}
	for _, task := range alloc.Group().Tasks {
		if request.AllTasks && task.Hook != workload.HookPoststop && alloc.Tasks[task.Name].Phase == workload.TaskDead {
			return nil, rest.Invalid("task %q has finished, and running it again is not supported: replace the allocation with `alloc stop`", task.Name)
		}
	}
	return onTasks(c, alloc, wire.RestartTasks, &wire.TasksRequest{Alloc: alloc.ID, Task: request.TaskName})
}

func signalTasks(c *rest.Call) (any, error) {
	alloc, request, err := readControl[api.AllocSignalRequest](c)
	signal := strings.ToUpper(cmp.Or(request.Signal, "SIGKILL"))
	if err = cmp.Or(err, workload.ValidateSignal("Signal", signal)); err != nil {
		return nil, err
	}
	return onTasks(c, alloc, wire.SignalTasks, &wire.TasksRequest{Alloc: alloc.ID, Task: request.Task, Signal: signal})
}

func onTasks(c *rest.Call, alloc *workload.Allocation, method rpc.Method[wire.TasksRequest, wire.Empty], request *wire.TasksRequest) (any, error) {
	return struct{}{}, c.Server.Router.OnNode(c.Context, alloc.Node, func(ctx context.Context, node rpc.Target) error {
		_, err := method.Call(ctx, node, request)
		return err
	})
}
