package client

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// killMounts has each mount of the volume answer as FUSE does without its process.
func (w *world) killMounts(volume string) {
	w.Change(func() {
		for path := range w.mounted {
			if strings.Contains(path, "/"+volume+"/") {
				w.answers[path] = syscall.ENOTCONN
			}
		}
	})
}

// startOnDB returns a world in which "one", which may never restart, runs on "db".
func startOnDB(t *testing.T) *world {
	w := start(t)
	alloc := service("one", "db")
	mainOf(alloc).KillTimeout = time.Hour
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitClaim("one", "db", isMounted)
	return w
}

func (w *world) expectHealing(exit ...string) {
	w.t.Helper()
	w.expect(append(exit, "NodeUnpublish db", "NodeUnstage db", "NodeStage db", "NodePublish db", "start one/main")...)
	w.awaitClaim("one", "db", isMounted)
}

func TestADeadMountRestartsOnlyItsOwnTasks(t *testing.T) {
	w := start(t)
	alloc := service("one", "db", "logs")
	shipper := newTask("shipper")
	shipper.Mounts, mainOf(alloc).Mounts = mainOf(alloc).Mounts[1:], mainOf(alloc).Mounts[:1]
	alloc.Group().Tasks = append(alloc.Group().Tasks, shipper)
	w.place(alloc)
	w.run("one/main")
	w.run("one/shipper")
	w.takeJournal()

	w.killMounts("db")
	w.expectHealing("exit one/main")
	w.awaitEvent("one", `the mount of volume "db" has died: the process that served it is gone`)
}

func TestATaskThatDiesOfItsMountUsesNoRestartAttempt(t *testing.T) {
	w := startOnDB(t)
	w.killMounts("db")
	w.exit("one/main", 1)
	w.expectHealing("exit one/main")
	w.awaitEvent("one", "uses no restart attempt")

	w.exit("one/main", 1)
	w.awaitStatus("one", workload.AllocFailed)
}

func TestADeadStagingIsUnstagedOnceAllItsTasksHaveStopped(t *testing.T) {
	w := startOnDB(t)
	slow := service("two", "db")
	mainOf(slow).KillTimeout = time.Hour
	w.place(slow)
	w.expect("NodePublish db", "start two/main")
	w.Change(func() { w.stubborn["two/main"] = true })

	w.killMounts("db")
	w.exit("one/main", 1)
	w.awaitEvent("one", "once allocation two is off its dead mount")
	must.StrContains(t, w.awaitClaim("two", "db", hasFailed).Failure.Err.Message, "has died")
	w.expect("exit one/main", "NodeUnpublish db")

	w.exit("two/main", 0)
	w.awaitLine("start one/main", 1)
	w.awaitLine("start two/main", 1)
	must.Eq(t, []string{"exit two/main", "NodeUnpublish db", "NodeUnstage db", "NodeStage db"}, w.takeJournal()[:4])
}

func TestAMountThatDiedWithoutTheAgentIsNotReplacedUnderItsTask(t *testing.T) {
	w := startOnDB(t)
	w.stopAgent()
	w.killMounts("db")
	w.startAgent()
	w.expectHealing("exit one/main")
}

func TestANewAgentFinishesTheHealing(t *testing.T) {
	w := startOnDB(t)
	w.Change(func() { w.held["NodeUnstage db"] = true })
	w.killMounts("db")
	w.exit("one/main", 1)
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
	w.stopAgent()
	w.until("the call to end", func() bool { return w.inFlight["db"] == 0 })
	w.Change(func() { clear(w.held) })
	w.startAgent()
	w.expectHealing()
}

func TestAMountThatKeepsDyingBacksOff(t *testing.T) {
	w := startOnDB(t)
	for range 3 {
		w.killMounts("db")
		w.exit("one/main", 1)
		w.expectHealing("exit one/main")
	}
	w.Change(func() {
		deaths := slices.DeleteFunc(slices.Clone(w.server.reports), func(r structs.ClaimReport) bool { return r.Failure == nil })
		must.Eq(t, 6, deaths[len(deaths)-1].Failure.Attempts, must.Sprint("each death and each unmount counts"))
	})
}

func TestADeadMountThatThePluginGivesUpOnIsReleased(t *testing.T) {
	w := startOnDB(t)
	w.Change(func() { w.pluginStats, w.stubborn["one/main"] = true, true })
	w.stop("one")
	w.killMounts("db")
	w.exit("one/main", 1)
	w.awaitClaim("one", "db", released)
	must.Eq(t, []string{"exit one/main", "NodeUnpublish db", "detach per-alloc", "NodeUnpublish db", "NodeUnstage db", "detach staging", "NodeUnstage db"}, w.takeJournal()[:7])
}

func TestAWorkingMountIsLeftToItsPlugin(t *testing.T) {
	w := startOnDB(t)
	w.Change(func() { w.failing["NodeUnpublish db"] = status.Error(codes.Internal, "still flushing") })
	w.stop("one")
	w.awaitLine("NodeUnpublish db", 2)
	must.SliceNotContains(t, w.takeJournal(), "detach per-alloc")
}

func TestATargetThatIsUnmountedByHandIsPublishedAgainUnderItsTask(t *testing.T) {
	w := startOnDB(t)
	w.Change(func() {
		for target := range w.stagedAt {
			delete(w.mounted, target)
		}
	})
	w.expect("NodeStage db", "NodePublish db")
}

func TestOneBadAnswerRestartsNothing(t *testing.T) {
	w := startOnDB(t)
	var before int
	w.Change(func() { w.nextAnswer, before = syscall.ESTALE, w.asked })
	w.until("two more probes", func() bool { return w.asked >= before+2 })

	w.stopAgent()
	w.Change(func() { w.nextAnswer = syscall.ESTALE })
	w.startAgent()
	w.expect("NodeStage db", "NodePublish db")

	w.stop("one")
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
	w.Change(func() {
		must.False(t, slices.ContainsFunc(w.server.reports, func(r structs.ClaimReport) bool { return r.Failure != nil }))
	})
}

func TestATaskThatHasNotStartedHoldsUpNoHealingUnderANewAgent(t *testing.T) {
	w := start(t)
	alloc, cleanup := service("one", "db"), newTask("cleanup")
	cleanup.Hook, cleanup.Mounts = workload.HookPoststop, mainOf(alloc).Mounts
	alloc.Group().Tasks = append(alloc.Group().Tasks, cleanup)
	w.place(alloc)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.awaitClaim("one", "db", isMounted)
	w.stopAgent()
	w.killMounts("db")
	w.startAgent()
	w.expectHealing("exit one/main")
}
