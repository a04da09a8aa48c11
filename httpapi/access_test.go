package httpapi

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	teamName       = "canary-team"
	teamVolume     = "canary-volume"
	teamSpare      = "canary-spare"
	teamHostVolume = teamVolume + "-host"
	teamJob        = "canary-job"
	teamParent     = teamJob + "-parameterized"
	teamPeriodic   = teamJob + "-periodic"
	teamSnapshot   = "canary-snapshot"
	// teamDetail is in the team's objects, but is no part of a list of them.
	teamDetail = "canary-detail"
	// jobSecret starts each secret in the team's job.
	jobSecret = "s3cret-"
)

// secretGroup holds a secret in each place that takes one, in the spellings that a driver accepts.
const secretGroup = `group "image" {
	count = 0
	network {
		port "http" {}
	}
	service {
		name = "group"
		port = "http"
		check {
			type     = "http"
			path     = "/"
			interval = "10s"
			timeout  = "2s"
			header { Authorization = ["s3cret-group-check"] }
		}
	}
	task "t" {
		driver = "docker"
		config {
			image = "registry.example/app"
			Auth {
				username = "deploy"
				PASSWORD = "s3cret-registry"
			}
			logging = { type = "splunk", config = { splunk-token = "s3cret-logging" } }
			mounts = [{ target = "/a", volume_options = { driver_config = { options = { o = "password=s3cret-mounts" } } } }]
			mount {
				target = "/b"
				volume_options {
					driver_config {
						options { o = "password=s3cret-mount" }
					}
				}
			}
		}
		env { KEY = "s3cret-env" }
		service {
			name = "task"
			port = "http"
			check {
				type     = "http"
				path     = "/"
				interval = "10s"
				timeout  = "2s"
				header { Authorization = ["s3cret-task-check"] }
			}
		}
		template {
			data        = "s3cret-template"
			destination = "secrets/key"
		}
	}
}
`

func withSecrets(job string) string { return strings.Replace(job, "{\n", "{\n"+secretGroup, 1) }

func toJSON[T any](value T) string { return string(got(json.Marshal(value))) }

func volumeBody(namespace, id string) string {
	return toJSON(api.VolumesRequest{Volumes: []*api.VolumeSpec{volumeSpec(namespace, id)}})
}

func jobBody(namespace string) string {
	job := jobRequest(jobText("new", "", "")).Job
	job.Namespace = &namespace
	return toJSON(job)
}

// team is a cluster at rest, in which one namespace has one of everything.
type team struct {
	*agent
	metrics         *prometheus.Registry
	alloc, failed   *api.Alloc
	backup, restore string
	move            string
	scalingPolicy   string
	deployment      string
	role            *api.ACLRole
	tokens          map[who]*api.ACLToken
}

