package docker

import (
	"context"
	"maps"
	"slices"

	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/structs/errs"
)

// Address returns the container's on the first of its networks that gives it one.
func (t *task) Address(ctx context.Context) (string, error) {
	api, err := t.daemon.connect()
	if err != nil {
		return "", err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	found, err := api.ContainerInspect(ctx, startedContainer(t.stateDir), client.ContainerInspectOptions{})
	if err != nil {
		return "", err
	}
	if settings := found.Container.NetworkSettings; settings != nil {
		for _, name := range slices.Sorted(maps.Keys(settings.Networks)) {
			if network := settings.Networks[name]; network != nil && network.IPAddress.IsValid() {
				return network.IPAddress.String(), nil
			}
		}
	}
	return "", errs.Errorf(errs.Invalid, "the container has no address of its own")
}
