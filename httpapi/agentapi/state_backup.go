package agentapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
)

func getStateBackups(c *rest.Call, snap *state.Snapshot) (any, error) {
	row := snap.StateBackups()
	shown := present.StateBackups(row)
	if row != nil {
		// More servers may have joined since it was enabled.
		if err := c.Server.StateBackups.CheckFolder(&row.Repository); err != nil {
			shown.Warnings = err.Error()
		}
	}
	return shown, nil
}

func enableStateBackups(c *rest.Call) (any, error) {
	var spec api.StateBackupSpec
	if err := c.Decode(&spec); err != nil {
		return nil, err
	}
	r, err := convert.StateRepository(&spec.Repository)
	if err != nil {
		return nil, err
	}
	to := structs.StateBackups{
		Repository: *r, Keep: calendar.DefaultKeep, Schedule: structs.BackupSchedule{Cron: cmp.Or(spec.Schedule, "@hourly"), TimeZone: spec.TimeZone},
	}
	if spec.Keep != nil {
		to.Keep = calendar.Keep(*spec.Keep)
	}
	if _, err := c.Wrote(c.Server.StateBackups.Enable(c.Context, to)); err != nil {
		return nil, err
	}
	return getStateBackups(c, c.Snapshot())
}

func disableStateBackups(c *rest.Call) (any, error) {
	if _, err := c.Wrote(c.Server.StateBackups.Disable(c.Context)); err != nil {
		return nil, err
	}
	return present.StateBackups(nil), nil
}

func createStateBackup(c *rest.Call) (any, error) {
	id, index, err := c.Server.StateBackups.Ask(c.Context)
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	return present.AskedStateBackup(id), nil
}
