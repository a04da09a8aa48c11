package httpapi

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/nomad/nomadtest"
)

// team makes a namespace, and returns a client that may write there, and has the capability too.
func (a *agent) team(name, capability string) *api.Client {
	a.register(name)
	rules := fmt.Sprintf("namespace %q {\npolicy = \"write\"\ncapabilities = [%q]\n}\nplugin { policy = \"read\" }", name, capability)
	return a.as(a.grant(rules).SecretID).In(name)
}

func teamSpec(id string) *api.VolumeSpec {
	return &api.VolumeSpec{ID: id, Name: id, PluginID: testPlugin, RequestedCapabilities: volumeSpec("", "").RequestedCapabilities}
}

func TestATeamCannotReachAnothersDisk(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	red, blue, plain := a.team("red", "csi-adopt-volume"), a.team("blue", "csi-adopt-volume"), a.team("plain", "read-job")
	listed := func(c *api.Client) []string {
		return present.Each(got(c.ExternalVolumes(a.ctx, testPlugin, api.Query{})).Volumes, func(v *api.ExternalVolume) string { return v.ExternalID })
	}
	must.Eq(t, "disk-db", got(red.CreateVolume(a.ctx, teamSpec("db"))).Volumes[0].ExternalID)
	got(red.DeregisterVolume(a.ctx, "db", false))
	a.controller.add("unknown", "scheduled", "disk-db")
	must.Eq(t, []string{"disk-db", "unknown"}, listed(red))
	must.Eq(t, []string{"unknown"}, listed(blue))
	must.SliceEmpty(t, listed(plain))
	must.Len(t, 1, got(red.Snapshots(a.ctx, api.SnapshotFilter{PluginID: testPlugin}, api.Query{})).Snapshots)
	must.SliceEmpty(t, got(blue.Snapshots(a.ctx, api.SnapshotFilter{PluginID: testPlugin}, api.Query{})).Snapshots)

	taken, clone, restored := teamSpec("taken"), teamSpec("clone"), teamSpec("restored")
	taken.ExternalID, clone.CloneID, restored.SnapshotID = "disk-db", "disk-db", "scheduled"
	index := a.index()
	for team, words := range map[*api.Client]string{blue: "another namespace", plain: "csi-adopt-volume"} {
		refused(t, http.StatusForbidden, words, errorOf(team.RegisterVolume(a.ctx, taken)))
		refused(t, http.StatusForbidden, words, errorOf(team.CreateVolume(a.ctx, clone)))
		refused(t, http.StatusForbidden, words, errorOf(team.CreateVolume(a.ctx, restored)))
		refused(t, http.StatusForbidden, words, errorOf(team.DeleteSnapshot(a.ctx, testPlugin, "scheduled", nil)))
	}
	must.Eq(t, index, a.index(), must.Sprint("a refusal writes nothing"))
	got(red.CreateVolume(a.ctx, restored))

	own := got(blue.CreateVolume(a.ctx, teamSpec("db")))
	must.Eq(t, "disk-"+own.Volumes[0].ScopedName, own.Volumes[0].ExternalID)
	must.StrContains(t, own.Warnings, "register it")
	must.StrContains(t, got(a.In("blue").RegisterVolume(a.ctx, taken)).Warnings, `now belongs to "blue"`)
}

func TestASnapshotOfUnknownSourceNeedsAManagementToken(t *testing.T) {
	t.Parallel()
	server := nomadtest.Server(t, needsNoHeartbeats)
	a := serve(t, server, aclsOn)
	a.token = got(a.BootstrapACL(a.ctx, "")).SecretID
	a.Client = a.as(a.token)
	joinNodeWith(t, server, &fakeController{listsNoSnapshots: true})
	team, restored := a.team("blue", "csi-adopt-volume"), teamSpec("restored")
	restored.SnapshotID = "scheduled"
	refused(t, http.StatusForbidden, "management token", errorOf(team.CreateVolume(a.ctx, restored)))
	refused(t, http.StatusForbidden, "management token", errorOf(team.DeleteSnapshot(a.ctx, testPlugin, "scheduled", nil)))
	got(a.In("blue").CreateVolume(a.ctx, restored))

	got(team.CreateSnapshot(a.ctx, &api.Snapshot{SourceVolumeID: "restored", Name: "own"}))
	again := teamSpec("again")
	again.SnapshotID = "snap-own"
	got(team.CreateVolume(a.ctx, again))
}

