package api

import (
	"context"
	"net/http"
)

// HostVolumeSpec is the part of a dynamic host volume that its user gives.
type HostVolumeSpec struct {
	// ID is empty for a new volume, and is then chosen by the servers.
	ID                        string                  `hcl:"id"`
	Namespace                 string                  `hcl:"namespace"`
	Name                      string                  `hcl:"name,required"`
	PluginID                  string                  `hcl:"plugin_id"`
	NodePool                  string                  `hcl:"node_pool"`
	NodeID                    string                  `hcl:"node_id"`
	Constraints               []*Constraint           `hcl:"constraint" json:",omitempty"`
	RequestedCapacityMinBytes int64                   `hcl:"capacity_min,bytes"`
	RequestedCapacityMaxBytes int64                   `hcl:"capacity_max,bytes"`
	RequestedCapabilities     []*HostVolumeCapability `hcl:"capability"`
	Parameters                map[string]string       `hcl:"parameters" json:",omitempty"`
}

// HostVolumeCapability is one way in which a dynamic host volume may be used.
type HostVolumeCapability struct {
	AccessMode     string `hcl:"access_mode"`
	AttachmentMode string `hcl:"attachment_mode"`
}

// DynamicHostVolume is a directory on a node's disk, which jobs mount by its name.
type DynamicHostVolume struct {
	HostVolumeSpec
	CapacityBytes int64
	// State is pending, ready or unavailable.
	State string
	Indexes
	// CreateTime and ModifyTime are in nanoseconds since 1970.
	CreateTime, ModifyTime int64
	// Allocations are left out of a list.
	Allocations []*AllocStub `json:",omitempty"`
}

// HostVolumeReply answers the creation or the update of a dynamic host volume.
type HostVolumeReply struct {
	Volume   *DynamicHostVolume
	Warnings string
}

// HostVolumes lists dynamic host volumes by namespace and ID: all, or those of one node.
func (c *Client) HostVolumes(ctx context.Context, node string, q Query) ([]*DynamicHostVolume, Meta, error) {
	return read[[]*DynamicHostVolume](ctx, c, path("volumes"), q, "type", "host", "node_id", node)
}

// HostVolume reads one dynamic host volume.
func (c *Client) HostVolume(ctx context.Context, id string, q Query) (*DynamicHostVolume, Meta, error) {
	return read[*DynamicHostVolume](ctx, c, path("volume", "host", id), q)
}

// CreateHostVolume makes a dynamic host volume, or updates the one whose ID the spec has.
func (c *Client) CreateHostVolume(ctx context.Context, spec *HostVolumeSpec) (*HostVolumeReply, error) {
	return send[*HostVolumeReply](ctx, c, http.MethodPut, path("volume", "host", "create"), struct{ Volume *HostVolumeSpec }{spec})
}

// DeleteHostVolume destroys an unused dynamic host volume. With force it only forgets one whose disk cannot be reached.
func (c *Client) DeleteHostVolume(ctx context.Context, id string, force bool) (*Outcome, error) {
	return send[*Outcome](ctx, c, http.MethodDelete, path("volume", "host", id), nil, "force", flag(force))
}

// HostVolumeClaim ties one index of a group to the sticky host volume that it last had.
type HostVolumeClaim struct {
	ID, Namespace, JobID, TaskGroupName, AllocID string
	// VolumeID is empty for a volume from an agent's file.
	VolumeID, VolumeName string
	Indexes
}

// HostVolumeClaims lists the claims on sticky host volumes.
func (c *Client) HostVolumeClaims(ctx context.Context, q Query) ([]*HostVolumeClaim, Meta, error) {
	return read[[]*HostVolumeClaim](ctx, c, path("volumes", "claims"), q)
}

// DeleteHostVolumeClaim lets the claim's index start on any node that has volumes of the same names.
func (c *Client) DeleteHostVolumeClaim(ctx context.Context, id string) error {
	return c.do(ctx, http.MethodDelete, path("volumes", "claim", id), nil)
}
