package runner

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs"
)

// orphan is an allocation of which only the ID and the folders are known.
type orphan struct {
	host  *Host
	id    structs.AllocID
	hooks []hook.OrphanSteps
}

func newOrphan(host *Host, id structs.AllocID) *orphan {
	o := &orphan{host: host, id: id}
	for _, h := range host.Hooks {
		if h.Orphan != nil {
			o.hooks = append(o.hooks, h.Orphan(id))
		}
	}
	return o
}

func (o *orphan) close() {
	for _, h := range slices.Backward(o.hooks) {
		if h.Close != nil {
			h.Close()
		}
	}
}

// stop ends either the tasks that a hook wants stopped last or the others, each with its own kill signal and timeout.
func (o *orphan) stop(ctx context.Context, last bool) error {
	dir := filepath.Join(o.host.TaskStateDir, string(o.id))
	tasks, err := subfolders(dir)
	if err != nil {
		return err
	}
	var runs []drivers.Task
	for _, name := range tasks {
		if !last && slices.ContainsFunc(o.hooks, func(h hook.OrphanSteps) bool { return h.StopsLast != nil && h.StopsLast(name) }) {
			continue
		}
		// Nothing says which driver it had. Each sees to what is its own.
		for _, driver := range o.host.Drivers {
			switch run, err := driver.Adopt(ctx, filepath.Join(dir, name)); {
			case err == nil:
				runs = append(runs, run)
			case !errors.Is(err, drivers.ErrNoTask):
				return err
			}
		}
	}
	for _, step := range []func(drivers.Task) error{
		func(run drivers.Task) error { return run.Stop(ctx) },
		func(run drivers.Task) error { _, err := run.Wait(ctx); return err },
		func(run drivers.Task) error { return run.Destroy(ctx) },
	} {
		for _, run := range runs {
			if err := step(run); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeFolders takes the state folder last, since that is how the next agent would find the others.
func (o *orphan) removeFolders() error {
	dir := filepath.Join(o.host.TaskStateDir, string(o.id))
	tasks, err := subfolders(dir)
	if err != nil {
		return err
	}
	for _, h := range slices.Backward(o.hooks) {
		for _, name := range tasks {
			if h.Clean == nil {
				break
			}
			if err := h.Clean(name); err != nil {
				return err
			}
		}
	}
	if err := allocdir.Dir(filepath.Join(o.host.AllocDir, string(o.id))).Remove(); err != nil {
		return err
	}
	return allocdir.Remove(dir)
}
