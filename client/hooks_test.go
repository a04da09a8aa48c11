package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs/workload"
)

// recorder makes hooks that write each step to the journal, as in "a task.BeforeStart". A step
// fails or is held by that line, as a plugin's call is. The world's lock guards it.
type recorder struct {
	*world
	// task is the last that the hooks were made for, and loops counts those that run.
	task  hook.Task
	loops int
}

// startWithHooks returns a world with the hooks "a", "b" and "c".
func startWithHooks(t *testing.T) *recorder {
	r := &recorder{world: newWorld(t)}
	for _, name := range []string{"a", "b", "c"} {
		r.config.testHooks = append(r.config.testHooks, r.hook(name))
	}
	r.startWithSocketPlugin()
	return r
}

func (r *recorder) hook(name string) hook.Hook {
	return hook.Hook{Alloc: func(hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Steps: r.steps(name + " alloc."), Task: func(task hook.Task) hook.TaskSteps {
			r.Change(func() { r.task = task })
			return hook.TaskSteps{Steps: r.steps(name + " task."), Prepare: func(ctx context.Context, _ *hook.Plan) error {
				return r.record(ctx, name+" task.Prepare")
			}}
		}}
	}}
}

func (r *recorder) steps(prefix string) hook.Steps {
	return hook.Steps{
		BeforeStart: func(ctx context.Context) error { return r.record(ctx, prefix+"BeforeStart") },
		AfterStart:  func(ctx context.Context) error { return r.record(ctx, prefix+"AfterStart") },
		BeforeStop:  func(ctx context.Context) { _ = r.record(ctx, prefix+"BeforeStop") },
		AfterStop:   func(ctx context.Context) { _ = r.record(ctx, prefix+"AfterStop") },
		Close:       func() { _ = r.record(context.Background(), prefix+"Close") },
		Loop: func(ctx context.Context) {
			r.Change(func() { r.loops++ })
			<-ctx.Done()
			r.Change(func() { r.loops-- })
		},
	}
}

// record fails only once for each entry of the world's failing.
func (r *recorder) record(ctx context.Context, line string) (err error) {
	r.Change(func() {
		r.journal, err = append(r.journal, line), r.failing[line]
		delete(r.failing, line)
	})
	return errors.Join(err, r.Await(ctx, func() bool { return !r.held[line] }))
}

// expectSteps is expect, in which "cba task.Close" stands for that step of each of the three hooks.
func (r *recorder) expectSteps(groups ...[]string) {
	r.t.Helper()
	var lines []string
	for _, line := range slices.Concat(groups...) {
		hooks, step, _ := strings.Cut(line, " ")
		if !strings.Contains(step, ".") {
			lines = append(lines, line)
			continue
		}
		for _, name := range hooks {
			lines = append(lines, string(name)+" "+step)
		}
	}
	r.expect(lines...)
}

// moveFirst is for an allocation's step, beside which a new agent undoes a task that does not run.
func (r *recorder) moveFirst(step string) {
	r.Change(func() {
		var first, rest []string
		for _, line := range r.journal {
			if strings.HasSuffix(line, step) {
				first = append(first, line)
			} else {
				rest = append(rest, line)
			}
		}
		r.journal = append(first, rest...)
	})
}

func (r *recorder) awaitLoops(count int) {
	r.t.Helper()
	r.until("the hooks' loops", func() bool { return r.loops == count })
}

// withKillTimeout returns the allocation "one", whose BeforeStop steps may take that long.
func withKillTimeout(limit time.Duration) *workload.Allocation {
	alloc := service("one")
	mainOf(alloc).KillTimeout = limit
	return alloc
}

func steps(lines ...string) []string { return lines }

var (
	runStarts   = steps("abc task.Prepare", "abc task.BeforeStart", "start one/main", "abc task.AfterStart")
	runStops    = steps("cba task.BeforeStop", "exit one/main", "cba task.AfterStop")
	allocStarts = slices.Concat(steps("abc alloc.BeforeStart"), runStarts, steps("abc alloc.AfterStart"))
	allocEnds   = steps("cba task.Close", "cba alloc.AfterStop", "cba alloc.Close")
	allocStops  = slices.Concat(steps("cba alloc.BeforeStop"), runStops, allocEnds)

	errHook = errors.New("the hook broke")
)

func TestHooksStartInOrderAndAreUndoneInReverse(t *testing.T) {
	r := startWithHooks(t)
	alloc := service("one")
	mainOf(alloc).Restart.Attempts = 1
	r.Change(func() { r.held["c task.AfterStart"] = true })
	r.place(alloc)
	r.awaitStatus("one", workload.AllocRunning)
	r.expectSteps(steps("abc alloc.BeforeStart"), runStarts)
	r.awaitLoops(6)
	r.Change(func() { clear(r.held) })
	r.expectSteps(steps("abc alloc.AfterStart"))

	r.exit("one/main", 1)
	r.expectSteps(steps("exit one/main", "cba task.BeforeStop", "cba task.AfterStop"), runStarts)

	r.stop("one")
	r.awaitStatus("one", workload.AllocComplete)
	r.Change(func() { must.Zero(t, r.loops) })
	r.expectSteps(allocStops)
}

