package state

import (
	"iter"
	"slices"
)

// A source is the keys of one index that start with a group. Each goes on with the
// position of a row in a list, such as a volume's namespace and ID, and may have more after that.
type source struct {
	keys  sortedKeys
	group string
	// matches, if set, is given each key without its group.
	matches func(rest string) bool
}

// sortedKeys is an index that can be walked from any key.
type sortedKeys interface {
	// open returns the index as it is now, and notes a read of all that it has under the prefix.
	open(s *Snapshot, prefix string) walker
}

// A walker visits the keys in the span until visit returns false. row is nil if the index does not hold it.
type walker func(within span, visit func(key string, row any) bool)

func (s source) where(matches func(rest string) bool) source { s.matches = matches; return s }

// anyOf has a position if one of its sources has it.
type anyOf []source

// A selection finds positions by seeking in indexes, so that it passes over the other rows without visiting them.
type selection struct {
	// parts is how many make up a position.
	parts int
	// A position is found if all of these have it, no source in without does, and keep, if set, accepts it.
	all     []anyOf
	without anyOf
	keep    func(position string) bool
}

// selected lists the rows that are found within the spans. Unless the first sources are the table's own, positions must be its primary keys.
func (t *table[T]) selected(s *Snapshot, sel selection, spans iter.Seq[span]) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		more := true
		for within := range spans {
			sel.walk(s, within, func(position string, found any) bool {
				row, own := found.(*T)
				if !own {
					row = t.lookUp(s, key(position))
				}
				s.spend(Cost{Rows: 1})
				more = row == nil || yield(row)
				return more
			})
			if !more {
				return
			}
		}
	}
}

// walk has each condition in turn skip to the position that the last has reached, until all agree on one.
func (sel selection) walk(s *Snapshot, within span, yield func(position string, row any) bool) {
	prefix := commonPrefix(within)
	all, without := make([]cursors, len(sel.all)), s.open(sel.without, sel.parts, prefix)
	for i, sources := range sel.all {
		all[i] = s.open(sources, sel.parts, prefix)
	}
	found := func(position string, row any) bool {
		return sel.keep != nil && !sel.keep(position) || without.have(position) || yield(position, row)
	}
	if len(all) == 1 && len(all[0]) == 1 {
		all[0][0].walk(within, found)
		return
	}
	var position string
	var row any
	for turn, agreed := 0, 0; ; turn = (turn + 1) % len(all) {
		c := all[turn].first(within)
		if c == nil {
			return
		}
		if turn == 0 {
			row = c.row
		}
		if c.position != position {
			position, within, agreed = c.position, within.startAt(c.position), 0
		}
		if agreed++; agreed == len(all) {
			if !found(position, row) {
				return
			}
			within = within.past(position)
		}
	}
}

// commonPrefix returns something that all keys in the span start with.
func commonPrefix(s span) string {
	for length := min(len(s.from), len(s.to)); length > 0; length-- {
		if s.from[:length] == s.to[:length] || prefixEnd(s.from[:length]) == s.to {
			return s.from[:length]
		}
	}
	return ""
}

// A cursor is a source as it was when a list began, and how far that list has got in it.
type cursor struct {
	source
	snap   *Snapshot
	walker walker
	parts  int
	// position is empty before the first look, and ended is true once one has found nothing.
	position string
	row      any
	ended    bool
}

type cursors []cursor

// open notes a read of all that the sources have under the prefix.
func (s *Snapshot) open(sources anyOf, parts int, prefix string) cursors {
	opened := make(cursors, len(sources))
	for i, from := range sources {
		opened[i] = cursor{source: from, snap: s, walker: from.keys.open(s, from.group+prefix), parts: parts}
	}
	return opened
}

// walk visits each position once.
func (c *cursor) walk(within span, visit func(position string, row any) bool) {
	last := ""
	c.walker(within.under(c.group), func(key string, row any) bool {
		c.snap.spend(Cost{Keys: 1})
		rest := key[len(c.group):]
		if c.matches != nil && !c.matches(rest) {
			return true
		}
		position := leading(rest, c.parts)
		repeated := position == last
		last = position
		return repeated || visit(position, row)
	})
}

// first returns the cursor that has the first position in the span, or nil. From call to call, the span may only shrink.
func (all cursors) first(within span) (first *cursor) {
	for i := range all {
		c := &all[i]
		if !c.ended && (c.position == "" || !within.holds(c.position)) {
			c.ended = true
			c.walk(within, func(position string, row any) bool {
				c.position, c.row, c.ended = position, row, false
				return false
			})
		}
		if !c.ended && (first == nil || (c.position < first.position) != within.reverse) {
			first = c
		}
	}
	return first
}

func (all cursors) have(position string) bool {
	return slices.ContainsFunc(all, func(c cursor) (has bool) {
		c.walk(spanOf(position, false), func(string, any) bool { has = true; return false })
		return has
	})
}

// nextParts lists the different parts that follow the source's group, at the cost of one key for each.
func (s *Snapshot) nextParts(from source, within span) iter.Seq[string] {
	return func(yield func(string) bool) {
		opened, left := s.open(anyOf{from}, 1, ""), within
		for c := opened.first(left); c != nil && yield(c.position[:len(c.position)-1]); c = opened.first(left) {
			left = left.past(c.position)
		}
	}
}
