package httpapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/overviewapi"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func decoded[T any](a *agent, path, token string) (value T) {
	reply := a.raw("GET "+path, "", api.HeaderToken, token)
	must.Eq(a.t, http.StatusOK, reply.status, must.Sprint(reply.body))
	must.NoError(a.t, json.Unmarshal([]byte(reply.body), &value))
	return value
}

// startMixed has a free, a used and a stuck volume in default, and a used one in team.
func startMixed(t *testing.T) *agent {
	a := start(t, aclsOn)
	a.register("default", "Free-db", "used-db", "stuck")
	a.register("team", "logs")
	a.run("default", "one", "used-db")
	stopped := a.run("default", "two", "stuck")
	a.run("team", "three", "logs")
	got(a.StopJob(a.ctx, "two", false))
	nomadtest.Await(t, "the release", func() bool { return len(read(a.Volume(a.ctx, "stuck", api.Query{})).Steps) > 0 })
	a.reportClaim(stopped, structs.StepNodeUnpublish, &structs.Failure{Err: errs.Error{Class: errs.Busy, Message: "the mount is busy"}, Attempts: 1})
	return a
}

func TestTheOverviewCountsOnlyWhatATokenMaySee(t *testing.T) {
	t.Parallel()
	a := startMixed(t)
	for rules, want := range map[string]string{
		`namespace "*" { capabilities = ["csi-read-volume"] }`:    "stuck 1, in use 2, free 1, steps [node-unpublish], holders 3, attached 3",
		`namespace "*" { capabilities = ["csi-list-volume"] }`:    "stuck 1, in use 2, free 1, steps [], holders 0, attached 0",
		`namespace "team" { capabilities = ["csi-read-volume"] }`: "stuck 0, in use 1, free 0, steps [], holders 1, attached 1",
	} {
		token := a.grant(rules + "\nnode { policy = \"read\" }").SecretID
		view := decoded[api.Overview](a, "/v1/overview?namespace=*", token)
		holders := 0
		for _, v := range decoded[[]api.OverviewVolume](a, "/v1/overview/volumes?namespace=*", token) {
			if v.Holder != nil {
				holders++
			}
		}
		test.Eq(t, want, fmt.Sprintf("stuck %d, in use %d, free %d, steps %v, holders %d, attached %d",
			view.Volumes[api.StateStuck], view.Volumes[api.StateInUse], view.Volumes[api.StateFree],
			present.Each(view.Troubles, func(t *api.Trouble) string { return t.Step.Step }), holders,
			decoded[[]api.OverviewNode](a, "/v1/overview/nodes", token)[0].Plugins[0].Attached))
	}
}

func TestTheOverviewsListsAreNarrowed(t *testing.T) {
	t.Parallel()
	a := startMixed(t)
	for query, want := range map[string]string{
		"":                                     "[Free-db:free stuck:stuck used-db:in-use logs:in-use]",
		"search=+E-DB":                         "[Free-db:free]",
		"search=disk-team":                     "[logs:in-use]",
		"state=free":                           "[Free-db:free]",
		"state=in-use&per_page=1":              "[used-db:in-use]",
		"state=in-use&next_token=team.logs":    "[logs:in-use]",
		"state=stuck":                          "[stuck:stuck]",
		"state=stuck&plugin_id=another-plugin": "[]",
	} {
		volumes := decoded[[]api.OverviewVolume](a, "/v1/overview/volumes?namespace=*&"+query, a.token)
		test.Eq(t, want, fmt.Sprint(present.Each(volumes, func(v api.OverviewVolume) string { return v.ID + ":" + string(v.State) })), test.Sprint(query))
	}
	for query, want := range map[string]int{"search=A": 1, "search=z": 0, "status=ready": 1, "status=down": 0, "plugin_id=disks": 1, "plugin_id=x": 0} {
		test.Len(t, want, decoded[[]api.OverviewNode](a, "/v1/overview/nodes?"+query, a.token), test.Sprint(query))
	}
	must.Eq(t, http.StatusBadRequest, a.raw("GET /v1/overview/volumes?state=lost", "").status)
}

func TestTheFirstForcedDetachIsTheOneShown(t *testing.T) {
	never, early, late := &api.Fence{Veto: "setting"}, &api.Fence{Ground: "lease", At: time.Unix(1, 0)}, &api.Fence{Ground: "timeout", At: time.Unix(2, 0)}
	for _, pair := range [][2]*api.Fence{{never, nil}, {late, never}, {early, late}} {
		test.EqOp(t, pair[0], overviewapi.Sooner(pair[0], pair[1]))
		test.EqOp(t, pair[0], overviewapi.Sooner(pair[1], pair[0]))
	}
}

func TestTheOverviewPagesNodesByName(t *testing.T) {
	t.Parallel()
	a := start(t)
	link := linkTo(t, nil, a.server)
	for id, name := range map[structs.NodeID]string{"1": "web", "2": "db-1", "3": "db", "4": "db"} {
		got(wire.Register.Call(a.ctx, link, &wire.RegisterRequest{Identity: wire.Identity{Node: id, Secret: "s"}, Info: structs.NodeInfo{Name: name, Address: "192.0.2.1"}}))
	}
	var order []string
	for token := ""; len(order) == 0 || token != ""; {
		path := "/v1/overview/nodes?search=192.0.2.1&per_page=1&next_token=" + url.QueryEscape(token)
		order = append(order, decoded[[]api.OverviewNode](a, path, "")[0].ID)
		token = a.raw("GET "+path, "").header.Get(api.HeaderNextToken)
	}
	must.Eq(t, []string{"3", "4", "2", "1"}, order)
}