func startTeam(t *testing.T) *team {
	w := &team{metrics: prometheus.NewRegistry()}
	server := nomadtest.Server(t, needsNoHeartbeats, nomadtest.Steady, func(c *nomad.Config) {
		c.Registerer, c.Authority = w.metrics, got(tlsutil.ParseAuthority(got(tlsutil.NewAuthority("test", time.Hour))))
	})
	w.agent = serve(t, server, aclsOn, func(c *Config) { c.Metrics, c.Agent.Server.OIDCIssuer = w.metrics, "https://issuer.example" })
	w.token = got(w.BootstrapACL(w.ctx, "")).SecretID
	w.Client = w.as(w.token).In(teamName)
	node := joinNode(t, server)

	const shared = "\nnode { policy = \"read\" }\nplugin { policy = \"read\" }\nnode_pool \"default\" { policy = \"read\" }"
	w.tokens = map[who]*api.ACLToken{
		stranger: {},
		outsider: w.grant(`namespace "default" { policy = "write", capabilities = ["csi-register-plugin", "alloc-node-exec"] }` + shared),
		lister:   w.grant(`namespace "canary-team" { capabilities = ["list-jobs", "csi-list-volume"] }` + shared),
		reader:   w.grant(`namespace "canary-team" { policy = "read" }` + shared),
	}
	w.role = got(w.PutACLRole(w.ctx, &api.ACLRole{Name: "readers", Policies: []api.ACLLink{{Name: w.tokens[reader].Policies[0]}}}))
	w.addVolumes()
	host := structs.VolumeSpec{
		Namespace: teamName, ID: teamHostVolume, Host: &structs.HostSpec{Name: teamHostVolume},
		Capabilities: []structs.Capability{structs.HostCapability}, Settings: structs.VolumeSettings{Plugin: testPlugin},
	}
	got(server.Volumes.Register(w.ctx, host, structs.Caller{}))
	w.backup = got(w.CreateBackups(w.ctx, api.BackupRequest{Volumes: []string{teamSpare}}))[0].ID
	nomadtest.Await(t, "the backup to end", func() bool {
		b, _, err := w.Backup(w.ctx, w.backup, "", api.Query{})
		return err == nil && !b.Unfinished
	})
	w.restore = got(w.VerifyBackup(w.ctx, w.backup, api.RestoreRequest{})).ID
	nomadtest.Await(t, "the verification to end", func() bool {
		r, _, err := w.Restore(w.ctx, w.restore, api.Query{})
		return err == nil && r.Ended && r.Volumes[0].NewVolumeID == ""
	})
	w.addMove()
	w.addJobs(node)
	got(w.PutVariable(w.ctx, &api.Variable{Path: "nomad/jobs/" + teamJob, Items: map[string]string{"password": jobSecret}}, nil))
	got(wire.ReportServices.Call(w.ctx, node, &wire.ServicesRequest{Identity: wire.Identity{Node: testNode, Secret: "node secret"}, Reports: []structs.ServiceReport{
		{Alloc: structs.AllocID(w.alloc.ID), Instances: []structs.Instance{{ID: "1", Name: teamJob, Address: "192.0.2.1", Tags: []string{teamDetail}, Status: structs.CheckPassing}}},
	}}))
	got(server.Identity.PublicKeys(w.ctx))
	// This is the last event, and each token may see it.
	last := got(server.Nodes.SetEligibility(w.ctx, testNode, false))
	nomadtest.Await(t, "Raft to count its last entry", func() bool { return w.raftIndex() >= float64(last) })
	return w
}

func (w *team) addVolumes() {
	w.register(teamName)
	got(w.ApplyVolumeClass(w.ctx, &api.VolumeClassSpec{Name: "fast", PluginID: testPlugin, Secrets: map[string]string{"password": testSecret}}))
	got(w.ApplyRepository(w.ctx, remoteRepository()))
	for _, id := range []string{teamVolume, teamSpare} {
		spec := volumeSpec(teamName, id)
		spec.RequestedCapabilities[0].AccessMode, spec.Context = "multi-node-multi-writer", map[string]string{"share": teamDetail}
		got(w.RegisterVolume(w.ctx, spec))
	}
	for _, name := range []string{teamSnapshot, teamSnapshot + "-2"} {
		got(w.CreateSnapshot(w.ctx, &api.Snapshot{
			SourceVolumeID: teamVolume, Name: name, Parameters: map[string]string{"tag": teamDetail}, Secrets: map[string]string{"password": testSecret},
		}))
	}
}

// addMove has one that has failed: its new disk cannot be made.
func (w *team) addMove() {
	got(w.ApplyVolumeClass(w.ctx, &api.VolumeClassSpec{Name: "other", PluginID: testPlugin, Parameters: map[string]string{"fail": "yes"}}))
	w.move = got(w.MoveVolume(w.ctx, teamSpare, api.MoveRequest{Class: "other"})).ID
	nomadtest.Await(w.t, "the move to end", func() bool {
		m, _, err := w.Move(w.ctx, w.move, api.Query{})
		return err == nil && m.Ended && m.Volumes[0].NewVolumeID == ""
	})
}

