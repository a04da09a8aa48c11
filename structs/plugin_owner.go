package structs

import (
	"slices"
	"time"
)

// PluginOwner says who may run a plugin, and so be sent its volumes' calls and secrets.
type PluginOwner struct {
	Plugin PluginID
	// Namespaces may run it as jobs. They are sorted.
	Namespaces []string
	// Trusted is true if an agent's file or an operator brought it. Agents' files may then run it, and operators add namespaces.
	Trusted bool
	// UnusedSince is zero while a job, a node, a volume or a snapshot names the plugin.
	UnusedSince time.Time
}

// pluginIDKept is how long an unused ID stays its owner's, so that none changes hands while its job is being replaced.
const pluginIDKept = 30 * 24 * time.Hour

// Lapsed reports whether the ID has been unused for so long that it is free.
func (o *PluginOwner) Lapsed(now time.Time) bool {
	return !o.UnusedSince.IsZero() && now.Sub(o.UnusedSince) > pluginIDKept
}

// Admits reports whether the namespace may run the plugin. The empty one stands for agents' files.
func (o *PluginOwner) Admits(namespace string) bool {
	return namespace == "" && o.Trusted || slices.Contains(o.Namespaces, namespace)
}

// AsRefused returns the instance as one that its plugin's owner does not admit. It stays
// on show, but is sent nothing, and nothing that it says of the plugin is believed.
func (i *PluginInstance) AsRefused() *PluginInstance {
	next := *i
	next.Refused, next.Healthy, next.Controller, next.NodeInfo = true, false, nil, nil
	next.Description = "refused: the plugin's ID belongs to someone else"
	return &next
}