func TestHooksPrepareWhileTheClaimWaitsAndAreUndoneBeforeTheUnmount(t *testing.T) {
	r := startWithHooks(t)
	r.tell(func() { r.addLocked(service("one", "db")) })
	r.awaitEvent("one", "to be free")
	r.Change(func() { must.MapLen(t, 1, r.runs) }) // the driver has prepared it too
	r.expectSteps(steps("abc alloc.BeforeStart", "abc task.Prepare"))
	r.tell(func() { r.server.changeClaims("one", ready) })
	r.expectSteps(steps("NodeStage db", "NodePublish db"), runStarts[1:], steps("abc alloc.AfterStart"))
	r.stop("one")
	r.expectSteps(allocStops, steps("NodeUnpublish db", "NodeUnstage db"))
}

func TestAFailedStepUndoesTheHooksThatWereReached(t *testing.T) {
	prepared := steps("abc alloc.BeforeStart", "abc task.Prepare")
	for step, want := range map[string][]string{
		"alloc.BeforeStart": steps("ab alloc.BeforeStart", "cba task.Close", "ba alloc.AfterStop", "cba alloc.Close"),
		"task.Prepare":      slices.Concat(steps("abc alloc.BeforeStart", "ab task.Prepare", "ba task.AfterStop"), allocEnds),
		"task.BeforeStart":  slices.Concat(prepared, steps("ab task.BeforeStart", "cba task.AfterStop"), allocEnds),
		"task.AfterStart":   slices.Concat(prepared, runStarts[1:3], steps("ab task.AfterStart", "ba task.BeforeStop"), runStops[1:], allocEnds),
		"alloc.AfterStart":  slices.Concat(prepared[:1], runStarts, steps("ab alloc.AfterStart", "ba alloc.BeforeStop"), runStops, allocEnds),
	} {
		t.Run(step, func(t *testing.T) {
			r := startWithHooks(t)
			r.Change(func() { r.failing["b "+step] = errHook })
			r.place(service("one"))
			r.awaitStatus("one", workload.AllocFailed)
			r.awaitEvent("one", errHook.Error())
			r.expectSteps(want)
		})
	}
}

func TestAStopEndsAStepThatWaits(t *testing.T) {
	r := startWithHooks(t)
	r.Change(func() { r.held["b alloc.BeforeStart"] = true })
	r.place(service("one"))
	r.expectSteps(steps("ab alloc.BeforeStart"))
	r.stop("one")
	r.awaitStatus("one", workload.AllocComplete)
	r.expectSteps(steps("cba task.Close", "ba alloc.AfterStop", "cba alloc.Close"))
}

func TestASuddenEndWaitsForNoHookAndSkipsNone(t *testing.T) {
	r := startWithHooks(t)
	r.Change(func() { r.held["b alloc.BeforeStop"], r.held["b task.BeforeStop"] = true, true })
	r.place(withKillTimeout(time.Hour))
	r.expectSteps(allocStarts)
	r.stop("one")
	r.expectSteps(steps("cb alloc.BeforeStop"))
	r.tell(func() { r.forceLocked("one") })
	r.expectSteps(steps("a alloc.BeforeStop"), runStops, allocEnds)
}

func TestAHookHoldsUpAStopOnlyForTheKillTimeout(t *testing.T) {
	r := startWithHooks(t)
	r.Change(func() { r.held["b alloc.BeforeStop"], r.held["b task.BeforeStop"] = true, true })
	r.place(withKillTimeout(10 * time.Millisecond))
	r.expectSteps(allocStarts)
	r.stop("one")
	r.expectSteps(allocStops)
}

func TestAHookHoldsUpNoStopOnceTheTaskHasExited(t *testing.T) {
	for step, reached := range map[string][]string{
		"task.BeforeStop":  steps("cba alloc.BeforeStop", "cb task.BeforeStop"),
		"alloc.BeforeStop": steps("cb alloc.BeforeStop"),
	} {
		t.Run(step, func(t *testing.T) {
			r := startWithHooks(t)
			r.Change(func() { r.held["b "+step] = true })
			r.place(withKillTimeout(time.Hour))
			r.expectSteps(allocStarts)
			r.stop("one")
			r.expectSteps(reached)
			r.exit("one/main", 0)
			r.awaitLine("a "+step, 1)
			r.awaitLine("a alloc.Close", 1)
		})
	}
}

