package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

func withID(r rest.Route, id string) string {
	return strings.NewReplacer("{id}", id, "{id...}", id, "{instance}", id).Replace(r.Pattern)
}

func TestARouteWithNoPermissionIsDeniedToAll(t *testing.T) {
	must.False(t, rest.Permission{}.MetBy(acl.Management(), "default"))
	var open []string
	for _, r := range routes(nil) {
		must.True(t, r.Needs.MetBy(acl.Management(), "default"), must.Sprint(r.Pattern))
		if r.Needs.Kind == rest.KindPublic {
			open = append(open, r.Pattern)
		}
	}
	must.Eq(t, []string{
		"PUT /v1/acl/bootstrap", "GET /v1/cluster/authority", "PUT /v1/cluster/join", "GET /.well-known/jwks.json", "GET /.well-known/openid-configuration",
		"GET /v1/agent/health", "GET /v1/status/leader", "GET /v1/status/peers", "GET /v1/regions", "GET /v1/metrics",
	}, open)
}

func TestEveryRouteChecksTheToken(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	powerless := a.grant(`namespace "default" { policy = "deny" }`).SecretID
	before := a.index()
	for _, r := range routes(nil) {
		if r.Needs.Kind == rest.KindPublic {
			continue
		}
		tokens := []string{"", "not-a-token", powerless}
		if r.Needs.Kind == rest.KindToken {
			tokens = tokens[:2]
		}
		for _, token := range tokens {
			reply := a.raw(withID(r, "x")+"?namespace=*", "{}", api.HeaderToken, token)
			test.Eq(t, http.StatusForbidden, reply.status, test.Sprint(r.Pattern, " with token ", token))
			test.StrHasPrefix(t, "Permission denied", reply.body)
		}
	}
	must.Eq(t, before, a.index())
}

func TestTheDeclaredPermissionIsEnough(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	for _, r := range routes(nil) {
		var rules string
		if len(r.Needs.AnyOf) > 0 {
			first := r.Needs.AnyOf[0]
			rules += fmt.Sprintf("namespace \"default\" { capabilities = [%q, %q] }\n", first, cmp.Or(r.Needs.Also, first))
		}
		if r.Needs.Scope != "" {
			rules += fmt.Sprintf("%s { policy = %q }\n", r.Needs.Scope, r.Needs.Level)
		}
		if rules != "" {
			if strings.Contains(r.Pattern, "/node/pool/") {
				rules += `node_pool "x" { policy = "read" }`
			}
			reply := a.raw(withID(r, "x"), "{}", api.HeaderToken, a.grant(rules).SecretID)
			test.SliceContains(t, []int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound}, reply.status, test.Sprint(r.Pattern, ": ", reply.body))
		}
	}
}

// The outsider may do all in its own namespace, and aims every route at every object of another.
func TestNoRouteReachesIntoAnotherNamespace(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	a.register("hidden", "canary-volume")
	alloc := a.run("hidden", "canary-job", "canary-volume")
	got(a.In("hidden").CreateSnapshot(a.ctx, &api.Snapshot{SourceVolumeID: "canary-volume", Name: "canary-snapshot"}))
	outsider := a.grant(`
		namespace "default" { policy = "write", capabilities = ["csi-register-plugin"] }
		plugin { policy = "read" }
		node { policy = "read" }`).SecretID

	job := jobRequest(jobText("canary-job", "", "")).Job
	job.Namespace = new("hidden")
	body := string(got(json.Marshal(map[string]any{
		"Job": job, "Volumes": []any{volumeSpec("hidden", "canary-volume")}, "CapacityBytes": 1 << 40, "Withdraw": true, "Context": "all",
		"Snapshots": []any{api.Snapshot{SourceVolumeID: "canary-volume", Name: "second"}},
	})))
	before := a.index()
	for _, r := range routes(nil) {
		for _, id := range []string{"canary-volume", "canary-job", alloc.ID, alloc.EvalID, testNode, testPlugin, "hidden"} {
			for _, namespace := range []string{"default", "hidden", "*"} {
				if r.Needs.Kind == rest.KindPublic || r.Pattern == "DELETE /v1/job/{id}" && namespace == "default" || withID(r, "") == r.Pattern && id != "hidden" {
					continue
				}
				line := withID(r, id) + "?task=t&node=a&plugin_id=disks&snapshot_id=canary-snapshot&namespace=" + namespace
				if reply := a.raw(line, body, api.HeaderToken, outsider); reply.status == http.StatusOK {
					test.False(t, regexp.MustCompile("canary|hidden|"+alloc.ID).MatchString(reply.body), test.Sprint(line, ": ", reply.body))
					test.True(t, strings.HasPrefix(line, "GET ") || r.Pattern == "PUT /v1/search" || r.Pattern == "PUT /v1/jobs/parse", test.Sprint(line))
				} else {
					test.Less(t, http.StatusInternalServerError, reply.status, test.Sprint(line, ": ", reply.body))
					test.False(t, id != alloc.ID && strings.Contains(reply.body, alloc.ID[:8]), test.Sprint(line, ": ", reply.body))
				}
			}
		}
	}
	must.Eq(t, before, a.index())
}

func TestTheManualListsEveryRoute(t *testing.T) {
	var listed, want []string
	rows := regexp.MustCompile("(?m)^\\| `([A-Z]+ /[^`]+)` \\| ([^|]+) \\|")
	for _, row := range rows.FindAllStringSubmatch(string(got(os.ReadFile("../docs/api.md"))), -1) {
		listed = append(listed, row[1]+" needs "+row[2])
	}
	shorter := strings.NewReplacer(rest.Named(rest.ReadVolume...).String(), "reading a volume", rest.Named(rest.ListVolumes...).String(), "listing volumes")
	for _, r := range routes(nil) {
		want = append(want, withID(r, "ID")+" needs "+shorter.Replace(r.Needs.String()))
	}
	must.SliceContainsAll(t, want, listed)
}
