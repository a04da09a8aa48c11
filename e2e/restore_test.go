//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

func TestARestoreHoldsADeletionForAnOperator(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{Clients: []string{"a"}})
	volumes := []string{"kept", "unwanted"}
	stopJobs := func() {
		for _, id := range volumes {
			w.StopJob(id)
			w.AwaitFree(id)
		}
	}
	w.Create(harness.Spec("bystander"))
	for _, id := range volumes {
		w.Create(harness.Spec(id))
		w.Run(harness.Writer(id, id))
		w.AwaitWriter(id, "a", ever)
		w.CLI("volume", "delete", "-when-unused", id)
	}
	backup := w.Backup()
	for _, id := range volumes {
		w.CLI("volume", "delete", "-when-unused", "-undo", id)
	}
	stopJobs()

	says(t, w, true, "operator snapshot restore "+backup, "volume status -stuck")
	stopJobs()
	for _, id := range volumes {
		says(t, w, true, "volume explain "+id, "a backup was restored", "pannier volume delete -when-unused -undo "+id, "pannier volume confirm "+id)
		must.SliceEmpty(t, w.Provider.Calls(id, provider.Delete))
	}
	says(t, w, true, "volume status -stuck", volumes...)
	must.StrNotContains(t, w.CLI("volume", "status", "-stuck"), "bystander")
	says(t, w, true, "volume confirm bystander", "Nothing")
	says(t, w, false, "volume confirm unw")

	says(t, w, true, "volume delete -when-unused -undo kept")
	says(t, w, true, "volume confirm unwanted", "deleted")
	w.Until("the confirmed volume to go", func() bool { return !strings.Contains(w.CLI("volume", "status"), "unwanted") })
	must.SliceContainsAll(t, []string{"bystander", "kept"}, existingDisks(w))
	must.StrNotContains(t, w.CLI("volume", "status", "-stuck"), "kept")
	periods := w.Provider.WritePeriods("kept")
	w.Run(harness.Writer("kept", "kept"))
	w.AwaitWriter("kept", "a", periods[len(periods)-1].Last)
}

func TestAJobGetsItsProvisionedDiskBackOnNewServers(t *testing.T) {
	t.Parallel()
	w := startWithClass(t)
	backup := w.Backup()
	job := provisioned(harness.Writer("db", "db"), false)
	w.SetEligible(w.A, false)
	w.Run(job)
	w.AwaitAllocs("db", "running", 1)
	disk := w.Volume("db").Name
	w.AwaitWriter(disk, "b", ever)

	// The backup has neither the job nor its volume, and lets the job go to either zone.
	restoreToNewServers(w, backup, exportKeys(w))
	w.Run(job)
	alloc := w.AwaitAllocs("db", "running", 1)[0]
	must.Eq(t, []string{disk}, existingDisks(w))
	w.Until("a second writer in the old journal", func() bool {
		periods := w.Provider.WritePeriods(disk)
		return len(periods) == 2 && periods[1].Alloc == alloc.ID
	})
}

func TestAnOperatorDetachesWhatARestoredStateDoesNotKnowOf(t *testing.T) {
	t.Parallel()
	// A comparison with the provider's list would find the attachment by itself.
	w := harness.Start(t, harness.Options{ServerConfig: `storage { drift_interval = "0s" }`})
	w.Must(w.Provider.Serve("stranger"))
	// Each volume is named for the machine that gets it after the backup. The cluster knows only b.
	machines := []string{"b", "stranger"}
	for _, name := range machines {
		w.Create(harness.Spec(name))
	}
	backup := w.Backup()
	for _, name := range machines {
		w.Must(w.Provider.AttachTo(name, name))
	}
	w.CLI("operator", "snapshot", "restore", backup)

	w.Create(harness.Spec("db"))
	w.Run(harness.Writer("db", "db").On("a"))
	w.AwaitWriter("db", "a", ever)
	says(t, w, false, "volume detach db a", "stop that first")
	for _, name := range machines {
		// It is refused until the node has said what it has mounted.
		w.Await("a detach from "+name, func() error { return w.Command(w.Ctx, "volume", "detach", name, name).Run() })
		must.Eq(t, []string{on(provider.Detach, name)}, transcript(w.Provider.Calls(name, upAndDown...)))
		w.Run(harness.Writer(name, name).On("a"))
		w.AwaitWriter(name, "a", ever)
	}
}
