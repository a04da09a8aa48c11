// Package quorum proves that a server still leads, as it must before it renews a lease or answers a read.
//
// Raft's own check will not do: it counts servers that have no vote, and answers
// to heartbeats that were sent before the question.
package quorum

// Confirms reports whether no leader later than that of the term had been elected when the voters were asked.
// answers holds the present term of each voter that has answered since, the asking one among them.
// Any later leader has the vote of one in every majority, and a vote raises the voter's term.
func Confirms(term uint64, voters int, answers []uint64) bool {
	agreed := 0
	for _, answer := range answers {
		if answer <= term {
			agreed++
		}
	}
	return agreed > voters/2
}
