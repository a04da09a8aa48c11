package command

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/pannier-io/pannier/api"
)

var pluginStatus = &spec{
	name:     "plugin status",
	args:     "[PLUGIN]",
	summary:  "List CSI plugins, or show one",
	examples: []string{"plugin status", "plugin status -verbose local"},
	setup: func(f *flags) action {
		f.csiOnly()
		out, verbose := f.output(), f.verbose()
		short := f.Bool("short", false, "Show only the plugin's own fields.")
		return func(c *call, args []string) error {
			if len(args) > 0 {
				return c.showPlugin(args[0], out, *short, *verbose)
			}
			plugins, err := all(c, c.api.Plugins, api.Query{})
			if err != nil {
				return err
			}
			t := newTable("ID", "Provider", "Controllers Healthy/Expected", "Nodes Healthy/Expected")
			for _, p := range plugins {
				t.add(p.ID, p.Provider, fmt.Sprintf("%d/%d", p.ControllersHealthy, p.ControllersExpected), fmt.Sprintf("%d/%d", p.NodesHealthy, p.NodesExpected))
			}
			return out.print(c, plugins, func() { c.table(t, "No CSI plugins") })
		}
	},
}

func (c *call) showPlugin(prefix string, out *output, short, verbose bool) error {
	id, err := c.findPlugin(prefix)
	if err != nil {
		return err
	}
	p, _, err := c.api.Plugin(c.ctx, id, api.Query{})
	if err != nil {
		return err
	}
	return out.print(c, p, func() {
		t := table{{"ID", p.ID}, {"Provider", p.Provider}, {"Version", p.Version}}
		t.addIf("Namespaces", strings.Join(p.Namespaces, ", "))
		addPluginCounts(&t, p.PluginCounts)
		c.fields(&t)
		if short {
			return
		}
		c.section("Controllers", instanceTable("Node ID", p.Controllers, idFormat(verbose), verbose))
		c.section("Nodes", instanceTable("Node ID", p.Nodes, idFormat(verbose), verbose))
		c.heading("Allocations")
		c.table(allocTable(p.Allocations, verbose), "No allocations placed")
	})
}

func addPluginCounts(t *table, counts api.PluginCounts) {
	t.add("Controllers Healthy", str(counts.ControllersHealthy))
	t.add("Controllers Expected", str(counts.ControllersExpected))
	t.add("Nodes Healthy", str(counts.NodesHealthy))
	t.add("Nodes Expected", str(counts.NodesExpected))
}

// instanceTable lists the instances of one role, under whatever they are keyed by.
func instanceTable(keyHeading string, instances map[string]*api.CSIInfo, showKey func(string) string, verbose bool) *table {
	t := newTable(keyHeading, "Healthy", "Description")
	if verbose {
		t = newTable(keyHeading, "Healthy", "Description", "Details")
	}
	for key, info := range sorted(instances) {
		row := []string{showKey(key), str(info.Healthy), info.HealthDescription}
		if verbose {
			row = append(row, instanceDetails(info))
		}
		t.add(row...)
	}
	return t
}

func instanceDetails(info *api.CSIInfo) string {
	node := info.NodeInfo
	if node == nil {
		return "can: " + capabilities(deref(info.ControllerInfo))
	}
	details := "provider's ID: " + node.ID
	if node.MaxVolumes > 0 {
		details += fmt.Sprintf("; max volumes: %d", node.MaxVolumes)
	}
	if segments := deref(node.AccessibleTopology).Segments; len(segments) > 0 {
		details += "; topology: " + formatPairs(segments)
	}
	return details + "; can: " + capabilities(*node)
}

// capabilities names the switches that are on, as the API names them.
func capabilities[T api.CSIControllerInfo | api.CSINodeInfo](info T) string {
	var names []string
	for field, value := range reflect.ValueOf(info).Fields() {
		if value.Kind() == reflect.Bool && value.Bool() {
			names = append(names, strings.TrimPrefix(strings.TrimPrefix(field.Name, "Supports"), "Requires"))
		}
	}
	return strings.Join(names, ", ")
}
