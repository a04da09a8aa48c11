package httpapi

import (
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
	"github.com/pannier-io/pannier/structs/acl"
)

func (r route) with(id string) string { return strings.Replace(r.pattern, "{id}", id, 1) }

func TestARouteWithNoPermissionIsDeniedToAll(t *testing.T) {
	must.False(t, permission{}.metBy(acl.Management(), "default"))
	var open []string
	for _, r := range routes {
		must.True(t, r.needs.metBy(acl.Management(), "default"), must.Sprint(r.pattern))
		if r.needs.kind == kindPublic {
			open = append(open, r.pattern)
		}
	}
	must.Eq(t, []string{
		"PUT /v1/acl/bootstrap", "GET /v1/agent/health", "GET /v1/status/leader", "GET /v1/status/peers", "GET /v1/regions", "GET /v1/metrics",
	}, open)
}

func TestEveryRouteChecksTheToken(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	powerless := a.grant(`namespace "default" { policy = "deny" }`).SecretID
	before := a.index()
	for _, r := range routes {
		if r.needs.kind == kindPublic {
			continue
		}
		tokens := []string{"", "not-a-token", powerless}
		if r.needs.kind == kindToken {
			tokens = tokens[:2]
		}
		for _, token := range tokens {
			reply := a.raw(r.with("x")+"?namespace=*", "{}", api.HeaderToken, token)
			test.Eq(t, http.StatusForbidden, reply.status, test.Sprint(r.pattern, " with token ", token))
			test.StrHasPrefix(t, "Permission denied", reply.body)
		}
	}
	must.Eq(t, before, a.index())
}

func TestTheDeclaredPermissionIsEnough(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	for _, r := range routes {
		var rules string
		if len(r.needs.anyOf) > 0 {
			rules += fmt.Sprintf("namespace \"default\" { capabilities = [%q] }\n", r.needs.anyOf[0])
		}
		if r.needs.scope != "" {
			rules += fmt.Sprintf("%s { policy = %q }\n", r.needs.scope, r.needs.level)
		}
		if rules != "" {
			reply := a.raw(r.with("x"), "{}", api.HeaderToken, a.grant(rules).SecretID)
			test.SliceContains(t, []int{http.StatusOK, http.StatusBadRequest, http.StatusNotFound}, reply.status, test.Sprint(r.pattern, ": ", reply.body))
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
	for _, r := range routes {
		for _, id := range []string{"canary-volume", "canary-job", alloc.ID, alloc.EvalID, testNode, testPlugin, "hidden"} {
			for _, namespace := range []string{"default", "hidden", "*"} {
				if r.needs.kind == kindPublic || r.pattern == "DELETE /v1/job/{id}" && namespace == "default" || r.with("") == r.pattern && id != "hidden" {
					continue
				}
				line := r.with(id) + "?task=t&node=a&plugin_id=disks&snapshot_id=canary-snapshot&namespace=" + namespace
				if reply := a.raw(line, body, api.HeaderToken, outsider); reply.status == http.StatusOK {
					test.False(t, regexp.MustCompile("canary|hidden|"+alloc.ID).MatchString(reply.body), test.Sprint(line, ": ", reply.body))
					test.True(t, strings.HasPrefix(line, "GET ") || r.pattern == "PUT /v1/search" || r.pattern == "PUT /v1/jobs/parse", test.Sprint(line))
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
	rows := regexp.MustCompile("(?m)^\\| `([A-Z]+ /v1/[^`]+)` \\| ([^|]+) \\|")
	for _, row := range rows.FindAllStringSubmatch(string(got(os.ReadFile("../docs/api.md"))), -1) {
		listed = append(listed, row[1]+" needs "+row[2])
	}
	shorter := strings.NewReplacer(named(readVolume...).String(), "reading a volume", named(listVolumes...).String(), "listing volumes")
	for _, r := range routes {
		want = append(want, r.with("ID")+" needs "+shorter.Replace(r.needs.String()))
	}
	must.Eq(t, want, listed)
}
