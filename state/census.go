package state

import "github.com/pannier-io/pannier/structs"

// Census counts rows.
type Census struct {
	Volumes     map[structs.PluginID]int
	Claims      map[structs.ClaimState]int
	Attachments map[structs.AttachmentState]int
}

// Census reads every volume, claim and attachment.
func (s *Snapshot) Census() Census {
	c := Census{map[structs.PluginID]int{}, map[structs.ClaimState]int{}, map[structs.AttachmentState]int{}}
	for p := range plugins.all(s) {
		c.Volumes[p.ID] = 0
	}
	for v := range volumes.all(s) {
		c.Volumes[v.Plugin]++
	}
	for claim := range claims.all(s) {
		c.Claims[claim.State]++
	}
	for a := range attachments.all(s) {
		c.Attachments[a.State]++
	}
	return c
}