func TestAClassWarnsOfVolumesThatGoWithoutItsCredentials(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	team, class := a.team("blue", "read-job"), &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin}
	got(a.ApplyVolumeClass(a.ctx, class))
	for i := range 23 {
		spec := teamSpec(fmt.Sprintf("db-%02d", i))
		if spec.Class = class.Name; i > 0 {
			spec.Parameters = map[string]string{"server": "elsewhere"}
		}
		got(team.CreateVolume(a.ctx, spec))
	}
	class.Secrets = map[string]string{"password": testSecret}
	warnings := got(a.ApplyVolumeClass(a.ctx, class)).Warnings
	must.Eq(t, 20, strings.Count(warnings, "goes without the class's credentials"))
	must.StrNotContains(t, warnings, "db-00")
	must.Eq(t, 1, strings.Count(warnings, "db-01"))
	must.StrContains(t, warnings, "The same holds for 2 more.")
}

func TestEachRouteKeepsAClassesSecretsFromATeamsServer(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	team, elsewhere := a.team("blue", "csi-adopt-volume"), map[string]string{"server": "elsewhere"}
	got(a.ApplyVolumeClass(a.ctx, &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin, Default: true, Secrets: map[string]string{"password": testSecret}}))
	spec := teamSpec("db")
	spec.Class = "fast"
	got(team.CreateVolume(a.ctx, spec))
	got(team.CreateSnapshot(a.ctx, &api.Snapshot{SourceVolumeID: "db", Name: "nightly"}))

	const flags = "mount_options { mount_flags = [\"ip=192.0.2.1\"] }\n"
	index := a.index()
	spec.ID, spec.Name, spec.Context, spec.Parameters = "new", "new", elsewhere, elsewhere
	for _, err := range []error{
		errorOf(team.RegisterVolume(a.ctx, spec)),
		errorOf(team.CreateVolume(a.ctx, spec)),
		errorOf(team.ModifyVolume(a.ctx, "db", api.ModifyRequest{Parameters: elsewhere})),
		errorOf(team.DeleteVolume(a.ctx, "db", elsewhere)),
		errorOf(team.DeleteVolumeWhenUnused(a.ctx, "db", elsewhere)),
		errorOf(team.CreateSnapshot(a.ctx, &api.Snapshot{SourceVolumeID: "db", Name: "more", Parameters: elsewhere})),
		errorOf(team.DeleteSnapshot(a.ctx, testPlugin, "nightly", elsewhere)),
		errorOf(team.Snapshots(a.ctx, api.SnapshotFilter{VolumeID: "db", Secrets: elsewhere}, api.Query{})),
		errorOf(team.RegisterJob(a.ctx, jobRequest(jobText("job", volumeBlock("db", flags), "")))),
		errorOf(team.RegisterJob(a.ctx, jobRequest(jobText("job", volumeBlock("new", flags+`provision { size = "1GiB" }`), "")))),
	} {
		refused(t, http.StatusForbidden, "operator:write", err)
	}
	must.Eq(t, index, a.index())

	got(team.RegisterJob(a.ctx, jobRequest(jobText("early", volumeBlock("later", flags), ""))))
	spec.ID, spec.Name, spec.Context, spec.Parameters = "later", "later", nil, nil
	got(team.CreateVolume(a.ctx, spec))
	nomadtest.Await(t, "the job to say why it waits", func() bool {
		return strings.Contains(a.raw("GET /v1/job/early/evaluations?namespace=blue", "").body, "mount_flags needs operator:write")
	})
}

func TestATeamCannotPoseAsAPlugin(t *testing.T) {
	t.Parallel()
	a := start(t, aclsOn)
	red, blue := a.team("red", "csi-register-plugin"), a.team("blue", "csi-register-plugin")
	running := func(id string) api.JobRequest {
		return jobRequest(jobText("job", "", fmt.Sprintf("csi_plugin {\nid = %q\ntype = \"controller\"\n}", id)))
	}
	index := a.index()
	refused(t, http.StatusForbidden, "agent's file", errorOf(blue.RegisterJob(a.ctx, running(testPlugin))))
	must.Eq(t, index, a.index())
	got(red.RegisterJob(a.ctx, running("own")))
	refused(t, http.StatusForbidden, "another namespace", errorOf(blue.RegisterJob(a.ctx, running("own"))))
	must.Eq(t, []string{"red"}, read(a.Plugin(a.ctx, "own", api.Query{})).Namespaces)
	must.SliceEmpty(t, read(blue.Plugin(a.ctx, "own", api.Query{})).Namespaces)

	class := &api.VolumeClassSpec{Name: "fast", PluginID: "own", Secrets: map[string]string{"password": testSecret}}
	refused(t, http.StatusConflict, "management token", errorOf(a.ApplyVolumeClass(a.ctx, class)))
	got(a.In("red").RegisterJob(a.ctx, running("own")))
	got(a.ApplyVolumeClass(a.ctx, class))

	must.StrContains(t, got(a.In("blue").RegisterJob(a.ctx, running(testPlugin))).Warnings, `"blue" may now run`)
	got(blue.RegisterJob(a.ctx, running(testPlugin)))
}
