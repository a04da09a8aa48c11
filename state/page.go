package state

import (
	"iter"
	"slices"
	"strings"
)

// Page selects part of a list. The zero value selects all of it. No row outside it is read.
type Page struct {
	// Namespace is empty for all of them. Visible, if set, leaves some of them out.
	Namespace string
	Visible   func(namespace string) bool
	// Prefix narrows the IDs, and so does Keep if it is set.
	Prefix string
	Keep   func(id string) bool
	// FromNamespace and FromID name the first row. Lists keyed by ID alone ignore FromNamespace.
	FromNamespace, FromID string
	Reverse               bool
}

func (p Page) sees(namespace string) bool { return p.Visible == nil || p.Visible(namespace) }

// isPlain reports whether the page is narrowed by no more than a namespace and a prefix.
func (p Page) isPlain() bool {
	return p.Visible == nil && p.Keep == nil && p.FromNamespace == "" && p.FromID == "" && !p.Reverse
}

// keeps is Keep for a position, whose last part is an ID.
func (p Page) keeps() func(position string) bool {
	if p.Keep == nil {
		return nil
	}
	return func(position string) bool {
		position = position[:len(position)-1]
		return p.Keep(position[strings.LastIndexByte(position, 0)+1:])
	}
}

// namespacesIn lists those of the page's namespaces that a source, whose keys go on with one, may have.
func (s *Snapshot) namespacesIn(from source, p Page, within span) iter.Seq[string] {
	if p.Namespace != "" {
		return filter(just(p.Namespace), p.sees)
	}
	return filter(s.nextParts(from, within), p.sees)
}

// byName pages through the rows that have the key group in an index, in a table keyed by namespace and ID.
func (t *table[T]) byName(s *Snapshot, index string, group key, p Page) iter.Seq[*T] {
	if p.isPlain() && (p.Namespace != "" || p.Prefix == "") {
		if p.Namespace != "" {
			group = slices.Concat(group, keyOf(p.Namespace).then(p.Prefix))
		}
		return t.list(s, index, group)
	}
	return t.selectByName(s, selection{all: []anyOf{{t.source(index, group)}}}, p)
}

func (t *table[T]) selectByName(s *Snapshot, sel selection, p Page) iter.Seq[*T] {
	sel.parts, sel.keep = 2, p.keeps()
	start := func(prefix string, from ...string) span {
		if p.FromNamespace == "" && p.FromID == "" {
			return spanOf(prefix, p.Reverse)
		}
		return spanOf(prefix, p.Reverse).startAt(string(keyOf(from...)))
	}
	if p.Namespace == "" && p.Visible == nil && p.Prefix == "" {
		return t.selected(s, sel, just(start("", p.FromNamespace, p.FromID)))
	}
	return t.selected(s, sel, func(yield func(span) bool) {
		for namespace := range s.namespacesIn(t.source(primary, nil), p, start("", p.FromNamespace)) {
			if !yield(start(namespace+"\x00"+p.Prefix, p.FromNamespace, p.FromID)) {
				return
			}
		}
	})
}

// byID pages through a table keyed by ID alone. It ignores the page's namespaces.
func (t *table[T]) byID(s *Snapshot, p Page) iter.Seq[*T] { return t.selectByID(s, p) }

// selectByID is byID for the rows that meet all of the conditions.
func (t *table[T]) selectByID(s *Snapshot, p Page, all ...anyOf) iter.Seq[*T] {
	if len(all) == 0 && p.isPlain() {
		return t.list(s, primary, key(p.Prefix))
	}
	if len(all) == 0 {
		all = []anyOf{{t.source(primary, nil)}}
	}
	within := spanOf(p.Prefix, p.Reverse)
	if p.FromID != "" {
		within = within.startAt(string(keyOf(p.FromID)))
	}
	return t.selected(s, selection{parts: 1, all: all, keep: p.keeps()}, just(within))
}

func just[T any](value T) iter.Seq[T] { return func(yield func(T) bool) { yield(value) } }
