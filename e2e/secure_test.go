//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
)

const aclsOnLoopback = "acl { enabled = true }\ntls { rpc = false }"

const securedAgent = `
acl {
  enabled = true
}

tls {
  http                = true
  rpc                 = true
  verify_https_client = true
  ca_file             = %q
  cert_file           = %q
  key_file            = %q
}
`

// startSecured starts three servers and two clients with TLS, ACLs and a secrets key.
func startSecured(t *testing.T) *harness.World {
	authority := tlstest.NewAuthority(t)
	keyFile := filepath.Join(t.TempDir(), "secrets.key")
	must.NoError(t, os.WriteFile(keyFile, []byte(rand.Text()+rand.Text()), 0o600))
	w := harness.New(t, harness.Options{
		Servers: 3, ServerConfig: fmt.Sprintf("secrets_key_file = %q", keyFile),
		Config: func(h *cluster.Host) string {
			role := tlsutil.RoleClient
			if h.IsServer {
				role = tlsutil.RoleServer
			}
			files := authority.Files(role, net.ParseIP(h.IP))
			return fmt.Sprintf(securedAgent, files.CAFile, files.CertFile, files.KeyFile)
		},
	})
	cli := authority.Files(tlsutil.RoleCLI)
	w.Access.TLS = api.TLSConfig{CACert: cli.CAFile, ClientCert: cli.CertFile, ClientKey: cli.KeyFile}
	foundCluster(w)
	for _, h := range []*cluster.Host{w.A, w.B} {
		w.Must(h.PowerOn())
		w.Must(h.AwaitStatus(w.Ctx, "ready"))
	}
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 2, 2))
	return w
}

// foundCluster starts servers that have no state, and takes their first token.
func foundCluster(w *harness.World) {
	w.Access.Token = ""
	for _, h := range w.Servers {
		w.Must(h.PowerOn())
	}
	token, err := w.Leader().API().BootstrapACL(w.Ctx, "")
	w.Must(err)
	w.Access.Token = token.SecretID
}

// restoreToNewServers loses every server, and follows the manual. keys is the path of an export, or empty.
func restoreToNewServers(w *harness.World, backup, keys string) {
	clients := []*cluster.Host{w.A, w.B}
	for _, h := range clients {
		w.Must(h.StopAgent(w.Ctx, syscall.SIGTERM))
	}
	for _, h := range w.Servers {
		w.PowerOff(h)
		w.Must(os.RemoveAll(h.Dir))
	}
	token := w.Access.Token
	if token != "" {
		foundCluster(w)
	} else {
		for _, h := range w.Servers {
			w.Must(h.PowerOn())
		}
		w.Leader()
	}
	if keys != "" {
		w.CLI("operator", "keys", "import", keys)
	}
	w.CLI("operator", "snapshot", "restore", backup)
	w.Access.Token = token
	for _, h := range clients {
		w.Must(h.StartAgent())
	}
}

func mustHoldNoSecret(t *testing.T, dir string) {
	must.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		must.False(t, bytes.Contains(content, []byte(harness.Secret)), must.Sprint(path, " holds the secret"))
		return err
	}))
}

func TestSecuredClusterThroughItsLife(t *testing.T) {
	t.Parallel()
	w := startSecured(t)
	w.Create(harness.Spec("db"))
	w.StartOnA(harness.Writer("db", "db"), "db")

	anonymous := w.Access
	anonymous.Address, anonymous.Token = w.A.URL(), ""
	stranger, err := api.NewClient(anonymous)
	must.NoError(t, err)
	_, _, err = stranger.Volume(w.Ctx, "db", api.Query{})
	must.Eq(t, http.StatusForbidden, api.StatusOf(err))

	w.Drain(w.A)
	w.AwaitWriter("db", "b", ever)
	w.Undrain(w.A)
	running := w.AwaitAllocs("db", "running", 1)[0].ID
	stillRuns := func() {
		t.Helper()
		now := time.Now()
		w.Until("another write", func() bool { return w.AwaitWriter("db", "b", ever).Last.After(now) })
		must.Len(t, 2, w.Provider.WritePeriods("db"))
		must.Eq(t, running, w.AwaitAllocs("db", "running", 1)[0].ID)
	}

	for _, h := range w.Hosts() {
		w.Must(h.StopAgent(w.Ctx, syscall.SIGTERM))
		w.Must(h.StartAgent())
		w.Await(h.Name+" to serve again", func() error {
			_, _, err := h.API().Volume(w.Ctx, "db", api.Query{})
			return err
		})
	}
	stillRuns()

	backup := filepath.Join(t.TempDir(), "backup.snap")
	w.CLI("operator", "snapshot", "save", backup)
	for _, h := range w.Servers {
		mustHoldNoSecret(t, h.Dir)
	}
	restoreToNewServers(w, backup, exportKeys(w))
	w.Until("the volume to be confirmed", func() bool {
		attachments := w.Volume("db").Attachments
		return len(attachments) == 1 && attachments[0].State == "attached"
	})
	stillRuns()

	moved := time.Now()
	w.Drain(w.B)
	w.AwaitWriter("db", "a", moved)
}
