package docker

import (
	"context"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/opencontainers/cgroups"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
)

func (t *task) Pin(ctx context.Context, cores []int) error {
	api, err := t.daemon.connect()
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	id, list := startedContainer(t.stateDir), drivers.CoreList(cores)
	_, err = api.ContainerUpdate(ctx, id, client.ContainerUpdateOptions{Resources: &container.Resources{CpusetCpus: list}})
	if !errdefs.IsNotFound(err) {
		return err
	}
	// Podman has no such call before version 5.
	found, err := api.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	err = drivers.ErrNotRunning
	for _, dir := range controllerGroups("cpuset", supervisor.ReadProc(found.Container.State.Pid, "cgroup"), id) {
		if err = cgroups.WriteFile(dir, "cpuset.cpus", list); err == nil {
			break
		}
	}
	return err
}
