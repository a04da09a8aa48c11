//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
)

// startWithShells starts three servers and two clients with TLS and ACLs, whose exec tasks have the machine's programs.
func startWithShells(t *testing.T) *harness.World {
	authority := tlstest.NewAuthority(t)
	w := harness.New(t, harness.Options{Servers: 3, HostPrograms: true, Config: func(h *cluster.Host) string {
		role := map[bool]tlsutil.Role{true: tlsutil.RoleServer, false: tlsutil.RoleClient}[h.IsServer]
		files := authority.Files(role, net.ParseIP(h.IP))
		return fmt.Sprintf(securedAgent, files.CAFile, files.CertFile, files.KeyFile)
	}})
	cli := authority.Files(tlsutil.RoleCLI)
	w.Access.TLS = api.TLSConfig{CACert: cli.CAFile, ClientCert: cli.CertFile, ClientKey: cli.KeyFile}
	foundCluster(w)
	startClients(w)
	return w
}

// sleeper runs on node a, and does nothing.
func sleeper(id, driver string) harness.Job {
	job := harness.Service(id, "3600").On("a")
	job.Task.Driver, job.Task.Config["command"], job.Task.Env["WHO"] = driver, "/bin/sleep", id
	return job
}

func runOne(w *harness.World, job harness.Job) (allocID string) {
	w.Run(job)
	return w.AwaitAllocs(*job.ID, "running", 1)[0].ID
}

// everyWayIn returns an agent of each kind: the leader, a follower, the task's own client and another.
func everyWayIn(w *harness.World) map[string]*cluster.Host {
	leader := w.Leader()
	follower := w.Servers[slices.IndexFunc(w.Servers, func(h *cluster.Host) bool { return h != leader })]
	return map[string]*cluster.Host{"leader": leader, "follower": follower, "own client": w.A, "other client": w.B}
}

// caller is someone with a token, at one agent.
type caller struct {
	t     *testing.T
	w     *harness.World
	at    *cluster.Host
	token string
}

// grant returns a token that cannot read nodes, so Nomad's client cannot go round the agent that it is given.
func grant(t *testing.T, w *harness.World, capabilities ...string) *nomad.ACLToken {
	name := "may-" + strings.Join(capabilities, "-")
	rules := fmt.Sprintf("namespace \"default\" {\npolicy = \"read\"\ncapabilities = [\"%s\"]\n}", strings.Join(capabilities, `", "`))
	management := caller{t, w, w.Leader(), w.Access.Token}.sdk()
	value(management.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil))(t)
	return withMeta(management.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{name}}, nil))(t)
}

func (c caller) command(args ...string) *exec.Cmd {
	cmd := c.w.Command(c.t.Context(), args...)
	cmd.Env = append(cmd.Env, "NOMAD_ADDR="+c.at.URL(), "NOMAD_TOKEN="+c.token)
	return cmd
}

type outcome struct {
	Stdout, Stderr string
	Code           int
}

func (c caller) cli(stdin io.Reader, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	must.NotNil(c.t, cmd.ProcessState, must.Sprint(err))
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (c caller) mustFail(words string, args ...string) {
	c.t.Helper()
	got := c.cli(nil, args...)
	must.StrContains(c.t, got.Stderr, words)
	must.Eq(c.t, outcome{"", got.Stderr, 1}, got)
}

func (c caller) sdk() *nomad.Client {
	tls := c.w.Access.TLS
	client := value(nomad.NewClient(&nomad.Config{
		Address: c.at.URL(), SecretID: c.token, Region: "global",
		TLSConfig: &nomad.TLSConfig{CACert: tls.CACert, ClientCert: tls.ClientCert, ClientKey: tls.ClientKey},
	}))(c.t)
	c.t.Cleanup(client.Close)
	return client
}

func (c caller) sdkAlloc(id string) (*nomad.Client, *nomad.Allocation) {
	client := c.sdk()
	return client, withMeta(client.Allocations().Info(id, nil))(c.t)
}
