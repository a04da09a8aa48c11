package volumewatcher

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/mounts/policy"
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

func TestTheServersWordHasToFollowTheUnmount(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.unmountFails = true
	a.kernel.harm(w.volume().ExternalID, false)
	w.pass(killTimeout + 10*time.Second)

	a.cutOff, a.unmountFails = true, false
	w.pass(10 * time.Second)
	must.SliceEmpty(t, a.kernel.mounts)
	a.cutOff = false
	w.pass(10 * time.Second)
	w.wantRunning("app", "a")
}

func TestALastingErrorIsExplainedAndItsTaskRunsOn(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.kernel.wrongAnswers = slices.Repeat([]error{syscall.EHOSTDOWN}, 15)
	w.pass(10 * time.Second)
	must.False(t, w.explain().Stuck)
	w.pass(15 * time.Second)
	w.wantSummary("waits for an answer from the mount")
	must.StrContains(t, w.store.Snapshot().Claim(a.kernel.mounts[0].claims[0].Key()).Failure.Err.Message, "host is down")

	w.pass(15 * time.Second)
	must.False(t, w.explain().Stuck)
	must.Eq(t, 1, a.allocs[0].runs)
}

func TestANewAgentRestartsNoTaskOnOneAnswer(t *testing.T) {
	for _, staging := range []error{policy.ErrNotMounted, syscall.ESTALE} {
		w := withWriter(t)
		a := w.node("a")
		a.crashAgent(time.Second)
		w.pass(time.Second / 2) // the old agent makes a last probe as it ends
		a.kernel.wrongAnswers = []error{policy.ErrNotMounted, staging}
		w.pass(time.Minute)
		must.SliceEmpty(t, a.kernel.wrongAnswers)
		must.Eq(t, 1, a.allocs[0].runs)
	}
}

func TestAMountThatNeverAnswersIsReleasedByForce(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	a.kernel.stall(w.volume().ExternalID, true)
	w.stopJob("app")
	w.pass(10 * time.Second)
	must.SliceLen(t, 2, a.kernel.mounts)
	w.pass(30 * time.Second)
	must.SliceEmpty(t, a.kernel.mounts)
	must.NoError(t, w.store.Snapshot().CheckUnused(w.volume().Key()))
}

func TestNoTaskStartsOnASilentMount(t *testing.T) {
	w := withVolume(t)
	w.node("a").kernel.hangsUntil = w.now.Add(time.Minute)
	w.run(writer("a"))
	w.pass(50 * time.Second)
	w.wantRunning("app")
	w.pass(20 * time.Second)
	w.wantRunning("app", "a")
}

func TestForceWaitsForOtherMountsOfTheFileSystem(t *testing.T) {
	w := withWriter(t)
	k, disk := &w.node("a").kernel, w.volume().ExternalID
	k.add(&mount{kind: foreignMount, path: "/mnt/by-hand", disk: disk})
	k.stall(disk, true)
	w.stopJob("app")
	w.pass(time.Minute)
	must.SliceLen(t, 3, k.mounts)
	k.mounts = k.mounts[:2]
	w.pass(time.Minute)
	must.SliceEmpty(t, k.mounts)
}

func TestForceWaitsForTheLastTaskOnTheFileSystem(t *testing.T) {
	w := withVolume(t)
	k := &w.node("a").kernel
	w.run(sharer("app", "a", false))
	w.run(sharer("other", "a", true))
	w.wantRunning("other", "a")
	k.stall(w.volume().ExternalID, true)
	w.stopJob("app")
	w.pass(time.Minute)
	must.SliceLen(t, 3, k.mounts)
	w.stopJob("other")
	w.pass(time.Minute)
	must.SliceEmpty(t, k.mounts)
}

func TestAPoststopTaskGivesUpOnASilentMount(t *testing.T) {
	w := withWriter(t)
	a := w.node("a")
	alloc := a.allocs[0]
	a.kernel.stall(w.volume().ExternalID, true)
	alloc.release = nil // the hold lasts until such a task is done
	w.stopJob("app")
	var err error
	a.agent.Go(func() {
		_, err = alloc.hold.User([]string{alloc.blocks[0].Name}, false).Mounted(a.agent.ctx, func(string) {})
	})
	w.pass(10 * time.Second)
	must.NoError(t, err)
	w.pass(10 * time.Second)
	must.ErrorContains(t, err, "does not answer")
}

func TestTheServersWordHasToFollowTheLastSharersUnmount(t *testing.T) {
	w := withVolume(t)
	a := w.node("a")
	w.run(sharer("app", "a", false))
	w.run(sharer("other", "a", true))
	slow := a.allocs[1].hold.User([]string{a.allocs[1].blocks[0].Name}, true)
	a.kernel.harm(w.volume().ExternalID, false)
	w.pass(killTimeout + 10*time.Second)
	must.SliceLen(t, 2, a.kernel.mounts)

	a.cutOff = true
	slow.Exited()
	w.pass(10 * time.Second)
	must.SliceEmpty(t, a.kernel.mounts)
	a.cutOff = false
	w.pass(10 * time.Second)
	w.wantRunning("app", "a")
}
