package rest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/errs"
)

type row struct {
	ID    string
	Size  int
	Tags  []string
	Meta  map[string]string
	Inner *struct{ On bool }
}

func listOf(rows ...*row) Listing[row, row] {
	return Listing[row, row]{Rows: Whole(slices.Values(rows)), ID: func(r *row) string { return r.ID }, View: func(r *row) *row { return r }}
}

func callWith(ctx context.Context, query string) *Call {
	return NewCall(&Agent{}, Permission{}, httptest.NewRecorder(), (&http.Request{URL: &url.URL{RawQuery: query}, Header: http.Header{}}).WithContext(ctx))
}

func filtered(t *testing.T, expression string, rows ...*row) (any, error) {
	return listOf(rows...).Page(callWith(t.Context(), "filter="+url.QueryEscape(expression)))
}

func TestAFilterEndsWhenItsCallerHasGone(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	list, viewed := listOf(&row{ID: "a"}, &row{ID: "b"}, &row{ID: "c"}), 0
	list.View = func(r *row) *row { viewed++; leave(); return r }
	_, err := list.Page(callWith(ctx, "filter=ID==z"))
	must.ErrorIs(t, err, context.Canceled)
	must.Eq(t, 1, viewed)
}

func TestACostlyFilterIsRefused(t *testing.T) {
	wide := &row{ID: strings.Repeat("a", 100_000), Meta: map[string]string{}}
	for i := range 200 {
		wide.Meta[fmt.Sprint("key", i)] = "value"
	}
	for expression, want := range map[string]string{
		`ID matches "(?:abcdefghijk){1000}"`:                                "pattern is too large",
		`ID matches "(?:abcdef){1000}" or not ID matches "(?:uvwxyz){999}"`: "pattern is too large",
		`ID matches "("`:             "missing closing",
		`ID matches "(?:a?){1000}b"`: "too much work",
		`any Meta as a { any Meta as b { any Meta as c { ` + strings.Repeat("c == none and ", 20) + `a == b } } }`: "too much work",
	} {
		_, err := filtered(t, expression, wide)
		must.ErrorContains(t, err, want)
		must.Eq(t, errs.Invalid, errs.ClassOf(err))
	}
	many := slices.Repeat([]*row{wide}, 10)
	kept, err := filtered(t, `ID contains a and (all Meta as k, v { k matches "^key[0-9]{1,3}$" and v == value })`, many...)
	must.NoError(t, err)
	must.Eq[any](t, many, kept)
}

// FuzzRequest gives any text to each reader of a request, which may only refuse it as invalid, and pages past it as an ID.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`ID matches "^a+$" and not (Size == 1 or "x" in Tags) or Inner.On != true`, `any Meta as k, v { "/Meta/a" is not empty and v contains k }`,
		"per_page=1&reverse&next_token=a&prefix=&wait=30d", `{"Job": {"ID": "\"[", "Meta": {"a": "b"}}}`, "k=v,k2=%ff", "été ", "100%", "%41",
		`{"ExpirationTTL": "1h"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rows := []*row{{ID: "a"}, {ID: "b" + text, Tags: []string{"x", text}, Meta: map[string]string{"a": text}}, {ID: "c"}}
		c := callWith(t.Context(), text)
		c.Body, c.Request.Header = []byte(text), http.Header{}
		c.Request.Header.Set(api.HeaderSecrets, text)
		c.Request.Header.Set(api.HeaderSecret, text)
		_, badFilter := filtered(t, text, rows...)
		_, badQuery := listOf(rows...).Page(c)
		_, badSecrets := c.Secrets()
		wait, badWait := c.Params.Duration("wait")
		for _, err := range []error{badFilter, badQuery, badSecrets, badWait, c.Decode(new(api.JobRequest)), c.Decode(new(api.ACLToken))} {
			must.True(t, err == nil || errs.ClassOf(err) == errs.Invalid, must.Sprint(err))
		}
		must.True(t, badWait != nil || wait >= 0)

		token := ""
		for _, want := range rows {
			c := callWith(t.Context(), "per_page=1&next_token="+url.QueryEscape(token))
			page, err := listOf(rows...).Page(c)
			must.NoError(t, err)
			must.Eq[any](t, []*row{want}, page)
			token = c.Response.Header().Get(api.HeaderNextToken)
			must.False(t, strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }))
		}
		must.Eq(t, "", token)
	})
}
