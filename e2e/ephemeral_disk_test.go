//go:build linux

package e2e

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/e2e/harness"
)

func TestAnEphemeralDiskFollowsItsAllocation(t *testing.T) {
	t.Parallel()
	w := harness.Start(t, harness.Options{HostPrograms: true})
	job := harness.Service("cache")
	job.Group.EphemeralDisk = &api.EphemeralDisk{Migrate: new(true)}
	// Each run adds a word as it stops, so a copy that was taken too early would lack one.
	job.Task.Config = shell(`exec 2>/dev/null
		trap 'printf "$NODE$RUN " | tee -a /alloc/data/story >>/local/story; exit' INT TERM
		echo "$NODE$RUN after" $(cat /alloc/data/story) and $(cat /local/story); while :; do sleep 0.02; done`)
	awaitStory := func(story string) (id string) {
		t.Helper()
		w.Until(story, func() bool {
			for _, alloc := range w.Allocs("cache") {
				if alloc.NodeName == story[:1] && alloc.ClientStatus == "running" && alloc.DesiredStatus == "run" && w.Output(alloc.ID) == story+"\n" {
					id = alloc.ID
				}
			}
			return id != ""
		})
		return id
	}
	job.Task.Env["RUN"] = "1"
	w.SetEligible(w.B, false)
	w.Run(job)
	awaitStory("a1 after and")
	w.SetEligible(w.B, true)

	job.Task.Env["RUN"] = "2"
	w.Run(job)
	awaitStory("a2 after a1 and a1")

	w.Drain(w.A)
	awaitStory("b2 after a1 a2 and a1 a2")
	w.Until("the drain to end", func() bool {
		node, _, err := w.API().Node(w.Ctx, w.A.NodeID(), api.Query{})
		must.NoError(t, err)
		return !node.Drain
	})

	w.Undrain(w.A)
	w.PowerOff(w.B)
	fresh := awaitStory("a2 after and")
	must.StrContains(t, w.CLI("alloc", "status", fresh), "(b) is down")
}
