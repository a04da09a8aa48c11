package client

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// step adds a line to the journal, waits while the line is held, and fails if it is to.
func (w *world) step(ctx context.Context, line string) (err error) {
	w.Change(func() { w.journal = append(w.journal, line) })
	return errors.Join(w.Await(ctx, func() bool { err = w.failing[line]; return !w.held[line] }), err)
}

func (w *world) flush(ctx context.Context, path string) error {
	return w.step(ctx, "sync "+filepath.Base(filepath.Dir(path)))
}

// note is a command whose argument goes into the journal.
func (r *fakeRun) note(ctx context.Context, spec drivers.ExecSpec) (int, error) {
	if _, exited := r.Exited(); exited {
		return 0, drivers.ErrNotRunning
	}
	if err := r.world.step(ctx, spec.Command[1]); ctx.Err() != nil {
		return 0, ctx.Err()
	} else if err != nil {
		_, err = io.WriteString(spec.Stderr, err.Error())
		return 1, err
	}
	return 0, nil
}

func (r *fakeRun) CheckPause(context.Context) error {
	r.world.Lock()
	defer r.world.Unlock()
	return r.world.failing["check "+r.name]
}

func (r *fakeRun) Pause(ctx context.Context, id string, _ drivers.BootTime) error {
	r.world.Change(func() { r.paused = id })
	return r.world.step(ctx, "freeze "+r.name)
}

func (r *fakeRun) Resume(ctx context.Context, id string) error {
	var held bool
	r.world.Change(func() { held, r.paused = r.paused == id && r.exit == nil, "" })
	if !held {
		return errors.New("it was not frozen")
	}
	return r.world.step(ctx, "thaw "+r.name)
}

// withPausable is a world in which allocation "a" runs on the volume "db".
func withPausable(t *testing.T, more ...*workload.Task) *world {
	w := start(t)
	alloc := service("a", "db")
	mainOf(alloc).KillTimeout, mainOf(alloc).Restart.Attempts = time.Minute, 5
	alloc.Group().Tasks = append(alloc.Group().Tasks, more...)
	w.place(alloc)
	for _, task := range alloc.Group().Tasks {
		w.run("a/" + task.Name)
	}
	w.until("the tasks to be reported", func() bool {
		for _, task := range alloc.Group().Tasks {
			if w.server.updates["a"].Tasks[task.Name].Phase != workload.TaskRunning {
				return false
			}
		}
		return true
	})
	w.takeJournal()
	return w
}

func pauseOrder(id string) *wire.PauseRequest {
	note := func(word string) []wire.TaskCommand {
		return []wire.TaskCommand{{Task: "main", Command: []string{"note", word}}}
	}
	return &wire.PauseRequest{Alloc: "a", ID: id, Freeze: true, Limit: time.Hour, Before: note("before"), After: note("after")}
}

func (w *world) pause(request *wire.PauseRequest) error {
	_, err := wire.Pause.Call(w.t.Context(), w.serverSession(), request)
	return err
}

func (w *world) resume(id string) *wire.ResumeReply {
	w.t.Helper()
	reply, err := wire.Resume.Call(w.t.Context(), w.serverSession(), &wire.ResumeRequest{Alloc: "a", ID: id})
	must.NoError(w.t, err)
	return reply
}

func (w *world) expectBroken(id, why string) {
	w.t.Helper()
	reply := w.resume(id)
	must.False(w.t, reply.Held)
	must.StrContains(w.t, reply.Broken, why)
}

// pauseLines takes the lines of the journal that are not the plugin's.
func (w *world) pauseLines() (lines []string) {
	for _, line := range w.takeJournal() {
		if first, _, _ := strings.Cut(line, " "); strings.Contains(" before after sync freeze thaw start exit ", " "+first+" ") {
			lines = append(lines, first)
		}
	}
	return lines
}

func (w *world) expectSteps(want string) {
	w.t.Helper()
	must.Eq(w.t, want, strings.Join(w.pauseLines(), " "))
}

func (w *world) restartAgent() {
	old := w.serverSession()
	w.stopAgent()
	w.startAgent()
	w.until("a new session", func() bool { return w.server.session != old })
}

func TestAPauseHappensOnceHoweverOftenItIsAskedFor(t *testing.T) {
	w := withPausable(t)
	must.NoError(t, w.pause(pauseOrder("one")))
	must.NoError(t, w.pause(pauseOrder("one")))
	must.Eq(t, errs.Busy, errs.ClassOf(w.pause(pauseOrder("two"))))
	w.expectSteps("before sync freeze sync")
	first := w.resume("one")
	must.Eq(t, &wire.ResumeReply{Held: true, Frozen: first.Frozen}, first)
	w.expectSteps("thaw after")
	w.expectBroken("overtaken", "never began")

	for range 2 {
		must.Eq(t, first, w.resume("one"))
		must.Eq(t, errs.Final, errs.ClassOf(w.pause(pauseOrder("one"))))
		must.Eq(t, errs.Final, errs.ClassOf(w.pause(pauseOrder("overtaken"))))
		w.expectSteps("")
		w.restartAgent()
	}
}

