//go:build linux

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/hashicorp/nomad/api/contexts"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/e2e/harness"
)

// sdk drives a world through Nomad's own Go client, and through nothing else.
type sdk struct {
	*nomad.Client
	t *testing.T
	w *harness.World
}

// value is for calls that must succeed. A panic would take the other tests with it, so it is handed a t.
func value[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must.NoError(t, err)
		return v
	}
}

func withMeta[T, Meta any](v T, _ Meta, err error) func(*testing.T) T { return value(v, err) }

func sdkStatus(err error) int {
	reply, _ := errors.AsType[nomad.UnexpectedResponseError](err)
	return reply.StatusCode()
}

func sdkAt(t *testing.T, w *harness.World, h *cluster.Host, token string) sdk {
	client := value(nomad.NewClient(&nomad.Config{Address: h.URL(), SecretID: token, HttpClient: &http.Client{Transport: &http.Transport{}}}))(t)
	t.Cleanup(client.Close)
	return sdk{client, t, w}
}

// startWithSDK turns ACLs on, and talks to a client agent, so that every request is passed on.
func startWithSDK(t *testing.T) sdk {
	w := harness.New(t, harness.Options{
		ServerConfig: "min_heartbeat_ttl = \"1s\"\nheartbeat_grace = \"2s\"",
		Config:       func(*cluster.Host) string { return aclsOnLoopback },
	})
	w.Access.Token = "2b778dd9-f5f1-4f29-b4b4-9a5fa948757a"
	s := sdkAt(t, w, w.B, w.Access.Token)
	bootstrapped := make(chan error, 1)
	go func() {
		bootstrapped <- cluster.Await(t.Context(), "the first token", func() error {
			_, _, err := s.ACLTokens().BootstrapOpts(w.Access.Token, nil)
			return err
		})
	}()
	w.Boot()
	w.Must(<-bootstrapped)
	return s
}

func sdkVolume(id string) *nomad.CSIVolume {
	return &nomad.CSIVolume{
		ID: id, Name: id, PluginID: harness.PluginID, RequestedCapacityMin: 8 << 20, Secrets: nomad.CSISecrets{"password": harness.Secret},
		RequestedCapabilities: []*nomad.CSIVolumeCapability{{
			AccessMode: nomad.CSIVolumeAccessModeSingleNodeWriter, AttachmentMode: nomad.CSIVolumeAttachmentModeFilesystem,
		}},
	}
}

const sdkJob = `
variable "volume" { type = string }
job "db" {
  group "group" {
    network {
      port "db" {}
    }
    migrate { min_healthy_time = "0s" }
    volume "data" {
      type            = "csi"
      source          = var.volume
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "task" {
      driver = "exec"
      config {
        command = "/bin/worker"
        args    = ["space", "/data"]
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
    }
  }
}`

func TestNomadsSDKRunsAWorkload(t *testing.T) {
	t.Parallel()
	s := startWithSDK(t)
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Timeout)
	defer cancel()
	events := value(s.EventStream().Stream(ctx, map[nomad.Topic][]string{nomad.TopicAll: {"*"}}, 0, nil))(t)

	created := withMeta(s.CSIVolumes().Create(sdkVolume("db[0]"), nil))(t)
	must.NotEq(t, "", created[0].ExternalID)
	value(s.Nodes().ToggleEligibility(s.w.B.NodeID(), false, nil))(t)
	first := s.runJob()
	s.checkJob(first)
	s.checkAlloc(first)
	s.checkVolumeInUse(first)

	value(s.Nodes().ToggleEligibility(s.w.B.NodeID(), true, nil))(t)
	drain := value(s.Nodes().UpdateDrain(first.NodeID, &nomad.DrainSpec{Deadline: time.Hour}, true, nil))(t)
	for message := range s.Nodes().MonitorDrain(ctx, first.NodeID, drain.LastIndex, false) {
		must.NotEq(t, nomad.MonitorMsgLevelError, message.Level, must.Sprint(message))
	}
	second := s.awaitSuccessor(first)
	must.Eq(t, s.w.B.NodeID(), second.NodeID)
	must.Eq(t, nomad.DrainStatusComplete, withMeta(s.Nodes().Info(first.NodeID, nil))(t).LastDrain.Status)
	must.NotEq(t, "", value(s.Allocations().Stop(second, nil))(t).EvalID)
	s.awaitSuccessor(second)

	must.NotEq(t, "", withMeta(s.Jobs().Deregister("db", true, nil))(t))
	s.w.Await("the delete", func() error {
		return s.CSIVolumes().DeleteOpts(&nomad.CSIVolumeDeleteRequest{ExternalVolumeID: "db[0]"}, nil)
	})
	s.checkEvents(events)
	// A node may report an unmount before the end of the allocation that it was for.
	s.w.Until("every allocation to end", func() bool {
		return !slices.ContainsFunc(withMeta(s.Allocations().List(nil))(t), func(a *nomad.AllocationListStub) bool {
			return a.ClientStatus != nomad.AllocClientStatusComplete
		})
	})
	must.NoError(t, s.System().GarbageCollect())
	must.SliceEmpty(t, withMeta(s.Allocations().List(nil))(t))
}

