package httpapi

import (
	"net/http"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"github.com/shoenig/test/wait"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestSecretsFollowTheirVariableAndOutlastIt(t *testing.T) {
	a := start(t, aclsOn)
	from := &api.SecretSource{Variable: "storage/login"}
	put := func(items map[string]string) {
		got(a.PutVariable(a.ctx, &api.Variable{Path: from.Variable, Items: items}, nil))
	}
	spec := volumeSpec("default", "db")
	spec.Secrets, spec.SecretsFrom = nil, from
	refused(t, http.StatusBadRequest, "there is no variable", errorOf(a.RegisterVolume(a.ctx, spec)))
	put(map[string]string{"password": "first"})
	tenant := a.as(a.grant(`namespace "default" { capabilities = ["csi-write-volume", "csi-adopt-volume"] }
		plugin { policy = "read" }`).SecretID)
	refused(t, http.StatusForbidden, "secrets_from needs the right", errorOf(tenant.RegisterVolume(a.ctx, spec)))

	got(a.RegisterVolume(a.ctx, spec))
	got(a.ApplyVolumeClass(a.ctx, &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin, SecretsFrom: from}))
	got(a.ApplyRepository(a.ctx, &api.RepositorySpec{Name: "offsite", URL: "/backups", SecretsFrom: from}))
	// One key seals equal values alike.
	sealed := func() string {
		return a.server.Cluster().Snapshot().Variable(structs.VariableKey{Namespace: "default", Path: from.Variable}).Items["password"]
	}
	allHave := func(password string, failing bool) {
		t.Helper()
		must.Wait(t, wait.InitialSuccess(wait.Timeout(time.Minute), wait.Gap(time.Millisecond), wait.BoolFunc(func() bool {
			return countHolders(a.server.Cluster().Snapshot(), password, failing) == 3
		})))
	}
	allHave(sealed(), false)
	put(map[string]string{"password": "second", "HTTP_PROXY": "http://elsewhere"})
	second := sealed()
	allHave(second, false)
	put(map[string]string{"other": "x"})
	allHave(second, true)
	put(map[string]string{"password": "third"})
	third := sealed()
	allHave(third, false)
	must.NoError(t, a.DeleteVariable(a.ctx, from.Variable, nil))
	allHave(third, true)
	must.StrContains(t, read(a.Volume(a.ctx, "db", api.Query{})).SecretsFrom.Failure, "there is no variable")
}

// countHolders counts those whose only secret is the sealed password.
func countHolders(snap *state.Snapshot, password string, failing bool) (n int) {
	for _, owner := range snap.SecretOwners(structs.VariableKey{}) {
		if secrets, from := snap.SecretsOf(owner); len(secrets) == 1 && secrets["password"] == password && (from.Failure != "") == failing {
			n++
		}
	}
	return n
}
