// Package httpapi serves the HTTP API, and translates between its shapes and the domain's.
//
// Each subject is a package below it, with a table of routes that says what each needs of a
// token and where it runs. Handlers read a server's state and call its subjects; any other
// agent passes the request to the leader. With no leader a request is refused
// within seconds. No reply holds a volume's secret or a mount flag, or anything from a
// namespace that the token cannot read.
package httpapi

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/httpapi/eventapi"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/parse/agentconfig"
)

// Config holds the parts of the agent that the API stands in front of.
type Config struct {
	Agent *agentconfig.Config
	// Server is nil on an agent that is only a client. It then needs DialLeader.
	Server     *nomad.Server
	DialLeader func(context.Context) (net.Conn, error)
	// Client is nil on an agent that is only a server.
	Client rest.NodeAgent
	// TLS is nil for plain HTTP.
	TLS     *tls.Config
	Metrics prometheus.Gatherer
	// UI serves /ui and all below it. It may be nil.
	UI     http.Handler
	Logger hclog.Logger
}

// API is one agent's HTTP API.
type API struct {
	config Config
	agent  *rest.Agent
	mux    router
	leader *http.Transport
	feed   *eventapi.Feed
}

// router keeps the routes of a node pool apart, as one ServeMux cannot tell them from those of a node.
type router struct{ main, pools *http.ServeMux }

func (r router) of(path string) *http.ServeMux {
	if strings.HasPrefix(path, "/v1/node/pool/") {
		return r.pools
	}
	return r.main
}

func (r router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.of(request.URL.Path).ServeHTTP(w, request)
}

// New returns an API that is yet to Serve.
func New(config Config) *API {
	if config.Server != nil {
		config.DialLeader = config.Server.Router.DialLeader
	}
	a := &API{
		config: config, mux: router{http.NewServeMux(), http.NewServeMux()}, leader: leaderTransport(config.DialLeader),
		feed: eventapi.NewFeed(config.Agent.Server.EventBufferSize),
		agent: &rest.Agent{
			Config: config.Agent, Server: config.Server, Client: config.Client, Metrics: config.Metrics, HasUI: config.UI != nil,
			Logger:  config.Logger.Named("http"),
			Queries: rest.NewSlots(maxBlockingQueries, "blocking queries"), Streams: rest.NewSlots(maxStreams, "streams"),
		},
	}
	for _, rt := range routes(a.feed) {
		serve := func(w http.ResponseWriter, r *http.Request) { a.answer(rt, w, r) }
		method, path, _ := strings.Cut(rt.Pattern, " ")
		if a.mux.of(path).HandleFunc(rt.Pattern, serve); method == http.MethodPut {
			a.mux.of(path).HandleFunc("POST "+path, serve)
		}
	}
	if config.UI != nil {
		a.mux.main.Handle("/ui", config.UI)
		a.mux.main.Handle("/ui/", config.UI)
		a.mux.main.Handle("GET /{$}", http.RedirectHandler("/ui/", http.StatusFound))
	}
	a.mux.main.HandleFunc("/", a.noRoute)
	a.mux.pools.HandleFunc("/", a.noRoute)
	return a
}

func (a *API) answer(rt rest.Route, w http.ResponseWriter, r *http.Request) {
	if query := r.URL.Query(); rt.OwnNode && a.config.Client != nil && query.Get("node_id") == "" && r.Context().Value(tunnelledKey{}) == nil {
		query.Set("node_id", string(a.config.Client.NodeID()))
		r.URL.RawQuery = query.Encode()
	}
	c := &dispatch{Call: rest.NewCall(a.agent, rt.Needs, w, r), route: rt, leader: a.leader}
	defer c.recoverPanic()
	if err := c.run(); err != nil {
		c.fail(err)
	}
}

func (a *API) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodDelete} {
		if _, pattern := a.mux.of(r.URL.Path).Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		writeError(w, http.StatusNotFound, "not supported: Pannier has no such route")
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, http.StatusMethodNotAllowed, "Invalid method: this route takes "+strings.Join(allowed, " or "))
}
