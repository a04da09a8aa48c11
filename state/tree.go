package state

import (
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// treeDegree makes nodes of up to 19 keys. Half a node then grows into a whole one in a single step, which fills one of Go's size classes.
const treeDegree = 10

// indexID numbers the indexes of all tables. It is not stored.
type indexID int

// indexKey is a key, or the start of some, in one index.
type indexKey struct {
	index indexID
	key   string
}

// A tree is one index: its keys in order, each with its row. It shares its nodes with the trees before it.
type tree struct {
	rows btree.Map[string, any]
	// born is the version that made it. Only that version's writer may change it, and only while no list is walking it.
	born    uint64
	walkers int
}

// walk visits the keys that consist of the group and something within the span, until visit returns false.
func (t *tree) walk(group string, within span, visit func(key string, row any) bool) {
	first, limit := group+within.from, group+within.to
	if within.to == "" {
		limit = prefixEnd(group)
	}
	backwards := func(key string, row any) bool { return key == limit && limit != "" || key >= first && visit(key, row) }
	switch {
	case !within.reverse:
		t.rows.Ascend(first, func(key string, row any) bool { return (limit == "" || key < limit) && visit(key, row) })
	case limit == "":
		t.rows.Reverse(backwards)
	default:
		t.rows.Descend(limit, backwards)
	}
}

// maxComparedKeys bounds the work of telling whether two trees differ.
const maxComparedKeys = 1 << 14

// mayDiffer is false only if both trees have the same rows under the prefix.
func (t *tree) mayDiffer(other *tree, prefix string) bool {
	if t == other {
		return false
	}
	a, b := t.rows.Iter(), other.rows.Iter()
	inA, inB := a.Seek(prefix), b.Seek(prefix)
	for range maxComparedKeys {
		inA, inB = inA && strings.HasPrefix(a.Key(), prefix), inB && strings.HasPrefix(b.Key(), prefix)
		if !inA || !inB || a.Value() != b.Value() {
			return inA || inB
		}
		inA, inB = a.Next(), b.Next()
	}
	return true
}

// A version is all the indexes after one commit.
type version struct {
	number uint64
	trees  []*tree
}

func emptyVersion() *version {
	v, empty := &version{trees: make([]*tree, indexCount)}, &tree{rows: *btree.NewMap[string, any](treeDegree)}
	for i := range v.trees {
		v.trees[i] = empty
	}
	return v
}

// shrink copies every node to its size. Keys that come in order, as in a restore, leave each with twice the room that it needs.
// Without it, a restored volume takes a seventh more memory: see docs/performance.md.
func (v *version) shrink() {
	for _, t := range v.trees {
		t.rows = *t.rows.Copy()
		t.rows.ScanMut(func(string, any) bool { return true })
	}
}

// A writer makes the next version. Nobody else sees that until it is committed.
type writer struct {
	next         *version
	countChanges countChanges
	// written lists the keys for those who wait. It is nil in a restore, for which nobody does.
	written []indexKey
}

func newWriter(last *version) *writer {
	return &writer{next: &version{last.number + 1, slices.Clone(last.trees)}, countChanges: countChanges{}}
}

// change returns the index in which the key is about to be written.
func (w *writer) change(k indexKey) *btree.Map[string, any] {
	if w.written != nil {
		w.written = append(w.written, k)
	}
	t := w.next.trees[k.index]
	if t.born != w.next.number || t.walkers > 0 {
		source := t.rows // Copy writes to its receiver, which others may be reading
		t = &tree{rows: *source.Copy(), born: w.next.number}
		w.next.trees[k.index] = t
	}
	return &t.rows
}
