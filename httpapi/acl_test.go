package httpapi

import (
	"net/http"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

func TestTokensAndPolicies(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	must.ErrorContains(t, errorOf(a.BootstrapACL(a.ctx, "")), "already")
	token, other := a.grant(`node { policy = "read" }`), a.grant(`agent { policy = "read" }`)
	user := a.as(token.SecretID)

	must.Eq(t, token.SecretID, read(user.ACLToken(a.ctx, "self", api.Query{})).SecretID)
	must.Eq(t, token.SecretID, read(a.ACLToken(a.ctx, token.AccessorID, api.Query{})).SecretID)
	must.StrNotContains(t, a.raw("GET /v1/acl/tokens", "").body, "Secret")
	refused(t, http.StatusForbidden, "management", readError(user.ACLToken(a.ctx, other.AccessorID, api.Query{})))
	refused(t, http.StatusForbidden, "management", readError(user.ACLPolicy(a.ctx, other.Policies[0], api.Query{})))
	must.Len(t, 1, read(user.ACLPolicies(a.ctx, api.Query{})))
	must.Eq(t, http.StatusOK, a.raw("GET /v1/nodes", "", api.HeaderToken, "", "Authorization", "bearer "+token.SecretID).status)

	got(a.ApplyACLPolicy(a.ctx, &api.ACLPolicy{Name: token.Policies[0], Rules: `node { policy = "deny" }`}))
	refused(t, http.StatusForbidden, "node:read", readError(user.Nodes(a.ctx, api.Query{})))
	token.Policies = other.Policies
	got(a.UpdateACLToken(a.ctx, token))
	got(user.Self(a.ctx))

	brief := &api.ACLToken{Type: api.TokenManagement, ExpirationTTL: api.TTL(time.Hour)}
	must.Eq(t, brief.ExpirationTTL, got(a.CreateACLToken(a.ctx, brief)).ExpirationTTL)
	brief.ExpirationTTL = api.TTL(time.Second)
	refused(t, http.StatusBadRequest, "ExpirationTTL", errorOf(a.CreateACLToken(a.ctx, brief)))
}

func TestTheAnonymousPolicy(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	got(a.ApplyACLPolicy(a.ctx, &api.ACLPolicy{Name: rest.AnonymousPolicy, Rules: `node { policy = "read" }`}))
	must.Len(t, 1, read(a.as("").Nodes(a.ctx, api.Query{})))
	refused(t, http.StatusForbidden, "list-jobs", readError(a.as("").Jobs(a.ctx, api.Query{})))
	refused(t, http.StatusForbidden, "unknown", readError(a.as("wrong").Nodes(a.ctx, api.Query{})))
}

func TestNamespaceMixUpIsCheckedWhereItIsWritten(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	a.register("mine")
	user := a.as(a.grant(`namespace "mine" { policy = "write" } namespace "mine" { capabilities = ["csi-adopt-volume"] } plugin { policy = "read" }`).SecretID)

	refused(t, http.StatusForbidden, `"default"`, errorOf(user.In("mine").RegisterVolume(a.ctx, volumeSpec("default", "db"))))
	must.Eq(t, "mine", got(user.In("default").RegisterVolume(a.ctx, volumeSpec("mine", "db"))).Volumes[0].Namespace)
	must.Eq(t, "mine", got(user.In("mine").RegisterVolume(a.ctx, volumeSpec("", "web"))).Volumes[0].Namespace)

	request := jobRequest(jobText("job", "", ""))
	request.Job.Namespace = new("default")
	refused(t, http.StatusForbidden, `"default"`, errorOf(user.In("mine").RegisterJob(a.ctx, request)))
	request.Job.Namespace = new("mine")
	got(user.In("default").RegisterJob(a.ctx, request))
	must.Eq(t, "mine", read(a.In(api.AllNamespaces).Jobs(a.ctx, api.Query{}))[0].Namespace)
}

func TestAJobNeedsTheRightsOfWhatItUses(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	got(a.ApplyVolumeClass(a.ctx, &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin, Default: true}))
	const (
		submit = `namespace "default" { capabilities = ["submit-job"] } `
		mount  = submit + `namespace "default" { capabilities = ["csi-mount-volume"] } plugin { policy = "read" } `
	)
	for _, c := range []struct{ group, task, weak, words, more string }{
		{volumeBlock("db", ""), "", submit, "csi-mount-volume", mount},
		{volumeBlock("new", `provision { size = "1GiB" }`), "", mount, "csi-write-volume", `namespace "default" { capabilities = ["csi-write-volume"] }`},
		{"volume \"v\" {\ntype = \"host\"\nsource = \"certs\"\n}", "", submit + `host_volume "*" { policy = "read" }`, "host_volume", `host_volume "certs" { policy = "write" }`},
		{"", "csi_plugin {\nid = \"p\"\ntype = \"node\"\n}", `namespace "default" { policy = "write" }`, "csi-register-plugin", `namespace "default" { capabilities = ["csi-register-plugin"] }`},
	} {
		request := jobRequest(jobText("job", c.group, c.task))
		refused(t, http.StatusForbidden, c.words, errorOf(a.as(a.grant(c.weak).SecretID).RegisterJob(a.ctx, request)))
		must.NoError(t, errorOf(a.as(a.grant(c.weak+"\n"+c.more).SecretID).RegisterJob(a.ctx, request)))
	}
}

