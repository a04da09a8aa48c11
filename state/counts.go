package state

import "github.com/pannier-io/pannier/structs"

// Counts counts rows.
type Counts struct {
	Volumes map[structs.PluginID]int
	// Claims is keyed by the name of their state.
	Claims      map[string]int
	Attachments map[structs.AttachmentState]int
}

// Counts costs the same however many rows there are.
func (s *Snapshot) Counts() Counts {
	c := Counts{map[structs.PluginID]int{}, map[string]int{}, map[structs.AttachmentState]int{}}
	for p := range plugins.all(s) {
		c.Volumes[p.ID] = 0
	}
	for t := range volumes.groups(s) {
		c.Volumes[structs.PluginID(t.group.first)] = t.rows
	}
	for t := range claims.groups(s) {
		c.Claims[t.group.first] = t.rows
	}
	for t := range attachments.groups(s) {
		c.Attachments[structs.AttachmentState(t.group.first)] = t.rows
	}
	return c
}

// Occupancy counts a namespace's volumes by whether they have a claim.
type Occupancy struct{ Claimed, Unclaimed int }

// Occupancies covers each namespace that has a volume, at the same cost however many it has.
func (s *Snapshot) Occupancies() map[string]Occupancy {
	all := map[string]Occupancy{}
	for t := range histories.groups(s) {
		o := all[t.group.first]
		if Use(t.group.second) == Claimed {
			o.Claimed = t.rows
		} else {
			o.Unclaimed = t.rows
		}
		all[t.group.first] = o
	}
	return all
}
