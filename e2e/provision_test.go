//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
	"github.com/pannier-io/pannier/e2e/provider"
)

const provisionedSize = 8 << 20

// startWithClass returns a world with a default class, in which each node is a zone of its own.
func startWithClass(t *testing.T) *harness.World {
	w := harness.Start(t, harness.Options{Features: provider.Features{
		Topology: func(node string) map[string]string { return map[string]string{"zone": node} },
	}})
	applyDefaultClass(t, w)
	return w
}

func applyDefaultClass(t *testing.T, w *harness.World) {
	file := filepath.Join(t.TempDir(), "class.hcl")
	text := fmt.Sprintf("name = \"standard\"\nplugin_id = %q\ndefault = true\nsecrets { password = %q }\n", harness.PluginID, harness.Secret)
	must.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	w.CLI("volume", "class", "apply", file)
}

func provisioned(job harness.Job, ephemeral bool) harness.Job {
	job.Group.Volumes["data"].Provision = &api.VolumeProvision{SizeBytes: new(int64(provisionedSize)), Ephemeral: ephemeral}
	return job
}

func existingDisks(w *harness.World) (names []string) {
	for name, disk := range w.Provider.Disks() {
		if disk.Exists {
			names = append(names, name)
		}
	}
	return names
}

func TestAThreeMemberDatabaseIsProvisionedAndRolled(t *testing.T) {
	t.Parallel()
	w := startWithClass(t)
	const settling = 300 * time.Millisecond
	release := func(name string) harness.Job {
		job := provisioned(harness.Writer("pg", "pg"), false)
		job.Group.Count, job.Group.Volumes["data"].PerAlloc = new(3), true
		job.Group.Update.MinHealthyTime, job.Task.Env["RELEASE"] = new(settling), name
		return job
	}
	awaitStints := func(count int) (disks []string) {
		w.AwaitAllocs("pg", "running", 3)
		for i := range 3 {
			disk := w.Volume(fmt.Sprintf("pg[%d]", i)).Name
			w.Until("each member to write", func() bool { return len(w.Provider.WritePeriods(disk)) == count })
			disks = append(disks, disk)
		}
		return disks
	}
	w.Run(release("1"))
	disks := awaitStints(1)
	must.SliceContainsAll(t, disks, existingDisks(w))

	broken := release("broken")
	broken.Task.Config["command"] = "/bin/absent"
	w.Run(broken)
	w.AwaitAllocs("pg", "failed", 1)
	w.AwaitReason("pg", "failed")
	for _, alloc := range w.AwaitAllocs("pg", "running", 2) {
		must.Eq(t, "run", alloc.DesiredStatus)
	}

	w.Run(release("2"))
	awaitStints(2)
	type outage struct{ from, to time.Time }
	var outages []outage
	for _, disk := range disks {
		old, next := w.Provider.WritePeriods(disk)[0], w.Provider.WritePeriods(disk)[1]
		must.Eq(t, old.Node, next.Node)
		for _, other := range outages {
			must.True(t, old.Last.After(other.to) || other.from.After(next.First), must.Sprint("two members were down at once"))
		}
		outages = append(outages, outage{old.Last, next.First})
	}
}

func TestProvisioningBindsFromThePoolBeforeItCreates(t *testing.T) {
	t.Parallel()
	w := startWithClass(t)
	spare := harness.Spec("spare")
	spare.Class, spare.Pool = "standard", true
	w.Create(spare)

	w.Run(provisioned(harness.Writer("first", "first"), false))
	w.Until("the pooled volume to be written", func() bool { return len(w.Provider.WritePeriods("spare")) == 1 })
	must.Eq(t, []string{"spare"}, existingDisks(w))
	w.StopJob("first")
	w.AwaitFree("spare")

	// The pool is empty now, and the first zone that is asked has no room.
	heal := w.Provider.Inject("", provider.Create, provider.Trouble{Code: codes.ResourceExhausted})
	w.Run(provisioned(harness.Writer("second", "second"), false))
	w.AwaitReason("second", "a try has failed")
	heal()
	w.AwaitAllocs("second", "running", 1)
	must.SliceContainsAll(t, []string{"spare", w.Volume("second").Name}, existingDisks(w))
}

func TestAScratchVolumeIsDeletedAfterItsJobIsPurged(t *testing.T) {
	t.Parallel()
	w := startWithClass(t)
	w.Run(provisioned(harness.Writer("sort", "tmp"), true))
	w.AwaitAllocs("sort", "running", 1)
	must.Len(t, 1, existingDisks(w))
	w.CLI("job", "stop", "-purge", "sort")
	w.Until("the scratch volume to go", func() bool { return len(existingDisks(w)) == 0 })
}
