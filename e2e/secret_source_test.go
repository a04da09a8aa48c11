//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/internal/testenv"
)

func TestARepositoryTakesItsPasswordFromVault(t *testing.T) {
	t.Parallel()
	testenv.RequireProgram(t, "vault")
	var d discovery
	d = discovery{harness.New(t, harness.Options{Clients: []string{"a"}, NoPlugin: true, Config: func(*cluster.Host) string { return vaultConfig(d) }}), t}
	d.Boot()
	v := d.startVault(map[string]any{"token_ttl": "1h"})
	apply := func(name, path string) (string, error) {
		file := filepath.Join(d.Dir, name+".hcl")
		d.Must(os.WriteFile(file, fmt.Appendf(nil, "name = %q\nurl = %q\nsecrets_from {\nvault = %q\n}\n", name, filepath.Join(d.Dir, name), path), 0o600))
		said, err := d.Command(d.Ctx, "backup", "repository", "apply", file).CombinedOutput()
		return string(said), err
	}
	v.write("kv/repository/offsite", map[string]any{"password": "first", "RESTIC_COMPRESSION": "off"})
	said, err := apply("other", "kv/repository/offsite")
	must.Error(t, err)
	must.StrContains(t, said, "permission denied")
	value(apply("offsite", "kv/repository/offsite"))(t)
	repository := func() *api.Repository { return withMeta(d.Server().API().Repositories(d.Ctx, api.Query{}))(t)[0] }
	must.Eq(t, []string{"RESTIC_COMPRESSION"}, repository().EnvKeys)

	// A new leader reads every source.
	value(v.Logical().Delete("kv/repository/offsite"))(t)
	d.Must(d.Server().StopAgent(d.Ctx, syscall.SIGKILL))
	d.Must(d.Servers[0].StartAgent())
	d.Until("the loss to be shown", func() bool {
		said, _ := d.Command(d.Ctx, "backup", "repository", "list").CombinedOutput()
		return strings.Contains(string(said), "does not exist")
	})
	must.Eq(t, []string{"RESTIC_COMPRESSION"}, repository().EnvKeys)
}