func (s sdk) runJob() *nomad.Allocation {
	t := s.t
	job := value(s.Jobs().ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: sdkJob, Variables: `volume = "db[0]"`, Canonicalize: true}))(t)
	job.Canonicalize()
	must.Eq(t, "", withMeta(s.Jobs().Validate(job, nil))(t).Error)
	options := &nomad.RegisterOptions{EnforceIndex: true, Submission: &nomad.JobSubmission{Source: sdkJob, Format: "hcl2"}}
	registered := withMeta(s.Jobs().RegisterOpts(job, options, nil))(t)
	must.Eq(t, "", registered.Warnings)
	_, _, err := s.Jobs().RegisterOpts(job, options, nil)
	must.ErrorContains(t, err, "Enforcing job modify index")

	q := &nomad.QueryOptions{WaitTime: time.Second}
	s.w.Until("the evaluation", func() bool {
		eval, meta, err := s.Evaluations().Info(registered.EvalID, q)
		must.NoError(t, err)
		q.WaitIndex = meta.LastIndex
		return eval.Status == nomad.EvalStatusComplete
	})
	return s.awaitRunning(withMeta(s.Evaluations().Allocations(registered.EvalID, nil))(t)[0].ID)
}

func (s sdk) awaitAlloc(id string, done func(*nomad.Allocation) bool) (alloc *nomad.Allocation) {
	s.w.Until("allocation "+id, func() bool {
		alloc = withMeta(s.Allocations().Info(id, nil))(s.t)
		return done(alloc)
	})
	return alloc
}

func (s sdk) awaitRunning(id string) *nomad.Allocation {
	return s.awaitAlloc(id, func(a *nomad.Allocation) bool { return a.ClientStatus == nomad.AllocClientStatusRunning })
}

func (s sdk) awaitSuccessor(of *nomad.Allocation) *nomad.Allocation {
	return s.awaitRunning(s.awaitAlloc(of.ID, func(a *nomad.Allocation) bool { return a.NextAllocation != "" }).NextAllocation)
}

func (s sdk) checkJob(alloc *nomad.Allocation) {
	t, jobs := s.t, s.Jobs()
	job := withMeta(jobs.Info("db", nil))(t)
	must.Eq(t, "running", *job.Status)
	must.Eq(t, "db[0]", job.TaskGroups[0].Volumes["data"].Source)
	must.Eq(t, 1, withMeta(jobs.PrefixList("d"))(t)[0].JobSummary.Summary["group"].Running)
	must.Eq(t, 1, withMeta(jobs.Summary("db", nil))(t).Summary["group"].Running)
	must.Eq(t, sdkJob, withMeta(jobs.Submission("db", 0, nil))(t).Source)
	must.Eq(t, alloc.ID, withMeta(jobs.Allocations("db", false, nil))(t)[0].ID)
	must.SliceNotEmpty(t, withMeta(jobs.Evaluations("db", nil))(t))
	must.Eq(t, alloc.EvalID, withMeta(s.Evaluations().PrefixList(alloc.EvalID[:8]))(t)[0].ID)
	deployment := withMeta(jobs.LatestDeployment("db", nil))(t)
	must.Eq(t, deployment.ID, withMeta(jobs.Deployments("db", false, nil))(t)[0].ID)
	must.Eq(t, deployment.ID, withMeta(s.Deployments().List(nil))(t)[0].ID)

	// What was read can be written back, and changes nothing.
	withMeta(jobs.Register(job, nil))(t)
	must.Eq(t, *job.Version, *withMeta(jobs.Info("db", nil))(t).Version)
	found := withMeta(s.Search().PrefixSearch("db", contexts.All, nil))(t).Matches
	must.Eq(t, []string{"db", "db[0]"}, slices.Concat(found[contexts.Jobs], found[contexts.Volumes]))
}

