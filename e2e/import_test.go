//go:build linux

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestVolumesAreImportedFromAnotherCluster(t *testing.T) {
	t.Parallel()
	old := harness.Start(t, harness.Options{Clients: []string{"a"}})
	old.Create(harness.Spec("db"))
	old.CLI("namespace", "apply", "prod")
	flagged := harness.Spec("files")
	flagged.Namespace, flagged.MountOptions = "prod", &api.CSIMountOptions{MountFlags: []string{"noatime"}}
	_, err := old.API().In("prod").CreateVolume(old.Ctx, flagged)
	must.NoError(t, err)
	old.Run(harness.Writer("db", "db"))
	old.AwaitWriter("db", "a", time.Time{})

	// The new cluster's one node, z, uses the same provider.
	must.NoError(t, old.Provider.Serve("z"))
	plugin := fmt.Sprintf("csi_plugin %q {\ntype = \"monolith\"\nendpoint = %q\n}", harness.PluginID, old.Provider.Socket("z"))
	next := harness.Start(t, harness.Options{Clients: []string{"z"}, NoPlugin: true, ClientConfig: plugin})
	must.NoError(t, next.AwaitPlugin(next.Ctx, harness.PluginID, 1, 1))
	importing := func(args ...string) []string {
		return append([]string{"volume", "import", "-from", old.Server().URL()}, args...)
	}

	plan, err := next.Command(next.Ctx, importing("-dry-run")...).CombinedOutput()
	must.Error(t, err)
	must.StrContains(t, string(plan), "in use there")
	must.StrContains(t, string(plan), "secret password, mount flags")
	must.StrContains(t, next.CLI("volume", "status", "-namespace", "*"), "No volumes")

	old.CLI("job", "stop", "db")
	done := next.CLI(importing("-secret", "password="+harness.Secret)...)
	must.StrContains(t, done, "mount flags")
	must.StrNotContains(t, done, "secret password")
	must.StrNotContains(t, done, harness.Secret)
	must.StrContains(t, next.CLI(importing()...), "already here")
	next.CLI(importing("-update", "-secret", "password="+harness.Secret, "-mount-flag", "noatime", "fil")...)
	must.StrContains(t, next.CLI("volume", "status", "-namespace", "prod", "files"), api.Redacted)
	must.Eq(t, old.Volume("db").ExternalID, next.Volume("db").ExternalID)

	next.Run(harness.Writer("db", "db"))
	old.AwaitWriter("db", "z", time.Time{})
	must.Eq(t, "a", old.Provider.WritePeriods("db")[0].Node)
}
