package agent

import (
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/agent/setup"
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// machine has the usual ports, on a loopback address that no other test has.
type machine struct {
	setup.Machine
	*Agent
	t *testing.T
}

func newMachine(t *testing.T) *machine {
	address := netip.AddrFrom4([4]byte{127, byte(1 + rand.IntN(250)), byte(rand.IntN(256)), byte(1 + rand.IntN(254))})
	return &machine{Machine: setup.Machine{Dir: t.TempDir(), Bind: address, Name: address.String()}, t: t}
}

func (m *machine) load(edits ...func(*agentconfig.Config)) *agentconfig.Config {
	config, warnings, err := agentconfig.Load(agentconfig.Default(), m.Dir)
	must.NoError(m.t, err)
	config.Drivers.Docker.Disabled, config.Autopilot.ServerStabilizationTime = true, 0
	for _, edit := range edits {
		edit(config)
	}
	more, err := config.Finish()
	must.NoError(m.t, err)
	must.SliceEmpty(m.t, append(warnings, more...))
	return config
}

func (m *machine) start(edits ...func(*agentconfig.Config)) { m.Agent = start(m.t, m.load(edits...)) }

func (m *machine) stop() { must.NoError(m.t, m.Stop(false)) }

func (m *machine) join(token string) error {
	invitation, err := api.ParseInvitation(token)
	if err == nil {
		_, err = setup.Join(m.t.Context(), m.Machine, invitation, client.EnsureIdentity)
	}
	return err
}

func (m *machine) awaitHealthy() {
	nomadtest.Await(m.t, "a node to register", func() bool { return m.client.Health() == nil })
}

// founded is the first server of a cluster.
type founded struct {
	*machine
	secret string
}

func found(t *testing.T, edits ...func(*agentconfig.Config)) founded {
	m := newMachine(t)
	m.NoClient = true
	result, err := setup.Init(m.Machine, setup.Plan{Servers: 3})
	must.NoError(t, err)
	m.start(edits...)
	nomadtest.Leader(t, m.server)
	admin, err := os.ReadFile(result.AdminFile)
	must.NoError(t, err)
	return founded{m, string(regexp.MustCompile(`PANNIER_TOKEN=(\S+)`).FindSubmatch(admin)[1])}
}

func (f founded) at(m *machine, token string) *api.Client {
	c, err := api.NewClient(api.Config{Address: m.URL(), Token: token, TLS: api.TLSConfig{CACert: filepath.Join(f.Dir, "tls/ca.pem")}})
	must.NoError(f.t, err)
	f.t.Cleanup(c.Close)
	return c
}

func (f founded) admin() *api.Client { return f.at(f.machine, f.secret) }

func (f founded) token(request api.JoinTokenRequest) string {
	token, err := f.admin().CreateJoinToken(f.t.Context(), request)
	must.NoError(f.t, err)
	return token.Token
}

func (f founded) add(server bool, edits ...func(*agentconfig.Config)) *machine {
	m := newMachine(f.t)
	must.NoError(f.t, m.join(f.token(api.JoinTokenRequest{Server: server})))
	m.start(edits...)
	m.awaitHealthy()
	return m
}

func (f founded) awaitVoters(n int) {
	nomadtest.Await(f.t, "the servers' votes", func() bool {
		peers, _ := f.server.Members.Peers()
		for _, peer := range peers {
			if !peer.Voter {
				return false
			}
		}
		return len(peers) == n
	})
}

func statusOfNodes(t *testing.T, c *api.Client, q api.Query) int {
	_, _, err := c.Nodes(t.Context(), q)
	if err == nil {
		return http.StatusOK
	}
	return api.StatusOf(err)
}

func TestAJoinedClusterIsClosedAndOutlivesItsFirstServer(t *testing.T) {
	t.Parallel()
	first := found(t)
	_, err := first.at(first.machine, "").BootstrapACL(t.Context(), "")
	must.ErrorContains(t, err, "already done")
	node := first.add(false)
	second, third := first.add(true), first.add(true)
	first.awaitVoters(3)
	for _, m := range []*machine{first.machine, second, node} {
		must.Eq(t, http.StatusForbidden, statusOfNodes(t, first.at(m, ""), api.Query{}))
		must.Eq(t, http.StatusOK, statusOfNodes(t, first.at(m, first.secret), api.Query{}))
	}
	must.FileNotExists(t, filepath.Join(node.Dir, "tls/ca-key.pem"))
	must.Eq(t, 3, third.config.Autopilot.MinQuorum)

	// The node's file names only the first server, and a start has it hear of the others.
	node.stop()
	node.start()
	node.awaitHealthy()
	node.stop()
	first.stop()
	node.start()
	node.awaitHealthy()

	token, err := first.at(second, first.secret).CreateJoinToken(t.Context(), api.JoinTokenRequest{})
	must.NoError(t, err)
	must.NoError(t, newMachine(t).join(token.Token))
}

func TestAFirstServerThatLostItsDataFoundsNoSecondCluster(t *testing.T) {
	t.Parallel()
	first := found(t)
	_, err := setup.Init(first.Machine, setup.Plan{})
	must.ErrorContains(t, err, "set up already")
	first.stop()
	must.NoError(t, os.RemoveAll(first.config.DataDir))
	first.start()
	_, err = first.server.AwaitLeader(t.Context())
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))

	first.stop()
	must.NoError(t, os.RemoveAll(first.config.DataDir))
	_, err = setup.Init(first.Machine, setup.Plan{})
	must.ErrorContains(t, err, "-recover")
	_, err = setup.Init(first.Machine, setup.Plan{Recover: true})
	must.NoError(t, err)
	first.start()
	must.Eq(t, http.StatusOK, statusOfNodes(t, first.admin(), api.Query{}))
}

