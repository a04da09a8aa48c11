package command

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/volumespec"
)

var volumeClassApply = &spec{
	name:     "volume class apply",
	args:     "FILE",
	summary:  "Make or update a volume class",
	about:    "FILE gives its name, its plugin_id and the settings that its volumes get. A FILE of - is standard input.",
	examples: []string{"volume class apply fast.hcl"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			name, text, err := c.read(args[0])
			if err != nil {
				return err
			}
			class, err := volumespec.ParseClass(name, text)
			if err != nil {
				return err
			}
			if _, err := convert.VolumeClass(class); err != nil {
				return volumespec.Locate(name, text, err)
			}
			outcome, err := c.api.ApplyVolumeClass(c.ctx, class)
			if err != nil {
				return err
			}
			return out.print(c, outcome, func() {
				c.say("Successfully applied volume class %q!", class.Name)
				c.outcome(*outcome)
			})
		}
	},
}

var volumeClassList = &spec{
	name:     "volume class list",
	summary:  "List the volume classes",
	examples: []string{"volume class list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).VolumeClasses, "No volume classes", []string{"Name", "Plugin ID", "Default", "Terminating", "Mutable Parameters"},
			func(class *api.VolumeClass) []string {
				return []string{class.Name, class.PluginID, str(class.Default), str(class.Terminating), formatPairs(class.MutableParameters)}
			})
	},
}

var volumeClassStatus = &spec{
	name:     "volume class status",
	args:     "NAME",
	summary:  "Show a volume class",
	examples: []string{"volume class status fast"},
	setup: func(f *flags) action {
		return showing(f, (*api.Client).VolumeClass, func(c *call, class *api.VolumeClass) {
			var t table
			t.add("Name", class.Name)
			t.add("Plugin ID", class.PluginID)
			t.add("Default", str(class.Default))
			t.add("Terminating", str(class.Terminating))
			t.add("Mount Options", formatMountOptions(class.MountOptions))
			t.addIf("Secrets From", formatSource(class.SecretsFrom))
			t.addIf("Required Topologies", formatTopologies(deref(class.RequestedTopologies).Required))
			t.addIf("Preferred Topologies", formatTopologies(deref(class.RequestedTopologies).Preferred))
			c.fields(&t)
			c.mapSection("Parameters", class.Parameters)
			c.mapSection("Mutable Parameters", class.MutableParameters)
		})
	},
}

var volumeClassDelete = &spec{
	name:     "volume class delete",
	args:     "NAME",
	summary:  "Delete a volume class",
	about:    "A class that volumes name is only marked, and goes when the last of them does.",
	examples: []string{"volume class delete fast"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			outcome, err := c.api.DeleteVolumeClass(c.ctx, args[0])
			if err != nil {
				return err
			}
			return out.print(c, outcome, func() {
				if outcome.Pending {
					c.say("Volume class %q is marked, and goes when no volume names it", args[0])
				} else {
					c.say("Successfully deleted volume class %q!", args[0])
				}
				c.warn(outcome.Warnings)
			})
		}
	},
}
