package agent

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/parse/agentconfig"
)

func TestACLsHoldOnAnAgentWhoseFileTurnsThemOff(t *testing.T) {
	t.Parallel()
	off := func(c *agentconfig.Config) { c.ACL.Enabled = false }
	first := found(t)
	node, second := first.add(false, off), first.add(true, off)
	first.awaitVoters(2)
	must.Eq(t, http.StatusForbidden, statusOfNodes(t, first.at(second, ""), api.Query{Stale: true}))
	_, err := first.at(node, "").Self(t.Context())
	must.Eq(t, http.StatusForbidden, api.StatusOf(err))

	// With no leader to tell them, they go by what they have stored.
	for _, m := range []*machine{node, second, first.machine} {
		m.stop()
	}
	node.start(off)
	must.True(t, node.client.HasACLs())
	first.start(off)
	must.True(t, first.server.HasACLs())
	second.start(off)
	nomadtest.Leader(t, first.server, second.server)
	must.Eq(t, http.StatusForbidden, statusOfNodes(t, first.at(second, ""), api.Query{}))
	must.Eq(t, http.StatusOK, statusOfNodes(t, first.at(second, first.secret), api.Query{}))
}

func TestAnOpenClusterIsSecuredByARestore(t *testing.T) {
	t.Parallel()
	open, node := nomadtest.Server(t), newMachine(t)
	own := fmt.Sprintf("data_dir = %q\nclient {\nenabled = true\nservers = [%q]\n}\n", t.TempDir(), open.Addr())
	must.NoError(t, os.WriteFile(filepath.Join(node.Dir, "own.hcl"), []byte(own), 0o600))
	node.start(func(c *agentconfig.Config) { c.BindAddr = node.Bind.String() })
	node.awaitHealthy()
	id := node.client.NodeID()
	backup, err := open.SaveBackup(t.Context())
	must.NoError(t, err)
	node.stop()
	must.NoError(t, open.Shutdown())

	first := found(t)
	_, err = first.admin().RestoreBackup(t.Context(), bytes.NewReader(backup.Data))
	must.NoError(t, err)
	_, err = first.at(first.machine, "").BootstrapACL(t.Context(), "")
	must.ErrorContains(t, err, "already done")
	must.NoError(t, node.join(first.token(api.JoinTokenRequest{})))
	node.start()
	node.awaitHealthy()
	nodes, _, err := first.admin().Nodes(t.Context(), api.Query{})
	must.NoError(t, err)
	must.Len(t, 1, nodes)
	must.Eq(t, string(id), nodes[0].ID)
}

func TestALoneServerWithACLsKeepsItsRPCPortToItself(t *testing.T) {
	t.Parallel()
	lone := start(t, devConfig(t, func(c *agentconfig.Config) { c.ACL.Enabled = true }))
	nomadtest.Await(t, "its own client", func() bool { return lone.client.Health() == nil })
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{lone.server.Addr()}})
	defer link.Close()
	_, err := link.Session(context.Background())
	must.ErrorContains(t, err, "requires TLS")
}

func TestAClusterWithACLsDoesNotOpenItsRPCPortUnasked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := func(acls bool) *agentconfig.Config {
		return devConfig(t, func(c *agentconfig.Config) { c.DataDir, c.ACL.Enabled, c.Client.Enabled = dir, acls, false })
	}
	lone := start(t, config(true))
	_, _, err := nomadtest.Leader(t, lone.server).Auth.Bootstrap(t.Context(), "")
	must.NoError(t, err)
	must.NoError(t, lone.Stop(false))
	_, err = Start(config(false), Options{Output: io.Discard})
	must.ErrorContains(t, err, "the cluster has ACLs")
}
