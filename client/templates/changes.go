package templates

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	eventTemplate workload.TaskEventType = "Template"
	// pace is the least time between two renderings under a running task, and afterFailure that after one that has failed.
	pace, afterFailure = 100 * time.Millisecond, 5 * time.Second
)

// follow keeps a running task's files up to date. Nothing that goes wrong in that stops the task.
func (t *task) follow(ctx context.Context) {
	if t.unseen {
		t.unseen = false
		for _, template := range t.handle.Config().Templates {
			if script := template.ChangeScript; template.ChangeMode == workload.ChangeScript && script != nil && script.RunOnFirstRender {
				t.runScript(ctx, template)
			}
		}
	} else {
		t.changed.Notify()
	}
	for said := ""; t.awaitChange(ctx, watch.Never); watch.Sleep(ctx, pace) {
		err := t.update(ctx)
		if err == nil || ctx.Err() != nil {
			said = ""
			continue
		}
		if err.Error() != said {
			said = err.Error()
			t.handle.Event(eventTemplate, "The task keeps its files as they are: "+said)
		}
		watch.Sleep(ctx, afterFailure)
		t.changed.Notify()
	}
}

// changedFiles returns the templates whose text is another because what they read is. So one that has the time in it
// does not change with a new agent. With no record, as when the task has deleted the note, none has changed.
func changedFiles(templates []workload.Template, done *rendering, written *record) (changed []int) {
	for i, f := range done.files {
		if now := f.sums(); f.whole && !templates[i].Once && i < len(written.Files) && now.Inputs != written.Files[i].Inputs && now.Text != written.Files[i].Text {
			changed = append(changed, i)
		}
	}
	return changed
}

func (t *task) update(ctx context.Context) error {
	templates := t.handle.Config().Templates
	done, err := t.renderAll(ctx, t.handle.Facts())
	if err == nil && t.awaitQuiet(ctx, templates, changedFiles(templates, done, t.written.Load())) {
		done, err = t.renderAll(ctx, t.handle.Facts())
	}
	if err != nil {
		return err
	}
	next := *t.written.Load()
	if len(next.Files) == 0 && len(done.missing) == 0 {
		t.save(done.record(next))
	}
	changed := changedFiles(templates, done, &next)
	if len(changed) == 0 {
		return nil
	}
	var acting []workload.Template
	next.Files = slices.Clone(next.Files)
	for _, i := range changed {
		if err := t.alloc.Dir().Write(t.name, done.files[i].File); err != nil {
			return fmt.Errorf("template %q: %w", templates[i].Destination, err)
		}
		if next.Files[i] = done.files[i].sums(); templates[i].ChangeMode != workload.ChangeNoop {
			acting = append(acting, templates[i])
		}
	}
	if len(done.missing) == 0 {
		next.Env = done.env
	}
	// An agent that ends before it has acted leaves that to the next.
	if t.act(ctx, acting) {
		t.save(next)
	}
	return nil
}

// awaitQuiet reports whether any of the changed templates has had it wait.
func (t *task) awaitQuiet(ctx context.Context, templates []workload.Template, changed []int) bool {
	var quiet, longest time.Duration
	for _, i := range changed {
		if wait := templates[i].Wait; wait != nil {
			quiet, longest = max(quiet, wait.Min), max(longest, cmp.Or(wait.Max, 4*wait.Min))
		}
	}
	if quiet == 0 {
		return false
	}
	for end := time.Now().Add(longest); time.Now().Before(end) && t.awaitChange(ctx, earliest(time.Now().Add(quiet), end)); {
		watch.Sleep(ctx, min(pace, quiet)/2)
	}
	return true
}

// act reports whether it has done what the templates ask for. A restart stands for all the rest.
func (t *task) act(ctx context.Context, templates []workload.Template) bool {
	var splay time.Duration
	for _, template := range templates {
		splay = max(splay, *cmp.Or(template.Splay, new(workload.DefaultSplay)))
	}
	if watch.Sleep(ctx, rand.N(splay+1)); ctx.Err() != nil {
		return false
	}
	reason := func(template workload.Template) string {
		return fmt.Sprintf("Template %q has changed", template.Destination)
	}
	for _, template := range templates {
		if cmp.Or(template.ChangeMode, workload.ChangeRestart) == workload.ChangeRestart {
			t.handle.Restart(reason(template))
			return true
		}
	}
	var sent []string
	for _, template := range templates {
		if signal := strings.ToUpper(template.ChangeSignal); template.ChangeMode == workload.ChangeScript {
			t.runScript(ctx, template)
		} else if !slices.Contains(sent, signal) {
			sent = append(sent, signal)
			hook.React(ctx, t.handle, workload.ChangeSignal, signal, reason(template))
		}
	}
	return ctx.Err() == nil
}

func (t *task) runScript(running context.Context, template workload.Template) {
	script, env := template.ChangeScript, taskenv.New(t.handle.Facts())
	ctx, cancel := context.WithTimeoutCause(running, script.Timeout, fmt.Errorf("it took more than %s", script.Timeout))
	defer cancel()
	code, err := t.handle.Exec(ctx, drivers.ExecSpec{Command: env.ReplaceEach(append([]string{script.Command}, script.Args...))})
	if err = cmp.Or(context.Cause(ctx), err); err == nil && code != 0 {
		err = fmt.Errorf("it exited with status %d", code)
	}
	switch what := fmt.Sprintf("change_script of template %q", template.Destination); {
	case running.Err() != nil:
	case err == nil:
		t.handle.Event(eventTemplate, "Ran the "+what)
	case script.FailOnError:
		t.handle.Fail(eventTemplate, fmt.Errorf("the %s has failed: %w", what, err))
	default:
		t.handle.Event(eventTemplate, fmt.Sprintf("The %s has failed: %v", what, err))
	}
}
