package templates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul-template/dependency"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/client/templates/renderer"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxRendered bounds all of a task's templates together, which are held in memory until each is known to be sound.
const maxRendered = 16 << 20

// A rendering is what all of a task's templates come to at one time.
type rendering struct {
	// files go by the templates' order.
	files []file
	env   map[string]string
	// missing says what those files wait for that are not whole.
	missing []string
	needs   []renderer.Need
	outside bool
}

type file struct {
	allocdir.File
	inputs string
	whole  bool
}

func (f file) sums() sums { return sums{f.Path, f.inputs, structs.HashSecret(f.Text)} }

// record returns the old one with the files and the environment of a whole rendering.
func (r *rendering) record(old record) record {
	old.Files, old.Env = nil, r.env
	for _, f := range r.files {
		old.Files = append(old.Files, f.sums())
	}
	return old
}

// renderAll takes first those that add to the environment, so that the others can read it.
func (t *task) renderAll(ctx context.Context, facts taskenv.Facts) (*rendering, error) {
	t.changed.Clear()
	facts.Templated = nil
	done, env, size := &rendering{files: make([]file, len(facts.Task.Templates))}, taskenv.New(facts), 0
	for _, addsToEnv := range []bool{true, false} {
		envIsWhole := len(done.missing) == 0
		for i, template := range facts.Task.Templates {
			if template.Env != addsToEnv {
				continue
			}
			f, err := t.render(ctx, i, template, env, done)
			if size += len(f.Text); size > maxRendered {
				err = fmt.Errorf("the task's templates come to more than %d MiB, which is the limit", maxRendered>>20)
			}
			if err = cmp.Or(env.Err(), err); err == nil && addsToEnv && f.whole {
				var added map[string]string
				added, err = tmpl.ParseEnv(f.Text)
				facts.Templated = structs.Overlay(facts.Templated, added)
				env = taskenv.New(facts)
			}
			if err != nil && (envIsWhole || ctx.Err() != nil) {
				t.stopProcess()
				return nil, errs.Errorf(classOf(err), "template %q: %v", template.Destination, err)
			}
			f.whole = f.whole && envIsWhole && err == nil
			f.UID, f.GID, f.Owned = ownerOf(template, env.Replace(facts.Task.User), t.handle.Capabilities())
			done.files[i], envIsWhole = f, envIsWhole && (f.whole || !addsToEnv)
		}
	}
	if done.env = facts.Templated; len(done.missing) == 0 {
		t.values.keepOnly(done.needs)
		if !done.outside {
			t.stopProcess()
		}
	}
	done.missing = slices.Compact(slices.Sorted(slices.Values(done.missing)))
	return done, nil
}

// A passingError may not recur, so the task's restart policy applies to it.
type passingError struct{ error }

func classOf(err error) errs.Class {
	if passing, ok := errors.AsType[passingError](err); ok {
		return errs.ClassOf(passing.error)
	}
	return errs.Invalid
}

func (t *task) render(ctx context.Context, slot int, template workload.Template, env taskenv.Env, done *rendering) (f file, err error) {
	if f.Path, err = pathOf(template.Destination, env); err != nil {
		return f, err
	}
	mode, err := strconv.ParseUint(cmp.Or(template.Perms, "0644"), 8, 12)
	if f.Mode = fs.FileMode(mode).Perm(); err != nil {
		return f, err
	}
	if t.isPlain(template) {
		f.Text, err = tmpl.Render(template.Text, template.LeftDelim, template.RightDelim, func(name string) string {
			value, _ := env.Lookup(name)
			return value
		})
		f.whole = true
		return f, err
	}
	if template.Source != "" {
		if template.Text, err = t.readFile(env.Replace(tmpl.InTask(template.Source))); err != nil {
			return f, passingError{fmt.Errorf("its source cannot be read: %w", err)}
		}
	}
	result, err := t.ask(ctx, renderer.Request{
		Slot: slot, Text: template.Text, LeftDelim: template.LeftDelim, RightDelim: template.RightDelim, ErrMissingKey: template.ErrMissingKey,
		Env: env.All(), Values: t.values.known(),
	})
	if err != nil {
		return f, passingError{err}
	}
	for _, need := range result.Needs {
		t.watch(need)
	}
	done.needs, done.missing, done.outside = append(done.needs, result.Needs...), append(done.missing, result.Missing...), result.Outside
	if result.Failure != "" {
		return f, errors.New(result.Failure)
	}
	f.Text, f.inputs, f.whole = result.Text, result.Inputs, len(result.Missing) == 0
	return f, nil
}

func pathOf(written string, env taskenv.Env) (string, error) {
	path, err := tmpl.Destination(written)
	if err != nil {
		return "", err
	}
	return tmpl.Destination(env.Replace(path))
}

// ask starts a process if there is none for the task's present token. It notes each lease as soon as it hears of it.
func (t *task) ask(ctx context.Context, request renderer.Request) (result *renderer.Result, err error) {
	alloc, written := t.alloc.Current(), *t.written.Load()
	token, changed := t.VaultToken(alloc.ID, t.name)
	if t.tokenChanged = changed; t.process != nil && (t.process.Ended() || structs.HashSecret(token) != t.tokenSum) {
		t.stopProcess()
	}
	if t.process == nil {
		facts := t.alloc.Facts()
		node := facts.Node.Info
		setup := renderer.Setup{
			Namespace: alloc.Namespace, Region: cmp.Or(facts.Region, alloc.Job.Region), Denied: t.Denied, Consul: t.Consul, VaultToken: token,
			Node: dependency.Node{ID: string(alloc.Node), Node: node.Name, Address: node.Address, Datacenter: node.Datacenter, Meta: node.Meta},
		}
		if policy := t.handle.Config().Vault; policy != nil {
			setup.Vault = t.Vault.In(policy.Namespace)
		}
		if t.tokenSum = structs.HashSecret(token); t.tokenSum == written.TokenSum {
			setup.Leases = written.Leases
		}
		if t.process, err = renderer.Start(setup, t.changed.Notify, t.work.Go); err != nil {
			return nil, err
		}
	}
	if result, err = t.process.Render(ctx, request); err == nil && !reflect.DeepEqual(result.Leases, written.Leases) {
		written.Leases, written.TokenSum = result.Leases, t.tokenSum
		t.save(written)
	}
	return result, err
}

func (t *task) stopProcess() {
	if t.process != nil {
		t.process.Stop()
		t.process = nil
	}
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
