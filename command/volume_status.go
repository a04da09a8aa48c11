package command

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var volumeStatus = &spec{
	name:     "volume status",
	aliases:  []string{"volume list"},
	args:     "[VOLUME]",
	summary:  "List volumes, or show one",
	examples: []string{"volume status", "volume status db", "volume status -stuck -namespace '*'", "volume status -unused-for 30d"},
	setup: func(f *flags) action {
		host := f.hostType()
		out, query := f.output(), f.filter()
		verbose := f.Bool("verbose", false, "Show whole IDs and more detail and, in a list, the providers' own volumes.")
		short := f.Bool("short", false, "Show only the volume's own fields.")
		var filter api.VolumeFilter
		f.BoolVar(&filter.Stuck, "stuck", false, "List only volumes with a step that is failing or waiting.")
		f.StringVar(&filter.PluginID, "plugin", "", "List only the volumes of `PLUGIN`.")
		node := f.String("node", "", "List only the volumes on `NODE`.")
		unusedFor := f.span("unused-for", "List only volumes that nothing has claimed for `DURATION`, such as 30d.")
		return func(c *call, args []string) error {
			if f.given("unused-for") {
				filter.UnusedFor = max(*unusedFor, time.Nanosecond)
			}
			if len(args) > 0 {
				if filter != (api.VolumeFilter{}) || *node != "" || query.Filter != "" {
					return usagef("the flags that narrow a list cannot go with VOLUME")
				}
				if *host {
					return c.showHostVolume(args[0], out, *verbose)
				}
				return c.showVolume(args[0], out, *short, *verbose)
			}
			if *node != "" {
				found, err := c.findNode(*node, 1)
				if err != nil {
					return err
				}
				filter.NodeID = found.ID
			}
			if *host {
				return c.listHostVolumes(filter.NodeID, *query, out)
			}
			err := c.listVolumes(filter, *query, out, *verbose)
			if err == nil && !f.given("type") && !out.forPrograms() && filter == (api.VolumeFilter{}) && query.Filter == "" {
				var volumes []*api.DynamicHostVolume
				volumes, err = all(c, c.hostVolumes(""), *query)
				c.section("Dynamic Host Volumes", c.hostVolumeTable(volumes))
			}
			return err
		}
	},
}

func (c *call) listVolumes(filter api.VolumeFilter, q api.Query, out *output, verbose bool) error {
	volumes, err := all(c, c.volumes(filter), q)
	if err != nil {
		return err
	}
	if out.forPrograms() {
		return out.data(c, volumes)
	}
	if filter.Stuck {
		t := newTable("ID", "Namespace", "Plugin ID", "Why")
		for _, v := range volumes {
			t.add(v.ID, v.Namespace, v.PluginID, v.Summary)
		}
		c.table(c.withNamespaces(t), "No volume"+c.where()+" is stuck")
		return nil
	}
	t := newTable("ID", "Namespace", "Name", "Plugin ID", "Schedulable", "Access Mode", "Capacity", "State")
	for _, v := range volumes {
		t.add(v.ID, v.Namespace, v.Name, v.PluginID, str(v.Schedulable), v.AccessMode, formatSize(v.Capacity), volumeState(v.VolumeHealth))
	}
	c.table(c.withNamespaces(t), "No volumes"+c.where())
	if verbose {
		return c.listExternalVolumes(filter.PluginID)
	}
	return nil
}

func volumeState(h api.VolumeHealth) string {
	state := h.Phase
	switch {
	case h.Phase != string(structs.VolumeReady):
	case h.UnusedSince.IsZero():
		state = "in use"
	default:
		state = "unused for " + formatSpan(time.Since(h.UnusedSince).Truncate(time.Second))
	}
	if h.Stuck {
		state += ", stuck"
	}
	if h.BackupMissed {
		state += ", backup missed"
	}
	if deref(h.Condition).Abnormal {
		state += ", abnormal"
	}
	if outOfInodes(h.Usage) {
		state += ", out of inodes"
	}
	return state
}

func outOfInodes(u *api.VolumeUsage) bool {
	return u != nil && u.TotalInodes > 0 && u.UsedInodes >= u.TotalInodes
}

func inodeUsage(u *api.VolumeUsage) string {
	text := fmt.Sprintf("%d of %d (%.0f%%)", u.UsedInodes, u.TotalInodes, 100*float64(u.UsedInodes)/float64(u.TotalInodes))
	if outOfInodes(u) {
		text += "; no file can be made, whatever room is left"
	}
	return text
}

// listExternalVolumes goes on past a plugin that cannot list, since many cannot.
func (c *call) listExternalVolumes(only string) error {
	plugins, err := all(c, c.api.Plugins, api.Query{})
	for _, plugin := range plugins {
		if plugin.ControllersHealthy == 0 || only != "" && plugin.ID != only {
			continue
		}
		p := c.startProgress(fmt.Sprintf("Asking plugin %q for its volumes", plugin.ID))
		volumes, err := api.All(api.Query{}, func(q api.Query) ([]*api.ExternalVolume, api.Meta, error) {
			page, err := c.api.ExternalVolumes(c.ctx, plugin.ID, q)
			return deref(page).Volumes, api.Meta{NextToken: deref(page).NextToken}, err
		})
		if p.stop(); err != nil {
			c.warn(fmt.Sprintf("the volumes of plugin %q cannot be listed: %v", plugin.ID, err))
			continue
		}
		t := newTable("External ID", "Capacity", "Condition", "Nodes")
		for _, v := range volumes {
			t.add(v.ExternalID, formatSize(v.CapacityBytes), condition(v.IsAbnormal, v.Status), strings.Join(v.PublishedExternalNodeIDs, ","))
		}
		c.heading("At the provider of plugin %s", plugin.ID)
		c.table(t, "No volumes")
	}
	return err
}

