package services

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const maxOutput = 1024

// A result is that of one run of a check.
type result struct {
	status structs.CheckStatus
	code   int
	output string
}

// probe takes the task of a script.
func (c check) probe(ctx context.Context, task hook.Task) result {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("no answer within %s", c.Timeout))
	defer cancel()
	var r result
	var err error
	switch c.Type {
	case workload.CheckTCP:
		r, err = c.probeTCP(ctx)
	case workload.CheckHTTP:
		r, err = c.probeHTTP(ctx)
	case workload.CheckGRPC:
		r, err = c.probeGRPC(ctx)
	case workload.CheckScript:
		r, err = c.runScript(ctx, task)
	}
	if err != nil {
		r = result{status: structs.CheckCritical, output: cmp.Or(context.Cause(ctx), err).Error()}
	}
	r.output = strings.ToValidUTF8(r.output[:min(len(r.output), maxOutput)], "?")
	return r
}

func (c check) probeTCP(ctx context.Context) (result, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.target)
	if err != nil {
		return result{}, err
	}
	_ = conn.Close() // it has answered
	return result{status: structs.CheckPassing, output: "connected to " + c.target}, nil
}

func (c check) tls() *tls.Config {
	return &tls.Config{ServerName: c.TLSServerName, InsecureSkipVerify: c.TLSSkipVerify}
}

// probeHTTP follows no redirect, which a task could aim at whatever the node reaches. To answer with one is to be up.
func (c check) probeHTTP(ctx context.Context) (result, error) {
	request, err := http.NewRequestWithContext(ctx, cmp.Or(strings.ToUpper(c.Method), http.MethodGet), c.url(), strings.NewReader(c.Body))
	if err != nil {
		return result{}, err
	}
	for name, values := range c.Header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	reply, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: c.tls()}).RoundTrip(request)
	if err != nil {
		return result{}, err
	}
	defer reply.Body.Close()
	r := result{status: structs.CheckPassing, code: reply.StatusCode, output: reply.Status}
	if r.code >= http.StatusBadRequest {
		body, _ := io.ReadAll(io.LimitReader(reply.Body, maxOutput)) // the status will do
		if r.status, r.output = structs.CheckCritical, strings.TrimSpace(r.output+" "+string(body)); r.code == http.StatusTooManyRequests {
			r.status = structs.CheckWarning
		}
	}
	return r, nil
}

func (c check) probeGRPC(ctx context.Context) (result, error) {
	security := insecure.NewCredentials()
	if c.GRPCUseTLS {
		security = credentials.NewTLS(c.tls())
	}
	conn, err := grpc.NewClient("passthrough:///"+c.target, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	if err != nil {
		return result{}, err
	}
	defer conn.Close()
	reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: c.GRPCService})
	if reply.GetStatus() != health.HealthCheckResponse_SERVING {
		return result{status: structs.CheckCritical, output: reply.GetStatus().String()}, err
	}
	return result{status: structs.CheckPassing, output: reply.GetStatus().String()}, nil
}

func (c check) runScript(ctx context.Context, task hook.Task) (result, error) {
	var said firstBytes
	code, err := task.Exec(ctx, drivers.ExecSpec{Command: append([]string{c.Command}, c.Args...), Stdout: &said, Stderr: &said})
	status := cmp.Or(map[int]structs.CheckStatus{0: structs.CheckPassing, 1: structs.CheckWarning}[code], structs.CheckCritical)
	said.Lock()
	defer said.Unlock()
	return result{status: status, output: cmp.Or(strings.TrimSpace(string(said.kept)), fmt.Sprint("exit status ", code))}, err
}

type firstBytes struct {
	sync.Mutex
	kept []byte
}

func (f *firstBytes) Write(data []byte) (int, error) {
	f.Lock()
	defer f.Unlock()
	f.kept = append(f.kept, data[:min(len(data), maxOutput-len(f.kept))]...)
	return len(data), nil
}
