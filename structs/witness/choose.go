package witness

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

const (
	// seats is how many witnesses vote at most.
	seats = 3
	// maxWanted bounds the tries behind a firewall. Those that were not reached stay wanted, and count once they are.
	maxWanted = 2 * seats
)

// Candidate is a node that can be a witness.
type Candidate struct {
	Node structs.NodeID
	// Zone and Machine name what it may fail together with.
	Zone, Machine string
	// Leaving is true if it has been drained. It is better than nobody.
	Leaving bool
}

// Choose returns the witnesses that a holder should have. It keeps those that will do.
// present are those of w.Wanted that can still serve, and others is called only if they are too few.
// short is true if another node could improve the choice.
func Choose(holder Candidate, w *structs.Witnesses, present []Candidate, others func() []Candidate) (wanted []structs.NodeID, short bool) {
	var good, leaving, unreached []Candidate
	for _, c := range present {
		switch {
		case slices.Contains(w.Displaced, c.Node):
		case slices.Contains(w.Unreached, c.Node):
			unreached = append(unreached, c)
		case c.Leaving:
			leaving = append(leaving, c)
		default:
			good = append(good, c)
		}
	}
	room := func() bool { return len(good) < seats && len(good)+len(unreached) < maxWanted }
	if room() {
		members := w.Members()
		pool := slices.DeleteFunc(others(), func(c Candidate) bool { return c.Node == holder.Node || slices.Contains(members, c.Node) })
		for len(pool) > 0 && room() {
			best := slices.MinFunc(pool, func(a, b Candidate) int { return compare(holder, good, a, b) })
			if pool = slices.DeleteFunc(pool, func(c Candidate) bool { return c == best }); best.Leaving {
				leaving = append(leaving, best)
			} else {
				good = append(good, best)
			}
		}
	}
	chosen := slices.Concat(good, leaving)
	for _, c := range chosen[:min(len(chosen), seats, maxWanted-len(unreached))] {
		wanted = append(wanted, c.Node)
	}
	if len(good) < seats || len(among(wanted, w.Reached)) < seats {
		for _, c := range unreached {
			wanted = append(wanted, c.Node)
		}
	}
	return wanted, room()
}

// compare puts first the candidate that shares least with the holder and those already chosen. The
// holder's zone counts for more, so that most witnesses are left when that is lost.
func compare(holder Candidate, chosen []Candidate, a, b Candidate) int {
	const zone, holdersZone, machine, leaving = 2, 3, 10, 100
	cost := func(c Candidate) (total int) {
		add := func(shared bool, weight int) {
			if shared {
				total += weight
			}
		}
		add(c.Leaving, leaving)
		add(c.Zone == holder.Zone, holdersZone)
		add(c.Machine == holder.Machine, machine)
		for _, other := range chosen {
			add(c.Zone == other.Zone, zone)
			add(c.Machine == other.Machine, machine)
		}
		return total
	}
	return cmp.Compare(cost(a), cost(b))
}
