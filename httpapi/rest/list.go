package rest

import (
	"cmp"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
)

// A Listing is one kind of list. It gives every route paging, prefix, filter and reverse alike.
type Listing[Row, View any] struct {
	// Rows are in the order of their places, or backwards if the page says so. The rest of the page only saves work: rows outside it are dropped anyway.
	Rows func(state.Page) iter.Seq[*Row]
	ID   func(*Row) string
	// Place, if set, orders the rows instead of their IDs.
	Place func(*Row) string
	// Namespace, if set, limits the rows to the request's namespace and to the route's permission.
	Namespace func(*Row) string
	// Sees, if set, takes the place of that permission.
	Sees func(namespace string) bool
	// ByNamespace is true if rows are ordered by namespace first.
	ByNamespace bool
	// View returns nil to leave the row out.
	View func(*Row) *View
	// Synonyms, if set, turn what Nomad's filters say of its stored rows into the view's terms.
	Synonyms *strings.Replacer
}

var noSynonyms = strings.NewReplacer()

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

// escapeToken leaves only visible ASCII, as clients read a header's other bytes in different ways, and trim its spaces.
func escapeToken(token string) string {
	var escaped strings.Builder
	for _, b := range []byte(token) {
		if b <= ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// unescapeToken also takes a plain ID, which some callers make their own tokens of.
func unescapeToken(token string) string {
	if plain, err := url.PathUnescape(token); err == nil {
		return plain
	}
	return token
}

// Page returns the page that the request asks for, and sets the token of the next.
func (l Listing[Row, View]) Page(c *Call) (any, error) {
	size, badSize := c.Params.Number("per_page")
	reverse, badReverse := c.Params.Flag("reverse")
	filter, badFilter := newFilter(cmp.Or(l.Synonyms, noSynonyms).Replace(c.Params.Get("filter")))
	from, badToken := l.start(unescapeToken(c.Params.Get("next_token")))
	if err := cmp.Or(badSize, badReverse, badFilter, badToken); err != nil {
		return nil, err
	}
	views := []*View{}
	for row := range l.from(c, from, reverse) {
		if err := c.Context.Err(); err != nil {
			return nil, err
		}
		view := l.View(row)
		if view == nil {
			continue
		}
		switch kept, err := filter.keeps(view); {
		case err != nil:
			return nil, err
		case !kept:
		case size > 0 && int64(len(views)) == size:
			c.Response.Header().Set(api.HeaderNextToken, escapeToken(l.position(row).token()))
			return views, nil
		default:
			views = append(views, view)
		}
	}
	return views, nil
}

func (l Listing[Row, View]) start(token string) (position, error) {
	if !l.ByNamespace || token == "" {
		return position{id: token}, nil
	}
	namespace, id, ok := strings.Cut(token, ".")
	if !ok {
		return position{}, Invalid("next_token %.140q is not one that this list gave out", token)
	}
	return position{namespace, id}, nil
}

func (l Listing[Row, View]) position(row *Row) position {
	switch {
	case l.ByNamespace:
		return position{l.Namespace(row), l.ID(row)}
	case l.Place != nil:
		return position{id: l.Place(row)}
	}
	return position{id: l.ID(row)}
}

// from yields the rows that the request may see and asks for, starting at a position.
func (l Listing[Row, View]) from(c *Call, start position, reverse bool) iter.Seq[*Row] {
	page := state.Page{Prefix: c.Params.Get("prefix"), FromNamespace: start.namespace, FromID: start.id, Reverse: reverse}
	if l.Namespace != nil {
		if page.Namespace, page.Visible = c.ListedNamespace(), l.Sees; l.Sees == nil {
			page.Visible = c.May
		}
	}
	direction := 1
	if reverse {
		direction = -1
	}
	return Where(l.Rows(page), func(row *Row) bool {
		return strings.HasPrefix(l.ID(row), page.Prefix) &&
			(start == position{} || l.position(row).compare(start)*direction >= 0) &&
			(l.Namespace == nil || c.Asks(l.Namespace(row)) && page.Visible(l.Namespace(row)))
	})
}

// ListedNamespace is empty for all of them.
func (c *Call) ListedNamespace() string {
	if c.Namespace() == api.AllNamespaces {
		return ""
	}
	return c.Namespace()
}

// Asks reports whether the request's namespace is, or includes, this one.
func (c *Call) Asks(namespace string) bool {
	return c.Namespace() == api.AllNamespaces || c.Namespace() == namespace
}

func (c *Call) Lists(namespace string) bool { return c.Asks(namespace) && c.May(namespace) }

// Whole is for rows that are few enough to be walked from the start.
func Whole[Row any](rows iter.Seq[*Row]) func(state.Page) iter.Seq[*Row] {
	return func(page state.Page) iter.Seq[*Row] {
		if !page.Reverse {
			return rows
		}
		all := slices.Collect(rows)
		slices.Reverse(all)
		return slices.Values(all)
	}
}

// Only is for a list of which the caller may see just some IDs.
func Only[Row any](keep func(id string) bool, rows func(state.Page) iter.Seq[*Row]) func(state.Page) iter.Seq[*Row] {
	return func(page state.Page) iter.Seq[*Row] {
		page.Keep = keep
		return rows(page)
	}
}

func Where[T any](rows iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for row := range rows {
			if keep(row) && !yield(row) {
				return
			}
		}
	}
}

func NoRows(*Call, *state.Snapshot) (any, error) { return []struct{}{}, nil }
