package witness

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// The functions here return a node's next row. The leader always counts on the refusals of Voters, so a holder must
// need a majority of them for as long as the state lists them. It needs that of Next too before the state forgets them.

// Want records the leader's choice, in the entry with that index. old may be nil.
func Want(old *structs.Witnesses, wanted []structs.NodeID, index uint64) *structs.Witnesses {
	var w structs.Witnesses
	if old != nil {
		w = *old
	}
	w.Wanted, w.Reached, w.Unreached = wanted, among(w.Reached, wanted), among(w.Unreached, wanted)
	return advance(w, index)
}

// Reported applies a holder's report from the present epoch.
func Reported(old *structs.Witnesses, r Report, index uint64, now time.Time) *structs.Witnesses {
	w := *old
	w.Reached = among(w.Wanted, without(slices.Concat(w.Reached, r.Reached), r.Unreached))
	w.Unreached = among(w.Wanted, without(slices.Concat(w.Unreached, r.Unreached), w.Reached))
	if r.Version == w.Version && (w.Joint || w.Unknown) {
		w.Voters, w.Next, w.Joint, w.Unknown, w.Changed = w.Next, nil, false, false, now
	}
	return advance(w, index)
}

// advance begins a joint step, if none is under way and others should vote.
func advance(w structs.Witnesses, index uint64) *structs.Witnesses {
	target := without(among(w.Wanted, w.Reached), w.Displaced)
	target = target[:min(len(target), seats)]
	if same := len(target) == len(w.Voters) && len(without(target, w.Voters)) == 0; !same && !w.Joint && !w.Unknown {
		w.Next, w.Joint, w.Version = target, true, index
	}
	w.Displaced = among(w.Displaced, w.Members())
	return &w
}

// Displace records that a member's node ID has passed to another machine.
func Displace(old *structs.Witnesses, member structs.NodeID) *structs.Witnesses {
	w := *old
	w.Displaced = append(without(w.Displaced, []structs.NodeID{member}), member)
	return &w
}

// Restored is the row of a node that may have had any witnesses since a restored backup was taken.
func Restored(index uint64) *structs.Witnesses {
	return &structs.Witnesses{Unknown: true, Version: index}
}

// Revoke is for a node that is down.
func Revoke(old *structs.Witnesses, index uint64) *structs.Witnesses {
	w := *old
	w.Revoked, w.Revocation = true, index
	return &w
}

// Revive is for a node that is back. old may be nil.
func Revive(old *structs.Witnesses) *structs.Witnesses {
	if old == nil || !old.Revoked {
		return old
	}
	w := *old
	w.Revoked, w.LastGrant, w.FoundDead = false, time.Time{}, time.Time{}
	return &w
}
