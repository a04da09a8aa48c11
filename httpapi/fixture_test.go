package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testNode   = "0a0a0a0a-0000-4000-8000-000000000001"
	testPlugin = "disks"
	testSecret = "hunter2-9f3c"
)

// agent is an API on loopback, and a client that may do everything on it.
type agent struct {
	*api.Client
	t       *testing.T
	ctx     context.Context
	handler *API
	server  *nomad.Server
	token   string
	stop    func()
	// controller is that of the node that start adds.
	controller *fakeController
}

func aclsOn(config *Config) { config.Agent.ACL.Enabled = true }

func needsNoHeartbeats(config *nomad.Config) { config.MinHeartbeatTTL = time.Hour }

func serve(t *testing.T, server *nomad.Server, options ...func(*Config)) *agent {
	t.Helper()
	config := Config{Agent: agentconfig.Default(), Server: server, Metrics: prometheus.NewRegistry(), Logger: hclog.NewNullLogger()}
	for _, option := range options {
		option(&config)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	a, done := &agent{t: t, ctx: t.Context(), handler: New(config), server: server}, make(chan error, 1)
	go func() { done <- a.handler.Serve(ctx, listener); close(done) }()
	a.stop = func() { cancel(); must.NoError(t, <-done) }
	t.Cleanup(a.stop)
	a.Client = a.clientAt("http://"+listener.Addr().String(), "")
	return a
}

// start serves a lone server that has one node with a plugin.
func start(t *testing.T, options ...func(*Config)) *agent {
	t.Helper()
	a := serve(t, nomadtest.Server(t, needsNoHeartbeats), options...)
	if a.handler.config.Agent.ACL.Enabled {
		a.token = got(a.BootstrapACL(a.ctx, "")).SecretID
		a.Client = a.as(a.token)
	}
	a.controller = &fakeController{}
	joinNodeWith(t, a.server, a.controller)
	return a
}

// got is for calls that the test is not about.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read[T any](value T, _ api.Meta, err error) T { return got(value, err) }

func errorOf[T any](_ T, err error) error { return err }

func readError[T any](_ T, _ api.Meta, err error) error { return err }

func refused(t *testing.T, status int, words string, err error) {
	t.Helper()
	must.Eq(t, status, api.StatusOf(err), must.Sprint(err))
	must.ErrorContains(t, err, words)
}

func (a *agent) clientAt(address, token string) *api.Client {
	client := got(api.NewClient(api.Config{Address: address, Token: token}))
	a.t.Cleanup(client.Close)
	return client
}

func (a *agent) as(token string) *api.Client { return a.clientAt(a.Address(), token) }

// grant returns a token with one policy, of these rules.
func (a *agent) grant(rules string) *api.ACLToken {
	name := fmt.Sprint("policy-", a.index())
	got(a.ApplyACLPolicy(a.ctx, &api.ACLPolicy{Name: name, Rules: rules}))
	return got(a.CreateACLToken(a.ctx, &api.ACLToken{Type: api.TokenClient, Policies: []string{name}}))
}

func (a *agent) index() uint64 { return a.server.Cluster().Snapshot().Index() }

type answer struct {
	status int
	header http.Header
	body   string
}

// raw sends "METHOD path" as it is. headers are names and values, in turn.
func (a *agent) raw(line, body string, headers ...string) answer {
	method, path, _ := strings.Cut(line, " ")
	request := got(http.NewRequestWithContext(a.ctx, method, a.Address()+path, strings.NewReader(body)))
	request.Close = true
	request.Header.Set(api.HeaderToken, a.token)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	resp, err := (&http.Transport{ExpectContinueTimeout: time.Minute}).RoundTrip(request)
	must.NoError(a.t, err)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(path, "/v1/event/stream") {
		return answer{status: resp.StatusCode}
	}
	return answer{resp.StatusCode, resp.Header, string(got(io.ReadAll(resp.Body)))}
}

func volumeSpec(namespace, id string) *api.VolumeSpec {
	return &api.VolumeSpec{
		Namespace: namespace, ID: id, Name: namespace + "-" + id, ExternalID: "disk-" + namespace + "-" + id, PluginID: testPlugin,
		RequestedCapabilities: []*api.CSIVolumeCapability{{AccessMode: "single-node-writer", AttachmentMode: "file-system"}},
		Secrets:               map[string]string{"password": testSecret},
		MountOptions:          &api.CSIMountOptions{MountFlags: []string{"password=" + testSecret}},
	}
}

func (a *agent) register(namespace string, ids ...string) {
	must.NoError(a.t, a.ApplyNamespace(a.ctx, &api.Namespace{Name: namespace}))
	for _, id := range ids {
		got(a.RegisterVolume(a.ctx, volumeSpec(namespace, id)))
	}
}

// jobText has the extra lines in its group and its task.
func jobText(id, group, task string) string {
	return fmt.Sprintf("job %q {\ngroup \"g\" {\n%s\ntask \"t\" {\ndriver = \"exec\"\nconfig { command = \"/bin/true\" }\n%s\n}\n}\n}\n", id, group, task)
}

func volumeBlock(source, extra string) string {
	return fmt.Sprintf("volume \"v\" {\ntype = \"csi\"\nsource = %q\naccess_mode = \"single-node-writer\"\nattachment_mode = \"file-system\"\n%s\n}", source, extra)
}

func jobRequest(text string) api.JobRequest {
	return api.JobRequest{Job: got(jobspec.Parse("job", []byte(text), jobspec.Options{})), Submission: &api.JobSubmission{Source: text, Format: "hcl2"}}
}

// run returns the job's allocation once its volume is mounted. The test's node never unmounts it.
func (a *agent) run(namespace, id, volume string) *api.Alloc {
	return a.runText(namespace, jobText(id, volumeBlock(volume, ""), ""))
}

func (a *agent) runText(namespace, text string) (alloc *api.Alloc) {
	client, request := a.In(namespace), jobRequest(text)
	id := *request.Job.ID
	got(client.RegisterJob(a.ctx, request))
	nomadtest.Await(a.t, "a ready claim", func() bool {
		for _, stub := range read(client.JobAllocs(a.ctx, id, api.Query{})) {
			alloc = read(client.Alloc(a.ctx, stub.ID, api.Query{}))
		}
		return alloc != nil && len(alloc.Claims) == 1 && alloc.Claims[0].Ready
	})
	a.reportClaim(alloc, structs.StepNodePublish, nil)
	return alloc
}

func (a *agent) reportClaim(alloc *api.Alloc, step structs.Step, failure *structs.Failure) {
	claim := structs.ClaimKey{Volume: structs.VolumeKey{Namespace: alloc.Namespace, ID: alloc.Claims[0].VolumeID}, Alloc: structs.AllocID(alloc.ID)}
	got(a.server.Cluster().Commit(a.ctx, &state.Report{Node: testNode, Claims: []structs.ClaimReport{{Claim: claim, Step: step, Failure: failure}}}))
}

func linkTo(t *testing.T, mux *rpc.Mux, servers ...*nomad.Server) *rpc.Link {
	link := rpc.NewLink(rpc.LinkConfig{Servers: present.Each(servers, (*nomad.Server).Addr), Mux: mux})
	t.Cleanup(link.Close)
	return link
}

// joinNode registers a node that answers for a controller, logs, files and commands, and runs nothing.
func joinNode(t *testing.T, server *nomad.Server) *rpc.Link {
	return joinNodeWith(t, server, &fakeController{})
}

func joinNodeWith(t *testing.T, server *nomad.Server, provider *fakeController) *rpc.Link {
	mux := &rpc.Mux{}
	wire.Controller.Handle(mux, provider.answer)
	wire.Logs.Handle(mux, func(ctx context.Context, request *wire.LogsRequest, emit func(*wire.LogFrame) error) error {
		text := fmt.Sprintf("stderr=%v end=%v offset=%d\n", request.Stderr, request.FromEnd, request.Offset)
		if err := emit(&wire.LogFrame{Data: []byte(text)}); err != nil || !request.Follow {
			return err
		}
		<-ctx.Done()
		return nil
	})
	wire.ChangeMeta.Handle(mux, func(context.Context, *wire.MetaRequest) (*wire.Meta, error) { return &wire.Meta{}, nil })
	wire.Stats.Handle(mux, func(context.Context, *wire.StatsRequest) (*wire.NodeStats, error) { return &wire.NodeStats{}, nil })
	serveFiles(mux)
	wire.Exec.Handle(mux, fakeExec)
	instance := structs.PluginInstance{Plugin: testPlugin, Run: "1", Healthy: true, Provider: "example.com"}
	controller, node := instance, instance
	controller.Role, controller.Controller = structs.PluginController, &structs.ControllerInfo{
		CreateDelete: true, Clone: true, Attach: true, Snapshot: true, ListSnapshots: !provider.listsNoSnapshots, ListVolumes: true, Modify: true, Expand: true,
	}
	node.Role, node.NodeInfo = structs.PluginNode, &structs.NodePluginInfo{ExternalNodeID: "host", NeedsController: true}
	link := linkTo(t, mux, server)
	got(wire.Register.Call(t.Context(), link, &wire.RegisterRequest{
		Identity: wire.Identity{Node: testNode, Secret: "node secret"},
		Info: structs.NodeInfo{
			Name: "a", Datacenter: "dc1", Pool: "default", Total: structs.NodeResources{CPU: 1 << 20, MemoryMB: 1 << 20, DiskMB: 1 << 20},
			Drivers:  map[string]structs.DriverInfo{"exec": {Detected: true, Healthy: true}, "copier": {Detected: true, Healthy: true}},
			Features: []structs.Feature{structs.FeatureCopier}, Attributes: map[string]string{structs.RsyncAttribute: "/usr/bin/rsync"},
		},
		Plugins: []*structs.PluginInstance{&controller, &node},
	}))
	return link
}
