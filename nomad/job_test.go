package nomad_test

import (
	"encoding/json"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func plainJob(id string, count int) *workload.Job {
	task := &workload.Task{
		Name: "task", Driver: workload.DriverExec, Config: json.RawMessage(`{"command":"/bin/true"}`),
		Resources: workload.Resources{CPU: 1, MemoryMB: 10},
		Restart:   workload.RestartPolicy{Mode: workload.RestartFail}, Logs: workload.LogPolicy{Disabled: true},
	}
	return &workload.Job{
		Namespace: structs.DefaultNamespace, ID: id, Name: id, Type: workload.JobService, Priority: 50, Datacenters: []string{"*"},
		Groups: []*workload.Group{{Name: "main", Count: count, Tasks: []*workload.Task{task}}},
	}
}

func commitAll(t *testing.T, s *nomad.Server, cmds ...state.Command) {
	t.Helper()
	for _, cmd := range cmds {
		_, err := s.Cluster().Commit(t.Context(), cmd)
		must.NoError(t, err)
	}
}

// idleNode takes allocations and never runs them. Its plugin's volumes need no controller.
func idleNode(plugins ...structs.PluginID) *state.RegisterNode {
	node := &state.RegisterNode{Node: "idle", Info: structs.NodeInfo{
		Name: "idle", Total: structs.NodeResources{CPU: 100, MemoryMB: 1000},
		Drivers: map[string]structs.DriverInfo{workload.DriverExec: {Detected: true, Healthy: true}},
	}}
	for _, id := range plugins {
		node.Plugins = append(node.Plugins, &structs.PluginInstance{
			Plugin: id, Role: structs.PluginNode, Alloc: "its", Healthy: true, NodeInfo: &structs.NodePluginInfo{ExternalNodeID: "idle"},
		})
	}
	return node
}

// placeJob registers a job, and returns an allocation of it once there is one.
func placeJob(t testing.TB, s *nomad.Server, job *workload.Job) (placed *workload.Allocation) {
	t.Helper()
	_, err := s.Jobs.Register(t.Context(), job, jobs.RegisterOptions{})
	must.NoError(t, err)
	nomadtest.Await(t, "an allocation", func() bool {
		for alloc := range s.Cluster().Snapshot().JobAllocs(job.Key()) {
			placed = alloc
		}
		return placed != nil
	})
	return placed
}

func TestJobVersions(t *testing.T) {
	t.Parallel()
	s, key := nomadtest.Server(t), plainJob("web", 0).Key()
	register := func(count int, options jobs.RegisterOptions) (jobs.Result, error) {
		return s.Jobs.Register(t.Context(), plainJob("web", count), options)
	}
	_, err := register(-1, jobs.RegisterOptions{})
	mustFailWith(t, errs.Invalid, err)
	first, err := register(2, jobs.RegisterOptions{EnforceIndex: true})
	must.NoError(t, err)

	again, err := register(5, jobs.RegisterOptions{PreserveCounts: true})
	must.NoError(t, err)
	must.Eq(t, first.JobModifyIndex, again.JobModifyIndex)
	must.Eq(t, workload.EvalComplete, s.Cluster().Snapshot().Eval(again.Eval).Status)

	_, err = register(3, jobs.RegisterOptions{EnforceIndex: true})
	mustFailWith(t, errs.Conflict, err)
	must.ErrorContains(t, err, "Enforcing job modify index 0: job already exists")
	_, err = register(3, jobs.RegisterOptions{EnforceIndex: true, JobModifyIndex: first.JobModifyIndex})
	must.NoError(t, err)
	must.Eq(t, 1, s.Cluster().Snapshot().Job(key).Version)

	_, err = s.Jobs.Stop(t.Context(), key, false)
	must.NoError(t, err)
	must.NoError(t, s.GC.Collect(t.Context()))
	_, err = s.Jobs.Stop(t.Context(), key, false)
	mustFailWith(t, errs.NotFound, err)
}

func TestStopAllocAnswersOnceItIsReplaced(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	commitAll(t, s, idleNode())
	old := placeJob(t, s, plainJob("web", 1))
	result, err := s.Jobs.StopAlloc(t.Context(), old.ID)
	must.NoError(t, err)
	snap := s.Cluster().Snapshot()
	must.True(t, snap.Alloc(old.ID).Stopped)
	must.Eq(t, result.Eval, snap.Alloc(snap.Alloc(old.ID).Next).Eval)
}

func TestStoppingAPluginNamesItsMountedVolumes(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	commitAll(t, s, idleNode("nfs"), &state.PutNamespace{Namespace: structs.Namespace{Name: "private"}})
	plugin := plainJob("plugin", 1)
	plugin.Groups[0].Tasks[0].Plugin = &workload.PluginConfig{ID: "nfs", Type: structs.PluginNode}
	placeJob(t, s, plugin)

	capability := structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}
	for _, volume := range []structs.VolumeKey{{Namespace: structs.DefaultNamespace, ID: "db"}, {Namespace: "private", ID: "payroll"}} {
		commitAll(t, s, &state.PutVolume{Order: structs.VolumeOrder{Spec: structs.VolumeSpec{
			Namespace: volume.Namespace, ID: volume.ID, Capabilities: []structs.Capability{capability}, Settings: structs.VolumeSettings{Plugin: "nfs"},
		}}})
		job := plainJob("user", 1)
		job.Namespace = volume.Namespace
		job.Groups[0].Volumes = []*workload.VolumeRequest{{Name: "data", Type: workload.VolumeCSI, Source: volume.ID, Capability: capability}}
		claim := structs.ClaimKey{Volume: volume, Alloc: placeJob(t, s, job).ID}
		nomadtest.Await(t, "the claim to be ready", func() bool { return s.Cluster().Snapshot().Claim(claim).Ready })
	}

	result, err := s.Jobs.Stop(t.Context(), plugin.Key(), false)
	must.NoError(t, err)
	must.Len(t, 1, result.Warnings)
	must.StrContains(t, result.Warnings[0], `"nfs" is being stopped while these volumes are mounted: db, 1 in other namespaces.`)
}
