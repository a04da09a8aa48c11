package command

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/api"
)

var volumeSnapshotList = &spec{
	name:     "volume snapshot list",
	args:     "[VOLUME]",
	summary:  "List the snapshots of a plugin, or of one volume",
	about:    "It reads every page. -plugin may be left out if there is only one plugin.",
	examples: []string{"volume snapshot list", "volume snapshot list db"},
	setup: func(f *flags) action {
		f.forNomad("verbose")
		out, secrets := f.output(), f.secrets()
		plugin := f.String("plugin", "", "List the snapshots of `PLUGIN`.")
		var query api.Query
		f.IntVar(&query.PerPage, "per-page", 100, "Ask the plugin for `N` at a time.")
		f.StringVar(&query.NextToken, "page-token", "", "Start at the plugin's page `TOKEN`.")
		return func(c *call, args []string) (err error) {
			var filter api.SnapshotFilter
			if filter.Secrets, err = secrets.toMap("-secret"); err != nil {
				return err
			}
			if len(args) > 0 {
				c, filter.VolumeID, err = c.findVolume(args[0])
			}
			if err == nil && (len(args) == 0 || *plugin != "") {
				filter.PluginID, err = c.findPlugin(*plugin)
			}
			if err != nil {
				return err
			}
			p := c.startProgress("Asking the plugin for its snapshots")
			snapshots, err := api.All(query, func(q api.Query) ([]*api.Snapshot, api.Meta, error) {
				page, err := c.api.Snapshots(c.ctx, filter, q)
				return deref(page).Snapshots, api.Meta{NextToken: deref(page).NextToken}, err
			})
			if p.stop(); err != nil {
				return err
			}
			return out.print(c, snapshots, func() { c.table(snapshotTable(snapshots), "No snapshots") })
		}
	},
}

func snapshotTable(snapshots []*api.Snapshot) *table {
	t := newTable("Snapshot ID", "Name", "Volume ID", "Size", "Create Time", "Ready?")
	for _, s := range snapshots {
		ready := str(s.IsReady)
		if s.Failure != nil {
			ready += " (" + s.Phase + ": " + s.Failure.Error + ")"
		}
		t.add(s.ID, s.Name, cmp.Or(s.SourceVolumeID, s.ExternalSourceVolumeID), formatSize(s.SizeBytes), formatTime(time.Unix(s.CreateTime, 0)), ready)
	}
	return t
}
