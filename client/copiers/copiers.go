// Package copiers is the hook that gives a copier its repository's folder and a writer's mounts, and joins it to the leader
// and to the other end of its move. It also reads repositories for the leader.
package copiers

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/copier"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
	"golang.org/x/time/rate"
)

const (
	eventCopier workload.TaskEventType = "Copier"
	// sharesFile, in the task's folder, names the allocation whose mounts it has, should the node lose its record of that.
	sharesFile = "shares"
)

// Call passes a copier's status to the leader.
type Call func(context.Context, structs.AllocID, wire.CopierStatus) (*wire.CopierReply, error)

// Config is what the hook needs of its node.
type Config struct {
	Call   Call
	Mounts *mounts.Manager
	Links  *Links
	// Flush runs the command of an allocation's flush block.
	Flush func(context.Context, structs.AllocID) error
	// AllocDir has the allocations' folders. DiskDir is that of the node's own disk, or empty.
	AllocDir, DiskDir string
	Logger            hclog.Logger
}

// Hook returns the node's hook.
func Hook(node Config) hook.Hook {
	manager, snapshots := node.Mounts, snapshotFolders{node.DiskDir, node.Logger}
	snapshots.sweep(node.AllocDir)
	return hook.Hook{
		Alloc: func(alloc hook.Alloc) (steps hook.AllocSteps) {
			job := alloc.Current().Job
			if !job.IsCopier() {
				return steps
			}
			c := &copierTask{
				call: node.Call, flusher: flusher{run: node.Flush}, links: node.Links, snapshots: snapshots, bandwidth: rate.NewLimiter(rate.Inf, burst),
				alloc: alloc, config: job.CopierConfig(), dirs: alloc.Dir().Task(workload.DriverCopier),
			}
			if c.config.Shares != "" {
				c.loan = manager.Borrow(c.config.Shares)
				steps.Close = c.loan.Return
			}
			steps.Task = func(task hook.Task) hook.TaskSteps {
				c.task = task
				return hook.TaskSteps{Prepare: c.prepare, Steps: hook.Steps{BeforeStart: c.checkShared, Loop: c.attend, AfterStop: c.clean}}
			}
			return steps
		},
		Orphan: func(id structs.AllocID) (steps hook.OrphanSteps) {
			// Any task may be called so and write this, and would only put off an unmount until it is stopped or known.
			path := filepath.Join(allocdir.Dir(filepath.Join(node.AllocDir, string(id))).Task(workload.DriverCopier).Task, sharesFile)
			if writer, err := os.Readlink(path); err == nil {
				steps.Close = manager.Borrow(structs.AllocID(writer)).Return
			}
			steps.Clean = func(string) error { snapshots.remove(context.Background(), id); return nil }
			return steps
		},
	}
}

type copierTask struct {
	call      Call
	links     *Links
	snapshots snapshotFolders
	bandwidth *rate.Limiter
	flusher   flusher

	alloc  hook.Alloc
	task   hook.Task
	config workload.CopierConfig
	dirs   drivers.Dirs
	// loan is nil unless it shares a writer's mounts. shared is where the run that is being prepared expects those.
	loan   *mounts.Loan
	shared map[string]string
}

func (c *copierTask) waiting(message string) { c.task.Event(hook.EventWaiting, message) }

func (c *copierTask) prepare(ctx context.Context, plan *hook.Plan) (err error) {
	if folder := c.config.Folder; folder != "" {
		if err := restic.PrepareFolder(folder, c.config.MayCreate); err != nil {
			return c.giveUp(ctx, err)
		}
		plan.Spec.Mounts = append(plan.Spec.Mounts, drivers.Mount{Source: folder, Target: copier.FolderPath, ReadOnly: c.config.Kind.Reads()})
	}
	if c.config.Kind == structs.CopySend {
		if folder := c.snapshots.make(c.alloc.Current().ID); folder != "" {
			plan.Spec.Mounts = append(plan.Spec.Mounts, drivers.Mount{Source: folder, Target: copier.SnapshotsPath})
		}
	}
	if c.loan == nil {
		return nil
	}
	if err := os.Symlink(string(c.config.Shares), filepath.Join(c.dirs.Task, sharesFile)); err != nil && !os.IsExist(err) {
		return err
	}
	if c.shared, err = c.loan.Mounted(ctx, c.waiting); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(c.config.Shared)) {
		if c.shared[id] == "" {
			return errs.Errorf(errs.Invalid, "allocation %s does not have volume %q mounted", c.config.Shares.Short(), id)
		}
		plan.Spec.Mounts = append(plan.Spec.Mounts, drivers.Mount{Source: c.shared[id], Target: c.config.Shared[id], ReadOnly: true})
	}
	return nil
}

// checkShared keeps a copier from taking the folder under a mount that has gone for an empty volume.
func (c *copierTask) checkShared(ctx context.Context) error {
	if c.loan == nil {
		return nil
	}
	mounted, err := c.loan.Mounted(ctx, c.waiting)
	if err == nil && !maps.Equal(mounted, c.shared) {
		return hook.ErrPlanOutdated
	}
	return err
}

// giveUp tells the leader the cause with its reason, which the allocation's own end would not carry.
func (c *copierTask) giveUp(ctx context.Context, cause error) error {
	_, _ = c.callUntilAnswered(ctx, wire.CopierStatus{Phase: structs.CopierFailed, Failure: errs.AsError(cause)}) // then it is stopping anyway
	return cause
}

func (c *copierTask) attend(running context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	defer c.links.follow(c, wire.MoveOrder{})
	if c.config.Kind == structs.CopyReceive {
		watching.Go(func() { c.forward(running) })
	}
	if c.loan != nil {
		awaitRecall := c.loan.AwaitRecall
		if c.config.Kind == structs.CopySend {
			awaitRecall = c.loan.AwaitDeath // its last round comes after the writer's end
		}
		watching.Go(func() {
			// The writer's volumes wait for this, so restic gets no time to remove its lock. The next copier does that.
			if awaitRecall(running) == nil {
				c.task.Event(eventCopier, "Giving back the mounts of allocation "+c.config.Shares.Short())
				c.task.Kill(running)
			}
		})
	}
	c.relay(running)
}

func (c *copierTask) clean(ctx context.Context) {
	if c.config.Kind == structs.CopySend {
		c.snapshots.remove(ctx, c.alloc.Current().ID)
	}
	if err := allocdir.Remove(filepath.Join(c.dirs.Local, copier.Scratch)); err != nil {
		c.task.Logger().Warn("cannot remove restic's temporary files", "error", err)
	}
}
