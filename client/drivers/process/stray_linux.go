package process

import (
	"context"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
	"github.com/pannier-io/pannier/client/supervisor"
)

var _ drivers.StrayFinder = (*driver)(nil)

// Strays has those of both exec and raw_exec, whose supervisors look alike.
func (d *driver) Strays(folders drivers.Folders) ([]drivers.Stray, error) {
	return supervised.Strays(folders, supervisor.RoleProcess, supervisor.RoleGuard)
}

func (d *driver) KillStray(ctx context.Context, folders drivers.Folders, stray drivers.Stray) error {
	// The groups are named after the state folder, so making them again gives the record that was lost.
	group := cgroup{folders.StateDir(stray)}
	if _, err := group.create(drivers.Limits{}); err != nil {
		return err
	}
	supervisor.KillPaused(group.stateDir)
	if err := supervised.KillStray(ctx, folders, stray, supervisor.RoleProcess, supervisor.RoleGuard); err != nil {
		return err
	}
	return group.remove(ctx)
}
