package volumewatcher

import (
	"testing"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func waiting(job *workload.Job, lostAfter time.Duration, replace bool) *workload.Job {
	job.Groups[0].LostAfter, job.Groups[0].NoReplacement = lostAfter, !replace
	return job
}

func TestNoFenceTakesAVolumeBeforeLostAfter(t *testing.T) {
	w := withMover(t, waiting(writer(""), time.Hour, true))
	w.node("a").cutOff = true
	w.pass(time.Hour - time.Minute)
	w.wantSummary("disconnect block", "out-of-service")
	w.node("a").cutOff = false
	w.pass(5 * time.Second)
	w.wantRunning("app", "a")

	w.lose("a")
	w.pass(time.Hour - time.Second)
	w.wantCalls()
	w.pass(maxWait + 2*time.Second)
	w.wantCalls("detach db a", "attach db b")
}

func TestNotEvenALeaseTakesAVolumeThatIsNotToBeReplaced(t *testing.T) {
	for ground, word := range map[structs.FenceKind]state.Command{
		structs.FenceOutOfService: &state.SetOutOfService{Node: "a"},
		structs.FencePurged:       &state.PurgeNode{Node: "a"},
	} {
		t.Run(string(ground), func(t *testing.T) {
			w := withMover(t, waiting(leased(writer("")), 0, false))
			w.lose("a")
			w.pass(time.Hour)
			w.wantCalls()
			w.do(word)
			w.wantCalls("detach db a", "attach db b")
			w.wantForced(ground)
		})
	}
}
