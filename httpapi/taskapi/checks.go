package taskapi

import (
	"context"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

func listChecks(c *rest.Call) (any, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	checks := map[string]api.CheckStatus{}
	if !alloc.Group().HasChecks() || alloc.Status.Terminal() {
		return checks, nil
	}
	return checks, c.Server.Router.OnNode(c.Context, alloc.Node, func(ctx context.Context, node rpc.Target) error {
		results, err := wire.Checks.Call(ctx, node, &wire.ChecksRequest{Alloc: alloc.ID})
		if err == nil {
			for _, result := range *results {
				checks[result.ID] = checkView(alloc.Name(), result)
			}
		}
		return err
	})
}

func checkView(group string, r wire.CheckResult) api.CheckStatus {
	view := api.CheckStatus{
		ID: r.ID, Check: r.Name, Service: r.Service, Group: group, Task: r.Task,
		Mode: "healthiness", Status: "failure", StatusCode: r.Code, Output: r.Output, Timestamp: r.At.Unix(),
	}
	if r.Readiness {
		view.Mode = "readiness"
	}
	switch {
	case r.At.IsZero():
		view.Status, view.Timestamp = "pending", 0
	case r.Status == structs.CheckPassing:
		view.Status = "success"
	}
	return view
}
