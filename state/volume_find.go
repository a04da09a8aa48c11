package state

import (
	"cmp"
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
	// Unfinished keeps those that Changing lists.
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
		need(s.changing()...)
	}
	switch q.Phase {
	case "":
	case structs.VolumeReady:
		sel.without = anyOf{volumes.source("phase", keyOf(string(structs.VolumeCreating))), volumes.source("phase", keyOf(string(structs.VolumeTerminating)))}
	default:
		need(volumes.source("phase", keyOf(string(q.Phase))))
	}
	if q.Plugin != "" || q.Use != "" || !q.UnusedSince.IsZero() || q.Text != "" {
		need(s.pluginSources(q)...)
	}
	if len(sel.all) == 0 {
		need(volumes.source(primary, nil))
	}
	return volumes.selectByName(s, sel, p)
}

// pluginSources finds the volumes that fit the query's plugin, use, time and text.
func (s *Snapshot) pluginSources(q VolumeQuery) (sources anyOf) {
	text, latest := strings.ToLower(q.Text), string(key{}.at(q.UnusedSince))
	matches := func(rest string) bool {
		// The namespace is not searched.
		texts, since := rest[len(leading(rest, 1)):len(rest)-len(latest)], rest[len(rest)-len(latest):]
		return strings.Contains(texts, text) && (q.UnusedSince.IsZero() || since <= latest)
	}
	plugins := just(string(q.Plugin))
	if q.Plugin == "" {
		plugins = s.nextParts(byPlugin.source(nil), span{})
	}
	for plugin := range plugins {
		for _, use := range []Use{Claimed, Unclaimed} {
			if cmp.Or(q.Use, use) == use && (use == Unclaimed || q.UnusedSince.IsZero()) {
				sources = append(sources, byPlugin.source(keyOf(plugin, string(use))).where(matches))
			}
		}
	}
	return sources
}

func (s *Snapshot) hasVolumes(plugin structs.PluginID) bool {
	return s.open(anyOf{byPlugin.source(nil)}, 1, "").have(string(keyOf(string(plugin))))
}

// searchTexts returns the ID, the name and the provider's ID in lower case, but for those that a search finds in the ID as it is.
func searchTexts(v *structs.Volume) (texts string) {
	for _, text := range []string{v.Spec.ID, v.Spec.Name, v.ExternalID} {
		if text = strings.ToLower(text); !strings.Contains(v.Spec.ID, text) && !strings.Contains(texts, text) {
			texts += text + "\x00"
		}
	}
	return texts
}
