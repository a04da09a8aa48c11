package state

import (
	"iter"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// VolumeQuery narrows a list of volumes by each field that is set.
type VolumeQuery struct {
	Plugin structs.PluginID
	// Node has a claim on the volume, or an attachment.
	Node  structs.NodeID
	Phase structs.VolumePhase
	Use   Use
	// UnusedSince keeps those that have had no claim since then.
	UnusedSince time.Time
	// Unfinished keeps those that have work left.
	Unfinished bool
	// Text is any part of the ID, the name or the provider's ID, in either case.
	Text string
}

// FindVolumes lists volumes by namespace and ID. It reads no others, though Text and UnusedSince go through their keys.
func (s *Snapshot) FindVolumes(q VolumeQuery, p Page) iter.Seq[*structs.Volume] {
	var sel selection
	need := func(sources ...source) { sel.all = append(sel.all, sources) }
	if q.Node != "" {
		need(claims.source("node", keyOf(string(q.Node))), attachments.source("node", keyOf(string(q.Node))))
	}
	if q.Unfinished {
		need(unfinishedWork()...)
	}
	switch q.Phase {
	case "":
	case structs.VolumeReady:
		sel.without = anyOf{volumes.source("phase", keyOf(string(structs.VolumeCreating))), volumes.source("phase", keyOf(string(structs.VolumeTerminating)))}
	default:
		need(volumes.source("phase", keyOf(string(q.Phase))))
	}
	if q.Use != "" {
		need(histories.source("use", keyOf(string(q.Use))))
	}
	if !q.UnusedSince.IsZero() {
		limit := string(key{}.at(q.UnusedSince))
		need(histories.source("use", keyOf(string(Unclaimed))).where(func(rest string) bool { return rest[len(rest)-len(limit):] <= limit }))
	}
	if q.Plugin != "" || q.Text != "" {
		need(s.pluginSources(q.Plugin, strings.ToLower(q.Text))...)
	}
	if len(sel.all) == 0 {
		need(volumes.source(primary, nil))
	}
	return volumes.selectByName(s, sel, p)
}

// pluginSources finds the volumes with the text, of one plugin or else of all.
func (s *Snapshot) pluginSources(only structs.PluginID, text string) (sources anyOf) {
	plugins := just(string(only))
	if only == "" {
		plugins = s.nextParts(volumes.source("plugin", nil), span{})
	}
	for plugin := range plugins {
		sources = append(sources, volumes.source("plugin", keyOf(plugin)).where(func(rest string) bool {
			return strings.Contains(rest[len(leading(rest, 1)):], text) // the namespace is not searched
		}))
	}
	return sources
}

// searchNote returns the fields in lower case, but for those that a search finds in the key's own part.
func searchNote(own string, fields ...string) (note string) {
	for _, field := range fields {
		if field = strings.ToLower(field); !strings.Contains(own, field) && !strings.Contains(note, field) {
			note += field + "\x00"
		}
	}
	return note
}

// unfinishedWork has each volume that Unfinished lists.
func unfinishedWork() anyOf {
	return anyOf{
		volumes.source("unfinished", keyOf("")), claims.source("unsettled", nil),
		attachments.source("need", keyOf(string(structs.NeedNone))), snapshots.source("unfinished", nil),
	}
}

// IsUnfinished reports whether Unfinished lists the volume.
func (s *Snapshot) IsUnfinished(k structs.VolumeKey) bool {
	position := string(volumeKey(k))
	return s.open(unfinishedWork(), 2, position).have(position)
}
