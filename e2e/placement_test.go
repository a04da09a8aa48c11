//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestAccessModeIsNotMiscounted(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("one"), harness.Spec("many", harness.MultiWriter), harness.Spec("mixed", harness.MultiSingleWriter))

	pair := harness.Writer("pair", "one")
	pair.Group.Count = new(2)
	must.Eq(t, http.StatusBadRequest, api.StatusOf(w.Submit(pair)))

	// Of simultaneous rivals, one gets the volume at a time, until each has had it.
	const rivals = 3
	var submitting sync.WaitGroup
	for i := range rivals {
		submitting.Go(func() { test.NoError(t, w.Submit(harness.Writer(fmt.Sprint("rival-", i), "one"))) })
	}
	submitting.Wait()
	for turn := range rivals {
		w.Until("the next rival to write", func() bool { return len(w.Provider.WritePeriods("one")) > turn })
		must.Eq(t, 1, w.Volume("one").CurrentWriters)
		holder, _, err := w.API().Alloc(w.Ctx, w.Provider.WritePeriods("one")[turn].Alloc, api.Query{})
		must.NoError(t, err)
		w.StopJob(holder.JobID)
	}

	crowd := harness.Writer("crowd", "many").Mount("data", "many", harness.MultiWriter)
	crowd.Group.Count = new(3)
	w.Run(crowd)
	w.Until("all three to write", func() bool { return len(w.Provider.WritePeriods("many")) == 3 })
	must.Eq(t, 3, w.Volume("many").CurrentWriters)

	mixed := func(id string) harness.Job {
		return harness.Writer(id, "mixed").Mount("data", "mixed", harness.MultiSingleWriter)
	}
	reader := harness.Service("reader", "idle").Mount("data", "mixed", harness.MultiSingleWriter).On("b")
	reader.Group.Volumes["data"].ReadOnly = true
	w.Run(mixed("writer").On("a"), reader)
	w.AwaitAllocs("reader", "running", 1)
	w.AwaitWriter("mixed", "a", ever)
	w.Run(mixed("second-writer"))
	w.AwaitReason("second-writer", "mixed", "writer")
	must.Eq(t, []string{"a", "b"}, w.Provider.Disk("mixed").Attached)
}

func TestBlockedJobWakesWhenItsObstacleGoes(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})

	w.Run(harness.Writer("early", "db").On("a"))
	w.AwaitReason("early", "db")
	w.Create(harness.Spec("db"))
	w.AwaitWriter("db", "a", ever)

	w.Provider.Stop("b")
	w.Must(w.AwaitPlugin(w.Ctx, harness.PluginID, 1, 1))
	w.Create(harness.Spec("logs"))
	w.Run(harness.Writer("no-plugin", "logs").On("b"))
	w.AwaitReason("no-plugin", harness.PluginID)
	w.Must(w.Provider.Serve("b"))
	w.AwaitWriter("logs", "b", ever)

	w.Run(harness.Writer("second", "db").On("b"))
	w.AwaitReason("second", "db", "early")
	w.StopJob("early")
	w.AwaitWriter("db", "b", ever)

	// The obstacle goes while the job is becoming blocked.
	for i := range 5 {
		id := fmt.Sprint("race-", i)
		var racing sync.WaitGroup
		racing.Go(func() { test.NoError(t, w.Submit(harness.Writer(id, id).On("a"))) })
		w.Create(harness.Spec(id))
		racing.Wait()
		w.AwaitWriter(id, "a", ever)
	}
}

func TestOneVerdictIsNotReusedForAllOfPerAlloc(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{})
	w.Create(harness.Spec("pg[1]"), harness.Spec("pg[3]"))
	job := harness.Writer("pg", "pg")
	job.Group.Count, job.Group.Volumes["data"].PerAlloc = new(4), true
	w.Run(job.On("a"))
	w.AwaitAllocs("pg", "running", 2)
	w.AwaitReason("pg", "pg[0]", "pg[2]")

	w.Create(harness.Spec("pg[0]"), harness.Spec("pg[2]"))
	w.AwaitAllocs("pg", "running", 4)
	moved := time.Now()
	w.Run(job.On("b"))
	for i := range 4 {
		writer, _, err := w.API().Alloc(w.Ctx, w.AwaitWriter(fmt.Sprintf("pg[%d]", i), "b", moved).Alloc, api.Query{})
		must.NoError(t, err)
		must.Eq(t, fmt.Sprintf("pg.group[%d]", i), writer.Name)
	}
}
