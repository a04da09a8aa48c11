package httpapi

import (
	"context"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/nomadtest"
)

func TestBadRequestsAreNamedAndChangeNothing(t *testing.T) {
	t.Parallel()
	a := start(t)
	a.register("default", "db")
	before := a.index()
	for _, c := range []struct {
		line, body string
		status     int
		words      string
	}{
		{"GET /v1/nothing", "", 404, "no such route"},
		{"DELETE /v1/volumes", "", 405, "GET"},
		{"GET /v1/volume/csi/d", "", 404, "volume not found"},
		{"GET /v1/volume/csi/a%00b%2F..", "", 404, "volume not found"},
		{"DELETE /v1/volume/csi/d/delete", "", 404, "volume not found"},
		{"DELETE /v1/volume/csi/db?namespace=other;x", "", 400, "query"},
		{"DELETE /v1/volume/csi/db?force=perhaps", "", 400, "force"},
		{"DELETE /v1/volume/csi/db/detach", "", 400, "node"},
		{"GET /v1/volumes?index=-1", "", 400, "index"},
		{"GET /v1/volumes?index=1&wait=soon", "", 400, "wait"},
		{"GET /v1/volumes?stale=maybe", "", 400, "stale"},
		{"GET /v1/volumes?per_page=99999999999999999999", "", 400, "per_page"},
		{"GET /v1/volumes?next_token=db", "", 400, "next_token"},
		{"GET /v1/volumes?unused_for=-1h", "", 400, "unused_for"},
		{"GET /v1/volumes?region=mars", "", 400, "mars"},
		{"GET /v1/volumes?filter=ID+==", "", 400, "filter"},
		{"GET /v1/volumes?filter=Colour+==+red", "", 400, "Colour"},
		{"GET /v1/volumes?filter=Capacity+is+empty", "", 400, "filter"},
		{"GET /v1/volumes?filter=" + strings.Repeat("(", 100), "", 400, "filter"},
		{"GET /v1/event/stream?topic=Weather", "", 400, "Weather"},
		{"GET /v1/acl/tokens", "", 400, "ACL support disabled"},
		{"PUT /v1/jobs", "", 400, "body"},
		{"PUT /v1/jobs", "{", 400, "body"},
		{"PUT /v1/jobs", "null", 400, "Job is required"},
		{"PUT /v1/jobs", `{"Job": {"Priority": "high"}}`, 400, "Job.Priority"},
		{"PUT /v1/jobs", `{"Job": {"ID": "a", "TaskGroups": [null, {"Tasks": [null], "Volumes": {"v": null}}]}}`, 400, "group"},
		{"PUT /v1/job/a", `{"Job": {"ID": "b"}}`, 400, "Job.ID"},
		{"PUT /v1/jobs", strings.Repeat("[", 161), 400, "nested"},
		{"PUT /v1/jobs/parse", `{"JobHCL": "job \"a\" { name = file(\"job.go\") }"}`, 400, "JobHCL:1"},
		{"PUT /v1/volume/csi/a", `{"Volumes": [null]}`, 400, "Volumes"},
		{"PUT /v1/volume/csi/a", `{"Volumes": [{"ID": "b"}]}`, 400, "in the URL"},
		{"PUT /v1/volume/csi/a", `{"Volumes": [{"PluginID": "disks"}]}`, 400, "capability"},
		{"PUT /v1/volume/csi/db/expand", `{"CapacityBytes": 9223372036854775808}`, 400, "CapacityBytes"},
		{"PUT /v1/volume/csi/db/modify", `{}`, 400, "Withdraw"},
		{"PUT /v1/node/" + testNode + "/eligibility", `{"Eligibility": "no"}`, 400, "Eligibility"},
		{"PUT /v1/node/" + testNode + "/out-of-service", "", 409, "heartbeating"},
		{"PUT /v1/namespace", `{"Name": "a.b"}`, 400, "name"},
		{"PUT /v1/namespace", `{"Name": "a", "Capabilities": {"DisabledTaskDrivers": ["exec"]}}`, 400, "Capabilities"},
		{"PUT /v1/search", `{"Context": "stars"}`, 400, "stars"},
		{"PUT /v1/operator/snapshot", "not a backup", 400, "backup"},
	} {
		reply := a.raw(c.line, c.body)
		test.Eq(t, c.status, reply.status, test.Sprint(c.line, ": ", reply.body))
		test.StrContains(t, reply.body, c.words, test.Sprint(c.line))
	}
	reply := a.raw("DELETE /v1/volume/csi/db/delete", "", api.HeaderSecrets, "password=half,"+testSecret)
	must.Eq(t, http.StatusBadRequest, reply.status)
	must.StrNotContains(t, reply.body, testSecret)
	must.Eq(t, before, a.index())
}

