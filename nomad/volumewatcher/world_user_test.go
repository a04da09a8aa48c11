package volumewatcher

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const gigabyte = 1 << 30

var secrets = structs.Secrets{"key": "secret"}

func volumeKey(id string) structs.VolumeKey {
	return structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: id}
}

func jobKey(id string) structs.JobKey {
	return structs.JobKey{Namespace: structs.DefaultNamespace, ID: id}
}

func capability(mode structs.AccessMode) structs.Capability {
	return structs.Capability{AccessMode: mode, AttachmentMode: structs.FileSystem}
}

// createOrder asks for a volume that can be used in every access mode.
func createOrder(id string) *state.PutVolume {
	spec := structs.VolumeSpec{
		Namespace: structs.DefaultNamespace, ID: id, Name: id, CapacityMin: gigabyte,
		Settings: structs.VolumeSettings{Plugin: plugin, Secrets: secrets, MutableParameters: map[string]string{"iops": "100"}},
	}
	for _, mode := range structs.AccessModes {
		spec.Capabilities = append(spec.Capabilities, capability(mode))
	}
	return &state.PutVolume{Order: structs.VolumeOrder{Spec: spec, Create: true}}
}

func modifyOrder(id, iops string) *state.ModifyVolume {
	return &state.ModifyVolume{Volume: volumeKey(id), Target: structs.ModifyTarget{Parameters: map[string]string{"iops": iops}}}
}

func classOrder(name, iops string) *state.PutClass {
	settings := structs.VolumeSettings{Plugin: plugin, Secrets: secrets, MutableParameters: map[string]string{"iops": iops}}
	return &state.PutClass{Class: structs.VolumeClass{Name: name, Settings: settings}}
}

func uses(source string, mode structs.AccessMode) *workload.VolumeRequest {
	return &workload.VolumeRequest{Name: source, Type: workload.VolumeCSI, Source: source, Capability: capability(mode), ReadOnly: mode.ReaderOnly()}
}

// service is a job of one allocation, on the node if that is not empty.
func service(id, node string, volumes ...*workload.VolumeRequest) *workload.Job {
	group := &workload.Group{
		Name: "group", Count: 1, Volumes: volumes,
		Reschedule: workload.ReschedulePolicy{Unlimited: true, Delay: time.Second, DelayFunction: workload.DelayConstant},
		Tasks: []*workload.Task{{
			Name: "task", Driver: workload.DriverExec, Config: json.RawMessage(`{"command":"db"}`),
			Resources: workload.Resources{CPU: 1, MemoryMB: 16}, KillTimeout: killTimeout,
		}},
	}
	if node != "" {
		group.Constraints = []workload.Constraint{{Attribute: "${node.unique.name}", Operator: "=", Value: node}}
	}
	return &workload.Job{
		Namespace: structs.DefaultNamespace, ID: id, Name: id, Type: workload.JobService, Priority: 50,
		Datacenters: []string{"*"}, NodePool: "default", Groups: []*workload.Group{group},
	}
}

func leased(job *workload.Job) *workload.Job {
	job.Groups[0].StopOnClientAfter = lease
	return job
}

func (w *world) eval(job structs.JobKey) *workload.Evaluation {
	return &workload.Evaluation{ID: structs.EvalID(fmt.Sprint("eval-", len(w.log))), Namespace: job.Namespace, JobID: job.ID, Status: workload.EvalPending}
}

func (w *world) runOrder(job *workload.Job) *state.RegisterJob {
	if !slices.Contains(w.jobs, job.Key()) {
		w.jobs = append(w.jobs, job.Key())
	}
	return &state.RegisterJob{Job: job, Eval: w.eval(job.Key())}
}

func (w *world) stopOrder(id string, purge bool) *state.StopJob {
	return &state.StopJob{Job: jobKey(id), Purge: purge, Eval: w.eval(jobKey(id))}
}

// collectOrder asks for everything to be collected. The state keeps what is still needed.
func (w *world) collectOrder() *state.Collect {
	all := &state.Collect{}
	for alloc := range w.store.Snapshot().Allocs(state.Page{}) {
		all.Allocs = append(all.Allocs, alloc.ID)
	}
	for _, n := range w.nodes {
		all.Nodes = append(all.Nodes, n.id)
	}
	return all
}

// runningOn returns the nodes on which the job's tasks run.
func (w *world) runningOn(job string) (nodes []string) {
	snap := w.store.Snapshot()
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if row := snap.Alloc(a.id); a.running && row != nil && row.JobID == job {
				nodes = append(nodes, string(n.id))
			}
		}
	}
	return nodes
}