func (s sdk) checkAlloc(alloc *nomad.Allocation) {
	t := s.t
	must.Eq(t, "running", alloc.TaskStates["task"].State)
	must.Eq(t, alloc.AllocatedResources.Shared.Ports[0].Value, alloc.AllocatedResources.Shared.Networks[0].DynamicPorts[0].Value)
	must.Eq(t, 100, alloc.AllocatedResources.Tasks["task"].Cpu.CpuShares)
	must.Eq(t, alloc.ID, withMeta(s.Allocations().PrefixList(alloc.ID[:8]))(t)[0].ID)
	must.Eq(t, "db", *withMeta(s.Nodes().Allocations(alloc.NodeID, nil))(t)[0].Job.ID)

	stop := make(chan struct{})
	defer close(stop)
	frames, failed := s.AllocFS().Logs(alloc, true, "task", nomad.FSLogNameStdout, nomad.OriginStart, 0, stop, nil)
	select {
	case frame := <-frames:
		must.StrContains(t, string(frame.Data), "\n")
	case err := <-failed:
		t.Fatal(err)
	}
}

func (s sdk) checkVolumeInUse(alloc *nomad.Allocation) {
	t, volumes := s.t, s.CSIVolumes()
	v := withMeta(volumes.Info("db[0]", nil))(t)
	must.Eq(t, nomad.CSIVolumeAccessModeSingleNodeWriter, v.AccessMode)
	must.MapContainsKey(t, v.WriteAllocs, alloc.ID)
	must.Eq(t, alloc.ID, v.Allocations[0].ID)
	must.MapEmpty(t, v.Secrets)
	must.Eq(t, 1, value(s.Nodes().CSIVolumes(alloc.NodeID, nil))(t)[0].CurrentWriters)
	must.Eq(t, http.StatusConflict, sdkStatus(volumes.Deregister("db[0]", false, nil)))
	must.Eq(t, http.StatusConflict, sdkStatus(volumes.Detach("db[0]", alloc.NodeID, nil)))
	must.NoError(t, volumes.Detach("db[0]", s.w.B.NodeID(), nil))
}

// checkEvents reads up to the volume's deletion, and decodes each payload as the SDK does.
func (s sdk) checkEvents(events <-chan *nomad.Events) {
	t, seen := s.t, map[string]bool{}
	for !seen["CSIVolumeDeregistered"] {
		batch := <-events
		must.NotNil(t, batch)
		must.NoError(t, batch.Err)
		for _, event := range batch.Events {
			seen[event.Type] = true
			switch event.Topic {
			case nomad.TopicJob:
				must.Eq(t, event.Key, *value(event.Job())(t).ID)
			case nomad.TopicAllocation:
				must.Eq(t, event.Key, value(event.Allocation())(t).ID)
			case nomad.TopicEvaluation:
				must.Eq(t, event.Key, value(event.Evaluation())(t).ID)
			case nomad.TopicNode:
				must.Eq(t, event.Key, value(event.Node())(t).ID)
			}
		}
	}
	must.MapContainsKeys(t, seen, []string{
		"CSIVolumeRegistered", "CSIVolumeClaim", "JobRegistered", "JobDeregistered", "EvaluationUpdated", "PlanResult", "AllocationUpdated", "NodeDrain",
	})
}

func TestNomadsSDKRunsACluster(t *testing.T) {
	t.Parallel()
	s := startWithSDK(t)
	s.checkAgents()
	s.checkStorage()
	s.checkAccess()

	s.w.PowerOff(s.w.A)
	s.w.Await("the purge of a dead node", func() error {
		_, _, err := s.Nodes().Purge(s.w.A.NodeID(), nil)
		return err
	})
	must.Len(t, 1, withMeta(s.Nodes().List(nil))(t))
	s.checkBackup()
}

func (s sdk) checkAgents() {
	t, leader := s.t, s.w.Servers[0].RPCAddress()
	must.Eq(t, leader, value(s.Status().Leader())(t))
	must.Eq(t, []string{leader}, value(s.Status().Peers())(t))
	must.Eq(t, []string{"global"}, value(s.Regions().List())(t))
	must.Eq(t, "s1.global", value(s.Agent().Members())(t).Members[0].Name)
	must.Eq(t, s.w.B.NodeID(), value(s.Agent().Self())(t).Stats["client"]["node_id"])
	must.True(t, value(s.Agent().Health())(t).Client.Ok)
	must.True(t, value(s.Operator().RaftGetConfiguration(nil))(t).Servers[0].Leader)
	must.Eq(t, http.StatusNotFound, sdkStatus(s.Operator().RaftRemovePeerByID("nobody", nil)))
	must.SliceNotEmpty(t, withMeta(sdkAt(t, s.w, s.w.Servers[0], "").Operator().MetricsSummary(nil))(t).Gauges)

	node := withMeta(s.Nodes().Info(withMeta(s.Nodes().PrefixList(s.w.A.NodeID()[:8]))(t)[0].ID, nil))(t)
	must.True(t, node.Drivers["exec"].Healthy)
	must.Positive(t, node.NodeResources.Memory.MemoryMB)
	must.Eq(t, "a", node.CSINodePlugins[harness.PluginID].NodeInfo.ID)
	must.Eq(t, 2, withMeta(s.CSIPlugins().List(nil))(t)[0].NodesHealthy)
	must.True(t, withMeta(s.CSIPlugins().Info(harness.PluginID, nil))(t).Controllers[node.ID].ControllerInfo.SupportsCreateDelete)
}

