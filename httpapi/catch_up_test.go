package httpapi

import (
	"net/http"
	"sync"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
)

func unjoined(c *nomad.Config) { c.BootstrapExpect = 0 }

func TestAServerWithNoStateSaysSo(t *testing.T) {
	t.Parallel()
	open, guarded := serve(t, nomadtest.Launch(t, unjoined)), serve(t, nomadtest.Launch(t, unjoined), aclsOn)
	guarded.token = testSecret
	// Each waits for a leader, so all are asked at once.
	var asking sync.WaitGroup
	defer asking.Wait()
	for a, paths := range map[*agent][]string{
		open:    {"/v1/volumes?stale", "/v1/jobs?stale&index=1&wait=1ms", "/v1/overview?stale", "/v1/event/stream"},
		guarded: {"/v1/jobs?stale", "/v1/agent/members", "/v1/agent/self"},
	} {
		for _, path := range paths {
			asking.Go(func() {
				reply := a.raw("GET "+path, "")
				test.Eq(t, http.StatusServiceUnavailable, reply.status, test.Sprint(path))
				test.StrContains(t, reply.body, "has not caught up", test.Sprint(path))
			})
		}
	}
	must.Eq(t, http.StatusOK, open.raw("GET /v1/agent/members", "").status)
	must.Eq(t, http.StatusOK, guarded.raw("GET /v1/metrics", "").status)
}

func TestAServerThatIsCatchingUpAsksTheLeader(t *testing.T) {
	t.Parallel()
	leader := serve(t, nomadtest.Server(t), aclsOn)
	root := got(leader.BootstrapACL(leader.ctx, "")).SecretID
	leader.Client = leader.as(root)
	revoked := leader.grant(`agent { policy = "read" }`)

	// Its state stops at the first entries, where the token is still good.
	server, held := nomadtest.Launch(t, unjoined), make(chan struct{})
	defer close(held)
	server.Cluster().Subscribe(func(*state.Changes) { <-held })
	a := serve(t, server, aclsOn)
	nomadtest.Await(t, "the API", func() bool { return a.raw("GET /v1/regions", "").status == http.StatusOK })
	got(wire.Greet.Call(t.Context(), linkTo(t, nil, leader.server), &wire.Greeting{ID: server.Members.Self().ID, Address: server.Addr(), Region: "global", NamesRaft: true}))
	nomadtest.Await(t, "the first entries", func() bool { return a.index() > 0 })
	must.NoError(t, leader.DeleteACLToken(a.ctx, revoked.AccessorID))
	must.NoError(t, leader.ApplyNamespace(a.ctx, &api.Namespace{Name: "late"}))

	must.Len(t, 2, read(a.as(root).Namespaces(a.ctx, api.Query{Stale: true})))
	must.Eq(t, "false", got(a.as(root).Self(a.ctx)).Stats["nomad"]["leader"])
	refused(t, http.StatusForbidden, "token", errorOf(a.as(revoked.SecretID).Self(a.ctx)))
	refused(t, http.StatusServiceUnavailable, "has not caught up", errorOf(a.Health(a.ctx)))
}

func TestAFollowerThatCaughtUpNeedsNoLeaderForStaleReads(t *testing.T) {
	t.Parallel()
	leader, followers := serveAll(t, nomadtest.Cluster(t, 3), aclsOn)
	a := followers[0]
	admin := a.as(got(a.BootstrapACL(a.ctx, "")).SecretID)
	must.NoError(t, admin.ApplyNamespace(a.ctx, &api.Namespace{Name: "team"}))
	nomadtest.Await(t, "the write", func() bool { return a.server.CaughtUp() && a.server.Cluster().Snapshot().Namespace("team") != nil })
	must.NoError(t, followers[1].server.Shutdown())
	must.NoError(t, leader.server.Shutdown())
	nomadtest.Await(t, "the loss of the leader", func() bool { return a.server.LeaderAddr() == "" })
	must.Len(t, 2, read(admin.Namespaces(a.ctx, api.Query{Stale: true})))
}
