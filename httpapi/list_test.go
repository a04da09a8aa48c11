package httpapi

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/nomad/nomadtest"
)

func (a *agent) volumeNames(client *api.Client, f api.VolumeFilter, q api.Query) []string {
	all := got(api.All(q, func(q api.Query) ([]*api.VolumeStub, api.Meta, error) { return client.Volumes(a.ctx, f, q) }))
	return present.Each(all, func(v *api.VolumeStub) string { return v.Namespace + "/" + v.ID })
}

func TestEveryPageSizeGivesTheSameList(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("a", "db", "db.1", "db[0]", "web")
	a.register("a-b", "db")
	a.register("default", "cache", "db")
	everywhere := a.In(api.AllNamespaces)
	all := []string{"a/db", "a/db.1", "a/db[0]", "a/web", "a-b/db", "default/cache", "default/db"}
	backwards := slices.Clone(all)
	slices.Reverse(backwards)

	for size := 1; size <= len(all)+1; size++ {
		for _, f := range []api.VolumeFilter{{}, {PluginID: testPlugin}} {
			must.Eq(t, all, a.volumeNames(everywhere, f, api.Query{PerPage: size}))
			must.Eq(t, backwards, a.volumeNames(everywhere, f, api.Query{PerPage: size, Reverse: true}))
			must.Eq(t, all[:3], a.volumeNames(a.In("a"), f, api.Query{PerPage: size, Prefix: "d"}))
			must.Eq(t, []string{"a/db", "a-b/db", "default/db"},
				a.volumeNames(everywhere, f, api.Query{PerPage: size, Filter: "ID == db and Phase == ready and Usage.UsedBytes == 0"}))
		}
	}
	must.Eq(t, "[]\n", a.raw("GET /v1/volumes?namespace=none", "").body)
	must.Eq(t, "[]\n", a.raw("GET /v1/volumes?type=host", "").body)
	must.Eq(t, "a.db.1", a.raw("GET /v1/volumes?namespace=a&per_page=1", "").header.Get(api.HeaderNextToken))
}

// It counts allocations, so it cannot run beside other tests.
func TestAPageCostsTheSameAtAnySize(t *testing.T) {
	a := start(t)
	cost := func(from, to int) float64 {
		for i := from; i < to; i++ {
			got(a.RegisterVolume(a.ctx, volumeSpec("default", fmt.Sprintf("v%04d", i))))
		}
		q := api.Query{PerPage: 5, NextToken: fmt.Sprintf("default.v%04d", to-10)}
		return testing.AllocsPerRun(20, func() { must.Len(t, 5, read(a.Volumes(a.ctx, api.VolumeFilter{}, q))) })
	}
	few, many := cost(0, 20), cost(20, 500)
	must.Less(t, few*1.3, many)
}

func TestVolumeFilters(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "failing", "idle", "used")
	a.run("default", "job", "used")
	must.Error(t, errorOf(a.ModifyVolume(a.ctx, "failing", api.ModifyRequest{Parameters: map[string]string{"fail": "infeasible"}})))

	for filter, want := range map[api.VolumeFilter][]string{
		{Stuck: true}:                   {"default/failing"},
		{NodeID: testNode}:              {"default/used"},
		{NodeID: testNode, Stuck: true}: {},
		{UnusedFor: time.Nanosecond}:    {"default/failing", "default/idle"},
		{UnusedFor: time.Hour}:          {},
		{PluginID: "other"}:             {},
	} {
		must.Eq(t, want, a.volumeNames(a.Client, filter, api.Query{}), must.Sprint(filter))
	}
	must.Eq(t, "[]\n", a.raw("GET /v1/volumes?unused_for=30d", "").body)
}

// blocked starts a read and returns once it is being held back.
func (a *agent) blocked(read func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- read() }()
	nomadtest.Await(a.t, "the query to block", func() bool { return a.handler.agent.Queries.InUse() > 0 })
	return done
}

func TestABlockingQueryWaitsForAChange(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "db")
	_, first, err := a.Volume(a.ctx, "db", api.Query{})
	must.NoError(t, err)

	_, same, err := a.Volume(a.ctx, "db", api.Query{WaitIndex: first.Index, WaitTime: time.Millisecond})
	must.NoError(t, err)
	must.Eq(t, first.Index, same.Index)

	var volume *api.Volume
	var next api.Meta
	done := a.blocked(func() (err error) {
		volume, next, err = a.Volume(a.ctx, "db", api.Query{WaitIndex: first.Index})
		return err
	})
	got(a.ExpandVolume(a.ctx, "db", 1<<30))
	must.NoError(t, <-done)
	must.Greater(t, first.Index, next.Index)
	must.True(t, volume.Expansion != nil || volume.Capacity == 1<<30)
}

func TestABlockingQueryObeysARevocation(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	token := a.grant(`namespace "default" { policy = "read" }`)
	reader, index := a.as(token.SecretID), a.index()
	done := a.blocked(func() error { return readError(reader.Volumes(a.ctx, api.VolumeFilter{}, api.Query{WaitIndex: index})) })
	must.NoError(t, a.DeleteACLToken(a.ctx, token.AccessorID))
	a.register("default", "db")
	refused(t, http.StatusForbidden, "token", <-done)
}

func TestSearch(t *testing.T) {
	t.Parallel()
	a := start(t)
	const maxMatches = 20
	for i := range maxMatches + 1 {
		a.register("default", fmt.Sprintf("d%02d", i))
	}
	found := got(a.Search(a.ctx, "d", api.SearchAll))
	must.Len(t, maxMatches, found.Matches[api.SearchVolumes])
	must.True(t, found.Truncations[api.SearchVolumes])
	must.Eq(t, []string{testPlugin}, found.Matches[api.SearchPlugins])
	must.Eq(t, map[api.SearchContext][]string{api.SearchVolumes: {"d20"}}, got(a.Search(a.ctx, "d2", api.SearchVolumes)).Matches)
}

func TestWhatIsNotTextIsRefusedBeforeAPluginIsAsked(t *testing.T) {
	t.Parallel()
	a := start(t)
	for _, reply := range []answer{
		a.raw("GET /v1/volumes/external?plugin_id=disks&next_token=%ff", ""),
		a.raw("DELETE /v1/volumes/snapshot?plugin_id=disks&snapshot_id=%ff", ""),
		a.raw("GET /v1/volumes/snapshot?plugin_id=disks", "", api.HeaderSecret, "key=%ff"),
		a.raw("GET /v1/volume/csi/%ff", ""),
	} {
		must.Eq(t, http.StatusBadRequest, reply.status)
		must.StrContains(t, reply.body, "not UTF-8 text")
	}
}
