package structs

import (
	"cmp"
	"fmt"

	"github.com/pannier-io/pannier/structs/errs"
)

// need returns nil if the plugin's controller has the capability, which what names for a message.
func (p *Plugin) need(what string, has func(*ControllerInfo) bool) error {
	switch {
	case p.NodeOnly:
		return errs.Errorf(errs.Unavailable, "plugin %q cannot %s without a controller, and only node plugins of it run", p.ID, what)
	case p.Controller == nil && p.Attaches():
		return errs.Errorf(errs.Unavailable, "plugin %q cannot %s yet: no controller of it has been seen", p.ID, what)
	case p.Controller == nil:
		return errs.Errorf(errs.Invalid, "plugin %q cannot %s: it has no controller", p.ID, what)
	case !has(p.Controller):
		return errs.Errorf(errs.Invalid, "plugin %q cannot %s", p.ID, what)
	}
	return nil
}

// Allows returns nil if the plugin can do the work that turns the volume before,
// which may be nil, into after. It also reports whether that needs a controller.
func (p *Plugin) Allows(before, after *Volume) (needsController bool, err error) {
	if before == nil {
		before = &Volume{}
	}
	if after.Spec.Grow != nil && before.Spec.Grow == nil {
		if err := p.AllowsGrowing(); err != nil {
			return false, fmt.Errorf("grow: %w", err)
		}
	}
	if after.Creation != nil {
		return true, p.allowsCreate(after)
	}
	if after.Modification != nil && after.Modification != before.Modification {
		needsController, err = true, p.allowsModify()
	}
	if after.Expansion != nil && after.Expansion != before.Expansion && !p.ExpandsOnNodeOnly() {
		needsController, err = true, cmp.Or(err, p.AllowsGrowing())
	}
	return needsController, err
}

func (p *Plugin) allowsCreate(v *Volume) error {
	err := p.need("create volumes", func(c *ControllerInfo) bool { return c.CreateDelete })
	settings := v.Settings()
	if len(settings.MutableParameters) > 0 {
		err = cmp.Or(err, p.allowsModify())
	}
	if !settings.Topology.IsZero() {
		err = cmp.Or(err, p.need("honour a topology_request", func(c *ControllerInfo) bool { return c.Topology }))
	}
	if v.Spec.CloneID != "" {
		err = cmp.Or(err, p.need("clone volumes", func(c *ControllerInfo) bool { return c.Clone }))
	}
	if v.Spec.SnapshotID != "" {
		err = cmp.Or(err, p.AllowsSnapshots())
	}
	return err
}

func (p *Plugin) allowsModify() error {
	return p.need("set mutable parameters", func(c *ControllerInfo) bool { return c.Modify })
}

// AllowsDelete returns nil if the plugin can delete the volume, or need not.
func (p *Plugin) AllowsDelete(v *Volume) error {
	if !v.MayExist() {
		return nil
	}
	return p.need("delete volumes (deregister forgets one)", func(c *ControllerInfo) bool { return c.CreateDelete })
}

// AllowsSnapshots returns nil if the plugin takes, restores and deletes snapshots.
func (p *Plugin) AllowsSnapshots() error {
	return p.need("work with snapshots", func(c *ControllerInfo) bool { return c.Snapshot })
}

// AllowsGroupSnapshots returns nil if the plugin takes group snapshots, and makes volumes from their members.
func (p *Plugin) AllowsGroupSnapshots() error {
	return p.need("take group snapshots", func(c *ControllerInfo) bool { return c.GroupSnapshot && c.Snapshot })
}

// AllowsGrowing returns nil if the plugin expands volumes, or is nil and so not known.
func (p *Plugin) AllowsGrowing() error {
	if p == nil || p.ExpandsOnNodeOnly() {
		return nil
	}
	return p.need("expand volumes", func(c *ControllerInfo) bool { return c.Expand })
}

// AllowsListing returns nil if the plugin lists its volumes.
func (p *Plugin) AllowsListing() error {
	return p.need("list its volumes", func(c *ControllerInfo) bool { return c.ListVolumes })
}
