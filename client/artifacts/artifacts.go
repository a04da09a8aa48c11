// Package artifacts is the hook that downloads a task's artifacts before its first run.
//
// A process with no rights fetches and unpacks each into a folder of its own. Only then are the files put in the task's, by the agent, which follows no link out.
package artifacts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/owner"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/tmpl"
	"github.com/pannier-io/pannier/structs/workload"
)

const eventDownloading workload.TaskEventType = "Downloading Artifacts"

// Limits bound one artifact.
type Limits struct {
	HTTPTimeout, GitTimeout time.Duration
	// MaxDownload and MaxUnpacked are in bytes.
	MaxDownload, MaxUnpacked int64
	MaxFiles                 int
	// Variables name those of the agent's that the download gets, besides the ones for proxies and certificates.
	Variables []string
}

// Hook takes the folder of the allocations' folders, which any user can pass through.
func Hook(limits Limits, allocDir string) hook.Hook {
	scratch := filepath.Join(allocDir, ".artifacts")
	_ = os.RemoveAll(scratch) // what an earlier agent left; each download has a new folder in any case
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		if !slices.ContainsFunc(alloc.Current().Group().Tasks, func(t *workload.Task) bool { return len(t.Artifacts) > 0 }) {
			return hook.AllocSteps{}
		}
		kept := filepath.Join(scratch, string(alloc.Current().ID))
		steps := hook.AllocSteps{Discard: func() { _ = os.RemoveAll(kept) }, Task: func(handle hook.Task) hook.TaskSteps {
			return hook.TaskSteps{Prepare: task{limits, scratch, kept, alloc, handle}.prepare}
		}}
		if !alloc.Current().Standby {
			steps.Close = steps.Discard
		}
		return steps
	}}
}

type task struct {
	limits  Limits
	scratch string
	// kept holds a standby's downloads while its folder is emptied for a sticky disk.
	kept   string
	alloc  hook.Alloc
	handle hook.Task
}

// marker exists once the artifact is in place, so that a restart needs no server. For one in the secrets folder it is there, and goes with it at a reboot.
func marker(number int, destination string) string {
	name := ".artifact-" + strconv.Itoa(number)
	if strings.HasPrefix(destination+"/", "secrets/") {
		return "secrets/" + name
	}
	return name
}

func (t task) prepare(ctx context.Context, plan *hook.Plan) error {
	config := plan.Facts.Task
	for i, written := range config.Artifacts {
		artifact, destination, err := resolve(written, plan.Facts)
		if _, missing := t.alloc.Dir().Read(config.Name, marker(i, destination), 0); err == nil && (missing != nil || t.startsAfresh()) {
			if err = t.put(ctx, i, artifact, destination, plan); err == nil {
				err = t.alloc.Dir().Write(config.Name, allocdir.Readable(marker(i, destination), ""))
			}
		}
		if err != nil {
			return fmt.Errorf("artifact %q: %w", written.Title(), err)
		}
	}
	return nil
}

// startsAfresh reports whether the task's folder will be emptied before it runs, so that only what is kept counts.
func (t task) startsAfresh() bool {
	alloc := t.alloc.Current()
	return alloc.Standby && alloc.Group().KeepsDisk()
}

func resolve(a workload.Artifact, facts taskenv.Facts) (_ workload.Artifact, destination string, err error) {
	env := taskenv.New(facts)
	a.Source, a.Options, a.Headers = env.Replace(a.Source), env.ReplaceAll(a.Options), env.ReplaceAll(a.Headers)
	a.Destination = env.Replace(tmpl.InTask(a.Destination))
	if unknown := tmpl.Unreplaced(a.Source + " " + a.Destination); unknown != "" {
		return a, "", errs.Errorf(errs.Invalid, "%.140s is not a variable of the task or its node", unknown)
	}
	destination, err = a.Path()
	if err = cmp.Or(env.Err(), err, a.Validate()); err != nil {
		return a, "", errs.Errorf(errs.Invalid, "%v", err)
	}
	return a, destination, nil
}

func (t task) put(ctx context.Context, number int, artifact workload.Artifact, destination string, plan *hook.Plan) error {
	uid, gid := owner.Unchanged, owner.Unchanged
	if artifact.Chown {
		var err error
		if uid, gid, err = ownerOf(plan); err != nil {
			return err
		}
	}
	name := plan.Facts.Task.Name
	folder := filepath.Join(t.kept, fmt.Sprint(number, "-", name))
	if _, err := os.Stat(folder); err != nil {
		t.handle.Event(eventDownloading, "Downloading "+plan.Facts.Task.Artifacts[number].Title())
		if err := t.fetch(ctx, artifact, folder); err != nil {
			return err
		}
	}
	err := t.alloc.Dir().Import(name, destination, folder, resultName, uid, gid)
	if err != nil || !t.startsAfresh() {
		_ = os.RemoveAll(folder) // else the next agent does
	}
	return err
}

// fetch makes the folder only once the download is whole.
func (t task) fetch(ctx context.Context, artifact workload.Artifact, folder string) error {
	if err := cmp.Or(os.MkdirAll(t.scratch, 0o711), os.MkdirAll(t.kept, 0o700)); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(t.scratch, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial) //nolint:errcheck // else the next agent does
	if err := download(ctx, order{artifact, t.limits, partial}); err != nil {
		return err
	}
	return os.Rename(partial, folder)
}

// ownerOf knows a container's user only by its number.
func ownerOf(plan *hook.Plan) (uid, gid int, err error) {
	config := plan.Facts.Task
	name, group, _ := strings.Cut(taskenv.New(plan.Facts).Replace(config.User), ":")
	if config.Driver == workload.DriverExec {
		name = cmp.Or(name, "nobody")
	} else if name == "" {
		return owner.Unchanged, owner.Unchanged, nil
	}
	if account, err := user.Lookup(name); err == nil && !config.InContainer() {
		name, group = account.Uid, cmp.Or(group, account.Gid)
	}
	if found, err := user.LookupGroup(group); err == nil && !config.InContainer() {
		group = found.Gid
	}
	uid, badUser := strconv.Atoi(name)
	gid, badGroup := strconv.Atoi(cmp.Or(group, name))
	if badUser != nil || badGroup != nil {
		return 0, 0, errs.Errorf(errs.Invalid, "chown needs the task's user as UID or UID:GID, as the node does not know %q", config.User)
	}
	return uid, gid, nil
}
