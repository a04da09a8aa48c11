package api

import (
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// AllNamespaces stands for every namespace that the token can read. It works on lists.
const AllNamespaces = "*"

// Query holds the options of a read. The zero value asks the leader for everything, now.
type Query struct {
	// Stale lets any server answer.
	Stale bool
	// WaitIndex holds the reply back until the data is newer than that, or WaitTime has passed.
	WaitIndex uint64
	WaitTime  time.Duration

	// The rest apply to lists. Filter is a go-bexpr expression.
	Prefix, Filter string
	PerPage        int
	NextToken      string
	Reverse        bool
}

func (q Query) params(extra ...string) url.Values {
	return params(append(extra,
		"stale", flag(q.Stale), "index", number(q.WaitIndex), "wait", duration(q.WaitTime),
		"prefix", q.Prefix, "filter", q.Filter,
		"per_page", number(q.PerPage), "next_token", q.NextToken, "reverse", flag(q.Reverse),
	)...)
}

func number[N int | int64 | uint64](n N) string {
	if n <= 0 {
		return ""
	}
	return strconv.FormatUint(uint64(n), 10)
}

func duration(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

// Meta is what a read's headers say.
type Meta struct {
	// Index is the WaitIndex of a read that waits for the next change.
	Index uint64
	// NextToken is empty on a list's last page.
	NextToken string
}

func metaOf(header http.Header) Meta {
	index, _ := strconv.ParseUint(header.Get(HeaderIndex), 10, 64) // zero where there is none
	return Meta{Index: index, NextToken: header.Get(HeaderNextToken)}
}

const defaultPage = 1000

// All reads every page of a list, starting with the one that q asks for.
func All[T any](q Query, list func(Query) ([]T, Meta, error)) ([]T, error) {
	if q.PerPage == 0 {
		q.PerPage = defaultPage
	}
	all := []T{}
	for {
		page, meta, err := list(q)
		if err != nil {
			return nil, err
		}
		if all = append(all, page...); meta.NextToken == "" {
			return all, nil
		}
		q.NextToken, q.WaitIndex = meta.NextToken, 0
	}
}

// Indexes say which Raft entries made an object and last changed it.
type Indexes struct{ CreateIndex, ModifyIndex uint64 }

// Times say when an object was made and last changed, in Unix nanoseconds.
type Times struct{ CreateTime, ModifyTime int64 }

// Outcome is what a write says of itself, in sentences for people.
type Outcome struct {
	// Changes is empty if all was as asked already.
	Changes []string `json:",omitempty"`
	// Pending is true if the wish is recorded and the work goes on.
	Pending bool `json:",omitempty"`
	// Warnings has one to a line.
	Warnings string
}