func TestAPauseWithoutAFreezeRunsOnlyTheCommands(t *testing.T) {
	w := withPausable(t)
	order := pauseOrder("one")
	order.Freeze = false
	w.Change(func() { w.failing["after"] = errors.New("no such lock") })
	must.NoError(t, w.pause(order))
	reply := w.resume("one")
	must.True(t, reply.Held)
	must.StrContains(t, reply.AfterError, "no such lock")
	w.expectSteps("before sync after")
}

func TestAfterRunsWhateverFailsThePause(t *testing.T) {
	for line, steps := range map[string]string{
		"before":        "before after",
		"freeze a/main": "before sync freeze thaw after",
		"check a/main":  "",
	} {
		t.Run(line, func(t *testing.T) {
			w := withPausable(t)
			w.Change(func() { w.failing[line] = errors.New("out of luck") })
			err := w.pause(pauseOrder("one"))
			must.Eq(t, errs.Final, errs.ClassOf(err))
			must.ErrorContains(t, err, "out of luck")
			w.expectBroken("one", "out of luck")
			w.expectSteps(steps)
		})
	}
}

func TestAPauseThatNoLeaderEndsEndsAtItsLimit(t *testing.T) {
	w := withPausable(t)
	order := pauseOrder("one")
	order.Limit = 50 * time.Millisecond
	_ = w.pause(order) // a slow machine reaches the limit first
	w.awaitLine("after", 1)
	must.Eq(t, "", w.run("a/main").paused)
	w.expectBroken("one", "max_pause (50ms)")
}

func TestAPauseOutlastsItsCallerAndEndsAtAResumeInTheMiddle(t *testing.T) {
	w := withPausable(t)
	w.Change(func() { w.held["before"] = true })
	ctx, hangUp := context.WithCancel(t.Context())
	gone := make(chan error)
	go func() {
		_, err := wire.Pause.Call(ctx, w.serverSession(), pauseOrder("one"))
		gone <- err
	}()
	w.awaitLine("before", 1)
	hangUp()
	must.Error(t, <-gone)
	w.expectBroken("one", "before the tasks were still")
	w.expectSteps("before after")
}

func TestTheNextAgentRunsAfter(t *testing.T) {
	w := withPausable(t)
	must.NoError(t, w.pause(pauseOrder("one")))
	w.takeJournal()
	w.Change(func() { w.held["after"] = true })
	old := w.serverSession()
	w.stopAgent()
	must.Eq(t, "", w.run("a/main").paused)
	// An agent that is killed thaws nothing.
	run := w.run("a/main")
	w.Change(func() { w.held["after"], run.paused, w.journal = false, "one", nil })
	w.startAgent()
	w.awaitLine("after", 1)
	w.until("a new session", func() bool { return w.server.session != old })
	w.expectBroken("one", "agent restarted")
	w.expectSteps("thaw after")
}

func TestAStopEndsThePauseAndWaitsForAfter(t *testing.T) {
	w := withPausable(t)
	must.NoError(t, w.pause(pauseOrder("one")))
	w.takeJournal()
	w.stop("a")
	w.awaitStatus("a", workload.AllocComplete)
	w.expectSteps("thaw after exit")
	must.False(t, w.resume("one").Held)
	must.Eq(t, errs.NotFound, errs.ClassOf(w.pause(pauseOrder("two"))))
}

func TestATaskThatEndsBreaksThePauseAndAfterWaitsForItsRestart(t *testing.T) {
	w := withPausable(t)
	must.NoError(t, w.pause(pauseOrder("one")))
	w.takeJournal()
	w.exit("a/main", 1)
	w.awaitLine("after", 1)
	w.expectBroken("one", `task "main" ended`)
	w.expectSteps("exit start after")
}

func TestNoTaskStartsWhileTheOthersAreFrozen(t *testing.T) {
	other := newTask("other")
	other.Restart.Attempts, other.Restart.Delay = 1, time.Second
	w := withPausable(t, other)
	ended := w.run("a/other")
	w.exit("a/other", 1)
	w.awaitEvent("a", "Task restarting")
	must.NoError(t, w.pause(pauseOrder("one")))
	w.until("the restart to be prepared", func() bool { return w.runs[ended.spec.StateDir] != ended })
	must.True(t, w.resume("one").Held)
	w.run("a/other")
	steps := strings.Join(w.pauseLines(), " ")
	must.StrNotContains(t, steps[strings.Index(steps, "freeze"):strings.Index(steps, "thaw")], "start")
}

func TestAPauseThatSomethingElseThawedDidNotHold(t *testing.T) {
	w := withPausable(t)
	must.NoError(t, w.pause(pauseOrder("one")))
	run := w.run("a/main")
	w.Change(func() { run.paused = "" })
	w.expectBroken("one", "not frozen")
}
