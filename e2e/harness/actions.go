//go:build linux

package harness

import (
	"cmp"
	"path/filepath"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/cluster"
)

// Create creates the volumes.
func (w *World) Create(specs ...*api.VolumeSpec) {
	w.t.Helper()
	for _, spec := range specs {
		_, err := w.API().In(spec.Namespace).CreateVolume(w.Ctx, spec)
		w.Must(err)
	}
}

// Submit submits a job and returns the server's verdict.
func (w *World) Submit(job Job) error {
	_, err := w.API().In(*cmp.Or(job.Namespace, new(""))).RegisterJob(w.Ctx, api.JobRequest{Job: job.Job})
	return err
}

// Run submits the jobs, and does not wait for them.
func (w *World) Run(jobs ...Job) {
	w.t.Helper()
	for _, job := range jobs {
		w.Must(w.Submit(job))
	}
}

// StopJob stops a job in the default namespace, and does not wait for it.
func (w *World) StopJob(id string) {
	w.t.Helper()
	_, err := w.API().StopJob(w.Ctx, id, false)
	w.Must(err)
}

// StartOnA runs a writer of the volume on A, free to move to B.
func (w *World) StartOnA(job Job, volume string) {
	w.t.Helper()
	w.SetEligible(w.B, false)
	w.Run(job)
	w.AwaitWriter(volume, w.A.Name, time.Time{})
	w.SetEligible(w.B, true)
}

// SetEligible opens or closes a node to new work.
func (w *World) SetEligible(h *cluster.Host, eligible bool) {
	w.t.Helper()
	_, err := w.API().SetNodeEligible(w.Ctx, h.NodeID(), eligible)
	w.Must(err)
}

// Drain starts to move everything off the node, with an hour's deadline.
func (w *World) Drain(h *cluster.Host) {
	w.t.Helper()
	_, err := w.API().DrainNode(w.Ctx, h.NodeID(), api.DrainRequest{DrainSpec: &api.DrainSpec{Deadline: time.Hour}})
	w.Must(err)
}

// Undrain ends a drain and opens the node again.
func (w *World) Undrain(h *cluster.Host) {
	w.t.Helper()
	_, err := w.API().DrainNode(w.Ctx, h.NodeID(), api.DrainRequest{MarkEligible: true})
	w.Must(err)
}

// CLI runs a command that must succeed, and returns all that it printed.
func (w *World) CLI(args ...string) string {
	w.t.Helper()
	output, err := w.Command(w.Ctx, args...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("pannier %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

// Backup saves the cluster's state, and returns the file's path.
func (w *World) Backup() string {
	w.t.Helper()
	file := filepath.Join(w.t.TempDir(), "backup.snap")
	w.CLI("operator", "snapshot", "save", file)
	return file
}

// Volume reads a volume in the default namespace.
func (w *World) Volume(id string) *api.Volume {
	w.t.Helper()
	v, _, err := w.API().Volume(w.Ctx, id, api.Query{})
	w.Must(err)
	return v
}

// Allocs lists a job's allocations, ended ones too.
func (w *World) Allocs(job string) []*api.AllocStub {
	w.t.Helper()
	allocs, _, err := w.API().JobAllocs(w.Ctx, job, api.Query{})
	w.Must(err)
	return allocs
}

// Output returns what the allocation's task has printed so far, on both streams.
func (w *World) Output(allocID string) string {
	w.t.Helper()
	var output strings.Builder
	for _, stderr := range []bool{false, true} {
		w.Must(w.API().Logs(w.Ctx, allocID, api.LogQuery{Task: "task", Stderr: stderr}, &output))
	}
	return output.String()
}
