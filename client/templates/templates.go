// Package templates is the hook that writes the files of a task's template blocks before each run.
package templates

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxRendered bounds all of a task's templates together, which are held in memory until each is known to be sound.
const maxRendered = 16 << 20

// Hook returns the hook.
func Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		return hook.AllocSteps{Task: func(task hook.Task) hook.TaskSteps {
			return hook.TaskSteps{Prepare: func(_ context.Context, plan *hook.Plan) error { return write(alloc.Dir(), task.Capabilities(), plan) }}
		}}
	}}
}

func write(dir allocdir.Dir, driver drivers.Capabilities, plan *hook.Plan) error {
	task, templates := *plan.Facts.Task, plan.Facts.Task.Templates
	if len(templates) == 0 {
		return nil
	}
	files, err := renderAll(&plan.Facts, driver)
	if err != nil {
		return err
	}
	// Nothing is written until all the task's paths, as they are on this node, are known to be sound.
	task.Templates = slices.Clone(templates)
	for i, file := range files {
		task.Templates[i].Destination = file.Path
	}
	plan.Facts.Task = &task
	if _, _, err := plan.Resolve(); err != nil {
		return err
	}
	for i, file := range files {
		if err := dir.Write(task.Name, file); err != nil {
			return errs.Errorf(errs.Internal, "template %q: %v", templates[i].Destination, err)
		}
		if !templates[i].Env {
			plan.Spec.Files = append(plan.Spec.Files, file.Path)
		}
	}
	return nil
}

// renderAll returns the files of the task's templates, in their order. Those that add
// to the environment go first, so that the others can read it.
func renderAll(facts *taskenv.Facts, driver drivers.Capabilities) ([]allocdir.File, error) {
	files, env := make([]allocdir.File, len(facts.Task.Templates)), taskenv.New(*facts)
	rendered := 0
	for _, addsToEnv := range []bool{true, false} {
		for i, template := range facts.Task.Templates {
			if template.Env != addsToEnv {
				continue
			}
			file, err := render(template, env)
			if rendered += len(file.Text); rendered > maxRendered {
				err = fmt.Errorf("the task's templates come to more than %d MiB, which is the limit", maxRendered>>20)
			}
			if err = cmp.Or(env.Err(), err); err == nil && addsToEnv {
				var added map[string]string
				added, err = tmpl.ParseEnv(file.Text)
				facts.Templated = structs.Overlay(facts.Templated, added)
				env = taskenv.New(*facts)
			}
			if err != nil {
				return nil, errs.Errorf(errs.Invalid, "template %q: %v", template.Destination, err)
			}
			file.UID, file.GID, file.Owned = ownerOf(template, env.Replace(facts.Task.User), driver)
			files[i] = file
		}
	}
	return files, nil
}

func render(template workload.Template, env taskenv.Env) (file allocdir.File, err error) {
	if file.Path, err = tmpl.Destination(template.Destination); err != nil {
		return file, err
	}
	if file.Path, err = tmpl.Destination(env.Replace(file.Path)); err != nil {
		return file, err
	}
	mode, err := strconv.ParseUint(cmp.Or(template.Perms, "0644"), 8, 12)
	if err != nil {
		return file, err
	}
	file.Mode = fs.FileMode(mode).Perm()
	file.Text, err = tmpl.Render(template.Text, template.LeftDelim, template.RightDelim, func(name string) string {
		value, _ := env.Lookup(name)
		return value
	})
	return file, err
}

// ownerOf returns whom a template's file belongs to, and whether the job insists on that.
func ownerOf(template workload.Template, user string, driver drivers.Capabilities) (uid, gid int, insists bool) {
	userName, groupName, _ := strings.Cut(user, ":")
	if driver.Isolated && !driver.Image {
		userName = cmp.Or(userName, "nobody")
	}
	uid, gid, err := owner.Lookup(userName, groupName)
	if err != nil { // a name that only the task's image knows
		uid, gid = owner.Unchanged, owner.Unchanged
	}
	return *cmp.Or(template.UID, &uid), *cmp.Or(template.GID, &gid), template.UID != nil || template.GID != nil
}