func TestAnOutdatedPlanIsUndoneAndMadeAgainAtNoCost(t *testing.T) {
	r := startWithHooks(t)
	r.Change(func() { r.failing["b task.BeforeStart"] = hook.ErrPlanOutdated })
	r.place(service("one"))
	r.expectSteps(steps("abc alloc.BeforeStart", "abc task.Prepare", "ab task.BeforeStart", "cba task.AfterStop"), allocStarts[1:])
	must.Zero(t, r.awaitStatus("one", workload.AllocRunning).Tasks["main"].Restarts)
}

func TestHooksResumeBesideATaskThatStillRuns(t *testing.T) {
	r := startWithHooks(t)
	r.place(service("one"))
	r.expectSteps(allocStarts)
	r.stopAgent()
	r.Change(func() { must.Zero(t, r.loops) })
	r.expect()

	r.Change(func() { r.held["a alloc.BeforeStart"] = true })
	r.startAgent()
	r.awaitLoops(6) // which wait for no step, as a lease could not
	r.tell(func() {})
	r.expectSteps(steps("a alloc.BeforeStart"))
	r.Change(func() { clear(r.held) })
	r.expectSteps(steps("bc alloc.BeforeStart", "abc task.AfterStart", "abc alloc.AfterStart"))
	r.stop("one")
	r.expectSteps(allocStops)
}

func TestAnUndoThatWasCutShortIsRepeatedByTheNextAgent(t *testing.T) {
	for _, test := range []struct {
		step          string
		before, after []string
	}{
		{"alloc.BeforeStop", steps("cb alloc.BeforeStop"), allocStops},
		{"task.BeforeStop", steps("cba alloc.BeforeStop", "cb task.BeforeStop"), allocStops},
		{"task.AfterStop", slices.Concat(allocStops[:3], steps("cb task.AfterStop")), slices.Concat(allocStops[:2], allocStops[3:])},
		{"alloc.AfterStop", slices.Concat(allocStops[:5], steps("cb alloc.AfterStop")), slices.Concat(allocStops[:1], allocEnds)},
	} {
		t.Run(test.step, func(t *testing.T) {
			r := startWithHooks(t)
			r.Change(func() { r.held["b "+test.step] = true })
			r.place(withKillTimeout(time.Hour))
			r.expectSteps(allocStarts)
			r.stop("one")
			r.expectSteps(test.before)
			r.stopAgent()
			r.expect()

			r.Change(func() { clear(r.held) })
			r.startAgent()
			r.awaitStatus("one", workload.AllocComplete)
			if !slices.Contains(test.after, "exit one/main") {
				r.moveFirst("alloc.BeforeStop")
			}
			r.expectSteps(test.after)
		})
	}
}

func TestARunThatWasHalfPreparedIsUndoneBeforeTheNextAgentPreparesIt(t *testing.T) {
	r := startWithHooks(t)
	r.Change(func() { r.held["b task.BeforeStart"] = true })
	r.place(service("one"))
	r.expectSteps(steps("abc alloc.BeforeStart", "abc task.Prepare", "ab task.BeforeStart"))
	r.stopAgent()
	r.Change(func() { clear(r.held) })
	r.startAgent()
	r.awaitLine("c alloc.AfterStart", 1)
	r.moveFirst("alloc.BeforeStart")
	r.expectSteps(steps("abc alloc.BeforeStart", "cba task.BeforeStop", "cba task.AfterStop"), allocStarts[1:])
}

func TestAHookCanUseRestartAndFailItsTask(t *testing.T) {
	r := startWithHooks(t)
	r.place(service("one"))
	r.expectSteps(allocStarts)
	var output strings.Builder
	_, err := r.task.Exec(t.Context(), drivers.ExecSpec{Command: []string{"check"}, Stdout: &output})
	must.NoError(t, err)
	must.Eq(t, "one/main: check", output.String())
	must.NoError(t, r.task.Signal(t.Context(), "SIGHUP"))
	r.expect("SIGHUP one/main")

	r.task.Restart("its file has changed") // though its policy allows no restart
	r.expectSteps(runStops, runStarts)
	r.awaitEvent("one", "its file has changed")

	r.task.Fail("Check", errHook)
	r.awaitStatus("one", workload.AllocFailed)
	r.awaitEvent("one", errHook.Error())
	must.ErrorIs(t, r.task.Signal(t.Context(), "SIGHUP"), drivers.ErrNotRunning)
}

func TestAnExitThatAHookExcusesUsesNoRestartAttempt(t *testing.T) {
	w := newWorld(t)
	excuses := []bool{true, false}
	w.config.testHooks = []hook.Hook{{Alloc: func(hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(hook.Task) hook.TaskSteps {
			return hook.TaskSteps{Excuse: func(context.Context) (excused bool) {
				excused, excuses = excuses[0], excuses[1:]
				return excused
			}}
		}}
	}}}
	w.startAgent()
	w.place(service("one"))
	w.exit("one/main", 1)
	w.exit("one/main", 1)
	must.Eq(t, 1, w.awaitStatus("one", workload.AllocFailed).Tasks["main"].Restarts)
}
