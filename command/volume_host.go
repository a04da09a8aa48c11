package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/volumespec"
)

// hostType is the -type flag, and is true for a dynamic host volume.
func (f *flags) hostType() *bool {
	host := new(bool)
	f.Func("type", "The `TYPE` of volume: csi, or host for a dynamic host volume.", func(value string) error {
		if *host = strings.EqualFold(value, "host"); !*host && !strings.EqualFold(value, "csi") {
			return fmt.Errorf("the types are %q and %q", "csi", "host")
		}
		return nil
	})
	return host
}

// parseHostSpec returns nil for the spec of another type of volume.
func parseHostSpec(name string, text []byte) (*api.HostVolumeSpec, error) {
	spec, err := volumespec.ParseHost(name, text)
	if spec == nil {
		return nil, err
	}
	if _, err := convert.HostVolumeSpec(spec); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return spec, nil
}

func (c *call) createHostVolume(spec *api.HostVolumeSpec, out *output) error {
	spec.Namespace = cmp.Or(spec.Namespace, c.api.Namespace())
	reply, err := c.api.CreateHostVolume(c.ctx, spec)
	if err != nil {
		return err
	}
	return out.print(c, reply, func() {
		done := "Created"
		if spec.ID != "" {
			done = "Updated"
		}
		c.say("%s host volume %s with ID %s on node %s", done, reply.Volume.Name, reply.Volume.ID, shortID(reply.Volume.NodeID))
		c.warn(reply.Warnings)
	})
}

func (c *call) deleteHostVolume(id string, force bool, out *output) error {
	outcome, err := c.api.DeleteHostVolume(c.ctx, id, force)
	if err != nil {
		return err
	}
	return out.print(c, outcome, func() {
		c.say("Successfully deleted volume %q!", id)
		c.warn(outcome.Warnings)
	})
}

func (c *call) hostVolumes(node string) func(context.Context, api.Query) ([]*api.DynamicHostVolume, api.Meta, error) {
	return func(ctx context.Context, q api.Query) ([]*api.DynamicHostVolume, api.Meta, error) {
		return c.api.HostVolumes(ctx, node, q)
	}
}

func (c *call) findHostVolume(prefix string) (match, error) {
	return resolve(c, "host volume"+c.where(), prefix, c.hostVolumes(""), func(v *api.DynamicHostVolume) match { return match{v.ID, v.Namespace, v.Name} })
}

func (c *call) listHostVolumes(node string, q api.Query, out *output) error {
	volumes, err := all(c, c.hostVolumes(node), q)
	if err != nil {
		return err
	}
	return out.print(c, volumes, func() { c.table(c.hostVolumeTable(volumes), "No dynamic host volumes"+c.where()) })
}

func (c *call) hostVolumeTable(volumes []*api.DynamicHostVolume) *table {
	t := newTable("ID", "Namespace", "Name", "Plugin ID", "Node ID", "Node Pool", "State")
	for _, v := range volumes {
		t.add(v.ID, v.Namespace, v.Name, v.PluginID, shortID(v.NodeID), v.NodePool, v.State)
	}
	return c.withNamespaces(t)
}

func (c *call) showHostVolume(prefix string, out *output, verbose bool) error {
	found, err := c.findHostVolume(prefix)
	if err != nil {
		return err
	}
	v, _, err := c.in(found.namespace).api.HostVolume(c.ctx, found.id, api.Query{})
	if err != nil {
		return err
	}
	return out.print(c, v, func() {
		c.fields(&table{
			{"ID", v.ID}, {"Name", v.Name}, {"Namespace", v.Namespace}, {"Plugin ID", v.PluginID},
			{"Node ID", v.NodeID}, {"Node Pool", v.NodePool}, {"Capacity", formatSize(v.CapacityBytes)}, {"State", v.State},
		})
		c.heading("Allocations")
		c.table(allocTable(v.Allocations, verbose), "No allocations placed")
	})
}
