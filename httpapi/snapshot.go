package httpapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func createSnapshot(c *call) (any, error) {
	var request api.Snapshots
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	if len(request.Snapshots) != 1 || request.Snapshots[0] == nil || request.Snapshots[0].SourceVolumeID == "" {
		return nil, invalid("Snapshots must hold exactly one snapshot, with a SourceVolumeID")
	}
	want := request.Snapshots[0]
	// Nomad's SDK repeats the body's secrets in the header, which cannot hold every value.
	secrets := structs.Secrets(want.Secrets)
	if len(secrets) == 0 {
		var err error
		if secrets, err = c.secrets(); err != nil {
			return nil, err
		}
	}
	source := structs.VolumeKey{Namespace: c.namespace(), ID: want.SourceVolumeID}
	taken, err := c.server.Volumes.CreateSnapshot(c.ctx, state.CreateSnapshot{
		Volume: source, Name: want.Name, Parameters: want.Parameters, Secrets: secrets, Request: want.RequestID,
	})
	if err != nil {
		return nil, err
	}
	c.setIndex(taken.ModifyIndex)
	return &api.Snapshots{Snapshots: []*api.Snapshot{recordedSnapshotView(taken, taken.Provider)}}, nil
}

func deleteSnapshot(c *call) (any, error) {
	plugin, noPlugin := c.required("plugin_id")
	id, noID := c.required("snapshot_id")
	secrets, badSecrets := c.secrets()
	if err := cmp.Or(noPlugin, noID, badSecrets); err != nil {
		return nil, err
	}
	return c.outcome(c.server.Volumes.DeleteSnapshot(c.ctx, c.namespace(), structs.PluginID(plugin), id, secrets))
}

// snapshotQuery is what a list of snapshots asks of a plugin.
type snapshotQuery struct {
	plugin  structs.PluginID
	page    structs.ListRequest
	secrets structs.Secrets
}

func (c *call) snapshotQuery(snap *state.Snapshot) (snapshotQuery, error) {
	page, badPage := c.providerPage()
	secrets, badSecrets := c.secrets()
	q := snapshotQuery{plugin: structs.PluginID(c.params.Get("plugin_id")), page: page, secrets: secrets}
	id := c.params.Get("volume_id")
	switch err := cmp.Or(badPage, badSecrets); {
	case err == nil && id == "" && q.plugin == "":
		return q, invalid("give the parameter plugin_id or volume_id")
	case err != nil || id == "":
		return q, err
	}
	v, err := snap.NeedVolume(structs.VolumeKey{Namespace: c.namespace(), ID: id})
	switch {
	case err != nil:
		return q, err
	case cmp.Or(q.plugin, v.Plugin) != v.Plugin:
		return q, invalid("volume %q is of plugin %q, not %.140q", id, v.Plugin, q.plugin)
	case v.ExternalID == "":
		return q, errs.Errorf(errs.Conflict, "volume %q has yet to be created", id)
	}
	q.plugin, q.page.ExternalVolumeID = v.Plugin, v.ExternalID
	return q, nil
}

func listSnapshots(c *call) (any, error) {
	q, err := c.snapshotQuery(c.snapshot())
	if err != nil {
		return nil, err
	}
	found, next, err := c.server.Volumes.ListSnapshots(c.ctx, q.plugin, q.page, q.secrets)
	if err != nil {
		return nil, err
	}
	snap := c.snapshot()
	reply := &api.Snapshots{Snapshots: []*api.Snapshot{}, NextToken: next}
	for _, made := range found {
		if view := c.listedSnapshotView(snap, q.plugin, made); view != nil {
			reply.Snapshots = append(reply.Snapshots, view)
		}
	}
	c.setIndex(snap.Index())
	return reply, nil
}

// listedSnapshotView adds what Pannier knows. It is nil for a snapshot from a namespace that the token cannot list.
func (c *call) listedSnapshotView(snap *state.Snapshot, plugin structs.PluginID, made structs.ProviderSnapshot) *api.Snapshot {
	if record := snap.SnapshotByExternalID(plugin, made.ExternalID); record != nil && !record.Foreign {
		if !c.may(record.Volume.Namespace) {
			return nil
		}
		return recordedSnapshotView(record, made)
	}
	if c.hidesDisk(snap, plugin, made.ExternalVolumeID) {
		return nil
	}
	view := snapshotView(plugin, made)
	view.SourceVolumeID = valueOf(snap.VolumeByExternalID(plugin, made.ExternalVolumeID)).Spec.ID
	return view
}

func recordedSnapshotView(record *structs.Snapshot, made structs.ProviderSnapshot) *api.Snapshot {
	view := snapshotView(record.Key.Plugin, made)
	view.Name, view.SourceVolumeID, view.Parameters = record.Key.Name, record.Volume.ID, record.Parameters
	view.Phase, view.Failure = string(record.Phase), failureView(record.Progress.Failure)
	return view
}

func snapshotView(plugin structs.PluginID, made structs.ProviderSnapshot) *api.Snapshot {
	return &api.Snapshot{
		ID: made.ExternalID, PluginID: string(plugin), ExternalSourceVolumeID: made.ExternalVolumeID,
		SizeBytes: made.Size, CreateTime: max(made.CreatedAt.Unix(), 0), IsReady: made.Ready,
	}
}
