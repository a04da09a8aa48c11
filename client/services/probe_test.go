package services

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func probeAt(t *testing.T, target net.Addr, c workload.Check) result {
	c.Timeout = time.Minute
	return check{Check: c, target: target.String()}.probe(t.Context(), nil)
}

func TestAnHTTPCheckSendsWhatItIsToldAndGoesByTheStatus(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(r.URL.Query().Get("status"))
		w.Header().Set("Location", "/?status=500")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, r.Method+" "+r.Host+" "+r.Header.Get("X-Key")+" "+string(body))
	}))
	defer server.Close()
	c := workload.Check{
		Type: workload.CheckHTTP, Protocol: "https", TLSSkipVerify: true, Method: "post", Body: "body", Header: map[string][]string{"host": {"db"}, "x-key": {"k"}},
	}
	for status, want := range map[string]structs.CheckStatus{"204": structs.CheckPassing, "302": structs.CheckPassing, "429": structs.CheckWarning, "404": structs.CheckCritical} {
		c.Path = "health?status=" + status
		must.Eq(t, want, probeAt(t, server.Listener.Addr(), c).status)
	}
	c.Path = "/?status=503"
	must.Eq(t, "503 Service Unavailable POST db k body", probeAt(t, server.Listener.Addr(), c).output)
	c.TLSSkipVerify = false
	must.StrContains(t, probeAt(t, server.Listener.Addr(), c).output, "certificate")
}

func TestGRPCAndTCPChecks(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	server, statuses, ended := grpc.NewServer(), health.NewServer(), make(chan error)
	statuses.SetServingStatus("sick", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, statuses)
	go func() { ended <- server.Serve(listener) }()
	for service, want := range map[string]structs.CheckStatus{"": structs.CheckPassing, "sick": structs.CheckCritical, "unknown": structs.CheckCritical} {
		must.Eq(t, want, probeAt(t, listener.Addr(), workload.Check{Type: workload.CheckGRPC, GRPCService: service}).status)
	}
	must.Eq(t, structs.CheckPassing, probeAt(t, listener.Addr(), workload.Check{Type: workload.CheckTCP}).status)
	server.Stop()
	must.NoError(t, <-ended)
	must.Eq(t, structs.CheckCritical, probeAt(t, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, workload.Check{Type: workload.CheckTCP}).status)
}
