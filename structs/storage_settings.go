package structs

import (
	"slices"
	"time"
)

// PluginSettings govern the calls to one plugin, and the release of its volumes.
type PluginSettings struct {
	MaxWaitForUnmount    time.Duration
	ForceDetachOnTimeout bool
	// DetachFences is the operator's word on whether a detach cuts a node off. Nil leaves it to fencingDrivers.
	DetachFences       *bool
	MaxConcurrentCalls int
	CallTimeout        time.Duration
	// DriftInterval is the time between comparisons with the provider's list. Zero is never.
	DriftInterval time.Duration
	// DriftMaxDisks is how many disks may be listed for each interval: a longer list is read less often. Zero is any number.
	DriftMaxDisks int
}

// StorageSettings are a server's storage settings. None turns off release or clean-up.
type StorageSettings struct {
	// DeferredDelete allows new delete-when-unused marks. Old ones are always finished.
	DeferredDelete bool
	// KeepReplaced is how long a volume's old disk is kept after a swap. Zero is until someone deletes it.
	KeepReplaced time.Duration
	Defaults     PluginSettings
	// Plugins holds the complete settings of each plugin that departs from the defaults.
	Plugins map[PluginID]PluginSettings
}

// DefaultStorageSettings returns the settings of a server that is given none.
func DefaultStorageSettings() StorageSettings {
	return StorageSettings{DeferredDelete: true, KeepReplaced: 7 * 24 * time.Hour, Defaults: PluginSettings{
		MaxWaitForUnmount:    6 * time.Minute,
		ForceDetachOnTimeout: true,
		MaxConcurrentCalls:   32,
		CallTimeout:          2 * time.Minute,
		DriftInterval:        time.Minute,
		DriftMaxDisks:        10_000,
	}}
}

// For returns the settings of the plugin.
func (s StorageSettings) For(plugin PluginID) PluginSettings {
	if own, ok := s.Plugins[plugin]; ok {
		return own
	}
	return s.Defaults
}

// fencingDrivers are the drivers, by their GetPluginInfo names, whose providers take a detached disk
// away from its machine. Many others offer a detach, and do nothing in it that a running writer would notice.
var fencingDrivers = []string{
	"ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "csi.hetzner.cloud",
	"dobs.csi.digitalocean.com", "cinder.csi.openstack.org", "linodebs.csi.linode.com",
}

// Fences reports whether a detach by the plugin, which may be nil, cuts a node off from the disk.
func (s PluginSettings) Fences(p *Plugin) bool {
	switch {
	case p == nil || !p.Attaches():
		return false
	case s.DetachFences != nil:
		return *s.DetachFences
	}
	return slices.Contains(fencingDrivers, p.Provider)
}
