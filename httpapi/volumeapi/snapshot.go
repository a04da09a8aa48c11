package volumeapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func createSnapshot(c *rest.Call) (any, error) {
	var request api.Snapshots
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	if len(request.Snapshots) != 1 || request.Snapshots[0] == nil || request.Snapshots[0].SourceVolumeID == "" {
		return nil, rest.Invalid("Snapshots must hold exactly one snapshot, with a SourceVolumeID")
	}
	want := request.Snapshots[0]
	// Nomad's SDK repeats the body's secrets in the header, which cannot hold every value.
	secrets := structs.Secrets(want.Secrets)
	if len(secrets) == 0 {
		var err error
		if secrets, err = c.Secrets(); err != nil {
			return nil, err
		}
	}
	source := structs.VolumeKey{Namespace: c.Namespace(), ID: want.SourceVolumeID}
	taken, err := c.Server.Volumes.CreateSnapshot(c.Context, state.CreateSnapshot{
		Volume: source, Name: want.Name, Parameters: want.Parameters, Secrets: secrets, Request: want.RequestID, Caller: c.Caller(source.Namespace),
	})
	if err != nil {
		return nil, err
	}
	c.SetIndex(taken.ModifyIndex)
	return &api.Snapshots{Snapshots: []*api.Snapshot{recordedSnapshotView(taken, taken.Provider)}}, nil
}

func deleteSnapshot(c *rest.Call) (any, error) {
	plugin, noPlugin := c.Params.Required("plugin_id")
	id, noID := c.Params.Required("snapshot_id")
	secrets, badSecrets := c.Secrets()
	if err := cmp.Or(noPlugin, noID, badSecrets); err != nil {
		return nil, err
	}
	return replies{c}.outcome(c.Server.Volumes.DeleteSnapshot(c.Context, state.DeleteSnapshot{
		Namespace: c.Namespace(), Plugin: structs.PluginID(plugin), ID: id, Secrets: secrets, Caller: c.Caller(c.Namespace()),
	}))
}

// readSnapshotQuery is what a list of snapshots asks of a plugin.
type snapshotQuery struct {
	plugin  structs.PluginID
	page    structs.ListRequest
	secrets structs.Secrets
}

func readSnapshotQuery(c *rest.Call, snap *state.Snapshot) (snapshotQuery, error) {
	page, badPage := providerPage(c)
	secrets, badSecrets := c.Secrets()
	q := snapshotQuery{plugin: structs.PluginID(c.Params.Get("plugin_id")), page: page, secrets: secrets}
	id := c.Params.Get("volume_id")
	switch err := cmp.Or(badPage, badSecrets); {
	case err == nil && id == "" && q.plugin == "":
		return q, rest.Invalid("give the parameter plugin_id or volume_id")
	case err != nil || id == "":
		return q, err
	}
	v, err := snap.NeedVolume(structs.VolumeKey{Namespace: c.Namespace(), ID: id})
	switch {
	case err != nil:
		return q, err
	case cmp.Or(q.plugin, v.Plugin) != v.Plugin:
		return q, rest.Invalid("volume %q is of plugin %q, not %.140q", id, v.Plugin, q.plugin)
	case v.ExternalID == "":
		return q, errs.Errorf(errs.Conflict, "volume %q has yet to be created", id)
	}
	q.plugin, q.page.ExternalVolumeID = v.Plugin, v.ExternalID
	if !c.Caller(v.Spec.Namespace).MaySteer() {
		_, err = v.Steer(secrets.SteeringKey())
	}
	return q, err
}

func listSnapshots(c *rest.Call) (any, error) {
	q, err := readSnapshotQuery(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	found, next, err := c.Server.Volumes.ListSnapshots(c.Context, q.plugin, q.page, q.secrets)
	if err != nil {
		return nil, err
	}
	snap := c.Snapshot()
	reply := &api.Snapshots{Snapshots: []*api.Snapshot{}, NextToken: sealPageToken(c, next)}
	for _, made := range found {
		if view := listedSnapshotView(c, snap, q.plugin, made); view != nil {
			reply.Snapshots = append(reply.Snapshots, view)
		}
	}
	c.SetIndex(snap.Index())
	return reply, nil
}

// listedSnapshotView adds what Pannier knows. It is nil for a snapshot from a namespace that the token cannot list.
func listedSnapshotView(c *rest.Call, snap *state.Snapshot, plugin structs.PluginID, made structs.ProviderSnapshot) *api.Snapshot {
	if record := snap.SnapshotByExternalID(plugin, made.ExternalID); record != nil && !record.Foreign {
		if !c.May(record.Volume.Namespace) {
			return nil
		}
		view := recordedSnapshotView(record, made)
		if !c.ReadsVolumes(record.Volume.Namespace) {
			view.Parameters, view.Failure = nil, nil
		}
		return view
	}
	owners := snap.Provenances(plugin, structs.ObjectSnapshot, made.ExternalID)
	if len(owners) == 0 {
		owners = snap.Provenances(plugin, structs.ObjectDisk, made.ExternalVolumeID)
	}
	if !mayList(c, owners) {
		return nil
	}
	view := snapshotView(plugin, made)
	if v := snap.VolumeByExternalID(plugin, made.ExternalVolumeID); v != nil && c.May(v.Spec.Namespace) {
		view.SourceVolumeID = v.Spec.ID
	}
	return view
}

func recordedSnapshotView(record *structs.Snapshot, made structs.ProviderSnapshot) *api.Snapshot {
	view := snapshotView(record.Key.Plugin, made)
	view.Name, view.SourceVolumeID, view.Parameters = record.Key.Name, record.Volume.ID, record.Parameters
	view.Phase, view.Failure = string(record.Phase), present.Failure(record.Progress.Failure)
	return view
}

func snapshotView(plugin structs.PluginID, made structs.ProviderSnapshot) *api.Snapshot {
	return &api.Snapshot{
		ID: made.ExternalID, PluginID: string(plugin), ExternalSourceVolumeID: made.ExternalVolumeID,
		SizeBytes: made.Size, CreateTime: max(made.CreatedAt.Unix(), 0), IsReady: made.Ready,
	}
}
