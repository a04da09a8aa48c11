//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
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
