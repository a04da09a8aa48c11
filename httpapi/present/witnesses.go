package present

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func showWitnesses(view *api.Node, snap *state.Snapshot, n *structs.Node) {
	view.PeerAddr, view.Verdict = n.Info.Peer.Address, verdict(n)
	if n.Absence != nil {
		view.AwayUntil = n.Absence.End(n.Absence.Since)
	}
	for _, id := range n.Witnesses.Members() {
		info := ValueOf(snap.Node(id)).Info
		view.Witnesses = append(view.Witnesses, api.Witness{ID: string(id), Name: info.Name, PeerAddr: info.Peer.Address, Status: witnessStatus(n.Witnesses, id)})
	}
}

func witnessStatus(w *structs.Witnesses, id structs.NodeID) string {
	switch {
	case slices.Contains(w.Unreached, id):
		return "unreachable"
	case !slices.Contains(w.Wanted, id) || slices.Contains(w.Displaced, id):
		return "leaving"
	case slices.Contains(w.Voters, id):
		return "counts"
	}
	return "joining"
}

func verdict(n *structs.Node) string {
	switch w := n.Witnesses; {
	case n.Spared():
		return "spared"
	case w == nil || !w.Revoked:
		return ""
	case !w.FoundDead.IsZero():
		return "dead"
	case !w.LastGrant.IsZero():
		return "refused"
	}
	return "revoked"
}