func (s sdk) checkStorage() {
	t, volumes := s.t, s.CSIVolumes()
	var disk string
	for i := range 3 {
		disk = withMeta(volumes.Create(sdkVolume(fmt.Sprint("v", i)), nil))(t)[0].ExternalID
	}
	page, meta, err := volumes.List(&nomad.QueryOptions{PerPage: 1, Filter: "ID != v1", AllowStale: true})
	must.NoError(t, err)
	must.Eq(t, "v0", page[0].ID)
	must.Eq(t, "v2", withMeta(volumes.List(&nomad.QueryOptions{NextToken: meta.NextToken}))(t)[0].ID)
	external := withMeta(volumes.ListExternal(harness.PluginID, &nomad.QueryOptions{PerPage: 2}))(t)
	must.Len(t, 1, withMeta(volumes.ListExternal(harness.PluginID, &nomad.QueryOptions{NextToken: external.NextToken}))(t).Volumes)

	must.NoError(t, volumes.Deregister("v2", false, nil))
	again := sdkVolume("again")
	again.ExternalID = disk
	must.Eq(t, disk, withMeta(volumes.RegisterOpts(&nomad.CSIVolumeRegisterRequest{Volumes: []*nomad.CSIVolume{again}}, nil))(t).Volumes[0].ExternalID)

	taken := withMeta(volumes.CreateSnapshot(&nomad.CSISnapshot{SourceVolumeID: "again", Name: "nightly", Secrets: nomad.CSISecrets{"more": "a,b"}}, nil))(t).Snapshots[0]
	must.True(t, taken.IsReady)
	list := &nomad.CSISnapshotListRequest{PluginID: harness.PluginID, Secrets: again.Secrets}
	must.Eq(t, []*nomad.CSISnapshot{taken}, withMeta(volumes.ListSnapshotsOpts(list))(t).Snapshots)
	must.NoError(t, volumes.DeleteSnapshot(taken, nil))
	must.SliceEmpty(t, withMeta(volumes.ListSnapshotsOpts(list))(t).Snapshots)
}

func (s sdk) checkAccess() {
	t := s.t
	value(s.Namespaces().Register(&nomad.Namespace{Name: "team", Description: "ours"}, nil))(t)
	value(s.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "team", Rules: `namespace "team" { policy = "read" }`}, nil))(t)
	token := withMeta(s.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"team"}, ExpirationTTL: time.Hour}, nil))(t)
	must.Eq(t, time.Hour, token.ExpirationTTL)
	token.Name = "renamed"
	withMeta(s.ACLTokens().Update(token, nil))(t)
	must.Eq(t, "renamed", withMeta(s.ACLTokens().Info(token.AccessorID, nil))(t).Name)
	must.Len(t, 2, withMeta(s.ACLTokens().List(nil))(t))

	user := sdkAt(t, s.w, s.w.Servers[0], token.SecretID)
	must.Eq(t, token.AccessorID, withMeta(user.ACLTokens().Self(nil))(t).AccessorID)
	must.Len(t, 1, withMeta(user.ACLPolicies().List(nil))(t))
	must.Eq(t, "team", withMeta(user.ACLPolicies().Self(nil))(t)[0].Name)
	must.True(t, strings.HasPrefix(withMeta(user.ACLPolicies().Info("team", nil))(t).Rules, "namespace"))
	must.Len(t, 1, withMeta(user.Namespaces().List(nil))(t))
	must.Eq(t, "ours", withMeta(user.Namespaces().Info("team", nil))(t).Description)
	must.SliceEmpty(t, withMeta(user.CSIVolumes().List(&nomad.QueryOptions{Namespace: "*"}))(t))
	must.Eq(t, http.StatusForbidden, sdkStatus(user.CSIVolumes().Deregister("v0", false, nil)))

	value(s.ACLTokens().Delete(token.AccessorID, nil))(t)
	value(s.ACLPolicies().Delete("team", nil))(t)
	value(s.Namespaces().Delete("team", nil))(t)
}

func (s sdk) checkBackup() {
	t := s.t
	// Reading it to its end is what checks its digest.
	backup := value(io.ReadAll(value(s.Operator().Snapshot(nil))(t)))(t)
	must.NoError(t, s.CSIVolumes().Deregister("v0", false, nil))
	value(s.Operator().SnapshotRestore(bytes.NewReader(backup), nil))(t)
	must.Eq(t, "v0", withMeta(s.CSIVolumes().Info("v0", nil))(t).ID)
}
