package workload

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs/calendar"
)

func TestBadBackupBlocksNameTheirFault(t *testing.T) {
	group := func() *Group {
		return &Group{
			Tasks:   []*Task{{Name: "db"}, {Name: "init", Hook: HookPrestart}},
			Volumes: []*VolumeRequest{{Name: "data", Type: VolumeCSI}, {Name: "certs", Type: VolumeHost}},
			Backup: &BackupPolicy{
				Schedule: "@daily", Verify: "@weekly", TimeZone: "Europe/Berlin", Repository: "offsite", MaxPause: time.Second,
				After: []TaskCommand{{Task: "db", Command: "true"}},
			},
		}
	}
	must.NoError(t, group().validateBackup())
	for want, spoil := range map[string]func(*Group, *BackupPolicy){
		"nothing to back up":        func(g *Group, _ *BackupPolicy) { g.Volumes[0].Provision = &Provision{Ephemeral: true} },
		`schedule "0 0 3 * * *"`:    func(_ *Group, p *BackupPolicy) { p.Schedule = "0 0 3 * * *" },
		`verify "168h"`:             func(_ *Group, p *BackupPolicy) { p.Verify = "168h" },
		`time_zone "Berlin"`:        func(_ *Group, p *BackupPolicy) { p.TimeZone = "Berlin" },
		"verify needs a schedule":   func(_ *Group, p *BackupPolicy) { p.Schedule = "" },
		"verify needs a repository": func(_ *Group, p *BackupPolicy) { p.Repository = "" },
		"keep needs a schedule":     func(_ *Group, p *BackupPolicy) { p.Schedule, p.Keep = "", &calendar.Keep{Last: 1} },
		"would keep nothing":        func(_ *Group, p *BackupPolicy) { p.Keep = &calendar.Keep{} },
		"daily is -1":               func(_ *Group, p *BackupPolicy) { p.Keep = &calendar.Keep{Daily: -1} },
		"max_pause is 0s":           func(_ *Group, p *BackupPolicy) { p.MaxPause = 0 },
		"task is required":          func(_ *Group, p *BackupPolicy) { p.After[0].Task = "" },
		"not one of the group's":    func(_ *Group, p *BackupPolicy) { p.After[0].Task = "web" },
		"does not keep running":     func(_ *Group, p *BackupPolicy) { p.After[0].Task = "init" },
		"command is required":       func(_ *Group, p *BackupPolicy) { p.After[0].Command = "" },
	} {
		g := group()
		spoil(g, g.Backup)
		must.ErrorContains(t, g.validateBackup(), want)
	}
}
