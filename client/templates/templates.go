// Package templates is the hook that writes the files of a task's template blocks before each run, and keeps them up to date.
package templates

import (
	"context"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/background"
	"github.com/pannier-io/pannier/client/internal/notes"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/client/templates/renderer"
	"github.com/pannier-io/pannier/internal/outside"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// patience is how long a task that restarts waits for what its templates read, before it goes on with the files that it has.
const patience = 3 * time.Second

// Config is what the hook needs of the node.
type Config struct {
	// Servers is not called before the node has started.
	Servers func() (rpc.Target, wire.Identity)
	Notes   notes.Key
	// Denied are the functions that no template may use, with * as a wildcard.
	Denied []string
	Consul outside.Consul
	Vault  outside.Vault
	// VaultToken is as vault.Sessions.Token.
	VaultToken func(structs.AllocID, string) (string, <-chan struct{})
}

// Hook returns the hook.
func Hook(config Config) hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		var steps hook.AllocSteps
		work := background.New()
		if slices.ContainsFunc(alloc.Current().Group().Tasks, config.mayChange) {
			steps.Loop = work.Loop
		}
		steps.Task = func(handle hook.Task) hook.TaskSteps {
			if len(handle.Config().Templates) == 0 {
				return hook.TaskSteps{}
			}
			t := &task{Config: config, alloc: alloc, handle: handle, name: handle.Config().Name, work: work, changed: watch.NewNotifier()}
			t.note = notes.Of[record](config.Notes, alloc, t.name, "templates")
			t.written.Store(new(t.note.Load()))
			own := hook.TaskSteps{Prepare: t.prepare, Recall: func(facts *taskenv.Facts) { facts.Templated = t.written.Load().Env }}
			if config.mayChange(handle.Config()) {
				own.Loop, own.Close = t.follow, t.letGo
			}
			return own
		}
		return steps
	}}
}

// isPlain leaves it to the renderer to apply the node's denials.
func (c Config) isPlain(t workload.Template) bool { return t.IsPlain() && !c.deniesPlain() }

func (c Config) deniesPlain() bool {
	return slices.ContainsFunc(c.Denied, func(pattern string) bool {
		return slices.ContainsFunc(tmpl.PlainFunctions, func(name string) bool { matched, _ := path.Match(pattern, name); return matched })
	})
}

func (c Config) mayChange(t *workload.Task) bool {
	return slices.ContainsFunc(t.Templates, func(template workload.Template) bool { return !c.isPlain(template) })
}

// A record is what a task's templates last came to. It is kept in a note.
type record struct {
	// Files go by the templates' order.
	Files []sums
	// Env is what they add to the environment.
	Env map[string]string
	// Leases were read with the token that has the sum.
	Leases   []renderer.Lease
	TokenSum string
}

type sums struct{ Path, Inputs, Text string }

// task is one task's templates. Its steps never overlap.
type task struct {
	Config
	alloc  hook.Alloc
	handle hook.Task
	name   string
	work   *background.Group
	note   notes.Note[record]
	// written is never nil.
	written atomic.Pointer[record]

	changed watch.Notifier
	values  values
	// process is nil unless one may be running. tokenSum is that of its token for Vault, which may be another once tokenChanged is closed.
	process      *renderer.Process
	tokenSum     string
	tokenChanged <-chan struct{}
	// unseen is true until the task has run with the files that were last prepared.
	unseen bool
}

func (t *task) prepare(ctx context.Context, plan *hook.Plan) error {
	waiting, giveUp := hook.Waiting{Task: t.handle}, time.Now().Add(patience)
	for {
		done, err := t.renderAll(ctx, plan.Facts)
		late := !time.Now().Before(giveUp)
		switch {
		case err != nil:
			return err
		case len(done.missing) == 0:
			t.unseen = true
			return t.writeAll(plan, done)
		case late && t.reuse(plan):
			t.handle.Event(eventTemplate, "Starting with the files of the last run, for want of "+strings.Join(done.missing, "; "))
			return nil
		}
		for !t.awaitChange(ctx, earliest(waiting.Note(strings.Join(done.missing, "; ")), giveUp)) && ctx.Err() == nil {
			if !late && !time.Now().Before(giveUp) {
				break
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// earliest passes over the moments that are zero or past.
func earliest(moments ...time.Time) (first time.Time) {
	for _, moment := range moments {
		if moment.After(time.Now()) && (first.IsZero() || moment.Before(first)) {
			first = moment
		}
	}
	return first
}

// awaitChange reports whether there has been one by the moment, which may be zero.
func (t *task) awaitChange(ctx context.Context, moment time.Time) bool {
	var due <-chan time.Time
	if !moment.IsZero() {
		due = time.After(time.Until(moment))
	}
	select {
	case <-t.changed:
	case <-t.tokenChanged:
		t.tokenChanged = nil
	case <-due:
		return false
	case <-ctx.Done():
		return false
	}
	return true
}

// writeAll writes nothing until all the task's paths, as they are on this node, are known to be sound.
func (t *task) writeAll(plan *hook.Plan, done *rendering) error {
	next := done.record(*t.written.Load())
	if err := adopt(plan, next); err != nil {
		return err
	}
	for i, file := range done.files {
		if err := t.alloc.Dir().Write(t.name, file.File); err != nil {
			return errs.Errorf(errs.Internal, "template %q: %v", plan.Facts.Task.Templates[i].Destination, err)
		}
	}
	t.save(next)
	return nil
}

// adopt adds what the templates have come to to the plan.
func adopt(plan *hook.Plan, written record) error {
	task := *plan.Facts.Task
	task.Templates = slices.Clone(task.Templates)
	for i, file := range written.Files {
		if task.Templates[i].Destination = file.Path; !task.Templates[i].Env {
			plan.Spec.Files = append(plan.Spec.Files, file.Path)
		}
	}
	plan.Facts.Task, plan.Facts.Templated = &task, written.Env
	_, _, err := plan.Resolve()
	return err
}

// reuse reports whether the files of an earlier run are still there, and then plans this one with them.
func (t *task) reuse(plan *hook.Plan) bool {
	written := t.written.Load()
	return len(written.Files) == len(plan.Facts.Task.Templates) && !slices.ContainsFunc(written.Files, func(file sums) bool {
		_, err := t.alloc.Dir().Read(t.name, file.Path, tmpl.MaxOutput)
		return err != nil
	}) && adopt(plan, *written) == nil
}

// save leaves a note only if it has a use: a task whose files are all plain, and add nothing to its environment, has none.
func (t *task) save(next record) {
	if t.written.Store(&next); len(next.Env) == 0 && !t.mayChange(t.handle.Config()) {
		return
	}
	if err := t.note.Save(next); err != nil {
		t.handle.Logger().Warn("cannot note what the templates came to", "error", err)
	}
}

func (t *task) letGo() {
	t.values.keepOnly(nil)
	t.stopProcess()
}
