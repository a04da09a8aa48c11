//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestADatabaseIsUpdatedOneMemberAtATime(t *testing.T) {
	t.Parallel()
	const minHealthy = 300 * time.Millisecond
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("pg[0]"), harness.Spec("pg[1]"), harness.Spec("pg[2]"))
	job := harness.Writer("pg", "pg").On("a")
	job.Group.Count, job.Group.Volumes["data"].PerAlloc, job.Group.Update.MinHealthyTime = new(3), true, new(minHealthy)
	w.Run(job)
	for i := range 3 {
		w.AwaitWriter(fmt.Sprintf("pg[%d]", i), "a", ever)
	}

	updated := time.Now()
	job.Task.Env["RELEASE"] = "2"
	w.Run(job)
	var members []*api.AllocStub
	w.Until("three healthy members of the new version", func() bool {
		members = slices.DeleteFunc(w.Allocs("pg"), func(a *api.AllocStub) bool { return a.JobVersion != 1 || a.DeploymentStatus == nil })
		return len(members) == 3
	})
	var placed []int64
	for _, member := range members {
		var index int
		_, err := fmt.Sscanf(member.Name, "pg.group[%d]", &index)
		must.NoError(t, err)
		must.Eq(t, member.ID, w.AwaitWriter(fmt.Sprintf("pg[%d]", index), "a", updated).Alloc)
		placed = append(placed, member.CreateTime)
	}
	slices.Sort(placed)
	must.GreaterEq(t, minHealthy, time.Duration(min(placed[1]-placed[0], placed[2]-placed[1])))

	job.Task.Config["args"] = []string{"get", "/data/missing"}
	w.Run(job)
	w.Until("the update to stop", func() bool {
		progress, _, err := w.API().JobProgress(w.Ctx, "pg", api.Query{})
		return err == nil && progress.State == api.ProgressFailed
	})
	for _, survivor := range w.AwaitAllocs("pg", "running", 2) {
		must.Eq(t, 1, survivor.JobVersion)
		must.Eq(t, "run", survivor.DesiredStatus)
	}
}

func TestTheOldWriterRunsUntilTheNewVersionHasItsArtifact(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	asked, serve := make(chan struct{}, 100), make(chan struct{})
	artifacts := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/release" {
			http.NotFound(reply, r)
			return
		}
		asked <- struct{}{}
		select {
		case <-serve:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(artifacts.Close)
	w.Create(harness.Spec("db"))
	job := harness.Writer("db", "db")
	w.Run(job)
	old := w.AwaitWriter("db", "a", ever).Alloc
	stillWrites := func() {
		t.Helper()
		must.Eq(t, old, w.AwaitWriter("db", "a", time.Now().Add(-time.Hour)).Alloc)
		running := w.AwaitAllocs("db", "running", 1)[0]
		must.Eq(t, old+" run", running.ID+" "+running.DesiredStatus)
	}

	job.Task.Artifacts = []*api.TaskArtifact{{GetterSource: new(artifacts.URL + "/mistyped")}}
	job.Group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
	w.Run(job)
	w.Until("the job to say why", func() bool { return strings.Contains(w.CLI("job", "status", "db"), "could not be prepared") })
	stillWrites()

	job.Task.Artifacts[0].GetterSource = new(artifacts.URL + "/release")
	w.Run(job)
	w.Until("the download to begin", func() bool { return len(asked) > 0 })
	w.Must(w.A.StopAgent(w.Ctx, syscall.SIGKILL))
	w.Must(w.A.StartAgent())
	stillWrites()
	prepared := time.Now()
	close(serve)
	next := w.AwaitWriter("db", "a", prepared).Alloc
	must.NotEq(t, old, next)

	unmounts, restarted := len(w.Provider.Calls("db", provider.Unmount)), time.Now()
	says(t, w, true, "alloc restart "+next)
	must.Eq(t, next, w.AwaitWriter("db", "a", restarted).Alloc)
	must.Len(t, unmounts, w.Provider.Calls("db", provider.Unmount))
}

func TestAStickyDiskGetsItsArtifactFromTheOneDownloadBeforeTheStop(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	var downloads atomic.Int32
	artifacts := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && downloads.Add(1) > 1 {
			http.Error(reply, "gone", http.StatusGone)
			return
		}
		_, _ = io.WriteString(reply, "release 2")
	}))
	t.Cleanup(artifacts.Close)
	w.Create(harness.Spec("db"))
	job := harness.Writer("db", "db")
	job.Group.EphemeralDisk = &api.EphemeralDisk{Sticky: new(true)}
	w.Run(job)
	old := w.AwaitWriter("db", "a", ever).Alloc

	job.Task.Artifacts = []*api.TaskArtifact{{GetterSource: new(artifacts.URL + "/release")}}
	job.Task.Templates = []*api.Template{{SourcePath: new("local/release"), DestPath: new("local/rendered")}}
	updated := time.Now()
	w.Run(job)
	next := w.AwaitWriter("db", "a", updated).Alloc
	must.NotEq(t, old, next)
	must.Eq(t, "release 2", w.CLI("alloc", "fs", next, job.Task.Name+"/local/rendered"))
	must.Eq(t, 1, downloads.Load())
}
