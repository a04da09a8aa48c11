package httpapi

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
)

// A listing is one kind of list. It gives every route paging, prefix, filter and reverse alike.
type listing[Row, View any] struct {
	// rows are in the order of their places. The page only saves work: rows outside it are dropped anyway.
	rows func(state.Page) iter.Seq[*Row]
	id   func(*Row) string
	// place, if set, orders the rows instead of their IDs.
	place func(*Row) string
	// namespace, if set, limits the rows to the request's namespace and to the route's permission.
	namespace func(*Row) string
	// byNamespace is true if rows are ordered by namespace first.
	byNamespace bool
	// view returns nil to leave the row out.
	view func(*Row) *View
}

// position is where a row stands in its list.
type position struct{ namespace, id string }

func (p position) compare(other position) int {
	return cmp.Or(strings.Compare(p.namespace, other.namespace), strings.Compare(p.id, other.id))
}

// token is unambiguous, as no namespace holds a dot.
func (p position) token() string {
	if p.namespace == "" {
		return p.id
	}
	return p.namespace + "." + p.id
}

// page returns the page that the request asks for, and sets the token of the next.
func (l listing[Row, View]) page(c *call) (any, error) {
	size, badSize := c.number("per_page")
	reverse, badReverse := c.flag("reverse")
	filter, badFilter := newFilter(c.params.Get("filter"))
	from, badToken := l.start(c.params.Get("next_token"))
	if err := cmp.Or(badSize, badReverse, badFilter, badToken); err != nil {
		return nil, err
	}
	views := []*View{}
	for row := range l.from(c, from, reverse) {
		view := l.view(row)
		if view == nil {
			continue
		}
		switch kept, err := filter.keeps(view); {
		case err != nil:
			return nil, err
		case !kept:
		case size > 0 && int64(len(views)) == size:
			c.w.Header().Set(api.HeaderNextToken, l.position(row).token())
			return views, nil
		default:
			views = append(views, view)
		}
	}
	return views, nil
}

func (l listing[Row, View]) start(token string) (position, error) {
	if !l.byNamespace || token == "" {
		return position{id: token}, nil
	}
	namespace, id, ok := strings.Cut(token, ".")
	if !ok {
		return position{}, invalid("next_token %.140q is not one that this list gave out", token)
	}
	return position{namespace, id}, nil
}

func (l listing[Row, View]) position(row *Row) position {
	switch {
	case l.byNamespace:
		return position{l.namespace(row), l.id(row)}
	case l.place != nil:
		return position{id: l.place(row)}
	}
	return position{id: l.id(row)}
}

// from yields the rows that the request may see and asks for, starting at a position.
func (l listing[Row, View]) from(c *call, start position, reverse bool) iter.Seq[*Row] {
	page := state.Page{Namespace: c.listedNamespace(), Prefix: c.params.Get("prefix")}
	var rows iter.Seq[*Row]
	direction := 1
	if reverse {
		all := slices.Collect(l.rows(page))
		slices.Reverse(all)
		rows, direction = slices.Values(all), -1
	} else {
		page.FromNamespace, page.FromID = start.namespace, start.id
		rows = l.rows(page)
	}
	return where(rows, func(row *Row) bool {
		return strings.HasPrefix(l.id(row), page.Prefix) &&
			(start == position{} || l.position(row).compare(start)*direction >= 0) &&
			(l.namespace == nil || c.lists(l.namespace(row)))
	})
}

// listedNamespace is empty for all of them.
func (c *call) listedNamespace() string {
	if c.namespace() == api.AllNamespaces {
		return ""
	}
	return c.namespace()
}

// asks reports whether the request's namespace is, or includes, this one.
func (c *call) asks(namespace string) bool {
	return c.namespace() == api.AllNamespaces || c.namespace() == namespace
}

func (c *call) lists(namespace string) bool { return c.asks(namespace) && c.may(namespace) }

// whole is for rows that are few enough to be walked from the start.
func whole[Row any](rows iter.Seq[*Row]) func(state.Page) iter.Seq[*Row] {
	return func(state.Page) iter.Seq[*Row] { return rows }
}

func where[T any](rows iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for row := range rows {
			if keep(row) && !yield(row) {
				return
			}
		}
	}
}

func noRows(*call, *state.Snapshot) (any, error) { return []struct{}{}, nil }