func TestAJobStaysOffWhatIsDenied(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	user := a.as(a.grant(`
		namespace "default" { policy = "write" }
		node_pool "fin*" { policy = "deny" }
		host_volume "*" { policy = "deny" }
		host_volume "data" { policy = "write" }
		host_volume "data[2]" { policy = "deny" }`).SecretID)
	inPool := func(client *api.Client, pool string) error {
		request := jobRequest(jobText("job", "", ""))
		request.Job.NodePool = &pool
		return errorOf(client.RegisterJob(a.ctx, request))
	}
	refused(t, http.StatusForbidden, "node_pool", inPool(user, "finance"))
	refused(t, http.StatusForbidden, "node_pool", inPool(user, "all"))
	must.NoError(t, inPool(user, "dev"))
	elsewhere := a.as(a.grant(`namespace "default" { policy = "write" } node_pool "default" { policy = "deny" }`).SecretID)
	refused(t, http.StatusForbidden, `"default"`, inPool(elsewhere, ""))
	must.NoError(t, inPool(a.as(a.grant(`namespace "default" { policy = "write" }`).SecretID), "all"))

	perAlloc := func(count string) api.JobRequest {
		return jobRequest(jobText("job", "count = "+count+"\nvolume \"v\" {\ntype = \"host\"\nsource = \"data\"\nper_alloc = true\n}", ""))
	}
	must.NoError(t, errorOf(user.RegisterJob(a.ctx, perAlloc("2"))))
	refused(t, http.StatusForbidden, "data[2]", errorOf(user.RegisterJob(a.ctx, perAlloc("3"))))
	got(a.RegisterJob(a.ctx, jobRequest(jobText("job", "count = 3", ""))))
	keeping := perAlloc("1")
	keeping.PreserveCounts = true
	refused(t, http.StatusForbidden, "data[2]", errorOf(user.RegisterJob(a.ctx, keeping)))
}

func TestAStoredPolicyThatWouldNowBeRefusedStillServes(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	const rules = `namespace "default" { policy = "write" } quota { policy = "deny" } node_pool "finance" { polcy = "deny" }`
	token := a.grant(`node { policy = "read" }`)
	refused(t, http.StatusBadRequest, "polcy", errorOf(a.ApplyACLPolicy(a.ctx, &api.ACLPolicy{Name: token.Policies[0], Rules: rules})))
	got(a.server.Auth.PutPolicy(a.ctx, &acl.Policy{Name: token.Policies[0], Rules: rules}))

	request := jobRequest(jobText("job", "", ""))
	must.NoError(t, errorOf(a.as(token.SecretID).RegisterJob(a.ctx, request)))
	request.Job.NodePool = new("finance")
	refused(t, http.StatusForbidden, "node_pool", errorOf(a.as(token.SecretID).RegisterJob(a.ctx, request)))
}
