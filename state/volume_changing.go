package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
)

// MountingClaims lists those that only their nodes have work left for: each is ready, and is yet to be mounted.
func (s *Snapshot) MountingClaims(k structs.VolumeKey) iter.Seq[*structs.Claim] {
	return claims.list(s, "mounting", volumeKey(k))
}

// SparedNodes lists the down nodes that keep their writers, as their witnesses may be hearing from them.
func (s *Snapshot) SparedNodes() iter.Seq[*structs.Node] {
	return filter(s.DownNodes(), (*structs.Node).Spared)
}

// changing has each volume that may have a step to show: those of Unfinished, those being mounted, and those on a spared node.
func (s *Snapshot) changing() anyOf {
	sources := anyOf{
		volumes.source("unfinished", keyOf("")), claims.source("unsettled", nil), claims.source("mounting", nil),
		attachments.source("need", keyOf(string(structs.NeedNone))), snapshots.source("unfinished", nil),
	}
	for node := range s.SparedNodes() {
		sources = append(sources, claims.source("node", keyOf(string(node.ID))))
	}
	return sources
}

// Changing lists the volumes that may have a step to show, and the keys of snapshots that have outlived theirs.
func (s *Snapshot) Changing() []structs.VolumeKey {
	var found queue[structs.VolumeKey]
	for _, key := range s.Unfinished() {
		found.add(key)
	}
	for claim := range claims.list(s, "mounting", key{}) {
		found.add(claim.Volume)
	}
	for node := range s.SparedNodes() {
		for claim := range s.NodeClaims(node.ID) {
			found.add(claim.Volume)
		}
	}
	return found.items
}
