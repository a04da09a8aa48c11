package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs"
)

// Orphans are the allocations that may be running on the node, and of which its file has no record.
// One that the servers list gets a runner, which adopts its tasks. The others are stopped.
// Strays, which nobody can adopt, are killed whether or not their allocation is an orphan.
type Orphans struct {
	host    *Host
	folders drivers.Folders
	// strays has a driver that can kill each. It never changes.
	strays map[drivers.Stray]drivers.StrayFinder
	// none is true if the agent found neither orphans nor strays.
	none bool
	// killed is closed once no stray is left, and gone once no orphan is either.
	killed, gone chan struct{}

	monitor watch.Monitor
	// waiting has each orphan that has no runner.
	waiting map[structs.AllocID]*orphan
	givenUp bool
}

// FindOrphans looks for what runs beside the restored allocations, and tells the hooks.
func FindOrphans(host *Host, restored []*Runner) (*Orphans, error) {
	o := &Orphans{
		host: host, folders: drivers.Folders{State: host.TaskStateDir, Allocs: host.AllocDir},
		strays: map[drivers.Stray]drivers.StrayFinder{}, waiting: map[structs.AllocID]*orphan{},
		killed: make(chan struct{}), gone: make(chan struct{}),
	}
	ids, err := subfolders(host.TaskStateDir)
	if err != nil {
		return nil, fmt.Errorf("look for the node's tasks: %w", err)
	}
	for _, driver := range host.Drivers {
		finder, ok := driver.(drivers.StrayFinder)
		if !ok {
			continue
		}
		strays, err := finder.Strays(o.folders)
		if err != nil {
			return nil, fmt.Errorf("look for the node's tasks: %w", err)
		}
		for _, stray := range strays {
			o.strays[stray], ids = finder, append(ids, stray.AllocID)
		}
	}
	for _, name := range ids {
		id := structs.AllocID(name)
		if o.waiting[id] == nil && !slices.ContainsFunc(restored, func(r *Runner) bool { return r.id == id }) {
			o.waiting[id] = newOrphan(host, id)
		}
	}
	if len(o.waiting) > 0 {
		host.Logger.Warn("found allocations of which the node has no record; it adopts those that the servers list, and stops the others", "count", len(o.waiting))
	}
	if o.none = len(o.waiting)+len(o.strays) == 0; o.none {
		close(o.gone)
	}
	return o, nil
}

func subfolders(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// claim returns nil if the allocation is no orphan that may be adopted.
func (o *Orphans) claim(id structs.AllocID) (found *orphan) {
	o.monitor.Lock()
	defer o.monitor.Unlock()
	if !o.givenUp {
		found = o.waiting[id]
		delete(o.waiting, id)
	}
	return found
}

// GiveUp has the orphans stopped that have no runner by now.
func (o *Orphans) GiveUp() { o.monitor.Change(func() { o.givenUp = true }) }

// AwaitGone returns nil once every orphan has been adopted or has stopped.
func (o *Orphans) AwaitGone(ctx context.Context) error {
	watch.Until(ctx, o.gone, watch.Never)
	return ctx.Err()
}

// awaitStrays returns once the allocation has no run that Adopt would miss.
func (o *Orphans) awaitStrays(ctx context.Context, id structs.AllocID) {
	for stray := range o.strays {
		if stray.AllocID == string(id) {
			watch.Until(ctx, o.killed, watch.Never)
		}
	}
}

// Run returns when it has seen to all orphans and strays, or the context ends.
func (o *Orphans) Run(ctx context.Context) {
	if o.none {
		return
	}
	if o.killStrays(ctx); ctx.Err() != nil {
		return
	}
	close(o.killed)
	var left map[structs.AllocID]*orphan
	if o.monitor.Await(ctx, func() bool { left = maps.Clone(o.waiting); return o.givenUp || len(left) == 0 }) != nil {
		return
	}
	for _, last := range []bool{false, true} {
		var stops sync.WaitGroup
		for id, orphan := range left {
			stops.Go(func() { o.retry(ctx, id, func() error { return orphan.stop(ctx, last) }) })
		}
		stops.Wait()
	}
	if ctx.Err() != nil {
		return
	}
	for id, orphan := range left {
		if err := orphan.removeFolders(); err != nil {
			o.host.Logger.Warn("cannot remove an old allocation", "alloc", id.Short(), "error", err)
		}
		orphan.close()
	}
	close(o.gone)
}

// retry never gives up: until the step succeeds, a process may be writing to a volume.
func (o *Orphans) retry(ctx context.Context, id structs.AllocID, step func() error) {
	for ctx.Err() == nil {
		err := step()
		if err == nil || ctx.Err() != nil {
			return
		}
		o.host.Logger.Error("cannot stop a task of which the node has no record", "alloc", id.Short(), "error", err)
		watch.Sleep(ctx, driverRetry)
	}
}

func (o *Orphans) killStrays(ctx context.Context) {
	var kills sync.WaitGroup
	defer kills.Wait()
	for stray, finder := range o.strays {
		id := structs.AllocID(stray.AllocID)
		o.host.Logger.Warn("killing a task whose state folder is gone", "alloc", id.Short(), "task", stray.Task)
		kills.Go(func() { o.retry(ctx, id, func() error { return finder.KillStray(ctx, o.folders, stray) }) })
	}
}