// addJobs runs two jobs whose mounts clash, and one that has failed for good.
func (w *team) addJobs(node *rpc.Link) {
	mounting := func(fsType string) string {
		return strings.Replace(volumeBlock(teamVolume, fmt.Sprintf("mount_options { fs_type = %q }", fsType)), "single-node-writer", "multi-node-multi-writer", 1)
	}
	w.alloc = w.runText(teamName, withSecrets(jobText(teamJob, mounting("ext4"), "")))
	w.runText(teamName, jobText(teamJob+"-2", mounting("xfs")+"\nscaling { max = 2 }", ""))
	w.scalingPolicy = decoded[[]api.ScalingPolicy](w.agent, "/v1/scaling/policies?namespace=*", w.token)[0].ID
	for id, block := range map[string]string{teamParent: "parameterized {}", teamPeriodic: `periodic { crons = ["0 0 29 2 *"] }`} {
		got(w.RegisterJob(w.ctx, jobRequest(strings.Replace(jobText(id, "", ""), "{\n", "{\ntype = \"batch\"\n"+block+"\n", 1))))
	}

	w.deployment = decoded[api.Deployment](w.agent, "/v1/job/"+teamJob+"/deployment?namespace="+teamName, w.token).ID

	const failing = teamJob + "-3"
	got(w.RegisterJob(w.ctx, jobRequest(jobText(failing, "reschedule {\nattempts = 0\nunlimited = false\n}", ""))))
	nomadtest.Await(w.t, "an allocation", func() bool { return len(read(w.JobAllocs(w.ctx, failing, api.Query{}))) > 0 })
	w.failed = read(w.Alloc(w.ctx, read(w.JobAllocs(w.ctx, failing, api.Query{}))[0].ID, api.Query{}))
	got(wire.Report.Call(w.ctx, node, &wire.ReportRequest{
		Identity: wire.Identity{Node: testNode, Secret: "node secret"},
		Allocs:   []workload.AllocUpdate{{ID: structs.AllocID(w.failed.ID), Status: workload.AllocFailed}},
	}))
	nomadtest.Await(w.t, "the scheduler to rest", func() bool {
		return len(decoded[[]api.Eval](w.agent, "/v1/evaluations?namespace=*&status=pending", w.token)) == 0 && w.metric("pannier_mount_clashes_total") > 0
	})
}

