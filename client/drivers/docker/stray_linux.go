package docker

import (
	"cmp"
	"context"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

var _ drivers.StrayFinder = (*driver)(nil)

func (d *driver) Strays(folders drivers.Folders) ([]drivers.Stray, error) {
	return supervised.Strays(folders, role)
}

// KillStray ends the supervisor last, as the next agent would not find the container without it.
func (d *driver) KillStray(ctx context.Context, folders drivers.Folders, stray drivers.Stray) error {
	stateDir := folders.StateDir(stray)
	name := containerName(stray.AllocID, stray.Task, stateDir)
	// Only the supervisor leads there, and it ends with the container, which has its own copies of the pins.
	moved, err := supervised.MovedTo(folders, stray, role)
	if err = cmp.Or(err, unpinAll(moved)); err != nil {
		return err
	}
	if err := d.daemon.remove(ctx, name); err != nil {
		return err
	}
	if err := supervised.KillStray(ctx, folders, stray, role); err != nil {
		return err
	}
	// The supervisor may have been making it just then.
	if err := d.daemon.remove(ctx, name); err != nil {
		return err
	}
	return unpinAll(stateDir)
}
