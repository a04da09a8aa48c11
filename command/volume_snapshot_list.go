package command

import (
	"cmp"
	"net/http"
	"time"

	"github.com/pannier-io/pannier/api"
)

var volumeSnapshotList = &spec{
	name:     "volume snapshot list",
	args:     "[VOLUME]",
	summary:  "List the snapshots of a plugin, or of one volume",
	about:    "It reads every page. Without -plugin or VOLUME it asks every plugin, unless it is given secrets.",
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
			if len(args) == 0 && *plugin == "" && len(filter.Secrets) == 0 && query.NextToken == "" {
				return c.listAllSnapshots(query, out)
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
			snapshots, err := c.snapshotsOf(filter, query)
			if err != nil {
				return err
			}
			return out.print(c, snapshots, func() { c.table(snapshotTable(snapshots), "No snapshots") })
		}
	},
}

func (c *call) snapshotsOf(filter api.SnapshotFilter, query api.Query) ([]*api.Snapshot, error) {
	p := c.startProgress("Asking the plugin for its snapshots")
	defer p.stop()
	return api.All(query, func(q api.Query) ([]*api.Snapshot, api.Meta, error) {
		page, err := c.api.Snapshots(c.ctx, filter, q)
		return deref(page).Snapshots, api.Meta{NextToken: deref(page).NextToken}, err
	})
}

// listAllSnapshots passes over the plugins that take none. Any other failure is an error, as the list would be short.
func (c *call) listAllSnapshots(query api.Query, out *output) error {
	plugins, err := all(c, c.api.Plugins, api.Query{})
	if err != nil {
		return err
	}
	snapshots := []*api.Snapshot{}
	for _, plugin := range plugins {
		found, err := c.snapshotsOf(api.SnapshotFilter{PluginID: plugin.ID}, query)
		if api.StatusOf(err) == http.StatusBadRequest && len(plugins) > 1 {
			c.warn(err.Error())
		} else if err != nil {
			return err
		}
		snapshots = append(snapshots, found...)
	}
	return out.print(c, snapshots, func() { c.table(snapshotTable(snapshots), "No snapshots") })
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
