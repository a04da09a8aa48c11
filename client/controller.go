package client

import (
	"cmp"
	"context"

	"github.com/pannier-io/pannier/client/callgate"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// controllerCalls makes the leader's calls to this node's controller plugins.
type controllerCalls struct {
	life    context.Context
	plugins *registry.Registry

	monitor watch.Monitor
	gate    *callgate.Gate
}

func (c *controllerCalls) serve(ctx context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	readOnly := call.Validate != nil || call.ListVolumes != nil || call.ListSnapshots != nil
	timeout := cmp.Or(call.Timeout, structs.DefaultStorageSettings().Defaults.CallTimeout)
	refusal := errs.Errorf(errs.Unavailable, "the call was withdrawn before it was made")
	_ = c.monitor.Await(ctx, func() bool {
		refusal = c.gate.Enter(call)
		return !readOnly || errs.ClassOf(refusal) != errs.Busy
	})
	if refusal != nil {
		return nil, refusal
	}
	defer c.monitor.Change(func() { c.gate.Leave(call) })

	use, err := c.plugins.Use(call.Plugin, structs.PluginController)
	if err != nil {
		return nil, err
	}
	if use.Run != call.Run {
		// While the plugin was gone, a newer intent may have gone to another node, unseen by this gate.
		use.Done(nil)
		return nil, errs.Errorf(errs.Unavailable, "plugin %q has restarted since the call was decided on", call.Plugin)
	}
	// The call outlasts its caller: the next leader must not get another call through while the plugin is at work.
	limited, cancel := context.WithTimeout(c.life, timeout)
	defer cancel()
	result, err := use.Client.Control(limited, call)
	use.Done(err)
	return result, err
}
