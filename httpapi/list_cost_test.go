package httpapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// costOf returns what the handler of "METHOD path body" reads, once what it remembers is up to date.
func (a *agent) costOf(line, token string) (cost state.Cost) {
	mux := router{http.NewServeMux(), http.NewServeMux()}
	for _, route := range routes(a.handler.feed) {
		mux.of(strings.Fields(route.Pattern)[1]).HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			c := rest.NewCall(a.handler.agent, route.Needs, w, r)
			c.Body = []byte(strings.Join(strings.Fields(line)[2:], " "))
			must.NoError(a.t, c.Authorize(), must.Sprint(line))
			must.NoError(a.t, errorOf(route.Serve(c)), must.Sprint(line))
			cost = c.Cost
		})
	}
	for range 2 {
		request, reply := httptest.NewRequestWithContext(a.ctx, strings.Fields(line)[0], strings.Fields(line)[1], nil), httptest.NewRecorder()
		request.Header.Set(api.HeaderToken, token)
		mux.ServeHTTP(reply, request)
		must.Eq(a.t, http.StatusOK, reply.Code, must.Sprint(line))
	}
	return cost
}

func TestNoListReadsRowsThatItDoesNotReturn(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	a.register("team", "db", "spare")
	alloc := a.run("team", "app", "db")
	tenant := a.grant(`namespace "team" { policy = "read" }` + "\n" + `node { policy = "read" }`).SecretID
	link := linkTo(t, nil, a.server)
	crowd := func(from, to int) {
		for i := from; i < to; i++ {
			id := fmt.Sprintf("crowd-%02d", i)
			a.register("crowd", id)
			got(a.In("crowd").RegisterJob(a.ctx, jobRequest(jobText(id, "", ""))))
			got(a.ApplyACLPolicy(a.ctx, &api.ACLPolicy{Name: id, Rules: `node { policy = "read" }`}))
			got(wire.Register.Call(a.ctx, link, &wire.RegisterRequest{Identity: wire.Identity{Node: structs.NodeID(id), Secret: "s"}, Info: structs.NodeInfo{Name: id}}))
		}
		nomadtest.Await(t, "the scheduler to finish", func() bool { return len(slices.Collect(a.server.Cluster().Snapshot().AllOpenEvals())) == 0 })
	}
	lines := map[string][]string{
		a.token: {
			"GET /v1/volumes?namespace=team", "GET /v1/volumes?namespace=*&prefix=d", "GET /v1/volumes?namespace=*&plugin_id=none",
			"GET /v1/volumes?namespace=*&node_id=" + testNode, "GET /v1/volumes?namespace=*&stuck",
			"GET /v1/volumes?namespace=crowd&reverse&per_page=1", "GET /v1/volumes?namespace=*&reverse&per_page=1&next_token=team.db",
			"GET /v1/overview?namespace=*", "GET /v1/overview/volumes?namespace=*&state=in-use", "GET /v1/overview/volumes?namespace=*&state=creating",
			"GET /v1/overview/volumes?namespace=*&state=in-use&plugin_id=" + testPlugin, "GET /v1/overview/volumes?namespace=*&state=free&per_page=1",
			"GET /v1/overview/nodes?status=down", "GET /v1/overview/nodes?reverse&per_page=1", "GET /v1/nodes?reverse&per_page=1",
			"GET /v1/jobs?namespace=*&prefix=app", "GET /v1/jobs?namespace=crowd&reverse&per_page=1",
			"GET /v1/allocations?namespace=team", "GET /v1/allocations?namespace=*&reverse&per_page=1",
			"GET /v1/evaluations?namespace=team", "GET /v1/evaluations?namespace=*&job=app", "GET /v1/evaluations?namespace=*&status=blocked",
			"GET /v1/job/app/allocations?namespace=team", "GET /v1/job/app/evaluations?namespace=team", "GET /v1/evaluation/" + alloc.EvalID + "/allocations",
			`PUT /v1/search?namespace=* {"Prefix": "spa"}`,
		},
		tenant: {
			"GET /v1/volumes?namespace=*", "GET /v1/overview/volumes?namespace=*&state=free", "GET /v1/jobs?namespace=*", "GET /v1/allocations?namespace=*",
			"GET /v1/evaluations?namespace=*", "GET /v1/namespaces", `PUT /v1/search?namespace=* {"Context": "volumes"}`, `PUT /v1/search?namespace=* {"Context": "allocs"}`,
		},
	}
	// These go through keys to find their rows.
	scanning := map[string][]string{
		a.token: {
			"GET /v1/overview/volumes?namespace=*&search=missing", "GET /v1/overview/volumes?namespace=*&search=SPARE", "GET /v1/volumes?namespace=*&unused_for=30d",
			"GET /v1/overview/nodes?plugin_id=none",
		},
		tenant: {"GET /v1/acl/policies", "GET /v1/node/" + testNode + "/allocations"},
	}
	costs := func(lines map[string][]string) map[string]state.Cost {
		all := map[string]state.Cost{}
		for token, lines := range lines {
			for _, line := range lines {
				all[fmt.Sprint(line, " tenant=", token == tenant)] = a.costOf(line, token)
			}
		}
		return all
	}
	crowd(0, 3)
	few, fewScanning := costs(lines), costs(scanning)
	crowd(3, 30)
	for line, cost := range costs(lines) {
		test.Eq(t, few[line], cost, test.Sprint(line))
	}
	for line, cost := range costs(scanning) {
		test.Eq(t, fewScanning[line].Rows, cost.Rows, test.Sprint(line))
	}
	must.Greater(t, 30, a.costOf("GET /v1/volumes?namespace=*&filter=ID==none", a.token).Rows)
}
