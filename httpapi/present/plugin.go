package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func PluginStub(snap *state.Snapshot, p *structs.Plugin) *api.PluginStub {
	health := scheduler.PluginHealth(snap, p.ID)
	stub := &api.PluginStub{
		ID: string(p.ID), Provider: p.Provider, Version: p.Version,
		PluginCounts: api.PluginCounts{
			ControllerRequired: p.Controller != nil || p.Attaches(),
			ControllersHealthy: health.ControllersHealthy, ControllersExpected: health.ControllersExpected,
			NodesHealthy: health.NodesHealthy, NodesExpected: health.NodesExpected,
		},
		Indexes: Indexes(p.CreateIndex, p.ModifyIndex), Health: "healthy",
	}
	if health.NodesHealthy == 0 || stub.ControllerRequired && health.ControllersHealthy == 0 {
		stub.Health = "unhealthy"
	} else if health.NodesHealthy < health.NodesExpected || health.ControllersHealthy < health.ControllersExpected {
		stub.Health = "degraded"
	}
	return stub
}