func TestABadJoinTokenIsRefusedAndWritesNothing(t *testing.T) {
	t.Parallel()
	first, other := found(t), found(t)
	changed := func(change func(*api.Invitation)) string {
		invitation, err := api.ParseInvitation(first.token(api.JoinTokenRequest{}))
		must.NoError(t, err)
		change(&invitation)
		text, err := invitation.Text()
		must.NoError(t, err)
		return text
	}
	revoked := first.token(api.JoinTokenRequest{})
	must.NoError(t, first.admin().RevokeJoinTokens(t.Context()))
	twice := first.token(api.JoinTokenRequest{Uses: 2})
	must.NoError(t, newMachine(t).join(twice))
	must.NoError(t, newMachine(t).join(" "+twice+"\r\n"))
	for refusal, token := range map[string]string{
		"used up":            twice,
		"cut short":          twice[:len(twice)-9],
		"not a join token":   first.secret,
		"expired":            first.token(api.JoinTokenRequest{TTL: api.TTL(time.Nanosecond)}),
		"not know the join":  revoked,
		"does not know":      changed(func(i *api.Invitation) { i.Secret += "x" }),
		"is for a client":    changed(func(i *api.Invitation) { i.Server = true }),
		"is not the cluster": changed(func(i *api.Invitation) { i.Address = other.config.Listen.AdvertiseHTTP }),
	} {
		m, before := newMachine(t), first.server.Cluster().Snapshot().Index()
		must.ErrorContains(t, m.join(token), refusal)
		must.Eq(t, before, first.server.Cluster().Snapshot().Index())
		must.FileNotExists(t, filepath.Join(m.Dir, "pannier.hcl"))
	}
}

func TestAClientsCertificateIsGoodForItsOwnNodeOnly(t *testing.T) {
	t.Parallel()
	first := found(t)
	a, b := first.add(false), first.add(false)
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{first.server.Addr()}, TLS: a.credentials})
	defer link.Close()
	stolen, err := client.EnsureIdentity(filepath.Join(b.config.DataDir, "client"))
	must.NoError(t, err)
	for _, identity := range []wire.Identity{stolen, {Node: "invented", Secret: "s"}} {
		_, err := wire.Register.Call(t.Context(), link, &wire.RegisterRequest{Identity: identity})
		must.ErrorContains(t, err, "its certificate is for node "+a.client.NodeID().Short())
	}

	invitation, err := api.ParseInvitation(first.token(api.JoinTokenRequest{}))
	must.NoError(t, err)
	key, err := tlsutil.NewKey()
	must.NoError(t, err)
	request := api.JoinRequest{Secret: invitation.Secret, PublicKey: key.Public, IPs: []string{first.Bind.String(), b.Bind.String()}, NodeID: string(stolen.Node), NodeSecret: "guessed"}
	_, err = first.at(a, "").Join(t.Context(), request)
	must.ErrorContains(t, err, "another secret")
	request.NodeID = "new"
	reply, err := first.at(a, "").Join(t.Context(), request)
	must.NoError(t, err)
	must.Eq(t, "", reply.AuthorityKey)
	signed, err := tls.X509KeyPair([]byte(reply.Certificate), key.Private)
	must.NoError(t, err)
	must.Error(t, signed.Leaf.VerifyHostname(first.Bind.String()))
	must.Error(t, signed.Leaf.VerifyHostname(b.Bind.String()))
	_, err = first.at(a, "").Join(t.Context(), request)
	must.ErrorContains(t, err, "used up")
}