func TestAnOversizeBodyIsRefused(t *testing.T) {
	t.Parallel()
	a := start(t)
	must.Eq(t, http.StatusRequestEntityTooLarge, a.raw("PUT /v1/jobs", strings.Repeat(" ", maxBodySize+1), "Expect", "100-continue").status)
}

func TestAWebPageCannotDriveALocalAgent(t *testing.T) {
	t.Parallel()
	a := start(t, func(c *Config) { c.UI = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) })
	for _, c := range []struct {
		line    string
		headers []string
		status  int
	}{
		{"POST /v1/system/gc", []string{"Origin", "http://example.com"}, 403},
		{"POST /v1/system/gc", []string{"Origin", "null"}, 403},
		{"POST /v1/system/gc", []string{"Origin", "http://127.0.0.1:1"}, 403},
		{"GET /v1/jobs", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"GET /v1/jobs", []string{"Host", "example.com:4646"}, 403},
		{"GET /v1/jobs", []string{"Host", "localhost.example.com", api.HeaderToken, "any"}, 403},
		{"POST /v1/system/gc", []string{"Origin", a.Address()}, 200},
		{"GET /v1/jobs", []string{"Sec-Fetch-Site", "same-origin"}, 200},
		{"GET /v1/jobs", []string{"Host", "LocalHost:4646"}, 200},
		{"GET /v1/jobs", []string{"Host", "[::1]:4646"}, 200},
		{"GET /ui/", []string{"Sec-Fetch-Site", "cross-site"}, 200},
	} {
		test.Eq(t, c.status, a.raw(c.line, "", c.headers...).status, test.Sprint(c.line, c.headers))
	}
	secured := start(t, aclsOn)
	must.Eq(t, http.StatusOK, secured.raw("GET /v1/jobs", "", "Host", "proxy.example.com").status)
}

func TestOpenQueriesAndStreamsAreLimited(t *testing.T) {
	t.Parallel()
	a := start(t)
	for limit, size := range map[rest.Slots]int{a.handler.agent.Queries: maxBlockingQueries, a.handler.agent.Streams: maxStreams} {
		for limit.InUse() < size-1 {
			must.NoError(t, limit.Take())
		}
	}
	ctx, cancel := context.WithCancel(a.ctx)
	ended := make(chan error)
	go func() { ended <- readError(a.Jobs(ctx, api.Query{WaitIndex: 1 << 40})) }()
	go func() { ended <- a.Events(ctx, nil, 0, func(*api.Events) error { return nil }) }()
	open := func() int { return a.handler.agent.Queries.InUse() + a.handler.agent.Streams.InUse() }
	nomadtest.Await(t, "both to be open", func() bool { return open() == maxBlockingQueries+maxStreams })

	must.Eq(t, http.StatusTooManyRequests, a.raw("GET /v1/jobs?index=99", "").status)
	must.Eq(t, http.StatusTooManyRequests, a.raw("GET /v1/event/stream", "").status)
	must.Eq(t, http.StatusOK, a.raw("GET /v1/jobs", "").status)
	cancel()
	must.ErrorIs(t, <-ended, context.Canceled)
	must.ErrorIs(t, <-ended, context.Canceled)
	nomadtest.Await(t, "both to be given back", func() bool { return open() == maxBlockingQueries+maxStreams-2 })
}

func TestConnectionsFromOneAddressAreLimited(t *testing.T) {
	t.Parallel()
	a := start(t, func(c *Config) { c.Agent.Limits.HTTPMaxConnsPerClient = 1 })
	held := got(net.Dial("tcp", strings.TrimPrefix(a.Address(), "http://")))
	must.Eq(t, http.StatusTooManyRequests, a.raw("GET /v1/regions", "").status)
	must.NoError(t, held.Close())
	nomadtest.Await(t, "room", func() bool { return a.raw("GET /v1/regions", "").status == http.StatusOK })
}

func TestMetricsInBothForms(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	calls := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "calls_total"}, []string{"plugin"})
	registry.MustRegister(calls, prometheus.NewHistogram(prometheus.HistogramOpts{Name: "unused_seconds"}))
	calls.WithLabelValues("disks").Add(3)
	a := start(t, func(c *Config) { c.Metrics = registry })

	metrics := got(a.Metrics(a.ctx))
	must.Eq(t, []api.Sample{{Name: "calls_total", Count: 3, Sum: 3, Mean: 1, Labels: map[string]string{"plugin": "disks"}}}, metrics.Counters)
	must.Eq(t, "unused_seconds", metrics.Samples[0].Name)
	var text strings.Builder
	must.NoError(t, a.PrometheusMetrics(a.ctx, &text))
	must.StrContains(t, text.String(), `calls_total{plugin="disks"} 3`)
}
