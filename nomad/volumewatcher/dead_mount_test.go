package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"
)

func TestADeadMountIsExplainedUntilItHasHealedInPlace(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.unmountFails = true
	a.kernel.harm(w.volume().ExternalID, true)
	w.pass(4 * time.Second)
	must.True(t, w.explain().Stuck)
	w.wantSummary("has died", "read-only")
	w.wantRemedies("kernel log")

	w.pass(killTimeout + 5*time.Second)
	w.wantRunning("app")
	w.wantSummary("cannot be unmounted yet")

	a.unmountFails = false
	w.pass(10 * time.Second)
	w.wantRunning("app", "a")
	must.False(t, w.explain().Stuck)
	w.wantCalls()
}

func TestAMountThatHangsIsExplainedAndItsTaskRunsOn(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.kernel.hangsUntil = w.now.Add(10 * time.Minute)
	w.pass(10 * time.Second)
	must.False(t, w.explain().Stuck)
	w.pass(9 * time.Minute)
	w.wantSummary("waits for an answer from the mount")
	w.wantRemedies("once it answers")

	w.pass(time.Minute)
	must.False(t, w.explain().Stuck)
	must.Eq(t, 1, a.allocs[0].runs)
}

func TestADeadMountIsMadeAgainOnlyOnAServersWord(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.cutOff = true
	a.kernel.harm(w.volume().ExternalID, false)
	w.pass(killTimeout + 10*time.Second)
	w.wantRunning("app")
	must.SliceEmpty(t, a.kernel.mounts)

	a.cutOff = false
	w.pass(10 * time.Second)
	w.wantRunning("app", "a")
}
