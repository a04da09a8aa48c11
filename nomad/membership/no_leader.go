package membership

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/wire"
)

// roundsBeforeAdvice outlasts an election, and servers that are started together.
const roundsBeforeAdvice = 3

// explainNoLeader logs the remedy for a lack of leader that will not end by itself, once for each cause.
func (s *Service) explainNoLeader() {
	tick := time.NewTicker(s.GreetInterval())
	defer tick.Stop()
	for rounds, said := 0, ""; ; {
		select {
		case <-tick.C:
		case <-s.ctx.Done():
			return
		}
		if rounds++; s.leaderAddress() != "" {
			rounds, said = 0, ""
		}
		if rounds < roundsBeforeAdvice {
			continue
		}
		all := voters(s.peers())
		lost := slices.DeleteFunc(slices.Clone(all), func(p raft.Server) bool {
			return p.ID == s.store.ID || !s.members.replaced(p.ID, s.members.addressOf(p))
		})
		why, remedy := noLeaderAdvice(s.greeting(), s.members.alive(), all, len(lost), filepath.Join(s.config.DataDir, "raft", "peers.json"))
		if why != "" && why != said {
			s.logger.Error(why, "remedy", remedy)
		}
		said = why
	}
}

// noLeaderAdvice returns nothing if it is enough to wait. lost is how many of the voters have a new server at their address.
func noLeaderAdvice(own *wire.Greeting, others []member, voters []raft.Server, lost int, peersFile string) (why, remedy string) {
	_, votes := findPeer(voters, raft.ServerID(own.ID))
	switch {
	case votes && len(voters)-lost <= len(voters)/2:
		return fmt.Sprintf("no leader can be elected: %d of the %d voters have lost their data, and are new servers with no vote", lost, len(voters)),
			fmt.Sprintf(`to carry on from this server alone, stop it, stop and empty any other that still has its data, write [{"id": %q, "address": %q}] to %s and start it`,
				own.ID, own.Address, peersFile)
	case votes:
		return "", ""
	case inCluster(own) || slices.ContainsFunc(others, func(m member) bool { return inCluster(&m.Greeting) }):
		return "this server has no vote in a cluster that has no leader, and will not found a second one",
			"start the cluster's other servers; if most have lost their data, write raft/peers.json on one that has not; " +
				"if all have, empty every server's data folder, start them and restore a backup"
	case len(own.Awaits) > 0:
		return "no cluster is founded while one may exist at " + strings.Join(own.Awaits, ", "),
			"start the server at each such address; if there is none, take it out of retry_join and restart this server"
	}
	return "", ""
}
