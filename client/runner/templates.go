package runner

import (
	"cmp"
	"io/fs"
	"strconv"
	"strings"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// renderTemplates returns the files of the task's templates, in their order, and its
// environment with what they add. Those that add to it go first, so that the others can read it.
func (t *task) renderTemplates(facts taskenv.Facts) ([]allocdir.File, taskenv.Env, error) {
	files, env := make([]allocdir.File, len(facts.Task.Templates)), taskenv.New(facts)
	for _, addsToEnv := range []bool{true, false} {
		for i, template := range facts.Task.Templates {
			if template.Env != addsToEnv {
				continue
			}
			file, err := render(template, env)
			if err == nil && addsToEnv {
				var added map[string]string
				added, err = tmpl.ParseEnv(file.Text)
				facts.Templated = structs.Overlay(facts.Templated, added)
				env = taskenv.New(facts)
			}
			if err != nil {
				return nil, env, invalid("template %q: %v", template.Destination, err)
			}
			file.UID, file.GID, file.Owned = t.ownerOf(template, env.Replace(facts.Task.User))
			files[i] = file
		}
	}
	return files, env, nil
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
func (t *task) ownerOf(template workload.Template, user string) (uid, gid int, insists bool) {
	userName, groupName, _ := strings.Cut(user, ":")
	if t.isolated() && !t.driver.Capabilities().Image {
		userName = cmp.Or(userName, "nobody")
	}
	uid, gid, err := owner.Lookup(userName, groupName)
	if err != nil { // a name that only the task's image knows
		uid, gid = owner.Unchanged, owner.Unchanged
	}
	return *cmp.Or(template.UID, &uid), *cmp.Or(template.GID, &gid), template.UID != nil || template.GID != nil
}
