package structs

import (
	"slices"
	"time"
)

// ManifestThawable is set to "true" in the manifest of a plugin that throws a copy away if its
// volume was thawed meanwhile, so that a node may thaw without knowing whether the plugin is dead.
const ManifestThawable = "pannier.io/thawable"

// ManifestDrafts is set to "true" in the manifest of a plugin that has ControllerInfo.Drafts.
const ManifestDrafts = "pannier.io/drafts"

// What the built-in plugin calls itself, and how a volume's context says what that is made of.
const (
	BuiltInProvider  = "local.pannier.io"
	BuiltInKindKey   = "kind"
	BuiltInDirectory = "directory"
	BuiltInImage     = "image"
)

// PluginType is the part of a plugin that a task or a socket provides.
type PluginType string

// The types of plugin. A monolith is reported as one instance of each of the others.
const (
	PluginController PluginType = "controller"
	PluginNode       PluginType = "node"
	PluginMonolith   PluginType = "monolith"
)

// Provides reports whether a plugin of this type plays the role.
func (t PluginType) Provides(role PluginType) bool { return t == role || t == PluginMonolith }

// PluginInstance is one role of a plugin on one node. The node lists it from
// the moment that it supervises it, healthy or not.
type PluginInstance struct {
	Plugin PluginID
	// Role is PluginController or PluginNode.
	Role PluginType
	Node NodeID
	// Alloc is empty for a socket named in the agent's file.
	Alloc AllocID
	// Namespace is the allocation's, which the state may have forgotten. Refused is set by the servers: see AsRefused.
	Namespace string `codec:",omitempty" since:"2,optional"`
	Refused   bool   `codec:",omitempty" since:"2,optional"`
	// Run changes whenever the agent forgets the calls that it has seen.
	Run string

	Healthy bool
	// Exited is true if the process is known to be gone, and its calls with it.
	Exited      bool
	Description string

	Provider, Version string
	// Controller and NodeInfo are nil until an instance in that role has answered.
	Controller *ControllerInfo
	NodeInfo   *NodePluginInfo

	// The servers set the rest. HealthyIndex is the entry in which it last turned healthy.
	UpdatedAt                 time.Time
	CreateIndex, HealthyIndex uint64
}

// ControllerInfo holds a controller's capabilities.
type ControllerInfo struct {
	CreateDelete, Clone, Attach, AttachReadOnly bool
	Snapshot, ListSnapshots                     bool
	ListVolumes, ListPublishedNodes             bool
	GetVolume, GetCapacity, Condition           bool
	Modify, Expand                              bool
	// ExpandOffline is true if the plugin grows only volumes that are not in use.
	ExpandOffline bool
	Topology      bool
	GroupSnapshot bool `codec:",omitempty" since:"2,optional"`
	// Drafts is true if its snapshots are copies, of which the most can be made ahead: see SnapshotDraft.
	Drafts bool `codec:",omitempty" since:"2,optional"`
}

// NodePluginInfo holds a node plugin's identity and capabilities.
type NodePluginInfo struct {
	// ExternalNodeID is the provider's ID of the node. It is never empty: that would mean all nodes.
	ExternalNodeID string
	// MaxVolumes is the provider's limit on attachments. Zero is none.
	MaxVolumes int64
	Topology   Topology
	// NeedsController is true if the plugin has a controller service, unless
	// this instance could tell that the service does not attach.
	NeedsController                 bool
	Stage, Stats, Expand, Condition bool
}

// Plugin is what is remembered of a plugin while it has instances, volumes or
// jobs. Its health and counts are worked out from those.
type Plugin struct {
	ID                PluginID
	Provider, Version string
	// Controller and NodeInfo are from the last instances that answered; nil if none ever has.
	Controller *ControllerInfo
	NodeInfo   *NodePluginInfo
	// NodeOnly is true while the plugin is used without the controller that its driver has.
	NodeOnly bool `codec:",omitempty" since:"2"`
	// NodeDisks is true for the plugin that agents run themselves, in which each node has a folder of its own.
	NodeDisks bool `codec:",omitempty" since:"2"`

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// Attaches reports whether the plugin's volumes are attached by a controller.
// While a controller is awaited that is assumed, so that no mount skips a needed attach.
func (p *Plugin) Attaches() bool {
	switch {
	case p == nil:
		return true
	case p.Controller != nil:
		return p.Controller.Attach
	}
	return !p.NodeOnly && (p.NodeInfo == nil || p.NodeInfo.NeedsController)
}

// RunsNodeOnly works out NodeOnly. A node plugin cannot be asked whether its controller attaches, and most
// that are run alone do not. announced is true if a job or a node has a controller that has yet to answer.
// Volumes that are in use without one do not come to wait for it.
func (p *Plugin) RunsNodeOnly(announced, hasVolumes bool) bool {
	unknown := p.Controller == nil && p.NodeInfo != nil && p.NodeInfo.NeedsController && !slices.Contains(fencingDrivers, p.Provider)
	return unknown && (!announced || p.NodeOnly && hasVolumes)
}

// stagingShareDrivers stage their volumes, and yet find them by the context alone.
var stagingShareDrivers = []string{"smb.csi.k8s.io", "org.democratic-csi.node-manual"}

// unstagedIDDrivers do not stage, and yet go by the external ID. JuiceFS names its own mount point after it.
var unstagedIDDrivers = []string{"efs.csi.aws.com", "csi.juicefs.com", "linstor.csi.linbit.com"}

// MountsByContext reports whether the plugin may ignore a volume's external ID, as drivers of network shares do.
// One that attaches or stages has a disk behind each ID.
func (p *Plugin) MountsByContext() bool {
	if p.Attaches() || p.NodeInfo == nil || slices.Contains(unstagedIDDrivers, p.Provider) {
		return false
	}
	return !p.NodeInfo.Stage || slices.Contains(stagingShareDrivers, p.Provider)
}

// IsBuiltIn reports whether the plugin, which may be nil, is Pannier's own.
func (p *Plugin) IsBuiltIn() bool { return p != nil && p.Provider == BuiltInProvider }

// ExpandsOffline reports whether the plugin grows only volumes that are not in use.
func (p *Plugin) ExpandsOffline() bool {
	return p != nil && p.Controller != nil && p.Controller.ExpandOffline
}

// ExpandsOnNodeOnly reports whether the plugin grows volumes with no controller call.
func (p *Plugin) ExpandsOnNodeOnly() bool {
	return p != nil && p.NodeInfo != nil && p.NodeInfo.Expand &&
		(p.Controller != nil && !p.Controller.Expand || p.Controller == nil && !p.NodeInfo.NeedsController)
}

// PluginHealth counts a plugin's instances. One on a down node is not healthy.
type PluginHealth struct {
	ControllersHealthy, ControllersExpected int
	NodesHealthy, NodesExpected             int
}