func condition(abnormal bool, message string) string {
	if abnormal {
		return strings.TrimSuffix("abnormal: "+message, ": ")
	}
	return "OK"
}

func (c *call) showVolume(prefix string, out *output, short, verbose bool) error {
	c, id, err := c.findVolume(prefix)
	if err != nil {
		return err
	}
	v, _, err := c.api.Volume(c.ctx, id, api.Query{})
	if err != nil {
		return err
	}
	return out.print(c, v, func() {
		c.fields(volumeFields(v))
		if short {
			return
		}
		c.printSteps(v.Steps, time.Now())
		c.printBackupSchedules(deref(v.Backups).Schedules)
		c.section("Mutable Parameters", mutableTable(v))
		if verbose {
			c.mapSection("Parameters", v.Parameters)
			c.mapSection("Context", v.Context)
		}
		c.printClaims(v.Claims, v.Attachments, time.Now())
		c.heading("Allocations")
		c.table(allocTable(v.Allocations, verbose), "No allocations placed")
	})
}

func volumeFields(v *api.Volume) *table {
	var t table
	t.add("ID", v.ID)
	t.add("Name", v.Name)
	t.addIf("Name at Provider", v.ScopedName)
	t.add("Namespace", v.Namespace)
	t.add("External ID", v.ExternalID)
	t.add("Plugin ID", v.PluginID)
	t.add("Provider", v.Provider)
	t.add("Version", v.ProviderVersion)
	t.addIf("Class", v.Class)
	t.addIf("Secrets From", formatSource(v.SecretsFrom))
	t.addIf("Restored From", v.SnapshotID)
	t.addIf("Cloned From", v.CloneID)
	t.add("State", volumeState(v.VolumeHealth))
	t.addIf("Unused Since", formatTime(v.UnusedSince))
	if promised := formatSize(v.RequestedCapacityMin); v.Capacity == 0 && promised != "" {
		t.add("Capacity", promised+" (by its specification)")
	} else {
		t.add("Capacity", formatSize(v.Capacity))
	}
	if e := v.Expansion; e != nil {
		t.add("Wanted Capacity", formatSize(e.WantedBytes))
	}
	if u := v.Usage; u != nil && u.TotalBytes > 0 {
		t.add("Usage", fmt.Sprintf("%s of %s (%.0f%%), %s", cmp.Or(formatSize(u.UsedBytes), "0 B"), formatSize(u.TotalBytes), 100*float64(u.UsedBytes)/float64(u.TotalBytes), ago(u.At)))
	}
	if u := v.Usage; u != nil && u.TotalInodes > 0 {
		t.add("Inodes", inodeUsage(u))
	}
	if g := v.Growing; g != nil {
		t.add("Grow", fmt.Sprintf("by %s when %s full, up to %s", g.By, g.At, formatSize(g.MaxBytes)))
		t.addIf("Last Grown", formatTime(g.LastGrown))
		t.addIf("Cannot Grow", g.Reason)
	}
	if v.Condition != nil {
		t.add("Condition", condition(v.Condition.Abnormal, v.Condition.Message))
	}
	if m := v.Modification; m != nil {
		t.add("Modification", m.Status)
		t.addIf("Target Class", m.Class)
	}
	t.addIf("Last Good Backup", lastGood(deref(v.Backups).LastGood, deref(v.Backups).LastGoodAt))
	t.add("Schedulable", str(v.Schedulable))
	addPluginCounts(&t, v.PluginCounts)
	t.add("Access Mode", v.AccessMode)
	t.add("Attachment Mode", v.AttachmentMode)
	t.add("Capabilities", formatCapabilities(v.RequestedCapabilities))
	t.add("Mount Options", formatMountOptions(v.MountOptions))
	t.addIf("Topologies", formatTopologies(v.Topologies))
	t.addIf("Unknown Attachments", strings.Join(v.UnknownNodes, ", "))
	t.addIf("Bound As", v.BoundAs)
	t.addIf("Scratch Volume Of", shortID(v.OwnerAllocID))
	t.addIf("Former Disk Of", v.ReplacedIn)
	if !v.KeepUntil.IsZero() {
		t.add("Kept Until", formatTime(v.KeepUntil))
	}
	if v.Offered {
		t.add("Pool", "on offer")
	}
	if v.DeleteWhenUnused {
		t.add("Delete When Unused", "true")
	}
	return &t
}

func mutableTable(v *api.Volume) *table {
	t, target := newTable("Key", "Current", "Target"), deref(v.Modification).Parameters
	for key, value := range sorted(structs.Overlay(v.CurrentParameters, target)) {
		t.add(key, v.CurrentParameters[key], value)
	}
	return t
}

func formatCapabilities(capabilities []*api.CSIVolumeCapability) string {
	var words []string
	for _, capability := range capabilities {
		words = append(words, fmt.Sprintf("%s (%s)", capability.AccessMode, capability.AttachmentMode))
	}
	return strings.Join(words, ", ")
}

func formatMountOptions(options *api.CSIMountOptions) string {
	var words []string
	if fsType := deref(options).FSType; fsType != "" {
		words = append(words, "fs_type: "+fsType)
	}
	if len(deref(options).MountFlags) > 0 {
		words = append(words, "flags: "+api.Redacted)
	}
	return strings.Join(words, " ")
}

func formatTopologies(topologies []*api.CSITopology) string {
	var words []string
	for _, topology := range topologies {
		words = append(words, formatPairs(deref(topology).Segments))
	}
	return strings.Join(words, "; ")
}
