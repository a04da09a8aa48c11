// Package stickydisk gives an allocation its predecessor's ephemeral disk: alloc/data, and each task's local folder.
//
// On one node the folders are moved. From another they arrive beside the tasks' folders, and are moved in once
// all of them have. The servers then record that the disk is taken, and only after that does a task start.
// Until then they keep the source, and would send a replacement of this allocation to it.
package stickydisk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	eventTaken    workload.TaskEventType = "Disk Taken Over"
	eventOutdated workload.TaskEventType = "Disk May Be Outdated"
	eventMissing  workload.TaskEventType = "Disk Missing"

	firstRetry, lastRetry = 50 * time.Millisecond, time.Second

	noFolders = "its node has none of its folders: it never started, or they have been collected"
)

// Node is what the hook needs of the agent.
type Node interface {
	// WithEnded waits until nothing of the allocations runs, and keeps their folders from collection during use.
	// They are joined by those that their disk was MovedTo, short of the heir.
	WithEnded(ctx context.Context, heir structs.AllocID, ids []structs.AllocID, use func([]allocdir.Dir) error) error
	// Fetch and Take are the servers' FetchDisk and TakeDisk.
	Fetch(ctx context.Context, id structs.AllocID, emit func(*wire.DiskFrame) error) error
	Take(ctx context.Context, id structs.AllocID) error
}

// Hook takes over the disk of each allocation that has a DiskFrom.
func Hook(node Node) hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		if alloc.Current().DiskFrom == nil {
			return hook.AllocSteps{}
		}
		t := &takeover{node: node, alloc: alloc, work: filepath.Join(string(alloc.Dir()), workload.DiskFolder)}
		return hook.AllocSteps{
			Steps: hook.Steps{BeforeStart: t.run, AfterStop: func(context.Context) { t.removeIncoming() }},
			Task: func(task hook.Task) hook.TaskSteps {
				t.tasks = append(t.tasks, task)
				return hook.TaskSteps{}
			},
		}
	}}
}

type takeover struct {
	node  Node
	alloc hook.Alloc
	tasks []hook.Task
	// work is the hook's own folder, which no isolated task sees.
	work string
	// otherCopies names the allocations that were sent the same disk before.
	otherCopies []string
}

// doneFile exists once the folders are in place. Tasks may have written in them since, so nothing is fetched again.
func (t *takeover) doneFile() string { return filepath.Join(t.work, "done") }

func (t *takeover) run(ctx context.Context) error {
	alloc := t.alloc.Current()
	if alloc.DiskFrom == nil {
		return nil
	}
	what := "the ephemeral disk of allocation " + alloc.DiskFrom.Allocs[0].Short()
	_, err := os.Lstat(t.doneFile())
	if errors.Is(err, fs.ErrNotExist) {
		err = t.fill(ctx, alloc, what)
	}
	if err == nil {
		err = t.retry(ctx, "the servers to record the move of "+what, func() error { return t.node.Take(ctx, alloc.ID) })
	}
	if err != nil {
		return fmt.Errorf("take over %s: %w", what, err)
	}
	return nil
}

func (t *takeover) fill(ctx context.Context, alloc *workload.Allocation, what string) error {
	var tasks []string
	for _, task := range alloc.Group().Tasks {
		tasks = append(tasks, task.Name)
	}
	folders, err := allocdir.DataFolders(tasks)
	if err != nil {
		return err
	}
	t.alloc.Queue()
	t.note(hook.EventWaiting, "Waiting for "+what)
	var missing string
	if err := t.retry(ctx, what, func() (err error) {
		switch from := alloc.DiskFrom; {
		case from.Node == alloc.Node:
			missing, err = t.move(ctx, alloc, folders)
		case alloc.Group().MigrateDisk:
			missing, err = t.copy(ctx, alloc.ID, folders)
		default:
			missing = fmt.Sprintf("it is on node %s, and migrate is not set", from.Node.Short())
		}
		return err
	}); err != nil {
		return err
	}
	switch others := strings.Join(t.otherCopies, " and "); {
	case missing == "" && others == "":
		t.note(eventTaken, "Took over "+what)
	case missing == "":
		t.alloc.Logger().Warn("the allocation's ephemeral disk may be out of date", "copied_to", others)
		t.note(eventOutdated, fmt.Sprintf("Starting on %s, which may be out of date: it was copied to %s before, and lacks anything written there", what, others))
	default:
		t.alloc.Logger().Warn("the allocation starts without its predecessor's ephemeral disk", "reason", missing)
		t.note(eventMissing, fmt.Sprintf("Starting without %s: %s", what, missing))
	}
	return t.markDone()
}

// move takes the folders from allocations on this node. Each is in one place at any moment, so it can be cut short and repeated.
func (t *takeover) move(ctx context.Context, alloc *workload.Allocation, folders []string) (missing string, err error) {
	err = t.node.WithEnded(ctx, alloc.ID, alloc.DiskFrom.Allocs, func(dirs []allocdir.Dir) error {
		found, err := locate(append(dirs, t.alloc.Dir()), folders)
		if len(found) == 0 {
			missing = noFolders
		}
		if err != nil {
			return err
		}
		t.otherCopies = otherCopies(dirs, heirName(alloc.ID, alloc.Node))
		t.noteMove(dirs)
		return t.moveIn(found)
	})
	return missing, err
}

func (t *takeover) moveIn(found []source) error {
	for _, s := range found {
		if s.dir == t.alloc.Dir() {
			continue
		}
		if err := t.alloc.Dir().TakeData(s.folder, s.dir); err != nil {
			return final(err)
		}
	}
	return nil
}

// markDone puts the folders on disk ahead of the word that they are there.
func (t *takeover) markDone() error {
	if err := os.MkdirAll(t.work, 0o700); err != nil {
		return err
	}
	if err := syncFileSystem(t.work); err != nil {
		return err
	}
	if err := os.WriteFile(t.doneFile(), nil, 0o600); err != nil {
		return err
	}
	return syncFileSystem(t.work)
}

// retry repeats a step until it succeeds or fails with errs.Final, and says what holds it up.
func (t *takeover) retry(ctx context.Context, what string, step func() error) error {
	told := ""
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := step()
		if err == nil || errs.ClassOf(err) == errs.Final || ctx.Err() != nil {
			return err
		}
		if message := fmt.Sprintf("Waiting for %s: %v", what, err); message != told {
			t.note(hook.EventWaiting, message)
			told = message
		}
		if watch.Sleep(ctx, pause); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (t *takeover) note(kind workload.TaskEventType, message string) {
	for _, task := range t.tasks {
		if !task.Dead() {
			task.Event(kind, message)
		}
	}
}

// final marks a fault of a disk, which no waiting mends.
func final(err error) error {
	if err == nil {
		return nil
	}
	return errs.Errorf(errs.Final, "%v", err)
}

// A source is one of an ephemeral disk's folders, and the allocation's folder that it is in.
type source struct {
	dir    allocdir.Dir
	folder string
}

// locate finds each folder in the first of the dirs that has it.
func locate(dirs []allocdir.Dir, folders []string) (found []source, err error) {
	for _, folder := range folders {
		for _, dir := range dirs {
			has, err := dir.HasData(folder)
			if errs.ClassOf(err) == errs.Busy {
				return nil, err
			}
			if err != nil {
				return nil, final(err)
			}
			if has {
				found = append(found, source{dir, folder})
				break
			}
		}
	}
	return found, nil
}