func (w *team) metric(name string) (sum float64) {
	for _, family := range got(w.metrics.Gather()) {
		for _, m := range family.GetMetric() {
			if family.GetName() == name {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// raftIndex also counts the entries that the state refused, unlike the state's own index.
func (w *team) raftIndex() float64 { return w.metric("pannier_raft_applied_index") }

func (w *team) neverShown() []string { return []string{testSecret, w.token, "PRIVATE KEY"} }

// unseen returns what no reply may tell the caller.
func (w *team) unseen(caller who) []string {
	words := append(w.neverShown(), jobSecret)
	if caller != reader {
		words = append(words, teamDetail, ".g[0]", " on node ", w.alloc.ID[:8], w.failed.ID[:8], w.alloc.EvalID)
	}
	if caller&listers == 0 {
		words = append(words, teamName, teamVolume, teamSpare, teamJob, teamSnapshot)
	}
	return words
}

// ask sends a request that is to write nothing, and checks that.
func (w *team) ask(r rest.Route, p probe, namespace, token string) (line string, reply answer) {
	line = withID(r, p.id) + "?namespace=" + namespace + "&" + p.query
	before := w.raftIndex()
	if reply = w.raw(line, p.body, api.HeaderToken, token); reply.status == http.StatusOK && r.Pattern == "GET /v1/event/stream" {
		reply.body = w.pastEvents(strings.TrimPrefix(line, "GET "), token)
	}
	test.Eq(w.t, before, w.raftIndex(), test.Sprint(line, " wrote to Raft, and got ", reply.status, " ", reply.body))
	return line, reply
}

func (w *team) pastEvents(path, token string) (text string) {
	request := got(http.NewRequestWithContext(w.ctx, http.MethodGet, w.Address()+path, nil))
	request.Header.Set(api.HeaderToken, token)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	must.NoError(w.t, err)
	defer resp.Body.Close()
	for lines := bufio.NewReader(resp.Body); !strings.Contains(text, "NodeEligibility"); {
		text += got(lines.ReadString('\n'))
	}
	return text
}

// checkCaller has the caller aim at the team's object from the team's namespace, from all, and from the outsider's.
func (w *team) checkCaller(r rest.Route, row accessRow, caller who) {
	refusals := []int{http.StatusForbidden}
	// Such an ID means the team's object, whichever namespace the request names.
	global := row.id == w.alloc.ID || row.id == w.alloc.EvalID || row.id == w.scalingPolicy || row.id == w.deployment
	if global {
		refusals = append(refusals, http.StatusNotFound)
	} else if r.Needs.Kind == rest.KindPublic {
		refusals = append(refusals, http.StatusBadRequest, http.StatusConflict)
	}
	for _, namespace := range []string{teamName, api.AllNamespaces, structs.DefaultNamespace} {
		line, reply := w.ask(r, row.probe, namespace, w.tokens[caller].SecretID)
		about := test.Sprintf("%s as caller %04b: %d %.2000s", line, caller, reply.status, reply.body)
		switch {
		case namespace != teamName && !global:
			test.Less(w.t, http.StatusInternalServerError, reply.status, about)
		case row.open&caller != 0:
			test.Eq(w.t, http.StatusOK, reply.status, about)
		default:
			test.SliceContains(w.t, refusals, reply.status, about)
		}
		for _, word := range w.unseen(caller) {
			repeatsRequest := reply.status != http.StatusOK && word != testSecret && strings.Contains(line+row.body, word)
			test.False(w.t, !repeatsRequest && strings.Contains(reply.body+fmt.Sprint(reply.header), word), test.Sprint("shows ", word), about)
		}
	}
}

func TestEveryRouteKeepsToItsRow(t *testing.T) {
	t.Parallel()
	w := startTeam(t)
	table := accessTable(w)
	for _, r := range routes(nil) {
		must.MapContainsKey(t, table, r.Pattern, must.Sprint("accessTable needs a row for ", r.Pattern))
	}
	must.MapLen(t, len(routes(nil)), table, must.Sprint("accessTable has a row for a route that is gone"))

	var shown strings.Builder
	for _, r := range routes(nil) {
		row := table[r.Pattern]
		for caller := range w.tokens {
			w.checkCaller(r, row, caller)
		}
		switch {
		case strings.HasPrefix(r.Pattern, "GET "):
			line, reply := w.ask(r, row.probe, teamName, w.token)
			test.Eq(t, cmp.Or(row.status, http.StatusOK), reply.status, test.Sprint(line, ": ", reply.body))
			if reply.header.Get(api.HeaderDigest) == "" { // a backup holds everything
				shown.WriteString(reply.body)
			}
		case !row.neverWrong:
			must.NotNil(t, row.wrong, must.Sprint(r.Pattern, " needs a wrong request"))
			line, reply := w.ask(r, *row.wrong, teamName, w.token)
			test.Between(t, http.StatusBadRequest, reply.status, http.StatusConflict, test.Sprint(line, ": ", reply.body))
			shown.WriteString(reply.body)
		}
	}
	// All that was looked for is there to be found, but for what is shown to nobody.
	for _, word := range w.unseen(stranger) {
		test.Eq(t, !slices.Contains(w.neverShown(), word), strings.Contains(shown.String(), word), test.Sprint(word))
	}
}

func TestAFilterSeesNoMoreThanItsCaller(t *testing.T) {
	t.Parallel()
	w := startTeam(t)
	for _, c := range []struct {
		path, filter string
		caller       who
	}{
		{"/v1/volumes", `Summary contains "allocation"`, lister},
		{"/v1/overview/volumes", `Holder.JobID contains "canary"`, lister},
		{"/v1/jobs", `StatusDescription contains "allocation"`, lister},
		{"/v1/node/" + testNode + "/allocations", `any Job.TaskGroups as g { any g.Tasks as t { t.Env.KEY == "s3cret-env" } }`, reader},
	} {
		path := c.path + "?namespace=*&filter=" + url.QueryEscape(c.filter)
		test.SliceNotEmpty(t, decoded[[]struct{}](w.agent, path, w.token), test.Sprint(c.filter))
		test.SliceEmpty(t, decoded[[]struct{}](w.agent, path, w.tokens[c.caller].SecretID), test.Sprint(c.filter))
	}
}

func TestAProvidersListIsPagedWithoutShowingItsTokens(t *testing.T) {
	t.Parallel()
	w := startTeam(t)
	const path = "/v1/volumes/external?namespace=*&plugin_id=disks&per_page=1&next_token="
	token := w.tokens[lister].SecretID
	first := decoded[api.ExternalVolumes](w.agent, path, token)
	second := decoded[api.ExternalVolumes](w.agent, path+first.NextToken, token)
	must.StrContains(t, second.Volumes[0].ExternalID, teamSpare)
	for seen, next := map[string]bool{}, second.NextToken; next != ""; {
		page := decoded[api.ExternalVolumes](w.agent, path+next, token)
		for _, v := range page.Volumes {
			must.False(t, seen[v.ExternalID] || v.ExternalID == second.Volumes[0].ExternalID, must.Sprint(v.ExternalID, " is listed again"))
			seen[v.ExternalID] = true
		}
		next = page.NextToken
	}
	must.Eq(t, http.StatusBadRequest, w.raw("GET "+path+second.Volumes[0].ExternalID, "", api.HeaderToken, token).status)
}
