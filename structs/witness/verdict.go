package witness

import (
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// together is how long before a node another may have gone down, and be part of the same silence.
const together = time.Minute

// counted returns each voter's first testimony.
func counted(w *structs.Witnesses, all []Testimony) (valid []Testimony) {
	for _, id := range without(w.Voters, w.Displaced) {
		if i := slices.IndexFunc(all, func(t Testimony) bool { return t.Witness == id }); i >= 0 {
			valid = append(valid, all[i])
		}
	}
	return valid
}

// quiet returns for how long enough voters have granted nothing to leave no majority. ok is false if too few have answered.
func quiet(w *structs.Witnesses, valid []Testimony) (length time.Duration, ok bool) {
	lengths := make([]time.Duration, len(valid))
	for i, t := range valid {
		lengths[i] = max(t.Quiet, 0)
	}
	spare := len(lengths) - blocking(len(w.Voters))
	if len(w.Voters) == 0 || spare < 0 {
		return 0, false
	}
	slices.Sort(lengths)
	return lengths[spare], true
}

func refused(w *structs.Witnesses, all []Testimony) (time.Duration, bool) {
	return quiet(w, slices.DeleteFunc(counted(w, all), func(t Testimony) bool { return !t.Refusing }))
}

func dead(w *structs.Witnesses, all []Testimony) bool {
	failed := slices.DeleteFunc(counted(w, all), func(t Testimony) bool { return t.Outcome != Silent })
	return len(failed) >= majority(len(w.Voters)) && !slices.ContainsFunc(all, func(t Testimony) bool { return t.Outcome == Alive })
}

// Hear returns the row after answers to its present revocation, or old itself if they decide nothing.
func Hear(old *structs.Witnesses, answers []Testimony, massSilence func() bool, now time.Time) *structs.Witnesses {
	w, news := *old, false
	if length, ok := refused(old, answers); ok && w.LastGrant.IsZero() {
		w.LastGrant, news = now.Add(-length), true
	}
	if dead(old, answers) && !massSilence() {
		w.FoundDead, news = now, true
	}
	if !news {
		return old
	}
	return &w
}

// MassSilence reports whether more than half of three or more nodes have fallen silent, the down one among them.
// up counts those that are not down, and unheard those of them that are silent. Nodes that were down long before it are left out.
func MassSilence(down *structs.Node, allDown iter.Seq[*structs.Node], up, unheard int) bool {
	total, silent := up, unheard
	for node := range allDown {
		if !node.OutOfService && node.StatusSince.After(down.StatusSince.Add(-together)) {
			total, silent = total+1, silent+1
		}
	}
	return total >= 3 && 2*silent > total
}
