// Package httpapi serves the HTTP API, and translates between its shapes and the domain's.
//
// Every route is a row of one table, which says what it needs of a token and
// where it runs. Handlers read a server's state and call its methods; any other
// agent passes the request to the leader. With no leader a request is refused
// within seconds. No reply holds a secret or a mount flag, or anything from a
// namespace that the token cannot read.
package httpapi

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Config holds the parts of the agent that the API stands in front of.
type Config struct {
	Agent *agentconfig.Config
	// Server is nil on an agent that is only a client. It then needs DialLeader.
	Server     *nomad.Server
	DialLeader func(context.Context) (net.Conn, error)
	// Client is nil on an agent that is only a server.
	Client NodeAgent
	// TLS is nil for plain HTTP.
	TLS     *tls.Config
	Metrics prometheus.Gatherer
	// UI serves /ui and all below it. It may be nil.
	UI     http.Handler
	Logger hclog.Logger
}

// NodeAgent is the client that runs in the same agent.
type NodeAgent interface {
	NodeID() structs.NodeID
	// Health returns nil, or why the client cannot do its work.
	Health() error
}

// API is one agent's HTTP API.
type API struct {
	config Config
	server *nomad.Server
	logger hclog.Logger
	mux    *http.ServeMux
	leader *http.Transport

	policies         policyCache
	feed             *feed
	queries, streams slots
}

// New returns an API that is yet to Serve.
func New(config Config) *API {
	if config.Server != nil {
		config.DialLeader = config.Server.Router.DialLeader
	}
	a := &API{
		config: config, server: config.Server, logger: config.Logger.Named("http"),
		mux: http.NewServeMux(), leader: leaderTransport(config.DialLeader),
		feed:    newFeed(config.Agent.Server.EventBufferSize),
		queries: newSlots(maxBlockingQueries, "blocking queries"), streams: newSlots(maxStreams, "streams"),
	}
	for _, rt := range routes {
		serve := func(w http.ResponseWriter, r *http.Request) { a.answer(rt, w, r) }
		a.mux.HandleFunc(rt.pattern, serve)
		if path, ok := strings.CutPrefix(rt.pattern, "PUT "); ok {
			a.mux.HandleFunc("POST "+path, serve)
		}
	}
	if config.UI != nil {
		a.mux.Handle("/ui", config.UI)
		a.mux.Handle("/ui/", config.UI)
		a.mux.Handle("GET /{$}", http.RedirectHandler("/ui/", http.StatusFound))
	}
	a.mux.HandleFunc("/", a.noRoute)
	return a
}

func (a *API) answer(rt route, w http.ResponseWriter, r *http.Request) {
	c := &call{API: a, route: rt, w: w, r: r, ctx: r.Context(), params: r.URL.Query()}
	defer c.survive()
	if err := c.run(); err != nil {
		c.fail(err)
	}
}

// survive turns a handler's panic into a reply and a log line.
func (c *call) survive() {
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler:
		panic(cause)
	default:
		c.logger.Error("a request made its handler panic", "route", c.route.pattern, "cause", cause, "stack", string(debug.Stack()))
		c.fail(errs.Errorf(errs.Internal, "the request met a bug, which is in the server's log"))
	}
}

func (a *API) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		if _, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		writeError(w, http.StatusNotFound, "Pannier has no such route")
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, http.StatusMethodNotAllowed, "Invalid method: this route takes "+strings.Join(allowed, " or "))
}
