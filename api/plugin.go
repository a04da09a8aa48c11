package api

import (
	"context"
	"time"
)

// PluginCounts says how many of a plugin's instances work.
type PluginCounts struct {
	ControllerRequired                      bool
	ControllersHealthy, ControllersExpected int
	NodesHealthy, NodesExpected             int
}

// PluginStub is a plugin in a list.
type PluginStub struct {
	ID, Provider, Version string
	// Health is healthy, degraded if some instance is not, or unhealthy if no volume can be served.
	Health string
	PluginCounts
	Indexes
}

// Plugin is a CSI plugin and its instances.
type Plugin struct {
	PluginStub
	// Controllers and Nodes are keyed by node ID.
	Controllers, Nodes map[string]*CSIInfo
	Allocations        []*AllocStub
	// Namespaces are those that may run the plugin, as far as the token sees them.
	Namespaces []string `json:",omitempty"`
	Times
}

// CSIInfo is one role of a plugin on one node.
type CSIInfo struct {
	PluginID, AllocID        string
	Healthy                  bool
	HealthDescription        string
	UpdateTime               time.Time
	RequiresControllerPlugin bool
	RequiresTopologies       bool
	// Just one of these is set.
	ControllerInfo *CSIControllerInfo `json:",omitempty"`
	NodeInfo       *CSINodeInfo       `json:",omitempty"`
}

// CSIControllerInfo holds a controller's capabilities.
type CSIControllerInfo struct {
	SupportsCreateDelete, SupportsAttachDetach, SupportsReadOnlyAttach bool
	SupportsListVolumes, SupportsListVolumesAttachedNodes              bool
	SupportsCreateDeleteSnapshot, SupportsListSnapshots, SupportsClone bool
	SupportsGetCapacity, SupportsGet, SupportsCondition                bool
	SupportsExpand, SupportsModify                                     bool
}

// CSINodeInfo holds a node plugin's identity and capabilities.
type CSINodeInfo struct {
	// ID is the provider's ID of the node.
	ID string
	// MaxVolumes is zero if there is no limit.
	MaxVolumes                                       int64
	AccessibleTopology                               *CSITopology
	RequiresNodeStageVolume                          bool
	SupportsStats, SupportsExpand, SupportsCondition bool
}

// Plugins lists the plugins by ID.
func (c *Client) Plugins(ctx context.Context, q Query) ([]*PluginStub, Meta, error) {
	return read[[]*PluginStub](ctx, c, path("plugins"), q, "type", "csi")
}

// Plugin reads one plugin.
func (c *Client) Plugin(ctx context.Context, id string, q Query) (*Plugin, Meta, error) {
	return read[*Plugin](ctx, c, path("plugin", "csi", id), q)
}
