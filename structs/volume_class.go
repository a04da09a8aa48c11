package structs

import (
	"cmp"

	"github.com/pannier-io/pannier/structs/errs"
)

// VolumeClass is a named set of settings for volumes, shared by all namespaces.
type VolumeClass struct {
	Name string
	// Default marks the one class that serves provision requests that name none.
	Default  bool
	Settings VolumeSettings
	// Terminating marks a deleted class that volumes still name. It takes no new ones.
	Terminating              bool
	CreateIndex, ModifyIndex uint64
}

// Validate checks all that can be checked with no state and no plugin.
func (c *VolumeClass) Validate() error {
	return cmp.Or(Required(ValidateID, "name", c.Name), Required(ValidateID, "plugin_id", string(c.Settings.Plugin)), c.Settings.validate())
}

// Accepts returns nil if a volume of the plugin may join the class.
func (c *VolumeClass) Accepts(plugin PluginID) error {
	switch {
	case c.Terminating:
		return errs.Errorf(errs.Conflict, "class %q is being deleted", c.Name)
	case plugin != c.Settings.Plugin:
		return errs.Errorf(errs.Invalid, "class %q is for plugin %q, not %q", c.Name, c.Settings.Plugin, plugin)
	}
	return nil
}
