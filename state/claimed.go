package state

import "github.com/pannier-io/pannier/structs"

// Claimed returns the volumes that have a claim. It reads every claim, but is one query to a Watch.
func (s *Snapshot) Claimed() map[structs.VolumeKey]bool {
	claimed := map[structs.VolumeKey]bool{}
	for claim := range claims.all(s) {
		claimed[claim.Volume] = true
	}
	return claimed
}
