package command

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client"
	"github.com/pannier-io/pannier/internal/testenv"
	"github.com/pannier-io/pannier/structs"
)

func startClientOn(t *testing.T, dataDir string) *client.Client {
	c, err := client.New(client.Config{
		StateDir: filepath.Join(dataDir, "client"), AllocDir: filepath.Join(dataDir, "alloc"),
		Servers: []string{"127.0.0.1:0"}, Node: structs.NodeInfo{Address: "127.0.0.1"},
	})
	must.NoError(t, err)
	t.Cleanup(func() { must.NoError(t, c.Shutdown()) })
	return c
}

func TestNodeResetIdentity(t *testing.T) {
	sh, dir := offline(t), testenv.ShortDir(t)
	line := "node reset-identity -data-dir " + dir
	sh.fails("node reset-identity", "-data-dir")
	sh.fails(line, "no client's state folder", "-state-dir")
	first := startClientOn(t, dir)
	sh.fails(line, "stop it first")
	must.NoError(t, first.Shutdown())

	var reset identityReset
	must.NoError(t, json.Unmarshal([]byte(sh.ok(line+" -json")), &reset))
	must.Eq(t, string(first.NodeID()), reset.OldNodeID)
	must.FileExists(t, filepath.Join(reset.MovedTo, "client.db"))
	sh.ok(line, "reset already")
	second := startClientOn(t, dir)
	must.NotEq(t, first.NodeID(), second.NodeID())
	must.NoError(t, second.Shutdown())
	sh.ok("node reset-identity -state-dir "+filepath.Join(dir, "client"), "before-reset-", "a new node")
}

func TestNodeResetIdentityMovesNoMount(t *testing.T) {
	testenv.RequireMounts(t)
	dir := testenv.ShortDir(t)
	must.NoError(t, startClientOn(t, dir).Shutdown())
	pin := filepath.Join(dir, "client/tasks/one/main/pin-0")
	must.NoError(t, os.MkdirAll(pin, 0o700))
	must.NoError(t, syscall.Mount("none", pin, "tmpfs", 0, ""))
	defer func() { must.NoError(t, syscall.Unmount(pin, 0)) }()
	offline(t).fails("node reset-identity -data-dir "+dir, "has a volume mounted")
}
