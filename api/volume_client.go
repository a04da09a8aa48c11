package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// VolumeFilter narrows a list of volumes.
type VolumeFilter struct {
	PluginID, NodeID string
	// Stuck keeps those with a step that is failing or waiting.
	Stuck bool
	// UnusedFor keeps those that have had no claim for that long.
	UnusedFor time.Duration
}

// Volumes lists volumes by namespace and ID.
func (c *Client) Volumes(ctx context.Context, f VolumeFilter, q Query) ([]*VolumeStub, Meta, error) {
	return read[[]*VolumeStub](ctx, c, path("volumes"), q, "type", "csi",
		"plugin_id", f.PluginID, "node_id", f.NodeID, "stuck", flag(f.Stuck), "unused_for", duration(f.UnusedFor))
}

func volumePath(id string, rest ...string) string {
	return path(append([]string{"volume", "csi", id}, rest...)...)
}

// Volume reads one volume.
func (c *Client) Volume(ctx context.Context, id string, q Query) (*Volume, Meta, error) {
	return read[*Volume](ctx, c, volumePath(id), q)
}

// ExplainVolume says what a volume is doing, and why.
func (c *Client) ExplainVolume(ctx context.Context, id string, q Query) (*Explanation, Meta, error) {
	return read[*Explanation](ctx, c, volumePath(id, "explain"), q)
}

// CreateVolume makes a volume at its provider, or updates the one of that ID.
func (c *Client) CreateVolume(ctx context.Context, spec *VolumeSpec) (*VolumesReply, error) {
	return send[*VolumesReply](ctx, c, http.MethodPut, volumePath(spec.ID, "create"), VolumesRequest{[]*VolumeSpec{spec}})
}

// RegisterVolume records a volume that the provider has already, or updates the one of that ID.
func (c *Client) RegisterVolume(ctx context.Context, spec *VolumeSpec) (*VolumesReply, error) {
	return send[*VolumesReply](ctx, c, http.MethodPut, volumePath(spec.ID), VolumesRequest{[]*VolumeSpec{spec}})
}

// ModifyVolume changes a volume's mutable parameters.
func (c *Client) ModifyVolume(ctx context.Context, id string, change ModifyRequest) (*VolumesReply, error) {
	return send[*VolumesReply](ctx, c, http.MethodPut, volumePath(id, "modify"), change)
}

// ExpandVolume grows a volume.
func (c *Client) ExpandVolume(ctx context.Context, id string, bytes int64) (*VolumesReply, error) {
	return send[*VolumesReply](ctx, c, http.MethodPut, volumePath(id, "expand"), ExpandRequest{bytes})
}

// DeregisterVolume forgets a volume and leaves its data with the provider.
func (c *Client) DeregisterVolume(ctx context.Context, id string, force bool) (*ReleaseReply, error) {
	return send[*ReleaseReply](ctx, c, http.MethodDelete, volumePath(id), nil, "force", flag(force))
}

// DetachVolume releases a volume from the node with that ID or prefix, which need no longer exist.
func (c *Client) DetachVolume(ctx context.Context, id, node string, force bool) (*ReleaseReply, error) {
	return send[*ReleaseReply](ctx, c, http.MethodDelete, volumePath(id, "detach"), nil, "node", node, "force", flag(force))
}

// DeleteVolume destroys a volume that is not in use.
func (c *Client) DeleteVolume(ctx context.Context, id string, secrets map[string]string) (*Outcome, error) {
	return withSecrets[*Outcome](ctx, c, secrets, request{method: http.MethodDelete, path: volumePath(id, "delete")})
}

// DeleteVolumeWhenUnused marks a volume to be destroyed after its last release.
func (c *Client) DeleteVolumeWhenUnused(ctx context.Context, id string, secrets map[string]string) (*Outcome, error) {
	return withSecrets[*Outcome](ctx, c, secrets, request{method: http.MethodPut, path: volumePath(id, "delete-when-unused")})
}

// UndoDeleteVolume takes that mark away.
func (c *Client) UndoDeleteVolume(ctx context.Context, id string) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodDelete, volumePath(id, "delete-when-unused"), nil)
}

// ConfirmVolume lets a volume go on that the restore of a backup has held.
func (c *Client) ConfirmVolume(ctx context.Context, id string) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodPut, volumePath(id, "confirm"), nil)
}

// ExternalVolumes reads one page of a provider's volumes.
func (c *Client) ExternalVolumes(ctx context.Context, pluginID string, q Query) (*ExternalVolumes, error) {
	page, _, err := read[*ExternalVolumes](ctx, c, path("volumes", "external"), q, "plugin_id", pluginID)
	return page, err
}

// CreateSnapshot takes a snapshot, and waits a while for it to be ready. Asking
// again with the same name and RequestID waits on for the same snapshot.
func (c *Client) CreateSnapshot(ctx context.Context, want *Snapshot) (*Snapshot, error) {
	reply, err := send[Snapshots](ctx, c, http.MethodPut, path("volumes", "snapshot"), Snapshots{Snapshots: []*Snapshot{want}})
	if err != nil {
		return nil, err
	}
	if len(reply.Snapshots) != 1 {
		return nil, fmt.Errorf("the reply holds %d snapshots, not one", len(reply.Snapshots))
	}
	return reply.Snapshots[0], nil
}

// SnapshotFilter says whose snapshots to list. It needs a plugin, a volume or both.
type SnapshotFilter struct {
	PluginID, VolumeID string
	Secrets            map[string]string
}

// Snapshots reads one page of snapshots.
func (c *Client) Snapshots(ctx context.Context, f SnapshotFilter, q Query) (*Snapshots, error) {
	return withSecrets[*Snapshots](ctx, c, f.Secrets, request{
		method: http.MethodGet, path: path("volumes", "snapshot"),
		params: q.params("plugin_id", f.PluginID, "volume_id", f.VolumeID),
	})
}

// DeleteSnapshot destroys the snapshot with that name or provider's ID.
func (c *Client) DeleteSnapshot(ctx context.Context, pluginID, snapshot string, secrets map[string]string) (*Outcome, error) {
	return withSecrets[*Outcome](ctx, c, secrets, request{
		method: http.MethodDelete, path: path("volumes", "snapshot"),
		params: params("plugin_id", pluginID, "snapshot_id", snapshot),
	})
}

func withSecrets[T any](ctx context.Context, c *Client, secrets map[string]string, r request) (T, error) {
	r.header = http.Header{}
	for _, key := range slices.Sorted(maps.Keys(secrets)) {
		r.header.Add(HeaderSecret, url.QueryEscape(key)+"="+url.QueryEscape(secrets[key]))
	}
	reply, _, err := call[T](ctx, c, r)
	return reply, err
}

// VolumeClasses lists the classes by name.
func (c *Client) VolumeClasses(ctx context.Context, q Query) ([]*VolumeClass, Meta, error) {
	return read[[]*VolumeClass](ctx, c, path("volume-classes"), q)
}

// VolumeClass reads one class.
func (c *Client) VolumeClass(ctx context.Context, name string, q Query) (*VolumeClass, Meta, error) {
	return read[*VolumeClass](ctx, c, path("volume-class", name), q)
}

// ApplyVolumeClass makes or updates a class.
func (c *Client) ApplyVolumeClass(ctx context.Context, spec *VolumeClassSpec) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodPut, path("volume-class", spec.Name), spec)
}

// DeleteVolumeClass removes a class. The outcome is pending while volumes name it.
func (c *Client) DeleteVolumeClass(ctx context.Context, name string) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodDelete, path("volume-class", name), nil)
}
