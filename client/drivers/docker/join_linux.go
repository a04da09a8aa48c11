package docker

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/driverconfig"
	"github.com/pannier-io/pannier/structs/errs"
)

// joinPrefix starts a mode that shares a namespace with the container that it names.
const joinPrefix = "container:"

// resolveJoins refuses the namespaces of another allocation's container, whatever the agent allows.
func (d *driver) resolveJoins(ctx context.Context, spec *drivers.TaskSpec, host *container.HostConfig) error {
	for key, mode := range map[string]*string{
		"network_mode": (*string)(&host.NetworkMode), "pid_mode": (*string)(&host.PidMode), "ipc_mode": (*string)(&host.IpcMode),
	} {
		name, joins := strings.CutPrefix(*mode, joinPrefix)
		if task, isTask := strings.CutPrefix(*mode, driverconfig.TaskMode); isTask {
			name, joins = task+"-"+spec.AllocID, true
		}
		if !joins {
			continue
		}
		target, err := d.joinTarget(ctx, spec, name)
		if err != nil {
			return fmt.Errorf("%s %s: %w", key, *mode, err)
		}
		*mode = joinPrefix + target
	}
	return nil
}

// joinTarget returns a name or ID that cannot come to mean another container before the launch.
func (d *driver) joinTarget(ctx context.Context, spec *drivers.TaskSpec, name string) (string, error) {
	if task, own := strings.CutSuffix(name, "-"+spec.AllocID); own {
		return containerName(spec.AllocID, task, filepath.Join(filepath.Dir(spec.StateDir), task)), nil
	}
	if !d.config.AllowPrivileged {
		return "", denied("a container other than TASK-${NOMAD_ALLOC_ID}", allowPrivileged)
	}
	api, err := d.daemon.connect()
	if err != nil {
		return "", err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := api.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	if err != nil {
		return "", err
	}
	if alloc := found.Container.Config.Labels[labelPrefix+"alloc_id"]; alloc != "" && alloc != spec.AllocID {
		return "", errs.Errorf(errs.Denied, "that container is another allocation's")
	}
	return found.Container.ID, nil
}
