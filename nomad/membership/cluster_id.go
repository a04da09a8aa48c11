package membership

import (
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/internal/wire"
)

// A cluster's ID is kept in its servers' folders and not in the state, which a backup carries to other clusters.

// inCluster reports whether the server is, or has been, part of a cluster.
func inCluster(g *wire.Greeting) bool { return len(g.Peers) > 0 || g.Cluster != "" }

// ofOtherClusters goes by the two servers' peers where their clusters' IDs cannot tell.
func ofOtherClusters(a, b *wire.Greeting) bool {
	if a.Cluster != "" && b.Cluster != "" {
		return a.Cluster != b.Cluster && (!slices.Contains(a.Peers, b.ID) || !slices.Contains(b.Peers, a.ID))
	}
	shared := slices.ContainsFunc(a.Peers, func(id string) bool { return slices.Contains(b.Peers, id) })
	return len(a.Peers) > 0 && len(b.Peers) > 0 && !shared
}

// clusterFor returns the cluster ID that own should have, or "" if that is not
// known yet. A leader makes one for a cluster that has none. No quorum agrees on
// it, so a later leader may make another; all then take the present leader's.
func clusterFor(own *wire.Greeting, leader string, others []member) string {
	id := own.Cluster
	for _, m := range others {
		if m.Cluster != "" && slices.Contains(own.Peers, m.ID) && (id == "" || m.ID == leader) {
			id = m.Cluster
		}
	}
	if id == "" && leader == own.ID {
		return newClusterID(own.Peers)
	}
	return id
}

// newClusterID is the same for each leader of the same servers, whose own IDs are random.
func newClusterID(peers []string) string {
	return uuid.NewSHA1(uuid.Nil, []byte(strings.Join(slices.Sorted(slices.Values(peers)), " "))).String()
}

// settleCluster brings the folder's record of its cluster up to date.
func (s *Service) settleCluster() {
	if own := s.greeting(); len(own.Peers) > 0 {
		s.recordCluster(clusterFor(own, string(s.leaderID()), s.members.alive()))
	}
}

func (s *Service) recordCluster(id string) {
	before := s.store.Cluster()
	err := s.store.SetCluster(id, len(s.peers()) > 0)
	if s.store.Cluster() == before {
		return
	}
	s.members.changed.Raise()
	if err != nil {
		s.logger.Warn("cannot record the cluster's ID in this server's folder; will keep trying", "error", err)
	}
}