func TestAPurgeEndsTheCertificateForGood(t *testing.T) {
	t.Parallel()
	first := found(t, func(c *agentconfig.Config) {
		c.Server.MinHeartbeatTTL, c.Server.HeartbeatGrace = time.Second, time.Second
	})
	node := first.add(false)
	id, admin := node.client.NodeID(), first.admin()
	backup, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	must.NoError(t, err)
	defer backup.Close()
	usedLater := first.token(api.JoinTokenRequest{})
	must.NoError(t, admin.SaveBackup(t.Context(), api.Query{}, backup))
	must.NoError(t, newMachine(t).join(usedLater))

	node.stop()
	nomadtest.Await(t, "the node to be down", func() bool { return first.server.Cluster().Snapshot().Node(id).Status == structs.NodeDown })
	must.NoError(t, admin.CollectGarbage(t.Context()))
	_, err = admin.PurgeNode(t.Context(), string(id))
	must.NoError(t, err)
	_, err = backup.Seek(0, io.SeekStart)
	must.NoError(t, err)
	_, restoreErr := admin.RestoreBackup(t.Context(), backup)
	must.NoError(t, restoreErr)
	must.Error(t, newMachine(t).join(usedLater))

	node.start()
	nomadtest.Await(t, "the refusal", func() bool { return errs.ReasonOf(node.client.Health()) == errs.ReasonRevoked })
	_, err = node.client.DialHTTP(t.Context())
	must.Eq(t, errs.ReasonRevoked, errs.ReasonOf(err))
	node.stop()

	token := first.token(api.JoinTokenRequest{})
	must.ErrorContains(t, node.join(token), "reset-identity")
	_, err = client.ResetIdentity(filepath.Join(node.config.DataDir, "client"))
	must.NoError(t, err)
	must.NoError(t, node.join(token))
	node.start()
	node.awaitHealthy()
	must.NotEq(t, id, node.client.NodeID())
}

// ageCertificate gives a stopped machine a certificate that is due for renewal.
func (f founded) ageCertificate(m *machine, lifetime time.Duration) {
	request := tlsutil.GrantRequest("global", tlsutil.GrantOf(m.credentials.Certificate()).Node, m.httpIPs())
	request.Lifetime = lifetime
	aged, err := tlsutil.NewCertificate(f.authority.Pair(), request)
	must.NoError(f.t, errors.Join(err, aged.Save(m.config.TLS.CertFile)))
}

func TestCertificatesAreRenewedAndFollowTheAddress(t *testing.T) {
	t.Parallel()
	first := found(t)
	node := first.add(false)
	id := node.client.NodeID()
	fresh := func(m *machine) bool {
		onDisk, err := tls.LoadX509KeyPair(m.config.TLS.CertFile, m.config.TLS.KeyFile)
		return err == nil && onDisk.Leaf.Equal(m.credentials.Certificate()) &&
			time.Until(onDisk.Leaf.NotAfter) > structs.CertificateLifetime/2 && covers(onDisk.Leaf, m.httpIPs())
	}
	node.stop()
	first.stop()
	// A certificate starts a day in the past. The server's has run out.
	first.ageCertificate(node, 5*time.Minute)
	first.ageCertificate(first.machine, time.Nanosecond)
	first.start()
	must.True(t, fresh(first.machine))
	node.start()
	nomadtest.Await(t, "the node's renewal", func() bool { return fresh(node) })

	node.stop()
	node.start(func(c *agentconfig.Config) { c.BindAddr = newMachine(t).Bind.String() })
	nomadtest.Await(t, "the new address", func() bool { return fresh(node) })
	must.Eq(t, id, tlsutil.GrantOf(node.credentials.Certificate()).Node)
	must.Eq(t, http.StatusOK, statusOfNodes(t, first.at(node, first.secret), api.Query{}))

	node.stop()
	first.ageCertificate(node, time.Nanosecond)
	_, err := Start(node.load(), Options{Output: io.Discard})
	must.ErrorContains(t, err, "pannier cluster join")
	must.NoError(t, node.join(first.token(api.JoinTokenRequest{})))
	node.start()
	node.awaitHealthy()
	must.Eq(t, id, node.client.NodeID())
}
