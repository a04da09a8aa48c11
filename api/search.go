package api

import (
	"context"
	"net/http"
)

// SearchContext names a kind of object to search among.
type SearchContext string

// The kinds that can be searched.
const (
	SearchAll         SearchContext = "all"
	SearchJobs        SearchContext = "jobs"
	SearchAllocs      SearchContext = "allocs"
	SearchEvals       SearchContext = "evals"
	SearchDeployments SearchContext = "deployment"
	SearchNodePools   SearchContext = "node_pools"
	SearchNodes       SearchContext = "nodes"
	SearchPlugins     SearchContext = "plugins"
	SearchVolumes     SearchContext = "volumes"
	SearchNamespaces  SearchContext = "namespaces"
)

// SearchRequest asks for the IDs that start with a prefix.
type SearchRequest struct {
	Prefix  string
	Context SearchContext
}

// SearchReply holds the first matches of each kind, and whether there were more.
type SearchReply struct {
	Matches     map[SearchContext][]string
	Truncations map[SearchContext]bool
}

// Search finds IDs by their prefix.
func (c *Client) Search(ctx context.Context, prefix string, kind SearchContext) (*SearchReply, error) {
	return send[*SearchReply](ctx, c, http.MethodPut, path("search"), SearchRequest{prefix, kind})
}
